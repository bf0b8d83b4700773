"""Gives the commands that a message suggests the `-C`, `--store` and `--host` of the one that the user typed.

The code that words a message knows nothing of flags. It writes `pact grid run`, and that is completed as it is printed.
"""

import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from typer.core import TyperCommand

from pact.errors import PactError
from pact_grid.cli.invocation import Invocation, invocation_of
from pact_grid.protocol.job_variables import JOB_ROOT

if TYPE_CHECKING:
    from rich.text import Text

_HINT = re.compile(r"`pact ([^`\n]+)`")
_typed: ContextVar[Invocation | None] = ContextVar("typed", default=None)


class CommandWithHints(TyperCommand):
    """A command whose messages, and the fixes of whose errors, suggest commands that work from the same folder."""

    def invoke(self, ctx: Any) -> Any:
        typed = invocation_of(ctx)
        if "--address" in typed.given:
            typed = typed.without("--store")  # It may be a folder of the cluster's head.
        # The reader of a job's log is not in the job's folder.
        token = _typed.set(None if JOB_ROOT in os.environ else typed.only_located())
        try:
            return super().invoke(ctx)
        except PactError as error:
            raise PactError(*(replace(each, fix=located(each.fix)) for each in error.diagnostics)) from error
        finally:
            _typed.reset(token)


def located(message: str) -> str:
    """The message, with the flags after the name of each command that takes them."""
    for at, flags in reversed([*_insertions(message)]):
        message = message[:at] + flags + message[at:]
    return message


def located_text(text: "Text") -> "Text":
    """The same for a text with styles."""
    if not (insertions := [*_insertions(text.plain)]):
        return text

    def moved(place: int) -> int:
        return place + sum(len(flags) for at, flags in insertions if at < place)

    longer = text.blank_copy(located(text.plain))
    longer.spans = [span._replace(start=moved(span.start), end=moved(span.end)) for span in text.spans]
    return longer


def _insertions(message: str) -> Iterator[tuple[int, str]]:
    if not ((typed := _typed.get()) and typed.given):
        return
    for hint in _HINT.finditer(message):
        words, command, depth = hint[1].split(" "), typed.root, 0
        while depth < len(words) and words[depth] in getattr(command, "commands", ()):
            command, depth = command.commands[words[depth]], depth + 1
        if not hasattr(command, "commands"):
            name = " ".join(words[:depth])
            yield hint.start(1) + len(name), typed.without(*words).command(name).removeprefix(f"pact {name}")
