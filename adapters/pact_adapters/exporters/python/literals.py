"""Values as Python source. Users' text reaches a program only through here, so it stays text."""

import math
import re
from typing import Any

WIDTH = 120
_INDENT = "    "


def literal(value: Any) -> str:
    """A value as Python source, on one line."""
    if isinstance(value, str):
        return repr(value) if '"' in value else f'"{repr(value)[1:-1]}"'
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, int | float | None):
        return repr(value)
    opening, entries, closing = _parts(value)
    lone = "," if isinstance(value, tuple) and len(value) == 1 else ""
    return opening + ", ".join(label + literal(each) for label, each in entries) + lone + closing


def constant(name: str, value: Any) -> str:
    return _spread(f"{name} = ", value, "")


def verbatim(text: str) -> str:
    """A text of many lines, as it stands where it can be."""
    is_plain = "'''" not in text and text.endswith("\n") and text.replace("\n", "").isprintable()
    return f"r'''{text}'''" if is_plain else literal(text)


def docstring(text: str) -> str:
    """A text as a docstring: raw where it can be, so that a command in it can be copied as it stands."""
    if '"""' not in text and text.replace("\n", "").isprintable():
        return f'{"r" if chr(92) in text else ""}"""{text}\n"""'
    escaped = "".join(sign if sign == "\n" else r"\"" if sign == '"' else repr(sign)[1:-1] for sign in text)
    return f'"""{escaped}\n"""'


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str]:
    if isinstance(value, dict):
        return "{", [(f"{literal(key)}: ", each) for key, each in value.items()], "}"
    if isinstance(value, list | tuple):
        opening, closing = "[]" if isinstance(value, list) else "()"
        return opening, [("", each) for each in value], closing
    raise TypeError(f"{type(value).__name__} has no literal")


def _spread(label: str, value: Any, indent: str) -> str:
    line, inner = indent + label + literal(value), indent + _INDENT
    if len(line) < WIDTH or isinstance(value, int | float | None):
        return line
    if isinstance(value, str):
        most = max(WIDTH - len(inner) - 12, 40)
        pieces = re.findall(rf"[^\n]{{0,{most}}}(?:\n+|\Z)|[^\n]{{1,{most}}} |[^\n]{{1,{most}}}", value)
        opening, lines, closing = "(", [inner + literal(piece) for piece in filter(None, pieces)] or ['""'], ")"
    else:
        opening, entries, closing = _parts(value)
        lines = [_spread(each_label, each, inner) + "," for each_label, each in entries]
    return "\n".join([indent + label + opening, *lines, indent + closing])
