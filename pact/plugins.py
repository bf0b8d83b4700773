"""Adapters, checks, engines, optimisers, importers and exporters are found through entry points."""

import inspect
import traceback
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, Literal

from pact.errors import PactError, refusal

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


def plugin_module(group: Group, name: str) -> str:
    """The module that a plug-in's entry point names. It is not imported."""
    return _group(group)[name].module


@cache
def load_plugin(group: Group, name: str) -> Any:
    """Imports the plug-in. `name` must be one of `plugin_names(group)`."""
    entry = _group(group)[name]
    try:
        plugin = entry.load()
    except Exception as error:
        cause = f"it cannot be loaded: {type(error).__name__}: {error}{line_in(entry.module, error)}"
        raise plugin_fault(
            group, name, cause, "mend the entry point or its module, or reinstall its package"
        ) from error
    if not callable(plugin):
        raise plugin_fault(group, name, "it names no class", f"write `{entry.module}:CLASS`")
    return plugin


def build_plugin(group: Group, name: str, seam: type, *methods: str) -> Any:
    """An instance of the plug-in. It must have all that the protocol `seam` declares, and write `methods` itself."""
    plugin = load_plugin(group, name)()
    for method in methods:
        require_method(group, name, type(plugin), seam, method)
    declared = [*inspect.get_annotations(seam), *(each for each in vars(seam) if not each.startswith("_"))]
    if missing := next((each for each in declared if not hasattr(plugin, each)), None):
        raise plugin_fault(group, name, f"it has no `{missing}`", f"subclass `{seam.__module__}.{seam.__name__}`")
    return plugin


def require_method(group: Group, name: str, plugin: type, seam: type, method: str) -> None:
    """Refuses a class that lacks `method`, or only inherits the empty one of `seam`."""
    if getattr(plugin, method, None) in (None, getattr(seam, method)):
        fix = f"define `{method}({', '.join(inspect.signature(getattr(seam, method)).parameters)})`"
        raise plugin_fault(group, name, f"it has no method `{method}`", fix)


def require_result(group: Group, name: str, method: str, result: object, wanted: type) -> None:
    """Refuses a result of the plug-in's `method` that is not a `wanted`."""
    if not isinstance(result, wanted):
        cause = f"`{method}` returned a value of type `{type(result).__name__}`"
        raise plugin_fault(group, name, cause, f"return `{wanted.__name__}(…)`")


def plugin_fault(group: Group, name: str, cause: str, fix: str) -> PactError:
    """The error for a plug-in that does not keep to its seam. Its place is the entry point."""
    return refusal(f"[pact.{group}] {name} = {_group(group)[name].value}", cause, "broken-plugin", fix)


def line_in(module: str, error: BaseException) -> str:
    """` at FILE:LINE`, for the last line of a plug-in's `module` that `error` passed. Empty for PACT's own checks."""
    frames = () if module.partition(".")[0] == __package__ else traceback.walk_tb(error.__traceback__)
    passed = [(frame.f_code.co_filename, line) for frame, line in frames if frame.f_globals.get("__name__") == module]
    return f" at {Path(passed[-1][0]).name}:{passed[-1][1]}" if passed else ""
