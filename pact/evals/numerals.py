"""Reads the numbers that are written in a text, with their signs and scales."""

import re
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from pact.evals.latex import boxes_in
from pact.ir.writing_systems import UNSPACED

# Each stands for one character, so that places in the text stay as they are.
_PLAIN = str.maketrans("−－﹣‐‑＋＄￥％＝（）：", "-----+$¥%=():")
_WIDE_POINT = re.compile(r"(?<=\d)．(?=\d)")
# The dash of `3月-5月` joins two amounts.
_RANGE = re.compile(rf"(?<=\d)([{UNSPACED}]{{1,2}})[-–](?=[\d.]+\1)")
# A dash after a spaced word or a bracket is a hyphen or a subtraction, not a sign. Commas group thousands.
_NUMBER = re.compile(
    rf"""(?P<sign>(?:(?<![^\W_{UNSPACED}])(?<![)%°])[-–]
                   |(?<![\d)]\ )(?<![^\W{UNSPACED}])(?i:minus|negative)\ |[负負]|零下|マイナス)(?:\\?[$€£¥₹])?)?
        (?P<digits>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
        (?:(?:\ (?P<top>\d{{1,9}}))?/(?P<bottom>[1-9]\d{{0,17}}(?:\.\d{{1,9}})?)(?![\d/]|[,.]\d))?
        (?P<exponent>[eE][-+]?\d{{1,3}}(?![^\W{UNSPACED}]))?
        (?P<scale>(?i:k|\ (?:thousand|million|billion|trillion))\b|[万萬亿億])?""",
    re.VERBOSE,
)
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "萬": 4, "亿": 8, "億": 8}
# What joins the parts of `3,5`, `1.234,50`, `1 000`, `1 / 2`, `10^5`, `9:30`, `\frac{1}{2}`, `1{,}000` and `3万5`.
_JOINT = re.compile(r"[,.'’:]| ?/ ?|\^[{(]?|\}\{|\{,\}|\\,|,\\!")
_GROUP = re.compile(r"(?<=\d)[ \xa0\u202f]\d{3}(?!\d)")
# `m^2`, `25 m2` and `√2` are not 2, and nor are `2³`, `2½`, `2π` and `\frac{2}{x}`.
_BEFORE = re.compile(r"(?:\d ?(?:[cdkm]?m|ft)|(?:\^|√|sqrt)[{(]?|\}\{)\Z")
_AFTER = re.compile(
    r"[⁰¹²³⁴-⁹⁻¼-¾⅐-⅞^]|\}\{| ?(?:\\cdot ?|[*·] ?)?(?:[π√]|\\(?:pi|sqrt|[dt]?frac|ln|log|sin|cos|tan)(?![a-z]))"
)
_WORD = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{3}|[^\x00-\u22ff]")
_EQUALS = re.compile(r"(?<![<>!])=|≈|\\approx")
_OPENING = re.compile(r"\A\\[(\[]")
_FACTORIAL = re.compile(r"\d!")
_RESTATED = re.compile(r"(?<=[\w%°]) \([^()]*\)\Z")
# A command, an unknown that is multiplied or added, or a pair. The letters that are common units are no unknowns.
_ALGEBRA = re.compile(
    r"\\(?!times|div|cdot|boxed|mu|Omega)[a-zA-Z]|π"
    r"|\d(?:[abcijnpqrtxyz]{1,2}(?<!pc|pt|yr|in|cc|qt|ct)|\([a-z]| i)(?![a-zA-Z])"
    r"|(?<![a-zA-Z\d])[a-z] ?[-+/] ?\d|\d ?[-+] ?[a-z](?![a-zA-Z-])"
    r"|[(\[] ?-?[\d./]+ ?, ?(?!\d{3}[)\]])-?[\d./]+[^()]{0,200}[)\]]"
)
_AMOUNT = r"-?\d{1,20}(?:[./]\d{1,20})?"
_UNKNOWN = r"(?<![\w'’.-])[b-df-z]"
# What is a formula even amid prose. A letter that is often a unit or a word is no unknown here.
_SYMBOLIC = re.compile(
    rf"""(?<![a-zA-Z])(?:ln|exp|(?:arc)?(?:sin|cos|tan)h?|cot|csc|(?<=\\)(?:sec|log|lg)|log(?!\ \d+\ [a-z]{{3}}))
            (?:_?\{{?\d{{1,3}}\}}?)?\ ?[({{]?{_AMOUNT}
        |(?:(?:square|cube)\ root\ of\ |[±∓]\ ?|\\(?:pm|mp)\ ?|\+/?-\ ?|plus\ or\ minus\ |{_UNKNOWN}\(){_AMOUNT}
        |(?:{_UNKNOWN}\ ?\+|(?<![\w/])[nxyz]\ ?[-*/])\ ?{_AMOUNT}
        |[(\[]\ ?[a-z],\ ?{_AMOUNT}\ ?[,)\]]|[(\[]\ ?{_AMOUNT},\ ?-?[a-z]\ ?[,)\]]
        |(?<![\d.]){_AMOUNT}
            (?:(?:[abinyz]|e(?![-+]\d)|xy|ab|[αβθλφ]|\ ?pi|x(?!\ (?:[a-z]+er|as|more|less|the|that)\b)
                 |\ ?\+\ ?(?:[b-z]|a(?!\ \w))|\ ?(?:[-−*·]|\\cdot)\ ?[inxyz]|/[nxz])(?![\w'’]|-[a-z]{{2}})
              |\ factorial|_\{{?\d+|[₀-₉]|!(?=\$|\ ?\\[)\]]))
        |\\begin\{{(?:[a-zA-Z]?matrix|cases)\}}(?s:.{{0,2000}}?)\\end""",
    re.VERBOSE,
)


class Numeral(NamedTuple):
    """A number, and where it is written."""

    value: Decimal
    start: int
    end: int
    partial: bool
    """It is only a part of something that is not read, such as a formula, a power or a time."""


def numerals_in(text: str) -> list[Numeral]:
    """The numbers in a text, in order."""
    text = plain(text)
    matches = list(_NUMBER.finditer(text))
    joined = [False, *(_are_joined(text, *pair) for pair in pairwise(matches)), False]
    formulas = _formulas(text)
    return [
        Numeral(_value(match), *match.span(), joined[at] or joined[at + 1] or _is_bound(text, match, formulas))
        for at, match in enumerate(matches)
    ]


def _formulas(text: str) -> set[int]:
    """The places of what is more than a number, such as `x + 2`. In a box, or as all the text, `(1, 2)` is too."""
    boxes = boxes_in(text)
    whole = [] if boxes or _WORD.search(text) else [(0, len(text))]
    found = {place for match in _SYMBOLIC.finditer(text) for place in range(*match.span())}
    for start, end in boxes or whole:
        result = _EQUALS.split(text[start:end])[-1].strip(" \n$.").removesuffix("\\)").removesuffix("\\]")
        result = _OPENING.sub("", result)
        is_compound = _FACTORIAL.search(result) or len(_NUMBER.findall(_RESTATED.sub("", result))) > 1
        if _ALGEBRA.search(result) or (boxes and is_compound):
            found.update(range(start, end))
    return found


def plain(text: str) -> str:
    """The text with its full-width signs as the usual ones. It keeps its length."""
    return text if text.isascii() else _RANGE.sub(r"\1~", _WIDE_POINT.sub(".", text.translate(_PLAIN)))


def _value(match: re.Match[str]) -> Decimal:
    exponent = int((match["exponent"] or "e0")[1:]) + _SCALES.get((match["scale"] or "").strip().casefold(), 0)
    value = Decimal(f"{match['digits'].replace(',', '')}e{exponent}")
    if match["bottom"]:
        bottom = Decimal(match["bottom"])
        value = (value * bottom + Decimal(f"{match['top']}e{exponent}") if match["top"] else value) / bottom
    return value.copy_negate() if match["sign"] else value


def _are_joined(text: str, first: re.Match[str], second: re.Match[str]) -> bool:
    end, start = first.end(), second.start()
    if start == end:
        return bool(first["scale"])
    return bool(_JOINT.fullmatch(text, end, start) or (start == end + 1 and _GROUP.match(text, end)))


def _is_bound(text: str, match: re.Match[str], formulas: set[int]) -> bool:
    start, end = match.start(), max(match.end("digits"), match.end("bottom"))
    if match["top"] and Decimal(match["top"]) >= Decimal(match["bottom"]):
        return True
    return bool(start in formulas or _BEFORE.search(text, max(0, start - 8), start) or _AFTER.match(text, end))
