"""Spells the running command's flags again, so that a cluster's head can repeat it."""

import typer

_FOR_THIS_MACHINE = {"path", "run", "address", "ray", "wait", "gate", "folder", "store", "as_json"}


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
