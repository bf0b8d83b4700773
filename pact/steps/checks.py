"""The checks that fit a step's captured answers: a label, fields, tool calls, or a judge for prose."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pact.evals.json_fields import ExpectedFields, is_fenced, keys_of
from pact.evals.steps_check import AGREES
from pact.ir.expressions import look_up
from pact.ir.functions import texts_within
from pact.ir.json_schema import json_in
from pact.steps.printed import WORDS_OF_A_NAME

_NEARLY_ALL = 0.9
_WORDS_OF_A_LABEL = 8
_DECORATION = ".*`\"'"

AnswerKind = Literal["label", "fields", "tool calls", "prose"]


class Exchange(NamedTuple):
    """The text that varied in one call, and the text of its answer."""

    given: str
    answer: str


class StepChecks(NamedTuple):
    """How a step's answers are compared with the captured ones."""

    kind: AnswerKind
    checks: list[Any]
    """As a suite writes them."""
    is_judged: bool = False

    def can_grade(self, answer: str) -> bool:
        return self.kind != "fields" or _json_of(answer) is not None


def checks_for(sample: Sequence[Exchange], offers_tools: bool) -> StepChecks:
    """With tools, a case that expects text has `AGREES` as its own `criteria`."""
    if offers_tools:
        return StepChecks("tool calls", [{"metric": "tool_called", "exact": True}, "rubric"], True)
    judge = {"metric": "rubric", "criteria": AGREES}
    parsed = [(each, value) for each in sample if (value := _json_of(each.answer)) is not None]
    if len(parsed) < _NEARLY_ALL * len(sample):
        return StepChecks("label", [_equals(sample)]) if _are_exact(sample) else StepChecks("prose", [judge], True)
    paths = ExpectedFields(each.answer for each, _ in parsed).paths()

    def texts_at(path: str) -> list[Exchange]:
        keys = [*keys_of(path)]
        return [Exchange(each.given, text) for each, value in parsed for text in texts_within(look_up(value, keys))]

    exact = [path for path in paths if _are_exact(texts_at(path))]
    # A program that has had JSON both with a fence and without must be able to read either.
    is_uniform = len({is_fenced(each.answer) for each, _ in parsed}) == 1
    fields = {"metric": "json_fields"} | ({"exact": True} if is_uniform else {})
    if len(exact) == len(paths):
        return StepChecks("fields", [fields])
    return StepChecks("fields", [fields | {"fields": exact}, judge] if exact else [judge], True)


def _equals(sample: Sequence[Exchange]) -> dict[str, Any]:
    """Code reads a label, so it counts to the letter, but for the ways in which the captured ones vary themselves."""
    labels = {each.answer.strip() for each in sample}
    folded = {label.casefold() for label in labels}
    bare, plain = ({label.strip(_DECORATION) for label in each} for each in (labels, folded))
    varies = {"ignore_case": len(bare) > len(plain), "ignore_decoration": len(folded) > len(plain)}
    if not any(varies.values()):
        varies |= {"trim": any(each.answer not in labels for each in sample), "ignore_typography": False}
    return {"metric": "equals"} | {option: False for option in varies if not varies[option]}


def _json_of(answer: str) -> Any:
    with suppress(ValueError):
        return value if isinstance(value := json_in(answer), dict | list) else None
    return None


def _are_exact(texts: Sequence[Exchange]) -> bool:
    """Whether a right answer would be worded the same: it is a name, a short quotation, or one of a few labels."""
    repeat = 2 * len({each.answer.strip().casefold() for each in texts}) <= len(texts)

    def is_exact(each: Exchange) -> bool:
        text = each.answer.strip()
        # Scripts without spaces count by their length.
        words = max(len(text.split()), len(text) // 20 if text.isascii() else len(text.encode()) // 12)
        is_label = repeat and not text.endswith((".", "!", "?"))
        is_quoted = text.casefold() in each.given.casefold()
        return words <= WORDS_OF_A_NAME or (words <= _WORDS_OF_A_LABEL and (is_label or is_quoted))

    return sum(map(is_exact, texts)) >= _NEARLY_ALL * len(texts)
