"""Reaches a value inside a column by its path: `question.stem`, `answers[0]`, `turns[-1].text`, `answers[*].text`."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from pact.loader.cells import CellFault, as_cell, structure_in
from pact.loader.headers import folded

Picker = Callable[[dict[str, Any]], Any]

_STEP = re.compile(r"\.([^.\[]+)|\[([^\]]+)\]")
_INDEX = re.compile(r"-?\d{1,9}")


def splits_of(path: str) -> Iterator[tuple[str, list[str]]]:
    """Each way to read a path as a column and the keys below it. The longest name is first, so a literal dot wins."""
    keys: list[str] = []
    yield path, keys
    for step in reversed(list(_STEP.finditer(path, 1))):
        if step.end() != len(path):
            return
        path, keys = path[: step.start()], [step[1] or step[2].strip("'\""), *keys]
        yield path, keys


def own_name(wanted: str, names: Sequence[str]) -> str | None:
    """The row's own name for a column, matched whatever its letter case and spaces."""
    found = [wanted] if wanted in names else [name for name in names if folded(name) == folded(wanted)]
    if len(found) > 1:
        raise CellFault(f"`{found[0]}` and `{found[1]}` are one name", "duplicate-key", "rename one of them")
    return found[0] if found else None


def located(path: str, names: Sequence[str]) -> tuple[str, list[str]] | None:
    """The column that a path starts in, and the keys below it."""
    return next(((name, keys) for start, keys in splits_of(path) if (name := own_name(start, names))), None)


def path_picker(path: str, names: Sequence[str]) -> Picker | None:
    """How to get a path's value from rows with these columns, if they have it. The picker raises `CellFault`."""
    if (found := located(path, names)) is None:
        return None
    column, keys = found
    return (lambda row: as_cell(_below(row[column], keys, path))) if keys else itemgetter(column)


def _below(value: Any, keys: list[str], path: str) -> Any:
    """What lies at `keys`. Nothing lies below an empty value, but a key that is not there is a fault."""
    for depth, key in enumerate(keys):
        if type(value) is dict and key in value:
            value = value[key]
            continue
        if isinstance(value, str):
            value = structure_in(value, path) if value.strip() else None
        if value is None:
            return None
        if isinstance(value, dict) and (name := own_name(key, list(value))):
            value = value[name]
        elif isinstance(value, list) and key == "*":
            return [_below(entry, keys[depth + 1 :], path) for entry in value]
        elif isinstance(value, list) and (index := _index(key)) is not None and -len(value) <= index < len(value):
            value = value[index]
        else:
            fix = "mend the path in the suite's `columns`; `[0]` is a list's first entry, and `[*]` all of them"
            raise CellFault(
                f"`{path}` leads nowhere: there is no `{key}` in {_described(value)}", "missing-column", fix
            )
    return value


@cache
def _index(key: str) -> int | None:
    return int(key) if _INDEX.fullmatch(key) else None


def _described(value: Any) -> str:
    if isinstance(value, dict):
        return f"a map of {', '.join(f'`{name[:40]}`' for name in list(value)[:20]) or 'nothing'}"
    return f"a list of {len(value)}" if isinstance(value, list) else "a plain value"
