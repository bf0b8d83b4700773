"""`--escalate-to`: chooses a cascade's first stage, and fits its threshold on all the cases but the test's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from pact.evals.overlap import copy_key
from pact.ir.escalation import Escalation
from pact.ir.learning import Edit
from pact.verdicts.intervals import ALPHA
from pact_grid.optimize.nearest import ways_by_example
from pact_grid.optimize.optimizer import Case, Optimizer, OutOfBudget, Rollout, Task
from pact_grid.optimize.result import CascadeFit
from pact_grid.optimize.threshold import Observation, Threshold, best_threshold, fit_threshold, thresholds

_CURVE_POINTS = 100


class FittedCascade(NamedTuple):
    """What a fit has found."""

    edit: Edit
    """It changes nothing if no threshold secures the bar."""
    fit: CascadeFit
    validation_score: float


@dataclass
class CascadeFitter(Optimizer):
    """Takes an optimiser's place in a campaign. Its winner is the cascade that it fits, and not the highest score."""

    to: str
    bar: float
    test_cases: int
    test_level: float
    """The level that the cascade will have on the test."""
    baselines: int
    """How many variants a task's own is chosen from."""
    picks: bool = True
    """Whether the nearest examples may be the first stage, in place of the baseline."""
    found: dict[Task, FittedCascade] = field(default_factory=dict)
    """For each task in which some case got a grade."""

    def search(self, task: Task, start: Edit) -> None:
        ways = _edits_by_example(task) if self.picks and task.can_pick() else []
        for first in _first_stages(task, ways):
            if seen := self._observed(task, first):
                self.found[task] = self._fitted(task, first, seen, self.baselines + len(ways))
                return

    def _fitted(self, task: Task, first: Edit, seen: dict[str, Observation], rivals: int) -> FittedCascade:
        # The first stage was chosen on these same cases, so all that it was chosen from share the 5%.
        observations, levels = list(seen.values()), (ALPHA / rivals, self.test_level)
        secured = fit_threshold(observations, self.bar, self.test_cases, *levels, task.strategy_of(first).picks)
        below, passed, escalated, cases = secured or best_threshold(observations)
        fit = CascadeFit(
            to=self.to,
            below=below,
            secured=bool(secured),
            cases=cases,
            score=passed / cases,
            escalated=escalated / cases,
            curve=_curve(list(thresholds(observations))),
        )
        validated = [seen[case.key] for case in task.validation if case.key in seen]
        passes = [each.handed_on if each.confidence < below else each.kept for each in validated]
        return FittedCascade(self._handing_on(task, first, below) if secured else Edit(), fit, fmean(passes or [0]))

    def _handing_on(self, task: Task, first: Edit, below: float) -> Edit:
        return first.but(escalate=(*self._earlier(task, first), Escalation(to=self.to, below=below)))

    def _earlier(self, task: Task, first: Edit) -> tuple[Escalation, ...]:
        """The stages that `first` has already. A last one that names the same model is fitted anew."""
        stages = task.strategy_of(first).escalate
        return stages[:-1] if stages and stages[-1].to == self.to else stages

    def _observed(self, task: Task, first: Edit) -> dict[str, Observation]:
        """Tries both stages on as many cases as the budget pays for, in an order that does not depend on them."""
        stage, strategy = len(self._earlier(task, first)), task.strategy_of(first)
        is_free = strategy.answers_by_example and not strategy.escalate
        keeping, handing = first if is_free else self._handing_on(task, first, 0), self._handing_on(task, first, 1)
        left, size, seen = _fair_cases(task, first), len(task.validation), dict[str, Observation]()
        with suppress(OutOfBudget):
            while cases := left[:size]:
                (kept,) = task.roll_out([(keeping, cases)])
                if all(each.error for each in kept):
                    break
                (handed,) = task.roll_out([(handing, cases)])
                if all(each.error for each in handed):
                    break
                seen |= {pair[0].case.key: _observation(*pair, stage) for pair in zip(kept, handed, strict=True)}
                calls = max(task.calls_for(keeping) + task.calls_for(handing), 1)
                left, size = left[size:], int(task.calls_left / calls)
        return seen


def _edits_by_example(task: Task) -> list[Edit]:
    return [Edit(examples=way, shortlist=False, escalate=()) for way in ways_by_example(task)]


def _first_stages(task: Task, ways: Sequence[Edit]) -> list[Edit]:
    """The way to answer by example that knows best when it is wrong, after the baseline if that scores more."""
    if not ways:
        return [Edit()]
    cases = task.validation if task.calls_for(ways[0]) else _fair_cases(task, ways[0])
    risks = [_mean_risk(each) for each in task.roll_out([(way, cases) for way in ways])]
    best = ways[risks.index(min(risks))]
    # In a chain, a further stage would never see what the first is sure of and wrong about.
    is_plain = not (task.strategy.escalate or task.strategy.answers_by_example)
    return [Edit(), best] if is_plain and task.score(Edit()) > task.score(best) else [best]


def _fair_cases(task: Task, first: Edit) -> list[Case]:
    """Validation and then training cases, each input once, less those that the strategy has as written examples."""
    shown = {copy_key(example.input) for _, each in task.strategy_of(first).walk() for example in each.examples}
    by_input: dict[str, Case] = {}
    for case in (*task.validation, *task.train):
        by_input.setdefault(copy_key(case.input), case)
    fair = [case for text, case in by_input.items() if text not in shown]
    return fair[: len(task.validation) + task.profile.default("search.left_out")]


def _mean_risk(rollouts: Sequence[Rollout]) -> float:
    """The area under the risk-coverage curve: the share of errors among the answers kept, over all thresholds."""
    surest_first = sorted(rollouts, key=lambda each: -(next(iter(each.confidences), None) or 0))
    errors = accumulate(not each.passed for each in surest_first)
    return fmean(wrong / kept for kept, wrong in enumerate(errors, 1))


def _observation(kept: Rollout, handed_on: Rollout, stage: int) -> Observation:
    """A case that an earlier stage of a chain has answered is never handed on, and nor is one in error."""
    confidence = kept.confidences[stage] if stage < len(kept.confidences) else None
    return Observation(1 if confidence is None else confidence, kept.passed, handed_on.passed)


def _curve(found: Sequence[Threshold]) -> tuple[tuple[float, float], ...]:
    by_share = {round(each.escalated / each.cases * _CURVE_POINTS): each for each in found}
    return tuple((round(e.escalated / e.cases, 4), round(e.passed / e.cases, 4)) for e in reversed(by_share.values()))
