"""When a value that a model gave is the one that was wanted."""

import json
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any


def same(wanted: Any, got: Any) -> bool:
    """Whether two values match. Text is trimmed and its case ignored; a table's `"7"` is also the number 7."""
    if isinstance(wanted, str) and isinstance(got, str):
        return _folded(wanted) == _folded(got)
    if isinstance(wanted, str):
        try:
            # orjson would round a whole number of over 64 bits.
            wanted = json.loads(wanted.lower() if isinstance(got, bool) else wanted)
        except (ValueError, RecursionError):
            return False
    if isinstance(wanted, Mapping) and isinstance(got, Mapping):
        return wanted.keys() == got.keys() and all(same(value, got[name]) for name, value in wanted.items())
    if isinstance(wanted, list) and isinstance(got, list):
        return len(wanted) == len(got) and all(map(same, wanted, got))
    return isinstance(wanted, bool) == isinstance(got, bool) and bool(wanted == got)


def includes(wanted: Mapping[str, Any], got: Mapping[str, Any]) -> bool:
    """Whether a call has at least the `wanted` arguments. An id written `1042` is also the text `"1042"`."""
    return all(name in got and (same(value, got[name]) or same(got[name], value)) for name, value in wanted.items())


def paired(wanted: int, made: int, fits: Callable[[int, int], bool]) -> dict[int, int]:
    """A maximum matching of `wanted` to `made` items under `fits`: the wanted item's number, by the made item's."""
    options = [[other for other in range(made) if fits(one, other)] for one in range(wanted)]
    pairs: dict[int, int] = {}

    def place(one: int, tried: set[int]) -> bool:
        for other in sorted(options[one], key=pairs.__contains__):
            if other not in tried:
                tried.add(other)
                if other not in pairs or place(pairs[other], tried):
                    pairs[other] = one
                    return True
        return False

    for one in range(wanted):
        place(one, set())
    return pairs


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).casefold()
