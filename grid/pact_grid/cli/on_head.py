"""Repeats the command that is running on a cluster's head."""

from typing import TYPE_CHECKING

import typer

from pact_grid.cli.output import tell
from pact_grid.cli.where import Project

if TYPE_CHECKING:
    from pact.loader import LoadedWorkspace
    from pact_grid.submit.commands import RemoteResult

_FOR_THIS_MACHINE = {"path", "run", "address", "ray", "wait", "gate", "folder", "store", "as_json"}


def repeat_on_head(context: typer.Context, loaded: "LoadedWorkspace", where: Project, address: str) -> "RemoteResult":
    """`--store` is then a folder on the head."""
    from pact_grid.submit.commands import run_on_head

    more = ["--on-head"] * ("on_head" in context.params) + ["--ray=auto"] * ("ray" in context.params)
    arguments = [context.command.name or "", *forwarded(context), *more]
    return run_on_head(loaded, address, arguments, where.store_folder, tell)


def forwarded(context: typer.Context) -> list[str]:
    """The flags that were given, less those that concern only this machine."""
    words = []
    for parameter in context.command.params:
        given = context.params.get(parameter.name or "")
        if parameter.name not in _FOR_THIS_MACHINE and given is not None and given != parameter.default:
            flag = parameter.secondary_opts[0] if given is False else parameter.opts[0]
            values = given if isinstance(given, list | tuple) else [given]
            words += [flag] if isinstance(given, bool) else [f"{flag}={value}" for value in values]
    return words
