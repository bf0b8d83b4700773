"""Adapters, checks, engines, optimisers, importers and exporters are found through entry points."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

Group = Literal["adapters", "checks", "engines", "optimizers", "importers", "exporters"]


@cache
def _installed() -> Any:
    return entry_points()


@cache
def _group(group: Group) -> EntryPoints:
    found: EntryPoints = _installed().select(group=f"pact.{group}")
    return found


def plugin_names(group: Group) -> list[str]:
    return sorted(_group(group).names)


@cache
def load_plugin(group: Group, name: str) -> Any:
    """Imports the plug-in. `name` must be one of `plugin_names(group)`."""
    return _group(group)[name].load()
