"""Finds a text in an answer as a reader would: as words and numbers of its own, and not as a part of others."""

import re
from collections.abc import Iterator
from functools import cache

from pact.ir.writing_systems import MARKS, UNSPACED

_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"
_EITHER = rf"(?:{_LETTER}|\d)"
_UNIT = rf"(?i:[ap]m|st|nd|rd|th|[kcm]?m|[km]?g|m?l|m?s|[kmgt]b|lbs?|oz|ft|h|hrs?|mins?|mph|px)(?!{_EITHER})"
_SIGN = rf"(?<!{_EITHER})(?<![)%°-])[-−–－]"
_ZEROS = r"[.,:]00?(?![.,:/]?\d)"
_SCALE = r"(?i:[ -](?:hundred|thousand|[mb]illion|trillion|lakh|crore)\b)|[万萬亿億]"
_REACH = 24

_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_LIKE_A_HYPHEN, _LIKE_A_SPACE = re.compile("[‐‑−﹣－]"), re.compile("[\xa0\u2009\u202f]")
_ESCAPE = re.compile(r"\\(?=[-_.$#])")
# Not the signs of `2*3*4`, `2**3**2` or `snake_case_name`.
_EMPHASIS = re.compile(
    r"((?<![\w*])\*|(?:(?<![\d*])|(?<!\*)(?!\*+\d))\*{2,3}|`)(?P<starred>[^*`\s](?:[^*`]{0,300}[^*`\s])?)\1"
    r"|(?<!\w)(_{1,3})(?P<underlined>[^_\s](?:[^_]{0,300}[^_\s])?)\3(?!\w)"
)
_MARKDOWN_SIGN = re.compile(r"[*`]|\b_|_\b")
# `1,200`, LaTeX's `1{,}200`, `1,\!200` and `1\,200`, and India's `1,00,000`.
_COMMA = r"(?:,(?:\\!)?|\{,\}|\\,)"
_GROUPED = re.compile(
    rf"(?<![\d.])(?<!\d,)[1-9](?:\d?\d?(?:{_COMMA}\d{{3}})+|\d?(?:,\d\d)+,\d{{3}})(?!{_COMMA}?\d)", re.ASCII
)
_SPACED_GROUPS = re.compile(rf"(?<!{_EITHER})(?<![.,:/+])[1-9]\d?\d?(?: \d{{3}}){{1,4}}(?! ?\d)")
_LAST_GROUP = re.compile(r"[ ,}!]\d{3}")
"""What both have in them. It is far quicker to look for."""

# What comes before and after a place inside one word or number.
_INSIDE = (
    (_EITHER, rf"_*{_EITHER}"),
    (rf"{_EITHER}_+", _EITHER),
    # `non-refundable`, `can't`, `I'd` and `C++`.
    (_LETTER, rf"-{_LETTER}|['’][tT]\b|\+\+|#(?!\w)"),
    (rf"{_LETTER}-", _LETTER),
    (rf"{_LETTER}['’]", r"(?i:[stdm]|ll|re|ve)\b"),
    # `12.5`, `1,200`, `9:30`, `1/2`, `10-12`, `.5` and `-12`.
    (r"\d", r"[-–.,:/]\d"),
    (rf"\d[-–.,:/]|(?<![\w.])\.|{_SIGN}[$€£¥]?", r"\d"),
    (_SIGN, r"[$€£¥]\d"),
    (r"\d", _SCALE),
    # `bob@x.com.au` and `jim.bob@x.com`.
    (r"@[\w-]+\.[\w.-]+|\w\.(?:com?|org|net|gov|edu)", r"\.[a-z]{2}"),
    (r"\w[.+]", r"[\w.+-]{1,64}@\w"),
)
# Places that look so, and are not: in `12kg`, `12.00`, `9:00`, `2024-01-02T10:00` and the list `1,2,3`.
_BETWEEN = (
    (rf"(?<!{_EITHER})\d+", _UNIT),
    (r"(?<![\d.:])\d+", _ZEROS),
    (r"\d{4}-\d\d-\d\d[tT]?", r"[tT]?\d\d:\d"),
    (r"\d,\d\d?,?", r"(?<=,)\d\d?(?!\d)|,\d\d?(?!\d)"),
    (r"\d,?", r"(?:(?<=,)|,)\d\d?,\d\d?(?!\d)"),
)

_NO_PLURALS = ("news", "https", "hers", "ours", "yours", "theirs", "means", "goods", "odds", "lens", "besides")
_SHORT_WORD = 4
_SHORT_NUMBER = re.compile(r"\d{1,3}")
_ADDRESS, _COUNTRY = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+"), re.compile(r"\.[a-z]{2}\b")
_PREFIX = re.compile(r"|un|re|de|my|x+|.{3,}")
_SUFFIX = re.compile(r"|x+|[sd]|.?(?:e[sdr]|ers|ings?|y|ies|u?al|able)|[^aeiou].{2,}")
_WORD_BEFORE, _WORD_AFTER = re.compile(r"[^\W_]*\Z"), re.compile(r"[^\W_]*")


def ungrouped(text: str) -> str:
    """The text without the commas that group a number's digits."""
    return _GROUPED.sub(_digits, text)


def _digits(match: re.Match[str]) -> str:
    return re.sub(r"\D", "", match[0])


def as_seen(text: str, wanted: str) -> str:
    """The text as a person who looks for `wanted` sees it. Markdown stays if `wanted` has some, and so asks for it."""
    if not text.isascii():
        text = _LIKE_A_SPACE.sub(" ", _LIKE_A_HYPHEN.sub("-", _INVISIBLE.sub("", text)))
    # Elsewhere a dash parts two words, which a hyphen would join.
    if re.search("[-‐‑‒–−]", wanted):
        text = re.sub("[‒–]", "-", text)
    if any(sign in text for sign in "*`_\\") and not _MARKDOWN_SIGN.search(wanted):
        text = _without_emphasis(_without_emphasis(_ESCAPE.sub("", text)))
    return _SPACED_GROUPS.sub(_digits, ungrouped(text)) if _LAST_GROUP.search(text) else text


def _without_emphasis(text: str) -> str:
    """Takes off the innermost layer."""
    return _EMPHASIS.sub(lambda match: match["starred"] or match["underlined"], text)


@cache
def _compiled(*pairs: tuple[str, str]) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    """At their first use, since their classes of letters are slow to compile."""
    return [(re.compile(rf"(?:{before})\Z"), re.compile(after)) for before, after in pairs]


def _is_inside(text: str, at: int) -> bool:
    def fits(sides: list[tuple[re.Pattern[str], re.Pattern[str]]]) -> bool:
        return any(after.match(text, at) and before.search(text, max(0, at - _REACH), at) for before, after in sides)

    return fits(_compiled(*_INSIDE)) and not fits(_compiled(*_BETWEEN))


def _places(text: str, wanted: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := text.find(wanted, start + 1)) >= 0:
        yield start, start + len(wanted)


def has_whole(text: str, wanted: str) -> bool:
    """Whether `wanted` is somewhere in `text` where neither of its ends lies inside a word or number."""
    return any(not _is_inside(text, start) and not _is_inside(text, end) for start, end in _places(text, wanted))


def has_plural(text: str, wanted: str) -> bool:
    """Whether `text` has the regular English plural of `wanted`."""
    plural = wanted + ("es" if wanted.endswith(("s", "x", "ch", "sh")) else "s")
    return plural.lower() not in _NO_PLURALS and has_whole(text, plural)


def has_unless_by_chance(text: str, forbidden: str) -> bool:
    """Whether `forbidden` is in `text`, even inside a longer token, other than by a plain accident of spelling."""
    return any(not _is_by_chance(text, start, end) for start, end in _places(text, forbidden))


def joined_words(text: str) -> str:
    """The words whose capitals show that they were put together from others, as `myPIN` was."""
    words = re.findall(r"[^\W\d_]+", text)
    return " ".join(word for word in words if word not in (word.lower(), word.upper(), word.capitalize()))


def _is_by_chance(text: str, start: int, end: int) -> bool:
    """Only a short word or number can be, or an address in another country's. A code is not spelt by accident."""
    found = text[start:end]
    if _ADDRESS.fullmatch(found):
        return bool(_COUNTRY.match(text, end))
    cut_at_start, cut_at_end = _is_inside(text, start), _is_inside(text, end)
    if _SHORT_NUMBER.fullmatch(found):
        in_number = re.search(r"\d[.,]?\Z", text[max(0, start - 2) : start]) or re.match(
            rf"[.,]?\d|{_SCALE}", text[end : end + _REACH]
        )
        return bool(in_number) and (cut_at_start or cut_at_end)
    words = found.split()
    if not words or not all(re.fullmatch(r"[^\W\d_]+(?:['’][^\W\d_]+)?,?", word) for word in words):
        return False
    if cut_at_end and re.match(r"['’][tT]\b", text[end : end + 3]):
        return True
    (before,) = _WORD_BEFORE.findall(text, max(0, start - _REACH), start)[:1] if cut_at_start else ("",)
    (after,) = _WORD_AFTER.findall(text, end, end + _REACH)[:1] if cut_at_end else ("",)
    if len(words) == 1:
        return _is_unrelated(before, found, after)
    return _is_unrelated(before, words[0], "") or _is_unrelated("", words[-1], after)


def _is_unrelated(before: str, word: str, after: str) -> bool:
    """`class` is unrelated to `ass`. `guns`, `gunfire` and `shotgun` may be built on `gun`, so they are not."""
    if len(word) > _SHORT_WORD or not (before + after).isalpha():
        return False
    return len(word) <= 2 or not (_PREFIX.fullmatch(before.lower()) and _SUFFIX.fullmatch(after.lower()))
