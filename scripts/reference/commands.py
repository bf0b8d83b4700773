"""The page of commands, from the tree that `pact --help` shows."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

from typer import Context
from typer.main import get_command

from pact_grid.cli.app import app
from pact_grid.cli.overview import EXIT_CODES, JOBS, command_named
from scripts.reference.markdown import blocks, link, table

_ROOT = get_command(app)
_COMMON = ("-C", "--store", "--host", "--json")
_OPENING = """# Commands

`pact --help` lists the commands, and `pact COMMAND --help` shows what this page says of one. Results go to standard
output, and progress and errors to standard error."""
_ON_FLAGS = """`-C`, `--store` and `--host` may come before the command or after it. To give a repeatable flag several
values, repeat the flag: a value is never split at commas."""
_ON_EXITS = """After a 3, `pact grid resume` finishes a run. A closed pipe changes no code. `pact capture` and
`pact exec` pass on the exit code of your program."""


def page() -> str:
    common = [_row(each) for each in command_named(_ROOT, "grid run").params if each.opts[0] in _COMMON]
    jobs = {
        job: dict(each for name in names for each in commands_under(f"pact {name}", command_named(_ROOT, name)))
        for job, names in JOBS.items()
    }
    parts = [_OPENING, table(["Job", "Commands"], ([job, ", ".join(map(link, jobs[job]))] for job in jobs))]
    parts += ["## Common flags", table(["Flag", "Meaning"], common), _ON_FLAGS]
    parts += ["## Exit codes", table(["Exit", "Meaning"], EXIT_CODES.items()), _ON_EXITS]
    for job, commands in jobs.items():
        parts += [f"## {job}", *(_section(name, command, common) for name, command in commands.items())]
    return blocks(parts)


def commands_under(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    """The command itself, or all those of a group."""
    if not hasattr(command, "commands"):
        yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from commands_under(f"{name} {word}", each)


def _section(name: str, command: Any, common: list[tuple[str, str]]) -> str:
    shown = sorted((each for each in command.params if not each.hidden), key=_is_flag)
    own = [row for row in map(_row, shown) if row not in common]
    shared = [f"`{each.opts[0]}`" for each in shown if _row(each) in common]
    also = f"Common flags: {', '.join(shared)}."
    return blocks([f"### `{name}`", inspect.cleandoc(command.help), table(["Argument or flag", "Meaning"], own), also])


def _is_flag(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


def _row(parameter: Any) -> tuple[str, str]:
    written, meaning = parameter.metavar, parameter.help
    if _is_flag(parameter):
        written, _ = parameter.get_help_record(Context(_ROOT))
        written = re.sub(r"\[(\S+\|\S+)\]", r"<\1>", written)  # Releases of Typer differ in a choice's brackets.
    if parameter.required:
        meaning += " Required."
    elif parameter.default is not None and parameter.default is not False:
        meaning += f" By default, `{parameter.opts[0] if parameter.default is True else parameter.default}`."
    return f"`{written}`", meaning
