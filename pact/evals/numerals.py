"""Reads the numbers that are written in a text, with their signs and scales."""

import re
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from pact.evals.words import UNSPACED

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
        (?P<exponent>[eE][-+]?\d{{1,3}}(?![^\W{UNSPACED}]))?
        (?P<scale>(?i:k|\ (?:thousand|million|billion|trillion))\b|[万萬亿億])?""",
    re.VERBOSE,
)
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "萬": 4, "亿": 8, "億": 8}
# What joins the parts of `3,5`, `1.234,50`, `1 000`, `1 / 2`, `10^5`, `9:30`, `\frac{1}{2}`, `1{,}000` and `3万5`.
_JOINT = re.compile(r"[,.'’:]| ?/ ?|\^[{(]?|\}\{|\{,\}|\\,|,\\!")
_GROUP = re.compile(r"(?<=\d)[ \xa0\u202f]\d{3}(?!\d)")
# `m^2`, `25 m2` and `√2` are not 2, and nor are `2³` and `2½`.
_BEFORE = re.compile(r"(?:\d ?(?:[cdkm]?m|ft)|(?:\^|√|sqrt)[{(]?|\}\{)\Z")
_AFTER = re.compile("[⁰¹²³⁴-⁹⁻¼-¾⅐-⅞]")


class Numeral(NamedTuple):
    """A number, and where it is written."""

    value: Decimal
    start: int
    end: int
    partial: bool
    """It is only a part of something that is not read, such as a fraction, a power or a time."""


def numerals_in(text: str) -> list[Numeral]:
    """The numbers in a text, in order."""
    text = plain(text)
    matches = list(_NUMBER.finditer(text))
    joined = [False, *(_are_joined(text, *pair) for pair in pairwise(matches)), False]
    return [
        Numeral(_value(match), match.start(), match.end(), joined[at] or joined[at + 1] or _is_bound(text, match))
        for at, match in enumerate(matches)
    ]


def plain(text: str) -> str:
    """The text with its full-width signs as the usual ones. It keeps its length."""
    return text if text.isascii() else _RANGE.sub(r"\1~", _WIDE_POINT.sub(".", text.translate(_PLAIN)))


def _value(match: re.Match[str]) -> Decimal:
    exponent = int((match["exponent"] or "e0")[1:]) + _SCALES.get((match["scale"] or "").strip().casefold(), 0)
    return Decimal(f"{'-' if match['sign'] else ''}{match['digits'].replace(',', '')}e{exponent}")


def _are_joined(text: str, first: re.Match[str], second: re.Match[str]) -> bool:
    end, start = first.end(), second.start()
    if start == end:
        return bool(first["scale"])
    return bool(_JOINT.fullmatch(text, end, start) or (start == end + 1 and _GROUP.match(text, end)))


def _is_bound(text: str, match: re.Match[str]) -> bool:
    start = match.start()
    return bool(_BEFORE.search(text, max(0, start - 8), start) or _AFTER.match(text, match.end("digits")))
