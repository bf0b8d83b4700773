"""`examples`: how many training cases to show, which, and in what order. It needs no other model."""

import random
from collections.abc import Iterator, Sequence

from pact.evals.cases import Case, only_question
from pact.harness.prompt import opening
from pact.ir.learning import Edit, Example
from pact_grid.optimize.halving import successive_halving
from pact_grid.optimize.optimizer import Optimizer, Task, tokens_in
from pact_grid.optimize.splits import balanced, labels_of
from pact_grid.plan.estimate import USUAL_ANSWER

_MISSES_SOUGHT = 24
_TOKENS_PER_EXAMPLE = 12


class ExamplePool:
    """The training cases that can be shown, each with an answer."""

    def __init__(self, task: Task, start: Edit) -> None:
        self.draw = random.Random(task.seed)
        self._start, most = start, task.profile.default("search.examples")
        single = [case._replace(input=asked) for case in task.train if (asked := only_question(case))]
        self.cases = [case for case in single if case.expected.strip()]
        if not self.cases and single:
            # With no answers written down, the model's own passing answers are shown.
            affordable = int(task.calls_left / task.calls_per_rollout / 4)
            (rollouts,) = task.roll_out([(start, single[: min(most, affordable)])])
            self.cases = [
                case._replace(expected=each.output) for case, each in zip(single, rollouts, strict=False) if each.passed
            ]
        bare = task.strategy.model_copy(update={"examples": ()})
        fixed = tokens_in(*(message["content"] for message in opening(bare, bare.output)))
        longest = max(tokens_in(case.input) for case in (*task.train, *task.validation))
        answers = (tokens_in(case.expected) for case in self.cases)
        answer = task.strategy.settings.max_tokens or max((USUAL_ANSWER, *answers))
        self._room = 0.9 * task.context - answer - fixed - longest
        self.most = len(self.fitting(balanced(self.cases, self.draw)[:most]))

    def some(self, count: int) -> list[Case]:
        return balanced(balanced(self.cases, self.draw)[:count], self.draw)

    def fitting(self, cases: Sequence[Case]) -> list[Case]:
        room, kept = self._room, []
        for case in cases:
            room -= tokens_in(case.input, case.expected) + _TOKENS_PER_EXAMPLE
            if room >= 0:
                kept.append(case)
        return kept

    def edit(self, cases: Sequence[Case]) -> Edit:
        return self._start.but(examples=[Example(input=c.input, output=c.expected) for c in self.fitting(cases)])

    def shown_by(self, edit: Edit) -> list[Case]:
        by_input = {case.input: case for case in self.cases}
        return [by_input[each.input] for each in edit.fixed_examples if each.input in by_input]


class Examples(Optimizer):
    """Compares sets of several sizes, and then varies the best set for some generations."""

    def search(self, task: Task, start: Edit) -> None:
        pool = ExamplePool(task, start)
        if not pool.most:
            return
        sizes = list(_sizes(max(len(labels_of(pool.cases)), 2), pool.most))
        successive_halving(task, [pool.edit(pool.some(size)) for _ in range(2) for size in reversed(sizes)])
        for _ in range(task.profile.default("search.generations")):
            leader = task.best()
            neighbours = map(pool.edit, _neighbours(task, pool, leader))
            if task.score(leader) == 1 or not successive_halving(task, list(neighbours)):
                return


def _sizes(least: int, most: int) -> Iterator[int]:
    while least * 1.5 <= most:
        yield least
        least *= 2
    yield most


def _neighbours(task: Task, pool: ExamplePool, leader: Edit) -> Iterator[list[Case]]:
    """Variations of the leader's examples. The most promising come first, since the budget may not take all."""
    shown = pool.shown_by(leader) or pool.some(pool.most)
    others = [case for case in balanced(pool.cases, pool.draw) if case not in shown]
    if others and task.calls_left > 4 * len(task.validation) * task.calls_per_rollout:
        (rollouts,) = task.roll_out([(leader, others[:_MISSES_SOUGHT])])
        # What the leader gets wrong is what it most needs to be shown.
        if missed := [case for case, each in zip(others, rollouts, strict=False) if not (each.passed or each.error)]:
            yield from (balanced([*missed, *shown][: pool.most], pool.draw) for _ in range(2))
    yield balanced(shown, pool.draw)
    yield balanced([*shown, *others[: len(shown) // 2]][: pool.most], pool.draw)
    yield pool.some(len(shown))
    yield balanced(shown, pool.draw)
    yield pool.some(max(len(shown) * 2 // 3, 1))
    yield pool.some(pool.most)
