"""Finds a suite's cases in the rows of a training file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from pact.evals.cases import USER_SCRIPT, VARIABLES, Case, user_texts
from pact.evals.overlap import _TOKEN, copy_key, plain_text

_DISTINCTIVE = 8
"""An input of so many tokens is found inside any text. A shorter one must stand alone, as it may be a mere phrase."""
_MARKUP = r"</?[\w|]+>|\[/?INST\]"
_BREAKS = [re.compile(rf"{_MARKUP}|{mark}") for mark in (r"\n", r"(?:\A|\n)[^\n:]*:\s|\n", r"\n|:\s|[\"“”`]")]
"""What sets an input apart in a prompt or a chat template. The first two leave its own colons and quotes in it."""
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_NO_TEXT = ("role", "from", "type", "id", "tool_call_id", "tools", "split")
_ANSWERS = ("completion", "output", "response", "answer", "expected", "label", "chosen", "rejected")
_ANSWERING = ("assistant", "gpt", "model", "tool")
_Tokens = tuple[str, ...]


class CaseFinder:
    """Tells which cases a row holds, whatever their letter case, spacing, punctuation and the prompt around them."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_longest: dict[int, list[tuple[int, list[str]]]] = defaultdict(list)
        """By the hashes of its longest text's tokens and `copy_key`, each case's position and its other texts."""
        self._lengths: dict[_Tokens, set[int]] = defaultdict(set)
        """Of the long texts that open with these tokens."""
        self._in_text = lru_cache(1024)(self._hashes_in)
        """Most rows repeat their instructions."""
        for position, case in enumerate(cases):
            if texts := sorted(filter(_tokens, _given(case)), key=lambda text: len(_tokens(text))):
                *others, longest = map(_tokens, texts)
                for key in (longest, copy_key(texts[-1])):
                    self._by_longest[hash(key)].append((position, [_spaced(each) for each in others]))
                if len(longest) >= _DISTINCTIVE:
                    self._lengths[longest[:_DISTINCTIVE]].add(len(longest))

    def found_in(self, row: Any) -> set[int]:
        """The positions of the cases that have all their texts in `row`, which is any JSON value."""
        texts = list(_texts(row))
        cases = [case for text in texts for each in self._in_text(*text) for case in self._by_longest[each]]
        whole = "\n".join(_spaced(_tokens(text)) for text, _ in texts) if cases else ""
        return {position for position, others in cases if all(other in whole for other in others)}

    def _hashes_in(self, text: str, is_answer: bool) -> set[int]:
        """Those of the cases' longest texts that stand in `text`."""
        tokens, found = _tokens(text), set[int]()
        for at in range(len(tokens) - _DISTINCTIVE + 1):
            for length in self._lengths.get(tokens[at : at + _DISTINCTIVE], ()):
                found.add(hash(tokens[at : at + length]))
        if not is_answer:  # A short answer, such as a label, may equal an input by chance.
            pieces = {piece for mark in _BREAKS for piece in mark.split(text)}
            found.update(hash(copy_key(piece)) for piece in {text, *pieces})
        return {each for each in found if each in self._by_longest}


def _given(case: Case) -> list[str]:
    """The texts that tell the case from another: what its user says, and its variables."""
    said = user_texts(case)
    return [*(said or [case.fields.get(USER_SCRIPT) or case.input]), *case.fields.get(VARIABLES, {}).values()]


def _tokens(text: str) -> _Tokens:
    return tuple(_TOKEN.findall(plain_text(text).translate(_STRAIGHT)))


def _spaced(tokens: _Tokens) -> str:
    return f" {' '.join(tokens)} "


def _texts(value: Any, is_answer: bool = False) -> Iterator[tuple[str, bool]]:
    """Each text in a JSON value, and whether it is part of an answer."""
    if isinstance(value, dict):
        is_answer |= value.get("role", value.get("from")) in _ANSWERING
        for key, each in value.items():
            yield from () if key in _NO_TEXT else _texts(each, is_answer or key in _ANSWERS)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each, is_answer)
    elif value is not None:
        yield str(value), is_answer
        if str(value).startswith(("[", "{")):  # A table's cell holds a conversation as JSON.
            with suppress(orjson.JSONDecodeError):
                yield from _texts(orjson.loads(value), is_answer)
