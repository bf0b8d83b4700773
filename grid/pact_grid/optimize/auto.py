"""The optimiser `auto`. Changes that add no step come first, since each step is a chance for a small model to fail."""

from collections.abc import Callable

from pact.evals.tool_checks import expected_tools
from pact.ir.learning import Edit
from pact.plugins import load_plugin
from pact_grid.optimize.edits import speakers
from pact_grid.optimize.examples import Examples
from pact_grid.optimize.nearest import answer_by_example, hand_on_unsure, show_nearest
from pact_grid.optimize.optimizer import Optimizer, Task
from pact_grid.optimize.racing import race
from pact_grid.optimize.splits import labels_of

_DEEPER = ("reflexion", "self-consistency", "plan-and-execute")
"""Verification, voting and decomposition: the cheapest first."""


class Auto(Optimizer):
    """Tries the nearest examples, fixed ones, a constrained answer, new wording, fewer tools and a deeper loop."""

    reflects = None
    picks = True

    def version(self) -> str:
        return "3"

    def search(self, task: Task, start: Edit) -> None:
        asking = _pick_examples(task, start)
        # Each with its share of what is left by then.
        stages: list[tuple[Callable[[Task, Edit], None], float]] = [
            (Examples().search, 0.5 if task.reflector_context else 0.8),
            (_constrain, 1),
            (_reword, 0.75),
            (_drop_tools, 0.75),
            (_add_steps, 1),
        ]
        for stage, share in stages:
            leader = start if task.best() == Edit() else task.best()
            is_model_first = not task.strategy_of(leader).answers_by_example
            # Where the model with its best examples loses to the examples alone, only a stronger model's help is left.
            if task.may_gain and (is_model_first or stage is _reword):
                with task.portion(share):
                    stage(task, leader if is_model_first else asking)


def _pick_examples(task: Task, start: Edit) -> Edit:
    """Gives the best candidate in which the model answers every case."""
    asking = None
    with task.portion(1):
        members = [member for member in speakers(task.strategy) if task.may_gain and task.can_pick(member)]
        if "" in members:
            answer_by_example(task, start)
        for member in members:
            if task.may_gain:
                best = task.best()
                is_own = best != Edit() and not task.strategy_of(best).answers_by_example
                shown = show_nearest(task, best if is_own else start, member)
                asking = asking or shown
        if asking and task.may_gain:
            hand_on_unsure(task, asking)
    return asking or start


def _constrain(task: Task, start: Edit) -> None:
    labels, strategy = labels_of(task.train), task.strategy_of(start)
    distinct = len({label.casefold() for label in labels}) == len(labels)
    is_free = not (strategy.output or (strategy.picking and strategy.picking.shortlist))
    if labels and distinct and is_free and len(labels) <= task.profile.default("search.choices"):
        race(task, [start.but(choices=labels)])


def _reword(task: Task, start: Edit) -> None:
    if task.reflector_context and not task.strategy_of(start).answers_by_example:
        load_plugin("optimizers", "gepa")().search(task, start)


def _drop_tools(task: Task, start: Edit) -> None:
    """Drops one tool at a time that no training case expects a call of, for as long as that helps."""
    needed = {call.name for case in task.train for call in expected_tools(case)}
    while len(tools := task.tools if start.tools is None else start.tools) > 1:
        spare = [tool for tool in tools if tool not in needed]
        if race(task, [start.but(tools=[tool for tool in tools if tool != each]) for each in spare]) != task.best():
            return
        start = task.best()


def _add_steps(task: Task, start: Edit) -> None:
    (rollouts,) = task.roll_out([(start, task.validation)])
    if any("max-steps" in rollout.flags for rollout in rollouts):
        race(task, [start.but(max_steps=2 * task.strategy.max_steps)])
    elif "authored_loop" not in task.strategy.features():
        # Verifying and voting try again, and with tools would act again.
        for name in _DEEPER[-1:] if task.tools else _DEEPER:
            if task.may_gain:
                race(task, [start.but(loop=name)])
