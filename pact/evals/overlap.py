"""Which of a suite's cases repeat an input, expect the same answer, or are shown to the model beforehand."""

import re
import unicodedata
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from weakref import WeakKeyDictionary
from zlib import crc32

from pact.evals.cases import CaseSet, case_from, content_digest
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.ir.strategy import Strategy
from pact.verdicts.sample import COPY, SHOWN, Sample

_NUMBER_BITS = 24
_LABELS_READ = 1000
_ENDS = " .!?…。！？\"'`*“”‘’"
_BREAK = re.compile(r"""(["“”`|:;=→\t]|->|=>|(?<=[.?!])\s|^\s*(?:[-*]|\d+[.)])\s)""")
_PIECES_OF_AN_INPUT = 8

_indexes: "WeakKeyDictionary[CaseSet, _CaseIndex]" = WeakKeyDictionary()


def sample_of(cases: CaseSet, strategy: Strategy | None) -> Sample:
    """The cases as a sample for a cell with this strategy."""
    if cases not in _indexes:
        _indexes[cases] = _CaseIndex(cases)
    return _indexes[cases].sample(strategy)


def plain_text(text: str) -> str:
    """Without what copies of a text tend to differ in: letter case, spacing, and the signs around it."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).strip(_ENDS)


class _CaseIndex:
    """A digest of each case's input, in 8 bytes, so that memory does not grow with the cases' text."""

    def __init__(self, cases: CaseSet) -> None:
        self._numbers = cases.numbers
        self._spare = bytearray(cases.total)
        """By a case's number in its file."""
        self._buckets = [array("Q") for _ in range(256)]
        labels = array("I")
        for position, number in enumerate(cases.numbers):
            case = case_from(cases[position])
            bucket, entry = _place(content_digest(plain_text(case.input), case.fields))
            self._buckets[bucket].append(entry | number)
            labels.append(crc32(f"{plain_text(case.expected)}{case.fields.get(EXPECTED_TOOLS, '')}".encode()))
        for bucket, entries in enumerate(self._buckets):
            self._buckets[bucket] = entries = array("Q", sorted(entries))
            for earlier, later in pairwise(entries):
                if earlier >> _NUMBER_BITS == later >> _NUMBER_BITS:
                    self._spare[later % 2**_NUMBER_BITS] = COPY
        commonest = Counter(filter(None, labels[:_LABELS_READ])).most_common(1)
        marks = bytes(label == commonest[0][0] for label in labels) if commonest else b""
        self._plain = Sample(self._in_order(self._spare), marks if 0 in marks else b"")

    def sample(self, strategy: Strategy | None) -> Sample:
        shown = [number for text in _shown_by(strategy) for number in self._first_with(text)] if strategy else []
        if not shown:
            return self._plain
        spare = self._spare.copy()
        for number in shown:
            spare[number] = SHOWN
        return Sample(self._in_order(spare), self._plain.commonest)

    def _first_with(self, digest: str) -> list[int]:
        """The number of the first case whose input has this digest, if there is one."""
        bucket, entry = _place(digest)
        entries = self._buckets[bucket]
        found = entries[(at := bisect_left(entries, entry)) : at + 1]
        return [each - entry for each in found if each - entry < 2**_NUMBER_BITS]

    def _in_order(self, spare: bytearray) -> bytes:
        return bytes(map(spare.__getitem__, self._numbers)) if any(spare) else b""


def _place(digest: str) -> tuple[int, int]:
    """A bucket, and an entry with room for a case's number."""
    return int(digest[:2], 16), int(digest[2:12], 16) << _NUMBER_BITS


def _shown_by(strategy: Strategy) -> Iterator[str]:
    for _, each in strategy.walk():
        yield from (content_digest(plain_text(example.input), {}) for example in each.examples)
        prompts = (node.prompt or "" for node in each.loop.nodes.values())
        for prose in (each.instructions, *prompts, *(skill.body for skill in each.skills.values())):
            yield from _quoted_in(prose)


@lru_cache(256)
def _quoted_in(prose: str) -> frozenset[str]:
    """The digests of what may be an input in it: phrases that a line, quotes, an arrow or the like set apart."""
    phrases: set[str] = set()
    for line in prose.splitlines():
        parts = _BREAK.split(line)
        for start in range(0, len(parts), 2):
            ends = range(start + 1, min(start + 2 * _PIECES_OF_AN_INPUT, len(parts) + 1), 2)
            phrases.update(plain_text("".join(parts[start:end])) for end in ends)
    # One word alone is more likely a label than a case.
    return frozenset(content_digest(each, {}) for each in phrases if " " in each or not each.isascii())
