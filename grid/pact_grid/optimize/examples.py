"""`examples`: how many training cases to show, which, and in what order. It needs no other model."""

import random
from collections.abc import Iterator, Sequence

from pact.evals.cases import Case, only_question
from pact.harness.prompt import example_turns, opening
from pact.ir.learning import Edit, Example
from pact.loader.example_pools import example_in
from pact_grid.optimize.edits import speakers
from pact_grid.optimize.optimizer import Optimizer, Task, tokens_in
from pact_grid.optimize.racing import race
from pact_grid.optimize.splits import balanced, labels_of
from pact_grid.plan.estimate import USUAL_ANSWER

_MISSES_SOUGHT = 24
_TOKENS_PER_TURN = 6
_PATIENCE = 2
"""The generations with no better set that end a search."""


class ShowableCases:
    """The training cases that can be shown, each with an answer or its tool calls, to the agent or to a member."""

    def __init__(self, task: Task, start: Edit, member: str = "") -> None:
        self.draw = random.Random(task.seed)
        self._start, self._member, most = start, member, task.profile.default("search.examples")
        single = [case._replace(input=asked) for case in task.train if (asked := only_question(case))]
        self.cases = [case for case in single if example_in(case)]
        if not self.cases and single:
            # With no answers written down, the model's own passing answers are shown.
            affordable = int(task.calls_left / task.calls_per_rollout / 4)
            (rollouts,) = task.roll_out([(start, single[: min(most, affordable)])])
            answered = (each.case._replace(expected=each.output) for each in rollouts if each.passed)
            self.cases = [case._replace(input=only_question(case) or "") for case in answered if example_in(case)]
        bare = dict(task.strategy.walk())[member].model_copy(update={"examples": ()})
        fixed = tokens_in(*(message["content"] for message in opening(bare, bare.output)))
        fixed += tokens_in(*(function.model_dump_json() for function in bare.functions.values()))
        longest = max(tokens_in(case.input) for case in (*task.train, *task.validation))
        answers = (tokens_in(case.expected) for case in self.cases)
        answer = bare.settings.max_tokens or max((USUAL_ANSWER, *answers))
        self._room = 0.9 * task.context - answer - fixed - longest
        self.most = len(self.fitting(balanced(self.cases, self.draw)[:most]))

    def some(self, count: int) -> list[Case]:
        return balanced(balanced(self.cases, self.draw)[:count], self.draw)

    def fitting(self, cases: Sequence[Case]) -> list[Case]:
        room, kept = self._room, []
        for case in cases:
            for turn in example_turns([_example(case)]):
                room -= tokens_in(turn["content"], str(turn.get("tool_calls", ""))) + _TOKENS_PER_TURN
            if room >= 0:
                kept.append(case)
        return kept

    def edit(self, cases: Sequence[Case]) -> Edit:
        return self._start.for_member(self._member, examples=list(map(_example, self.fitting(cases))))

    def shown_by(self, edit: Edit) -> list[Case]:
        by_input = {case.input: case for case in self.cases}
        shown = dict(edit.walk()).get(self._member, Edit()).fixed_examples
        return [by_input[each.input] for each in shown if each.input in by_input]


def _example(case: Case) -> Example:
    return Example.model_validate(example_in(case))


class Examples(Optimizer):
    """Races sets of several sizes, and then varies the best set for as long as that helps. Members take turns."""

    def version(self) -> str:
        return "2"

    def search(self, task: Task, start: Edit) -> None:
        members = list(speakers(task.strategy))
        for number, member in enumerate(members):
            if task.may_gain:
                before = task.best()
                with task.portion(1 / (len(members) - number)):
                    _search(task, ShowableCases(task, start, member))
                start = start if task.best() == before else task.best()


def _search(task: Task, pool: ShowableCases) -> None:
    if not pool.most:
        return
    sizes = list(_sizes(max(len(labels_of(pool.cases)), 2), pool.most))
    if race(task, [pool.edit(pool.some(size)) for _ in range(2) for size in reversed(sizes)]) != task.best():
        return
    fruitless = 0
    for _ in range(task.profile.default("search.generations")):
        leader = task.best()
        if fruitless == _PATIENCE or not task.may_gain:
            return
        race(task, list(map(pool.edit, _neighbours(task, pool, leader))))
        fruitless = fruitless + 1 if task.best() == leader else 0


def _sizes(least: int, most: int) -> Iterator[int]:
    while least * 1.5 <= most:
        yield least
        least *= 2
    yield most


def _neighbours(task: Task, pool: ShowableCases, leader: Edit) -> Iterator[list[Case]]:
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
