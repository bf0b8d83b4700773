"""Text and regular expressions as ECMAScript has them, which is what JSON Schema and most eval tools mean."""

import re
from functools import lru_cache
from itertools import pairwise

SPACE = "\t\n\v\f\r \xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u2028\u2029\u202f\u205f\u3000\ufeff"

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)"
_REPEAT = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??"
_TOKEN = re.compile(rf"(?P<repeat>{_REPEAT})|\[(?:\\.|[^\]\\])*\]|\(\?(?:[:=!]|<[=!]|<\w+>)|{_ESCAPE}|.", re.DOTALL)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_ANCHORS = {"^": r"\A", "$": r"\Z", r"\b": r"\b", r"\B": r"(?!\b)"}
_CONTROLS = {"t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r", "b": "\b"}
_NOT_SPACE = "".join(
    f"\\U{ord(below) + 1:08x}-\\U{ord(above) - 1:08x}"
    for below, above in pairwise(SPACE)
    if ord(above) - ord(below) > 1
)
_SETS = {name: name for name in (r"\d", r"\D", r"\w", r"\W")}
_SETS |= {r"\s": SPACE, r"\S": rf"\x00-\x08{_NOT_SPACE}\uff00-\U0010ffff"}


def units(text: str) -> str:
    """A character for each UTF-16 unit, so that an emoji counts twice."""

    def halves(match: re.Match[str]) -> str:
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return _ASTRAL.sub(halves, text)


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern, to find in `units(text)` what `new RegExp(pattern)` finds in the text.

    Raises ValueError for a pattern that is invalid there, or that Python's `re` could read in another way.
    """
    pieces: list[str] = []
    repeatable, groups = False, []
    for match in _TOKEN.finditer(units(pattern)):
        token = match[0]
        if match["repeat"]:
            if not repeatable:
                raise ValueError(f"`{token}` has nothing to repeat")
            repeatable = False
        elif token.startswith("("):
            groups.append(token.endswith(("=", "!")))
            token, repeatable = token.replace("<", "P<") if token.endswith(">") else token, False
        elif token == ")":
            repeatable = bool(groups) and not groups.pop()
        elif token == "|" or token in _ANCHORS:
            token, repeatable = _ANCHORS.get(token, token), False
        else:
            token, repeatable = _atom(token), True
        pieces.append(token)
    try:
        return re.compile("(?a)" + "".join(pieces))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(getattr(error, "msg", "it is too large")) from None


def _atom(token: str) -> str:
    if token == "[":
        raise ValueError("a `[` is not closed")
    if not token.startswith("["):
        return r"[^\n\r\u2028\u2029]" if token == "." else f"[{_SETS.get(token) or _literal(token)}]"
    negated = token.startswith("[^")
    members = ""
    for first, last in _MEMBER.findall(token[1 + negated : -1]):
        ends = [_SETS.get(end) or _literal(end) for end in (first, last) if end]
        members += (r"\-" if first in _SETS or last in _SETS else "-").join(ends)
    if negated:
        return f"[^{members}]" if members else "(?s:.)"
    return f"[{members}]" if members else "(?:(?!))"


def _literal(token: str) -> str:
    sign = token[-1]
    if len(token) > 2:
        sign = chr(int(token[2:], 16))
    elif token == "\\" or (len(token) == 2 and sign.isalnum() and sign not in _CONTROLS):
        raise ValueError(f"`{token}` is not read")
    elif len(token) == 2:
        sign = _CONTROLS.get(sign, sign)
    return f"\\u{ord(sign):04x}"
