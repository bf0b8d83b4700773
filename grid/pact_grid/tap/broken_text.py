"""JSON from a server that has cut a character in two, as a limit on tokens or the end of a stream's chunk does."""

import json
from typing import Any

import orjson


def loads_with_halves(raw: bytes | bytearray) -> Any:
    """Parses what orjson refuses for half a surrogate pair, or for bytes that are no UTF-8. Raises ValueError."""
    try:
        return json.loads(raw.decode(errors="replace"), parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def with_halves_mended(value: Any) -> Any:
    """Joins the halves of a character that stand side by side, and puts U+FFFD for one that is alone."""
    text = json.dumps(value, ensure_ascii=False)
    return orjson.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def loads_mended(raw: bytes | bytearray) -> Any:
    """Parses a whole response. Raises ValueError."""
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        return with_halves_mended(loads_with_halves(raw))
