"""Merges several revisions of one text, word by word, as version control does line by line."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

_WORD = re.compile(r"\s+\S+")
_Change = tuple[int, int, str]
"""The span of the original's words that goes, and what comes in its place."""


def merge(original: str, revisions: Sequence[str]) -> str:
    """`original` with the changes of each revision. One that clashes with an earlier one is left out whole."""
    if len(changed := list(dict.fromkeys(text for text in revisions if text != original))) < 2:
        return changed[0] if changed else original
    taken: set[_Change] = set()
    for revision in changed:
        changes = _changes(original, revision) - taken
        if not any(start < other[1] and other[0] < end for start, end, _ in changes for other in taken):
            taken |= changes
    words = _words(original)
    for start, end, new in sorted(taken, reverse=True):
        words[start:end] = [new]
    return "".join(words).strip()


def only_adds(original: str, revision: str) -> bool:
    """Whether all the words of `original` are still in `revision`, in their order."""
    words = iter(revision.split())
    return all(word in words for word in original.split())


def _words(text: str) -> list[str]:
    """Each with the space before it, so that adding to the end changes none."""
    return _WORD.findall(f"\n\n{text.strip()}")


def _changes(original: str, revision: str) -> set[_Change]:
    new = _words(revision)
    steps = SequenceMatcher(None, _words(original), new, autojunk=False).get_opcodes()
    return {(start, end, "".join(new[first:last])) for kind, start, end, first, last in steps if kind != "equal"}
