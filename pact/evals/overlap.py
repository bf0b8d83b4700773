"""Which of a suite's cases repeat an input, expect the same answer, or are shown to the model beforehand."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from zlib import crc32

from pact.evals.cases import (
    APPROVALS,
    CASE_TOOLS,
    CHOICES,
    FIRST_STATE,
    LABELLED_BY,
    MEDIA,
    RIGHT_ANSWERS,
    TOOL_RESULTS,
    TURNS,
    USER_SCRIPT,
    VARIABLES,
    Case,
    CaseSet,
    case_from,
    content_digest,
    only_question,
)
from pact.evals.json_fields import Keys, keys_of
from pact.ir.expressions import look_up
from pact.ir.functions import as_list
from pact.ir.json_schema import json_in
from pact.ir.strategy import Strategy
from pact.ir.suite import CheckUse
from pact.verdicts.sample import COPY, SHOWN, Sample

_NUMBER_BITS = 24
_LABELS_READ = 1000
_GIVEN = (TURNS, TOOL_RESULTS, MEDIA, APPROVALS, VARIABLES, CHOICES, CASE_TOOLS, USER_SCRIPT, FIRST_STATE)
_NO_LABELS = (*_GIVEN, LABELLED_BY, RIGHT_ANSWERS)
_ENDS = " .!?…。！？\"'`*“”‘’"
# Scripts that are written without spaces count by the character.
_TOKEN = re.compile(r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S")
# Before a digit a mark may be a sign, a decimal point or the gap between two numbers.
_MARKS = re.compile(r"[ ,;:.!?¿¡、。'\"`´«»\u00ad\u0300-\u036f\u200b-\u201f\ufeff-](?!\d)")
_WITHIN_WORDS = re.compile(r"[\u0300-\u036f]|(?<=\w)['’´](?=\w)")

_SHINGLE = 4
_NEAR_COPY = 0.7
_INDEXES_KEPT = 64

_indexes: "dict[tuple[object, ...], _CaseIndex]" = {}
"""By the cases' digest, the checked paths and the variables, since a run reads its log more than once."""


def sample_of(cases: CaseSet, checks: Sequence[CheckUse], strategy: Strategy) -> Sample:
    """The cases as a sample for a cell with these checks and this strategy."""
    paths = tuple(keys for use in checks for keys in _checked_paths(use))
    variables = tuple(strategy.all_variables())
    if (index := _indexes.get(key := (cases.digest, paths, variables))) is None:
        if len(_indexes) >= _INDEXES_KEPT:
            _indexes.clear()
        index = _indexes[key] = _CaseIndex(cases, paths, variables)
    return index.sample(cases, strategy)


def _checked_paths(use: CheckUse) -> list[Keys]:
    if use.metric == "json_field":
        return [() if (path := use.data().get("path", "$")) == "$" else tuple(path.removeprefix("$.").split("."))]
    return [keys_of(path) for path in as_list(use.data().get("fields"))] if use.metric == "json_fields" else []


def plain_text(text: str) -> str:
    """Without what copies of a text tend to differ in: letter case, spacing, and the signs around it."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).strip(_ENDS)


def copy_key(text: str) -> str:
    """Equal for retyped copies: without letter case, spacing, accents and punctuation, but with signs and numbers."""
    plain = plain_text(text)
    return _MARKS.sub("", unicodedata.normalize("NFD", plain)) or plain


def _words(plain: str) -> list[str]:
    """The words and signs of a plain text, however it is punctuated and accented."""
    if plain.isascii() and plain.isalnum():
        return [plain]
    return _TOKEN.findall(_MARKS.sub(" ", _WITHIN_WORDS.sub("", unicodedata.normalize("NFD", plain))))


def is_near_copy(text: str, other: str) -> bool:
    """Whether two texts differ only by a slip, a greeting or the order of their parts: by Jaccard's index."""
    ours, theirs = _shingles(text), _shingles(other)
    return len(ours & theirs) >= _NEAR_COPY * len(ours | theirs)


def _shingles(text: str) -> set[str]:
    spaced = f" {' '.join(filter(str.isalnum, _TOKEN.findall(plain_text(text))))} "
    return {spaced[at : at + _SHINGLE] for at in range(len(spaced) - _SHINGLE + 1)} or {text}


class _CaseIndex:
    """A few bytes for each case, so that memory does not grow with the cases' text."""

    def __init__(self, cases: CaseSet, paths: Sequence[Keys], variables: Sequence[str]) -> None:
        """`paths` are the parts of each `expected` that are checked, if it is JSON. `variables` reach the model."""
        self._last_tokens = array("I")
        expected, columns, inputs = array("I"), array("I"), [array("Q") for _ in range(256)]
        for position, number in enumerate(cases.numbers):
            text = plain_text((case := case_from(cases[position])).input)
            digest = content_digest(text, _as_given(case, variables))
            inputs[int(digest[:2], 16)].append(int(digest[2:12], 16) << _NUMBER_BITS | number)
            asked = plain_text(only_question(case) or case.input) if TURNS in case.fields else text
            self._last_tokens.append(_digest(*(_words(asked.rpartition(" ")[2]) or _words(asked))[-1:]))
            expected.append(_digest(_checked_part(case, paths)))
            columns.append(_digest(*(value for name, value in case.fields.items() if name not in _NO_LABELS)))
        spare = bytearray(cases.total)
        for earlier, later in (pair for bucket in inputs for pair in pairwise(sorted(bucket))):
            if earlier >> _NUMBER_BITS == later >> _NUMBER_BITS:
                spare[later % 2**_NUMBER_BITS] = COPY
        by_expected, by_columns = _commonest(expected), _commonest(columns)
        is_expected = 2 * by_expected.count(1) >= len(cases) or by_expected.count(1) >= by_columns.count(1)
        in_order = bytes(map(spare.__getitem__, cases.numbers)) if any(spare) else b""
        self._plain = Sample(in_order, by_expected if is_expected else by_columns)
        self._samples: dict[tuple[str, ...], Sample] = {}

    def sample(self, cases: CaseSet, strategy: Strategy) -> Sample:
        if (key := tuple(_shown_by(strategy))) not in self._samples:
            spare = bytearray(self._plain.spare or len(cases))
            for position in self._shown(cases, key):
                spare[position] = spare[position] or SHOWN
            self._samples[key] = Sample(bytes(spare), self._plain.commonest) if SHOWN in spare else self._plain
        return self._samples[key]

    def _shown(self, cases: CaseSet, texts: Sequence[str]) -> Iterator[int]:
        """The positions of the cases whose input is one of `texts`, or stands in one."""
        shown = [_words(plain_text(text)) for text in texts]
        whole, known = "\n".join(f" {' '.join(tokens)} " for tokens in shown), {_digest(t) for s in shown for t in s}
        for position in (position for position, last in enumerate(self._last_tokens) if last in known):
            case = case_from(cases[position])
            tokens = _words(plain_text(only_question(case) or case.input))
            # One word within a text is more likely a label than a case.
            if f" {' '.join(tokens)} " in whole if len(tokens) > 1 else tokens in shown:
                yield position


def _as_given(case: Case, variables: Sequence[str]) -> dict[str, Any]:
    """The case's fields, less the values that only other agents or variants are given."""
    if values := case.fields.get(VARIABLES):
        return case.fields | {VARIABLES: [plain_text(values.get(name, "")) for name in variables]}
    return case.fields


def _digest(*values: object) -> int:
    """0 for nothing."""
    return crc32("".join(map(str, values)).encode(errors="replace"))


def _checked_part(case: Case, paths: Sequence[Keys]) -> str:
    try:
        whole = json_in(case.expected) if paths else None
    except ValueError:
        whole = None
    if not isinstance(whole, dict | list) or () in paths:
        return plain_text(case.expected)
    top = whole if isinstance(whole, dict) else {}
    return plain_text(str([top.get(keys[0]) if top and len(keys) == 1 else look_up(whole, [*keys]) for keys in paths]))


def _commonest(labels: Sequence[int]) -> bytes:
    """1 for each case that has the commonest label. Empty where they do not differ."""
    commonest = Counter(filter(None, labels[:_LABELS_READ])).most_common(1)
    marks = bytes(label == commonest[0][0] for label in labels) if commonest else b""
    return marks if 0 in marks else b""


def _shown_by(strategy: Strategy) -> Iterator[str]:
    for _, each in strategy.walk():
        yield each.instructions
        yield from (example.input for example in each.examples)
        yield from (node.prompt for node in each.loop.nodes.values() if node.prompt)
        yield from (skill.body for skill in each.skills.values())
