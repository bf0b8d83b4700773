"""Rewrites the LaTeX around numbers as plain text, and finds what an answer has put in a box."""

import re

_BRACE = re.compile(r"(?P<box>\\(?:boxed|fbox) ?)\{|(?<!\\)[{}]")
_MATH = re.compile(r"(\$\$?)(?P<a>(?:\\\$|[^$])+)\1|\\[(\[](?P<b>(?:(?!\\[)\]]).)+)\\[)\]]", re.DOTALL)
_LONGEST_BOX = 2000
_DIGITS = r"\d+(?:\.\d+)?"


def _fraction(match: re.Match[str]) -> str:
    whole, numerator, denominator = match["whole"], match["top"].strip("{ }"), match["bottom"].strip("{ }")
    if match["minus"] and numerator.startswith("-"):
        return match[0]
    # `2\frac{1}{2}` is two and a half, but `2\frac{3}{2}` may be a product.
    if whole and not (numerator.isdecimal() and float(numerator) < float(denominator)):
        return match[0]
    return f"{match['minus'] or ''}{whole + ' ' if whole else ''}{numerator}/{denominator}"


_GROUPING = re.compile(r"(?<![\d.])\d{1,3}(?:(?:\\[,; ]|, ?\\! ?|\{,\})\d{3})+(?!\d)")
_FRACTION = re.compile(
    rf"(?P<minus>- ?)?(?:(?<![\d.])(?P<whole>\d+) ?)?\\[dtc]?frac ?(?P<top>\{{ ?-?{_DIGITS} ?\}}|\d) ?"
    rf"(?P<bottom>\{{ ?{_DIGITS} ?\}}|\d)(?!\d)"
)
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\\(?:left|right|displaystyle)\b|\\!", ""),
        (r"\\[,;: ]|\\q?quad\b", " "),
        (r" ?\^ ?\{? ?\\circ\b(?:(?<=\{\\circ)\})?|\\degree\b", "°"),
        (r"\\(?:text|mbox|textrm|mathrm) ?\{[ ~]?([^{}]*)\}(?:\^\{[23]\}|\^[23])?", r" \1"),
        (r"\\(?:textbf|mathbf|boldsymbol|underline|num) ?\{([^{}]*)\}", r"\1"),
        (r"(?<=\d )([ckm]?m|m/s|ft|in|units)(?:\^\{[23]\}|\^[23])", r"\1"),
        (r"\{ ?(\d+) ?\\over ?(\d+) ?\}", r"\\frac{\1}{\2}"),
        (r"\\([%$])", r"\1"),
        (r"(?<![\d.^])(\d+(?:\.\d+)?) ?\\(?:times|cdot) ?10 ?\^ ?(?:\{ ?([-+]?\d{1,3}) ?\}|(\d)(?!\d))", r"\1e\2\3"),
        (r"(?<=[{$=])( ?-) (?=[\d\\])", r"\1"),
        (r"(?<=\S)  +", " "),
    )
]


def without_latex(text: str) -> str:
    r"""The text with `1\,200`, `\frac{1}{2}`, `18\%` and `3 \times 10^5` as `1200`, `1/2`, `18%` and `3e5`."""
    if "\\" not in text:
        return text
    text = _GROUPING.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return _FRACTION.sub(_fraction, text)


def boxes_in(text: str) -> list[tuple[int, int]]:
    r"""Where the content of each `\boxed{…}` starts and ends."""
    if "box" not in text:
        return []
    boxes, opened = [], list[int | None]()
    for brace in _BRACE.finditer(text):
        if brace[0] != "}":
            opened.append(brace.end() if brace["box"] else None)
        elif opened and (start := opened.pop()) is not None and brace.start() - start <= _LONGEST_BOX:
            boxes.append((start, brace.start()))
    return boxes


def formula_in(text: str) -> str:
    r"""What `$…$`, `\(…\)`, `\[…\]` or `\boxed{…}` hold, where they are around all of the text; or else the text."""
    if len(text) > _LONGEST_BOX:
        return text
    if math := _MATH.fullmatch(text):
        text = (math["a"] or math["b"]).strip()
    box = _BRACE.match(text)
    return text[box.end() : -1].strip() if box and (box.end(), len(text) - 1) in boxes_in(text) else text
