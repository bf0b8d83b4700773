"""Finds the first of many wanted values that a given one matches, without comparing it with each."""

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from heapq import merge
from typing import Any

from pact.evals.matching import folded, same


class ValueIndex:
    """Wanted values, grouped so that only those of one group can be the `same` as a given value."""

    def __init__(self, wanted: Sequence[Any]) -> None:
        self._wanted = wanted
        self._groups: dict[Hashable, list[int]] = defaultdict(list)
        self._ungrouped: list[int] = []
        for place, value in enumerate(wanted):
            (self._ungrouped if _may_hold_json(value) else self._groups[_group_of(value)]).append(place)

    def first(self, got: Any) -> int | None:
        """The place of the first wanted value that is the `same` as `got`."""
        places = merge(self._groups.get(_group_of(got), ()), self._ungrouped)
        return next((place for place in places if same(self._wanted[place], got)), None)


def _group_of(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((name, _group_of(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(map(_group_of, value))
    text = folded(value if isinstance(value, str) else json.dumps(value, default=str))
    try:
        # Adding zero makes -0 into 0.
        return repr(float(text) + 0.0)
    except ValueError:
        return text


def _may_hold_json(value: Any) -> bool:
    """Whether some text in it may be a list or a map as JSON, which matches both such a value and other text."""
    if isinstance(value, Mapping | list):
        return any(map(_may_hold_json, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and value.lstrip().startswith(("{", "["))
