"""An environment's state, which is JSON: where two states differ, and one state as changes to another."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

ABSENT: Any = object()
"""Stands for a value that one of two states does not have."""

StatePath = tuple[str | int, ...]
Change = Sequence[Any]
"""A path and its new value, or only the path of a value that is gone."""


class Difference(NamedTuple):
    """A path at which two states have different values."""

    path: StatePath
    first: Any
    second: Any


def differences(first: Any, second: Any, path: StatePath = ()) -> Iterator[Difference]:
    """The deepest paths at which they differ, to the letter: `1`, `1.0` and `true` are three values."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            yield from differences(first.get(key, ABSENT), second.get(key, ABSENT), (*path, key))
    elif isinstance(first, list) and isinstance(second, list):
        for at in range(max(len(first), len(second))):
            yield from differences(_item(first, at), _item(second, at), (*path, at))
    elif type(first) is not type(second) or first != second:
        yield Difference(path, first, second)


def changes_between(before: Any, after: Any) -> list[Change]:
    """What `changed` needs to make `after` of `before`. A trial alters little, so this is what a log holds."""
    return [[list(path)] if new is ABSENT else [list(path), new] for path, _, new in differences(before, after)]


def changed(before: Any, changes: Iterable[Change]) -> Any:
    """A copy of the state with the changes made."""
    top = [deepcopy(before)]
    for path, *new in changes:
        keys = [0, *path]
        last = keys.pop()
        holder: Any = top
        for key in keys:
            holder = holder[key]
        if isinstance(holder, list):
            holder[last : last + 1 if new else None] = new
        elif new:
            holder[last] = new[0]
        else:
            del holder[last]
    return top[0]


def _item(items: list[Any], at: int) -> Any:
    return items[at] if at < len(items) else ABSENT
