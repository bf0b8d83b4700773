"""What an unquoted YAML scalar means."""

import math
import re
from typing import Any

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def scalar(text: str) -> Any:
    """Its value by YAML 1.2's core schema. A number that JSON could not carry exactly stays text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text) if len(text) < 16 else text
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text


def whole_number(text: str) -> int | None:
    """The number that these digits spell as JSON would, if it fits the 64 bits that a case's data can hold."""
    is_spelt = len(text) <= 20 and _INTEGER.fullmatch(text) and str(int(text)) == text
    return int(text) if is_spelt and -(2**63) <= int(text) < 2**64 else None
