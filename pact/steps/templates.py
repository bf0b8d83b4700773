"""Parts the texts of one step's calls into what they all share and what varies, and names what varies."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from os.path import commonprefix

from pact.portable import unused
from pact.steps.matching import values_between

_TOKEN = re.compile(r"\w+(?:(?:[-./@']|(?<=\d):)\w+)*|.", re.DOTALL)
_WORD = re.compile(r"\w+")
_BY_CHANCE = 500
"""Texts share a further word in a row for about each so many characters that they have."""
_MOST_BY_CHANCE = 4
_MARKUP = ":\uff1a\n<>="
"""What a template puts between its own words and a value, and a sentence seldom has."""
_UP_TO_MARKUP = re.compile(rf"(?s).*[{_MARKUP}][ \t\"'`\[(]*")
_FROM_MARKUP = re.compile(r"(?s)[\"'`\])]*[\n<].*")
_NEVER_FIXED = re.compile(r"\{\{+(?:[^{}\n]*\}\}+)?|\[[a-z]+-\d+\]")
"""What would be read as a variable, and the placeholder of something that was redacted."""
_LABEL = re.compile(r"(?:<(\w+)[^<>]*>|((?:[A-Za-z]+[ _])?[A-Za-z]+)\W{0,2}(?::|=| is\b))\W*\Z")
_FILLERS = re.compile(r"\A(?:the|this|these|an?|following|your|my|s|is)_|_is\Z")
_TAKEN = frozenset(
    """input expected id split turns tools media approvals choices context criteria output label user state system
    messages conversation conversations instruction request reviewed labelled_by expected_tools tool_results ideal
    right_answers promoted_from disagreement""".split()  # noqa: SIM905
)
"""The columns that mean something else in a suite."""


def fixed_texts(texts: Iterable[str], fewest_words: int = 2, is_users: bool = True) -> list[str]:
    """What all texts have, in order. The first is their start and the last their end, and either may be empty.

    A stretch with no markup counts only from `fewest_words`, since users' own texts share a few by chance.
    """
    distinct = list(dict.fromkeys(texts))
    if len(distinct) == 1:
        return distinct
    start = _shared_start(distinct)
    rests = [text[len(start) :] for text in distinct]
    end = _shared_start([rest[::-1] for rest in rests])[::-1]
    rests = [rest.removesuffix(end) for rest in rests]
    inside = _shared_inside(rests, fewest_words + min(min(map(len, rests)) // _BY_CHANCE, _MOST_BY_CHANCE))
    if is_users:
        inside = [_trimmed(piece, fewest_words, True, True) for piece in inside]
        start, end = _trimmed(start, fewest_words, False, True), _trimmed(end, fewest_words, True, False)
    return [start, *filter(_WORD.search, inside), end]


def _shared_start(texts: Sequence[str]) -> str:
    """It never ends inside a word, a number or a date."""
    shared = commonprefix(texts)  # noqa: RUF071, RUF100
    for text in (min(texts), max(texts)):
        ends = [0, *(token.end() for token in _TOKEN.finditer(text, 0, len(shared) + 2))]
        shared = shared[: ends[bisect_right(ends, len(shared)) - 1]]
    return shared


def _shared_inside(texts: Sequence[str], fewest_words: int) -> list[str]:
    """The longest stretch that all texts have, and so again to its left and to its right."""
    shortest, longest = min(texts, key=len), ""
    edges = [0, *(token.end() for token in _TOKEN.finditer(shortest))]

    def is_lacking(piece: str) -> bool:
        return not all(piece in text for text in texts)

    for start in edges:
        least = bisect_right(edges, start + len(longest))
        if least < len(edges) and not is_lacking(shortest[start : edges[least]]):
            beyond = bisect_left(edges, True, least, key=lambda end: is_lacking(shortest[start:end]))
            longest = shortest[start : edges[beyond - 1]]
    if not _WORD.search(longest):
        return []
    before, _, after = zip(*(text.partition(longest) for text in texts), strict=True)
    is_telling = not set(_MARKUP).isdisjoint(longest) or len(_WORD.findall(longest)) >= fewest_words
    kept = [longest] if is_telling else []
    return [*_shared_inside(before, fewest_words), *kept, *_shared_inside(after, fewest_words)]


def _trimmed(piece: str, fewest_words: int, follows_value: bool, precedes_value: bool) -> str:
    """Without a few words between its markup and a value, which are more likely the value's."""

    def is_short(text: str) -> bool:
        return len(_WORD.findall(text)) < fewest_words

    if set(_MARKUP).isdisjoint(piece):
        return "" if is_short(piece) else piece
    if precedes_value and (kept := _UP_TO_MARKUP.match(piece)) and is_short(piece[kept.end() :]):
        piece = kept[0]
    if follows_value and (kept := _FROM_MARKUP.search(piece)) and is_short(piece[: kept.start()]):
        piece = kept[0]
    return piece


def as_template(fixed: Sequence[str], texts: Sequence[str], names: set[str], unlabelled: str) -> str:
    """The fixed texts with a `{{ name }}` between them. `names` are those in use, and gains the new ones."""
    pieces = [part for piece in fixed for part in _NEVER_FIXED.split(piece)]
    pieces = _without_blank_values([*(piece.rstrip("{") for piece in pieces[:-1]), pieces[-1]], texts)
    written = []
    for piece in pieces[:-1]:
        found = _LABEL.search(piece[-80:])
        label = _FILLERS.sub("", (found[1] or found[2]).lower().replace(" ", "_")) if found else unlabelled
        label += "_text" if label in _TAKEN or not label.isidentifier() else ""
        names.add(name := unused(label, names, "_"))
        written += [piece, f"{{{{ {name} }}}}"]
    return "".join(written) + pieces[-1]


def _without_blank_values(fixed: list[str], texts: Sequence[str]) -> list[str]:
    """A case's variable cannot be blank, so one that may be takes in a word from beside it."""
    while len(fixed) > 1:
        fixed = [fixed[0], *filter(str.strip, fixed[1:-1]), fixed[-1]]
        every = (values_between(fixed, text) or () for text in texts)
        at = next((at for values in every for at, value in enumerate(values) if not value.strip()), None)
        if at is None or not (fixed[at] + fixed[at + 1]).strip():
            break
        if fixed[at].strip():
            fixed[at] = fixed[at].rstrip().removesuffix(fixed[at].split()[-1]).rstrip("{")
        else:
            fixed[at + 1] = fixed[at + 1].lstrip().removeprefix(fixed[at + 1].split()[0])
    return fixed
