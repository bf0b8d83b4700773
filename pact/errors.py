"""The one error type for whatever a user can fix."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import PurePosixPath


@dataclass(frozen=True, slots=True)
class Place:
    """A file and line, or a flag of the command line."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One fault in a user's input: where it is, its cause, the rule that it breaks, and how to fix it."""

    place: Place
    cause: str
    rule: str
    fix: str

    def below(self, folder: str) -> "Diagnostic":
        """The same diagnostic, with its file's path starting at `folder`."""
        return replace(self, place=Place(PurePosixPath(folder, self.place.file).as_posix(), self.place.line))

    def __str__(self) -> str:
        return f"{self.place}: {self.cause} [{self.rule}]\n  fix: {self.fix}"


class PactError(Exception):
    """Bad input. Holds every diagnostic that was found, so that all can be shown at once."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = tuple(dict.fromkeys(diagnostics))

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def refusal(place: Place | str, cause: str, rule: str, fix: str) -> PactError:
    """An error with one diagnostic."""
    return PactError(Diagnostic(Place(place) if isinstance(place, str) else place, cause, rule, fix))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The fix for a name that is not among `choices`."""
    known = {choice.casefold(): choice for choice in sorted(choices)}
    if close := get_close_matches(word.casefold(), known, n=1):
        return f"did you mean `{known[close[0]]}`?"
    if not known:
        return "define it first; there are none yet"
    shown = ", ".join(f"`{name}`" for name in list(known.values())[:20])
    return f"use one of {shown}" + (", …" if len(known) > 20 else "")


def require_known(place: str, kind: str, name: str, known: Collection[str]) -> None:
    """Refuses a name that is not among `known`, and suggests the closest."""
    if name not in known:
        raise refusal(place, f"unknown {kind} `{name}`", f"unknown-{kind}", suggestion(name, known))
