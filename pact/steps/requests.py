"""A request to a program, as the calls that were captured for it, and how to know those again when it is run anew."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple, Self

import orjson

from pact.harness.events import Message
from pact.steps.linking import LinkedCall, link
from pact.steps.matching import Match, values_between

REQUEST = "request"
"""The column of a step's case that names its request."""
_PLACEHOLDER = re.compile(r"(\[[\w-]+-\d+\])")


class CapturedCall(NamedTuple):
    """One entry of a request's `calls`."""

    step: str
    key: str
    """Its `call_key`, which is also the id of the step's case."""
    model: str
    """The id of the model that answered."""
    answer: str = ""
    tool_calls: Sequence[Mapping[str, Any]] = ()
    """Each with `name` and `arguments`."""
    tokens: Sequence[int] | None = None
    """Those read, and those written."""
    redacted: Sequence[str] = ()
    """Its `texts_of` after redaction, where that changed them."""

    @classmethod
    def of(cls, written: Mapping[str, Any]) -> Self:
        whole = {"key": "", "model": "", **cls._field_defaults, **written}
        return cls._make(whole[name] for name in cls._fields)


def call_key(step: str, match: Match) -> str:
    """A digest of the step and the user's side of a call, and then one of its variables, which may hold the date."""
    # A server gives tool calls new ids each time.
    turns = [
        [each["role"], each["content"], [call["function"] for call in each.get("tool_calls", ())]]
        for each in match.turns
    ]
    return f"{_digest([step, match.input, turns, match.media])[:12]}-{_digest(match.variables)[:6]}"


def request_id(keys: Iterable[str]) -> str:
    """The id of the request whose calls have these keys."""
    return "r-" + sha256(" ".join(keys).encode()).hexdigest()[:12]


def _digest(value: Any) -> str:
    return sha256(orjson.dumps(value)).hexdigest()


def texts_of(variables: Mapping[str, str], turns: Iterable[Message]) -> list[str]:
    """All that varies in a call."""
    return [*variables.values(), *(turn["content"] for turn in turns)]


def hidden_values(captured: CapturedCall, match: Match) -> dict[str, str]:
    """What each placeholder of a captured call stands for, as the same call shows when it is made again."""
    found: dict[str, str] = {}
    for redacted, text in zip(captured.redacted, texts_of(match.variables, match.turns), strict=False):
        pieces = _PLACEHOLDER.split(redacted)
        found |= dict(zip(pieces[1::2], values_between(pieces[::2], text) or (), strict=False))
    return {placeholder: value for placeholder, value in found.items() if value}


def with_replaced(value: Any, replacements: Mapping[str, str]) -> Any:
    """Any JSON value, with each of these texts in it replaced."""
    if isinstance(value, dict):
        return {name: with_replaced(each, replacements) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [with_replaced(each, replacements) for each in value]
    if not (replacements and isinstance(value, str)):
        return value
    longest_first = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: replacements[found[0]], value)


def _without_variables(key: str) -> str:
    return key.partition("-")[0]


class Claim(NamedTuple):
    """What is known of a call that the program makes."""

    request: int | None
    """The captured request that it is a call of."""
    captured: CapturedCall | None
    """That request's call, or else any that is the very same."""


class RequestTracker:
    """Follows one run of a program through the requests that were captured. Each captured call is claimed once."""

    def __init__(self, requests: Sequence[Sequence[CapturedCall]]) -> None:
        self._requests = requests
        self._same = {call.key: call for calls in reversed(requests) for call in calls}
        self._last_heard: dict[int, int] = {}
        self._clock = count()
        self._open: defaultdict[str, list[tuple[int, CapturedCall]]] = defaultdict(list)
        """The calls that are still to come of the requests that have begun, by their keys without variables."""
        self._begun_by: defaultdict[str, list[int]] = defaultdict(list)
        """A request begins with its first call, or with one that no other has, since calls may be made at once."""
        holders = Counter(call.key for calls in requests for call in calls)
        for number, calls in reversed([*enumerate(requests)]):
            keys = {call.key for at, call in enumerate(calls) if not at or holders[call.key] == 1}
            for key in keys.union(_without_variables(call.key) for call in calls[:1]):
                self._begun_by[key].append(number)

    def claim(self, key: str) -> Claim:
        """A request that has the very same call comes first, and then the one that was heard of last."""
        calls = self._open[loose := _without_variables(key)]
        if not any(call.key == key for _, call in calls) and not self._begin(key) and not calls:
            self._begin(loose)
        if not calls:
            return Claim(None, self._same.get(key))
        calls.remove(found := max(calls, key=lambda each: (each[1].key == key, self._last_heard[each[0]])))
        self._last_heard[found[0]] = next(self._clock)
        return Claim(*found)

    def _begin(self, key: str) -> bool:
        waiting = self._begun_by[key]
        while waiting and waiting[-1] in self._last_heard:
            waiting.pop()
        for number in waiting[-1:]:
            self._last_heard[number] = next(self._clock)
            for call in self._requests[number]:
                self._open[_without_variables(call.key)].append((number, call))
        return bool(waiting)


def with_unclaimed(claimed: Sequence[int | None], calls: Iterable[LinkedCall]) -> list[int | None]:
    """Each call's request. One that differs from all captured calls goes with those that its text links it to."""
    latest: dict[int, int | None] = {}
    found = []
    for request, group in zip(claimed, link(calls), strict=True):
        latest[group] = latest.get(group) if request is None else request
        found.append(latest[group])
    return found
