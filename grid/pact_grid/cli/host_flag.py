"""`--host`, which every command takes. It sets the variable, which the processes that a command starts see too."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from pact.host_variable import HOST_VARIABLE

HOST_FLAG = "--host"


def _name_host(context: typer.Context, path: Path | None) -> None:
    if path is not None:
        context.meta[HOST_FLAG] = path
        before = os.environ.get(HOST_VARIABLE)
        os.environ[HOST_VARIABLE] = str(path)
        context.call_on_close(
            lambda: os.environ.update({HOST_VARIABLE: before}) if before else os.environ.pop(HOST_VARIABLE)
        )


_HELP = f"A host's file, whose tools, skills and models the workspace may use. By default, ${HOST_VARIABLE}."


def _carrier(
    host: Annotated[Path | None, typer.Option(metavar="FILE", callback=_name_host, help=_HELP)] = None,
) -> None:
    """Declares the option, since Typer makes one only from a function's signature."""


class GroupWithHostFlag(TyperGroup):
    """A group of commands that adds `--host` to itself and to each of them."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        single = typer.Typer(add_completion=False)
        single.command()(_carrier)
        (option,) = get_command(single).params
        option.expose_value = False
        for command in (self, *(each for each in self.commands.values() if not isinstance(each, TyperGroup))):
            command.params.append(option)
