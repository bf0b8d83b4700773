"""Finds a suite's cases in the rows of a training file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pact.evals.cases import TURNS, USER_SCRIPT, VARIABLES, Case
from pact.evals.overlap import _TOKEN, plain_text

_DISTINCTIVE = 8
"""An input of so many tokens is found inside any text. A shorter one must stand alone, as it may be a mere phrase."""
_BREAK = re.compile(r"\n|:\s|</?[\w|]+>|\[/?INST\]|[\"“”`]")
"""What sets an input apart in a prompt or a chat template."""
_NO_TEXT = ("role", "from", "type", "id", "tool_call_id", "tools", "split")
_ANSWERS = ("completion", "output", "response", "answer", "expected", "label", "chosen", "rejected")
_ANSWERING = ("assistant", "gpt", "model", "tool")
_Tokens = tuple[str, ...]


class CaseFinder:
    """Tells which cases a row holds, whatever their letter case, their spacing and the prompt around them."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_longest: dict[int, list[tuple[int, list[str]]]] = defaultdict(list)
        """By the hash of its longest text, each case's position and its other texts."""
        self._lengths: dict[_Tokens, set[int]] = defaultdict(set)
        """Of the long texts that open with these tokens."""
        for position, case in enumerate(cases):
            if texts := sorted(filter(None, map(_tokens, _given(case))), key=len):
                *others, longest = texts
                self._by_longest[hash(longest)].append((position, [_spaced(each) for each in others]))
                if len(longest) >= _DISTINCTIVE:
                    self._lengths[longest[:_DISTINCTIVE]].add(len(longest))

    def found_in(self, row: Any) -> set[int]:
        """The positions of the cases that have all their texts in `row`, which is any JSON value."""
        texts = [(_tokens(text), text, is_answer) for text, is_answer in _texts(row)]
        candidates: set[int] = set()
        for tokens, text, is_answer in texts:
            for at in range(len(tokens) - _DISTINCTIVE + 1):
                lengths = self._lengths.get(tokens[at : at + _DISTINCTIVE], ())
                candidates.update(hash(tokens[at : at + length]) for length in lengths)
            if not is_answer:  # A short answer, such as a label, may equal an input by chance.
                candidates.update(hash(_tokens(piece)) for piece in {text, *text.split("\n"), *_BREAK.split(text)})
        cases = [case for each in candidates for case in self._by_longest.get(each, ())]
        whole = "\n".join(_spaced(tokens) for tokens, _, _ in texts) if cases else ""
        return {position for position, others in cases if all(other in whole for other in others)}


def _given(case: Case) -> list[str]:
    """The texts that tell the case from another: what its user says, and its variables."""
    said = [turn["content"] for turn in case.fields.get(TURNS, ()) if turn["role"] == "user"]
    return [*(said or [case.fields.get(USER_SCRIPT) or case.input]), *case.fields.get(VARIABLES, {}).values()]


def _tokens(text: str) -> _Tokens:
    return tuple(_TOKEN.findall(plain_text(text)))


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
