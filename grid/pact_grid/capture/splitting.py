"""Deals a program's requests to the splits, so that the calls of one request or conversation stay together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import islice

from pact.evals.overlap import plain_text
from pact.steps.matching import pieces_of
from pact_grid.capture.grouping import GroupedCalls, StepCall

_SPLITS = ("test",) * 5 + ("train",) * 3 + ("validation",) * 2


def with_splits(calls: GroupedCalls, suites: Iterable[Iterable[int]]) -> Iterator[tuple[list[int], str]]:
    """Each request's calls by their numbers, with its split.

    The split follows from what the user said first. A request of the last capture keeps its split, whatever else holds.
    Of each suite's calls in `suites`, the first that is free to be a test is one, and its request comes first.
    """
    requests = list(calls.requests.values())
    if any(step.has_turns for step in calls.steps.values()):
        keys = _conversations(calls, requests)
    else:
        keys = [_opening(calls, calls[numbers[0]]) for numbers in requests]
    earlier = [*calls.earlier_splits()]
    decided = {key: split for key, split in zip(keys, earlier, strict=True) if split}
    key_of = {number: key for key, numbers in zip(keys, requests, strict=True) for number in numbers}
    forced: set[int] = set()
    for numbers_of_suite in suites:
        forced.update(
            islice((key for key in map(key_of.__getitem__, numbers_of_suite) if decided.get(key, "test") == "test"), 1)
        )
    decided |= dict.fromkeys(forced, "test")
    for key, numbers, split in sorted(zip(keys, requests, earlier, strict=True), key=lambda one: one[0] not in forced):
        yield numbers, split or decided.get(key) or _SPLITS[key % len(_SPLITS)]


def _conversations(calls: GroupedCalls, requests: Sequence[list[int]]) -> list[int]:
    """For each request, a key that all of one conversation share, also where a step sees only the latest message."""
    keys: list[int] = []
    begun: dict[int, int] = {}
    later: defaultdict[int, set[int]] = defaultdict(set)
    for numbers in requests:
        own = [calls[number] for number in numbers]
        opening = _opening(calls, next((call for call in own if call.given.turns), own[0]))
        keys.append(key := begun.get(opening, opening))
        for call in own:
            begun.setdefault(_opening(calls, call), key)
            for text in [turn["content"] for turn in call.given.turns if turn["role"] == "user"][1:]:
                later[_digest([text])].add(key)
    # A message that many conversations have, such as `Thanks`, ties none to another.
    return [min(later[key]) if len(later.get(key, ())) == 1 else key for key in keys]


def _opening(calls: GroupedCalls, call: StepCall) -> int:
    """A digest of what varies in the user's first message, or else in the system's."""
    names = pieces_of(calls.steps[call.captured.step].template.user)[1] or call.given.variables
    return _digest([*(call.given.variables[name] for name in names), *call.given.media])


def _digest(texts: Iterable[str]) -> int:
    return int.from_bytes(sha256(plain_text(" ".join(texts)).encode()).digest()[:8])
