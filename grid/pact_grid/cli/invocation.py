"""The command that the user typed, from which further commands are written that work from the same folder."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import typer

from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.host_flag import HOST_FLAG
from pact_grid.cli.overview import command_named

_LOCATION = ("-C", "--store", HOST_FLAG)
_LIMITS = ("--workers", "--max-gpus", "--max-calls", "--max-cost")
_SETTING = ("--profile", "--engine", "--allow-tool", "--ray", "--address", *_LIMITS, *_LOCATION)
"""The flags that say where and within what limits the user works, and so hold for the next command too."""


@dataclass(frozen=True)
class Invocation:
    """A command's name, and the flags that it was given."""

    root: Any
    """The tree of commands."""
    name: str
    given: Mapping[str, Sequence[object]]
    """Each flag's values. A switch has none."""

    def having(self, flag: str, *values: object) -> Self:
        """As if `flag` had been given with these values, and no others."""
        return replace(self, given={**self.given, flag: values})

    def without(self, *dropped: str) -> Self:
        return replace(self, given={flag: values for flag, values in self.given.items() if flag not in dropped})

    def at(self, folder: Path) -> Self:
        """As if it had been given the workspace in `folder`."""
        return self.without("-C") if folder == Path() else self.having("-C", folder)

    def only_located(self) -> Self:
        """Less the flags that concern running models."""
        return self.without(*(flag for flag in self.given if flag not in _LOCATION))

    def again(self) -> str:
        """The same command."""
        return self.command(self.name, keeping=self.given)

    def command(self, name: str, *arguments: object, keeping: Iterable[str] = ()) -> str:
        """Another command, for a shell. Of the flags that it takes, it inherits the setting's and those to keep."""
        parameters = command_named(self.root, name).params
        taken = {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}
        words = ["pact", *name.split(), *map(str, arguments)]
        for flag in dict.fromkeys((*keeping, *_SETTING)):
            if flag in taken and flag in self.given:
                words += [word for value in self.given[flag] for word in (flag, str(value))] or [flag]
        return shlex.join(words)


def invocation_of(context: typer.Context) -> Invocation:
    values = context.params
    paths = {name: Path(values[name]) for name in ("path", "folder", "store") if values.get(name)}
    folder, store = flags.location_of(context, **paths)
    given = dict(flags.given(context).values())
    given |= {flag: [path] for flag, path in (("--store", store), (HOST_FLAG, context.meta.get(HOST_FLAG))) if path}
    root = context.find_root()
    return Invocation(root.command, context.command_path.removeprefix(root.command_path).strip(), given).at(folder)


Typed = Annotated[Invocation, FlagSet(invocation_of)]
