"""Tells a reply's answer from the reasoning before it, and from the special tokens that a server left in it."""

import re
from collections.abc import Sequence

from pact.ir.families import FAMILIES, ReasoningMarks

_REASONING = tuple(dict.fromkeys(marks for family in FAMILIES.values() for marks in family.reasoning))
_TURNS = tuple(dict.fromkeys(marks for family in FAMILIES.values() for marks in family.turns))
_ANSWER_TOKENS = tuple(token for family in FAMILIES.values() for token in family.answer_tokens)
OPENINGS = tuple(opening for marks in _REASONING for opening in marks.openings)
END_TOKENS = tuple(dict.fromkeys(marks.end for marks in _TURNS))
_OPENING_WORDS = tuple(opening for opening in OPENINGS if "<" not in opening and "[" not in opening)


def answer_in(text: str, prompt: Sequence[object] = ()) -> str:
    """The part of a reply that is its answer. `prompt` are the messages that it replies to."""
    return split_reply(text, prompt)[1]


def split_reply(text: str, prompt: Sequence[object] = ()) -> tuple[str, str]:
    """A reply's reasoning, with its marks, and its answer. Reasoning that never closes leaves no answer."""
    # Every other mark has a bracket, and most replies have none.
    if not ("<" in text or "[" in text or text.lstrip().startswith(_OPENING_WORDS)):
        return "", text
    rest = _after_opened(text, prompt)
    if rest == text:
        rest = _after_opened(_after_unopened(text), prompt)
    answer = _before_the_end(rest, prompt)
    for token in _ANSWER_TOKENS:
        if token in answer and not _holds(prompt, token):
            answer = answer.replace(token, "")
    return text.removesuffix(rest), answer


def left_open(prompt_end: str) -> ReasoningMarks | None:
    """The marks of the reasoning that a chat template has opened, and not closed, after the last message."""
    for marks in _REASONING:
        _, opened, rest = prompt_end.rpartition(marks.openings[0])
        if opened and marks.kind != "words" and not re.search(marks.closing, rest):
            return marks
    return None


def _after_opened(text: str, prompt: Sequence[object]) -> str:
    """What follows all the blocks of reasoning that the text opens with."""
    while (opened := text.lstrip()).startswith(OPENINGS):
        marks = next(marks for marks in _REASONING if opened.startswith(marks.openings))
        closing = re.search(marks.closing, opened)
        if (marks.kind == "words" and not closing) or (marks.kind == "tags" and _holds(prompt, marks.openings[0])):
            break
        text = opened[closing.end() :].lstrip() if closing else ""
    return text


def _after_unopened(text: str) -> str:
    """What follows a closing mark whose opening a chat template has put in the prompt."""
    for marks in _REASONING:
        closing = marks.kind == "template" and re.search(marks.closing, text)
        if closing and marks.openings[0] not in text[: closing.start()]:
            return text[closing.end() :].lstrip()
    return text


def _before_the_end(text: str, prompt: Sequence[object]) -> str:
    """The text up to a token that ends its turn: one that closes nothing in it, and has only other turns after it."""
    for turn in (turn for turn in _TURNS if turn.end in text):
        depth = 0
        for found in re.finditer(f"({turn.start})|{re.escape(turn.end)}", text):
            depth = depth + 1 if found[1] else depth - 1
            if depth < 0:
                after = text[found.end() :].lstrip()
                is_last = not after or after.startswith(END_TOKENS) or re.match(turn.start, after)
                if is_last and not _holds(prompt, turn.end):
                    text = text[: found.start()].rstrip()
                break
    return text


def _holds(prompt: Sequence[object], mark: str) -> bool:
    return any(mark in str(each) for each in prompt)
