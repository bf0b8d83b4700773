"""Says which step a request belongs to, and what it fills the step's variables with."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pact.harness.events import Message, Started
from pact.ir.step import StepTemplate
from pact.steps.prompts import Prompt, UnfitRequest, prompt_of

_SLOT = re.compile(r"\{\{ *(\w+) *\}\}")


class Match(NamedTuple):
    """One call of a step, as the step's agent is given it."""

    input: str
    """The user's whole last message."""
    turns: tuple[Message, ...]
    """All messages after the step's examples. Empty where that is only the `input`."""
    media: tuple[str, ...]
    variables: dict[str, str]
    """Those of the system message, and of the user's."""

    def started(self) -> Started:
        return Started(self.input, turns=self.turns, media=self.media, variables=self.variables)


@lru_cache(maxsize=4096)
def pieces_of(template: str) -> tuple[Sequence[str], Sequence[str]]:
    """A template's fixed texts, and the names of the variables between them."""
    pieces = _SLOT.split(template)
    return pieces[::2], pieces[1::2]


def values_between(fixed: Sequence[str], text: str) -> list[str] | None:
    """What a text has between the fixed texts, if it has them all. It takes linear time, where a pattern may not."""
    if len(fixed) == 1:
        return [] if text == fixed[0] else None
    at, end, values = len(fixed[0]), len(text) - len(fixed[-1]), []
    if at > end or not text.startswith(fixed[0]) or not text.endswith(fixed[-1]):
        return None
    for piece in fixed[1:-1]:
        if (found := text.find(piece, at, end)) < 0:
            return None
        values.append(text[at:found])
        at = found + len(piece)
    return [*values, text[at:end]]


def find_step(templates: Mapping[str, StepTemplate], request: dict[str, Any]) -> tuple[str, Match] | None:
    """The step that a chat request is a call of. Of several that fit, the one with the most fixed text."""
    try:
        return step_of(most_specific_first(templates), prompt_of(request))
    except UnfitRequest:
        return None


def most_specific_first(templates: Mapping[str, StepTemplate]) -> list[tuple[str, StepTemplate]]:
    def fixed_length(template: StepTemplate) -> int:
        texts = [*pieces_of(template.system)[0], *pieces_of(template.user)[0], *map("".join, template.examples)]
        return sum(map(len, texts))

    return sorted(templates.items(), key=lambda named: (-fixed_length(named[1]), named[0]))


def step_of(templates: Iterable[tuple[str, StepTemplate]], prompt: Prompt) -> tuple[str, Match] | None:
    """The first of the steps that a prompt fits."""
    for name, template in templates:
        if found := _match(template, prompt):
            return name, found
    return None


def _match(template: StepTemplate, prompt: Prompt) -> Match | None:
    if not prompt.system.startswith(pieces_of(template.system)[0][0]) or template.offer not in ("", prompt.offer):
        return None
    if template.output != prompt.output or sorted(template.tools) != list(prompt.tools):
        return None
    shown = as_turns(template.examples)
    turns = prompt.turns[len(shown) :]
    asked = [turn["content"] for turn in turns if turn["role"] == "user"]
    if not asked or list(prompt.turns[: len(shown)]) != shown:
        return None
    variables: dict[str, str] = {}
    for form, text in ((template.system, prompt.system), (template.user, asked[0])):
        fixed, names = pieces_of(form)
        if (values := values_between(fixed, text)) is None:
            return None
        for name, value in zip(names, values, strict=True):
            if variables.setdefault(name, value) != value:
                return None
    return Match(asked[-1], turns if len(turns) > 1 else (), prompt.media, variables)


def as_turns(examples: Iterable[tuple[str, str]]) -> list[Message]:
    turns = []
    for asked, answered in examples:
        turns += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return turns
