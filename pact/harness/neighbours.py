"""What follows from the examples that are nearest to an input: their answer, its margin, and a shortlist."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pact.harness.events import Found
from pact.harness.example_values import blanks_of, copied_slots, values_of, with_values
from pact.harness.slots import MOST_WORDS, SlotFiller
from pact.ir.json_schema import choices_of
from pact.ir.learning import Example

_VOTE_TEMPERATURE = 0.05
"""An example that is less similar by this much counts 1/e as much, so far ones cannot outvote a near one."""
_LEAST_LISTED = 3
"""Fewer labels in a row are a sentence about them, and no list."""
_BETWEEN_LABELS = re.compile(r"""(?:[\s,;|/'"`*•-]|\b(?:or|and)\b|\d+[.)]|(?<=, )\w+(?=,))+""")
"""Separators, and a single word between commas, which is a label that no example has."""
_BULLET = r"""^([ \t]*)(?:[-*•]|\d+[.)])?[ \t]*['"`*]*"""


def answer_key(example: Mapping[str, Any]) -> str:
    """Equal for examples that give the same answer. It takes an example's fields."""
    calls = [[call["name"], call.get("arguments", {})] for call in example.get("tool_calls", ())]
    return json.dumps(calls, sort_keys=True, ensure_ascii=False) if calls else example.get("output", "").strip()


class Neighbours(NamedTuple):
    """The examples that were picked for one input, the nearest first."""

    examples: tuple[Example, ...] = ()
    similarities: Sequence[float] = ()
    rival: float | None = None
    """The similarity of the pool's nearest example whose answer is not the first's. None if there is none."""

    @classmethod
    def of(cls, found: Found) -> "Neighbours":
        return cls(tuple(map(Example.model_validate, found.examples)), found.similarities, found.rival)

    def first(self, count: int) -> "Neighbours":
        return Neighbours(self.examples[:count], self.similarities[:count], self.rival)

    def answer(self, how: str, question: str) -> tuple[Example, float] | None:
        """The example that answers, and its margin from 0 to 1. None if they give no answer.

        For `nearest`, the margin is how much nearer it is than any example with another answer.
        """
        if not self.examples:
            return None
        if how == "nearest":
            return self.examples[0], 1 if self.rival is None else min(max(self.similarities[0] - self.rival, 0), 1)
        return self._vote() if how == "vote" else self._filled(question)

    def why_no_answer(self) -> str:
        """The cause and the fix, where `answer` gives none."""
        if not self.examples:
            return "there is no example to answer from; add some that differ from the input, or add `escalate`"
        cause = f"`answer: slots` reads at most {MOST_WORDS} words and marks of punctuation, and the message has more"
        return f"{cause}; shorten it, or add `escalate`, which hands such a message to a model"

    def _filled(self, question: str) -> tuple[Example, float] | None:
        """They vote on all that they do not copy from their inputs, and the rest is found in the question."""
        copied = copied_slots(self.examples)
        values = [values_of(example) for example in self.examples]
        chosen = ({slot: value for slot, value in each.items() if slot not in copied} for each in values)
        winner, margin = self._replace(examples=tuple(map(with_values, self.examples, chosen)))._vote()
        alike = [example for example in self.examples if _tools_of(example) == _tools_of(winner)]
        filler = SlotFiller(
            (example.input, {slot: value for slot, value in values_of(example).items() if slot in copied})
            for example in alike
        )
        if not (reading := filler.read(question)):
            return None
        blanks = {slot: blank for slot, blank in blanks_of(alike).items() if slot in copied}
        return with_values(winner, values_of(winner) | blanks | reading.values), margin * reading.margin

    def _vote(self) -> tuple[Example, float]:
        """They count by the softmax of their similarities. The margin is the winner's share less the runner-up's."""
        votes: dict[str, float] = {}
        keys = [answer_key(example.data()) for example in self.examples]
        for key, similarity in zip(keys, self.similarities, strict=True):
            votes[key] = votes.get(key, 0) + math.exp((similarity - self.similarities[0]) / _VOTE_TEMPERATURE)
        winner = self.examples[keys.index(max(votes, key=votes.__getitem__))]
        first, second, *_ = *sorted(votes.values(), reverse=True), 0
        return winner, (first - second) / sum(votes.values())

    def tools(self) -> set[str]:
        return {name for example in self.examples for name in _tools_of(example)}

    def shortlisted(self, output: dict[str, Any] | None) -> dict[str, Any] | None:
        """The schema that allows only their labels. It never allows what `output` does not."""
        labels = sorted({example.output.strip() for example in self.examples} - {""})
        if output:
            given = {label.casefold() for label in labels}
            labels = [choice for choice in choices_of(output) if choice.casefold() in given]
        return {"type": "string", "enum": labels} if labels else output


def _tools_of(example: Example) -> list[str]:
    return [call.name for call in example.tool_calls]


def with_lists_cut(instructions: str, labels: Collection[str], kept: Collection[str]) -> str:
    """The instructions, with each list of `labels` cut down to those that are `kept`.

    A list is a row of labels, or lines that each open with one and describe it. A label in a sentence stays.
    """
    if len(labels) < _LEAST_LISTED:
        return instructions
    label = f"({'|'.join(map(re.escape, sorted(labels, key=len, reverse=True)))})"
    described = re.compile(rf"""(?m){_BULLET}{label}['"`*]*(?::| [-–—(]).*(?:\n\1[ \t]+\S.*)*\n?""")
    if len(described.findall(instructions)) >= _LEAST_LISTED:
        instructions = described.sub(lambda line: line[0] if line[2] in kept else "", instructions)
    rows: list[list[re.Match[str]]] = []
    for found in re.finditer(rf"(?<![\w-]){label}(?![\w-])", instructions):
        if rows and _BETWEEN_LABELS.fullmatch(instructions, rows[-1][-1].end(), found.start()):
            rows[-1].append(found)
        else:
            rows.append([found])
    for row in reversed(rows):
        if len(row) >= _LEAST_LISTED and (left := [found[0] for found in row if found[0] in kept]):
            gaps = [instructions[a.end() : b.start()] for a, b in pairwise(row)]
            instructions = (
                instructions[: row[0].start()] + min(gaps, key=len).join(left) + instructions[row[-1].end() :]
            )
    return instructions
