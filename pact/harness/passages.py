"""Cuts documents into passages, at the widest break that leaves each short enough."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from pact.harness.events import Passage
from pact.ir.resources import Retriever, passages_in

Fits = Callable[[str], bool]
"""Whether a text is short enough."""

_BREAKS = (r"(?<=[.!?])\s+|(?<=[。！？])", r"\n", r"\s+", r"(?s)(?<=.)")
"""After a sentence, a line, a word and a character."""


def passages_of(retriever: Retriever, is_read_whole: Fits | None = None) -> list[Passage]:
    """Its paragraphs, each cut where it is longer than `passage_characters`, or than an embedder reads."""
    most = retriever.passage_characters

    def fits(text: str) -> bool:
        return (most is None or len(text) <= most) and (is_read_whole is None or is_read_whole(text))

    return [Passage(name, piece) for name, text in passages_in(retriever.documents) for piece in pieces(text, fits)]


def are_passages_of(retriever: Retriever, found: Sequence[Sequence[str]]) -> bool:
    """Whether the retriever could have given these, each as its document and its text."""
    paragraphs = passages_in(retriever.documents)
    held = (any(name == document and text in whole for name, whole in paragraphs) for document, text in found)
    return len(found) <= (retriever.top or len(found)) and all(held)


def pieces(text: str, fits: Fits, breaks: tuple[str, ...] = _BREAKS) -> Iterator[str]:
    """Consecutive parts of a text, which together lack only the white space between them."""
    if not (text := text.strip()):
        return
    if not breaks or fits(text):
        yield text
        return
    edges = sorted({0, len(text), *(match.end() for match in re.finditer(breaks[0], text))})
    first = 0
    while first < len(edges) - 1:
        last = _last_edge(text, edges, first, fits)
        yield from pieces(text[edges[first] : edges[last]], fits, breaks[1:])
        first = last


def _last_edge(text: str, edges: list[int], first: int, fits: Fits) -> int:
    """The furthest edge up to which the text from `first` fits, or else the next. It doubles its reach to find it."""

    def is_too_far(edge: int) -> bool:
        return edge >= len(edges) or not fits(text[edges[first] : edges[edge]].strip())

    reach = 1
    while not is_too_far(first + reach):
        reach *= 2
    too_far = bisect_left(range(first + reach), True, lo=first + reach // 2 + 1, key=is_too_far)
    return max(too_far - 1, first + 1)
