"""Lets one parameter of a command stand for a set of flags. Typer has no such thing."""

import gc
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


@dataclass(frozen=True)
class FlagSet:
    """Marks a parameter that stands for several flags: those of `make`, whose result the command is given."""

    make: Callable[..., Any]
    without: Collection[str] = ()
    """Parameters that the command has no flag for. They keep their defaults."""

    def flags(self) -> list[Parameter]:
        return [each for each in signature(self.make).parameters.values() if each.name not in self.without]

    def value(self, given: dict[str, Any]) -> Any:
        return self.make(**{each.name: given[each.name] for each in self.flags()})


def with_flag_sets(command: Callable[..., None]) -> Callable[..., None]:
    """Gives `command` the signature that Typer is to see, with each set's flags in place of its parameter."""
    own = signature(command).parameters
    markers = ((name, each) for name in own for each in getattr(own[name].annotation, "__metadata__", ()))
    sets = {name: marker for name, marker in markers if isinstance(marker, FlagSet)}
    flags = {each.name: each for name in own for each in (sets[name].flags() if name in sets else [own[name]])}

    @wraps(command, assigned=("__name__", "__doc__"))
    def call(**given: Any) -> None:
        arguments = {name: sets[name].value(given) if name in sets else given[name] for name in own}
        # Most of our imports are done, and no code of the user's has run. Walking them at exit would take 0.1 s.
        gc.freeze()
        command(**arguments)

    vars(call)["__signature__"] = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in flags.values()])
    return call
