"""A request to a program, as the calls that were captured for it, and how to know those again when it is run anew."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, Self

from pact.digests import digest
from pact.steps.linking import LinkedCall, link
from pact.steps.matching import Match

_DIGEST = slice(len("sha256:"), len("sha256:") + 12)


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
    return f"{digest([step, match.input, turns, match.media])[_DIGEST]}-{digest(match.variables)[_DIGEST][:6]}"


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
