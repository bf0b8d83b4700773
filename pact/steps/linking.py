"""Links the calls of one run of a program into requests, by the text that flows between them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pact.ir.json_schema import json_in

_RECENT = 64
"""How many of the latest requests are searched for a text that a call has only as a part of one of its own."""
_TELLING = 12
"""The length from which a text is unlikely to be inside another by chance."""


class LinkedCall(NamedTuple):
    """What linking needs of a call."""

    step: str
    values: Sequence[str]
    """Its variables' texts, and its earlier turns."""
    answer: str
    goes_on: bool = False
    """Whether it has earlier turns. Otherwise a step's second call with the same text starts another request."""


class _Request(NamedTuple):
    """The calls that are linked so far: the steps that they were of, and each text that they took or gave."""

    steps: set[str]
    texts: set[str]


def link(calls: Iterable[LinkedCall]) -> list[int]:
    """For each call, in the order that they ended, the number of its request.

    A call joins the request that it shares the most text with. A text that many calls hold, such as a label or
    today's date, counts for little; where nothing else tells, that is the latest request which lacks the step.
    """
    requests: list[_Request] = []
    holders: defaultdict[str, list[int]] = defaultdict(list)
    numbers = []
    for call in calls:
        values = {text for value in call.values if (text := value.strip())}
        number = _request_of(call, values, requests, holders)
        if number is None:
            number = len(requests)
            requests.append(_Request(set(), set()))
        requests[number].steps.add(call.step)
        for text in values.union(answer_parts(call.answer).values()) - requests[number].texts:
            requests[number].texts.add(text)
            holders[text].append(number)
        numbers.append(number)
    return numbers


def answer_parts(answer: str) -> dict[str, str]:
    """An answer under the empty name, and each plain field of it if it is a JSON object."""
    parts = {"": answer.strip()}
    if "{" in answer[:16]:
        try:
            fields = json_in(answer).items()
            parts |= {name: str(value).strip() for name, value in fields if isinstance(value, str | int | float)}
        except (ValueError, AttributeError, RecursionError):
            pass
    return {name: text for name, text in parts.items() if text}


def _request_of(
    call: LinkedCall, values: set[str], requests: list[_Request], holders: dict[str, list[int]]
) -> int | None:
    def is_open(number: int) -> bool:
        return call.goes_on or call.step not in requests[number].steps

    scores: defaultdict[int, float] = defaultdict(float)
    for text in values:
        for number in filter(is_open, holders.get(text, [])[-_RECENT:]):
            scores[number] += len(text) / len(holders[text])
    if max(scores.values(), default=0) < _TELLING:
        whole = "\0".join(values)
        for number in filter(is_open, range(max(0, len(requests) - _RECENT), len(requests))):
            for text in requests[number].texts - values:
                if len(text) >= _TELLING and text in whole:
                    scores[number] += len(text) / len(holders[text])
    return max(scores, key=lambda number: (scores[number], number), default=None)
