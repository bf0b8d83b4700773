"""Applies a check that compares with `expected` to a case that has several right answers, or choices."""

from collections.abc import Iterator

from pact.evals.cases import CHOICES, RIGHT_ANSWERS, Case
from pact.evals.check import Check, Mark, NoMark, Objection, quoted
from pact.evals.choices import picks_in
from pact.evals.text_checks import AgainstExpected, Contains, Equals, OneOf, Regex
from pact.harness.events import Answer

_UNCLEAR = "the answer could be picking a right choice or not; tell the agent to end with a line like `Answer: B`"


def _compares(check: Check) -> bool:
    """Whether it grades by the case's `expected`, and not by a value of its own."""
    if isinstance(check, Regex):
        return not check.pattern
    return (
        isinstance(check, AgainstExpected) and check.value is None and not (isinstance(check, OneOf) and check.values)
    )


def _alternatives(check: Check, case: Case) -> Iterator[Case]:
    yield case
    if RIGHT_ANSWERS in case.fields and _compares(check):
        yield from (case._replace(expected=text) for text in case.fields[RIGHT_ANSWERS])


def objection_to(check: Check, case: Case) -> Objection | None:
    """Why the check could not grade the case by one of its right answers."""
    if not case.fields:
        return check.objection(case)
    return next(filter(None, map(check.objection, _alternatives(check, case))), None)


def mark_of(check: Check, case: Case, answer: Answer) -> Mark:
    """The check's best mark by any of the case's right answers. Raises `NoMark`."""
    if not case.fields:
        return check.mark(case, answer)
    choices = case.fields.get(CHOICES)
    is_multiple_choice = isinstance(choices, dict) and case.expected in choices
    if is_multiple_choice and isinstance(check, Equals | OneOf | Contains) and _compares(check):
        return _mark_of_choice(case, answer, in_prose=isinstance(check, Contains))
    marks, doubts = [], []
    for each in _alternatives(check, case):
        try:
            marks.append(check.mark(each, answer))
        except NoMark as doubt:
            doubts.append(doubt)
    if doubts and not any(mark.score for mark in marks):
        raise doubts[0]
    return max(marks, key=lambda mark: mark.score) if len(marks) > 1 else marks[0]


def _mark_of_choice(case: Case, answer: Answer, in_prose: bool) -> Mark:
    choices: dict[str, str] = case.fields[CHOICES]
    texts = {choices[letter] for letter in (case.expected, *case.fields.get(RIGHT_ANSWERS, ()))}
    right = {letter for letter, text in choices.items() if text in texts}
    picks = picks_in(answer.text, choices, in_prose)
    if picks and picks <= right:
        return Mark(1)
    if picks & right:
        raise NoMark(_UNCLEAR)
    wanted = f"expected {case.expected}, {quoted(choices[case.expected], 80)}"
    if not any(picks):
        return Mark(0, f"{wanted}, and the answer picks no choice: {quoted(answer.text)}", moot=True)
    return Mark(0, f"{wanted}, got {' or '.join(sorted(filter(None, picks)))}")
