"""When a value that a model gave is the one that was wanted."""

import json
import unicodedata
from collections.abc import Mapping
from typing import Any


def same(wanted: Any, got: Any) -> bool:
    """Text is trimmed, and its letter case ignored. A table holds only text, so wanted `"7"` is also the number 7."""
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


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).casefold()
