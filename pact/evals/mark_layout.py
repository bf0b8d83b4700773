"""The marks that each trial of a suite gets: one for every check, and then one for every field that those mark."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pact.evals.check import NEGATION, Check, JudgedCheck


@dataclass(frozen=True)
class PlannedMark:
    """A check or a field, as a report names it."""

    id: str
    min_score: float | None = None
    """Its own bar: the share of cases that must pass it."""
    judged: bool = False
    field_of: int | None = None
    """For a field, the place of its check among the suite's."""


def planned_marks(checks: Sequence[Check]) -> tuple[PlannedMark, ...]:
    """The marks of a suite with these checks. Where names collide, a written `id` keeps its own, and then a field."""
    taken = {check.own_id for check in checks if check.own_id}
    fields, marks = [], []
    for place, check in enumerate(checks):
        bars = check.bar if isinstance(check.bar, dict) else {}
        for path in () if check.metric.startswith(NEGATION) else check.marked_fields():
            fields.append(PlannedMark(_free(path, taken), bars.get(path), isinstance(check, JudgedCheck), place))
    for check in checks:
        name, bar = check.own_id or _free(check.default_id(), taken), None if isinstance(check.bar, dict) else check.bar
        marks.append(PlannedMark(name, bar, isinstance(check, JudgedCheck)))
    return (*marks, *fields)


def marks_by_metric(metrics: Iterable[str]) -> tuple[PlannedMark, ...]:
    """The marks of a run whose plan lists none, as that of the first release."""
    taken: set[str] = set()
    return tuple(PlannedMark(_free(metric, taken)) for metric in metrics)


def without_names(marks: Sequence[PlannedMark]) -> list[PlannedMark]:
    """The marks with none of users' text, for the part of a log that is never withheld."""
    counts, found = Counter[str](), []
    for mark in marks:
        counts[kind := "check" if mark.field_of is None else "field"] += 1
        found.append(replace(mark, id=f"{kind} {counts[kind]}"))
    return found


def _free(name: str, taken: set[str]) -> str:
    """Takes `name`, or else `name 2`, `name 3` and so on."""
    free, number = name, 1
    while free in taken:
        free = f"{name} {(number := number + 1)}"
    taken.add(free)
    return free
