"""Racing: candidates get ever more of the same validation cases, until each is out or has had them all.

The cases that are likely to tell candidates apart come first. Each kind of case is weighted by its share of validation,
so that this order biases no estimate.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pact.ir.learning import Edit
from pact_grid.optimize.edits import name_of
from pact_grid.optimize.optimizer import Case, Task

_FIRST = 12
_DOUBT = 1.5
"""The standard errors by which a candidate may be better than it looks."""
_OVERSAMPLING = 2

Passes = Mapping[str, bool]
"""By the case's key."""


class Lead(NamedTuple):
    """By how many cases one candidate is ahead of another on all of validation, as far as those tried tell."""

    cases: float
    error: float
    """The standard error of that. It is 0 once every case has been tried."""
    noise: float
    """The lead that chance would usually give one of two equals, which differ on as many cases."""

    def may_exceed(self, least: float) -> bool:
        """Whether it may yet turn out to be above both its noise and so many cases."""
        return self.cases + _DOUBT * self.error > max(self.noise, least)


def lead_of(one: Passes, other: Passes, strata: Sequence[Sequence[Case]]) -> Lead:
    cases = variance = differing = 0.0
    for stratum in strata:
        gains = [one[case.key] - other[case.key] for case in stratum if case.key in one and case.key in other]
        size, tried, unequal = len(stratum), len(gains), sum(map(abs, gains))
        cases += size * sum(gains) / tried
        differing += size * unequal / tried
        # One difference more than was seen, so that a few equal cases do not pass for certainty.
        variance += (size - tried) * size / tried * (unequal + 1) / (tried + 1)
    return Lead(cases, math.sqrt(variance), math.sqrt(differing))


def race(task: Task, edits: Sequence[Edit]) -> Edit | None:
    """Races as many of `edits`, from the first, as the budget can take to the end, against the best so far.

    One of them becomes the best only if it leads by more than noise, and by half of the margin. Gives the best of
    `edits`, or None if none ran.
    """
    holder = task.best()
    barred = {name_of(each.edit) for each in task.rejected}
    alive = list({name: edit for edit in edits if (name := name_of(edit)) not in barred}.values())
    strata, order = _strata(task, holder)
    if not (alive := _affordable(task, alive, 0)):
        return None
    reached, held, least = 0, task.passes(holder), task.margin / 2 * len(order)
    while True:
        reached = _next(reached, len(order)) if any(map(task.calls_for, alive)) else len(order)
        task.roll_out([(edit, order[:reached]) for edit in alive])
        known = [(edit, _on(order[:reached], task.passes(edit))) for edit in alive]
        known.sort(key=lambda pair: -lead_of(pair[1], held, strata).cases)
        front, of_front = known[0]
        alive = [
            edit
            for edit, passes in known
            if lead_of(passes, held, strata).may_exceed(least)
            and (edit is front or lead_of(passes, of_front, strata).may_exceed(least))
        ]
        if reached == len(order) or not (alive := _affordable(task, alive, reached)):
            task.choose(holder)
            if front in alive:
                task.choose(front)
            return front


def _on(cases: Sequence[Case], passes: Passes) -> Passes:
    """Only those of this race: what else a candidate was tried on may have been picked for being hard."""
    return {case.key: passes[case.key] for case in cases}


def _strata(task: Task, holder: Edit) -> tuple[list[list[Case]], list[Case]]:
    """The cases that the holder misses, those that only an earlier rival missed, and the rest; and all in order."""
    held = task.passes(holder)
    rivals = [task.passes(edit) for edit in task.candidates()[1:]]
    strata, places = defaultdict[tuple[bool, bool], list[Case]](list), dict[str, float]()
    for case in task.validation:
        passed = held[case.key]
        strata[passed, passed and all(rival.get(case.key, True) for rival in rivals)].append(case)
    for (_, is_easy), stratum in strata.items():
        # Each stratum begins at 0, so the first round has a case of each.
        step = (_OVERSAMPLING if is_easy else 1) / len(stratum)
        places |= {case.key: number * step for number, case in enumerate(stratum)}
    return list(strata.values()), sorted(task.validation, key=lambda case: places[case.key])


def _next(reached: int, cases: int) -> int:
    return min(2 * reached or _FIRST, cases)


def _affordable(task: Task, edits: Sequence[Edit], reached: int) -> list[Edit]:
    """The first of `edits` that the budget takes to the end, if from the next round on only the better half goes on."""
    kept, cases = list(edits), len(task.validation)
    while kept:
        rollouts, size, done = 0, len(kept), reached
        while done < cases:
            rollouts += (_next(done, cases) - done) * size
            done, size = _next(done, cases), (size + 1) // 2
        if rollouts * max(map(task.calls_for, kept)) <= task.calls_left:
            break
        kept.pop()
    return kept
