"""The optimiser `auto`. Changes that add no step come first, since each step is a chance for a small model to fail."""

from collections.abc import Callable

from pact.ir.learning import Edit
from pact.plugins import load_plugin
from pact_grid.optimize.examples import Examples
from pact_grid.optimize.halving import successive_halving
from pact_grid.optimize.optimizer import Optimizer, Task
from pact_grid.optimize.splits import labels_of

_DEEPER = ("reflexion", "self-consistency", "plan-and-execute")
"""Verification, voting and decomposition: the cheapest first."""


class Auto(Optimizer):
    """Tries examples, a constrained answer, new wording, fewer tools and a deeper loop, each on the best so far."""

    reflects = None

    def search(self, task: Task, start: Edit) -> None:
        # Each with its share of what is left by then.
        stages: list[tuple[Callable[[Task, Edit], None], float]] = [
            (Examples().search, 0.5 if task.reflector_context else 0.8),
            (_constrain, 1),
            (_reword, 0.75),
            (_drop_tools, 0.75),
            (_add_steps, 1),
        ]
        for stage, share in stages:
            if task.score(task.best()) < 1:
                with task.portion(share):
                    stage(task, start if task.best() == Edit() else task.best())


def _constrain(task: Task, start: Edit) -> None:
    labels = labels_of(task.train)
    distinct = len({label.casefold() for label in labels}) == len(labels)
    if labels and distinct and len(labels) <= task.profile.default("search.choices") and not task.strategy.output:
        successive_halving(task, [start.but(choices=labels)])


def _reword(task: Task, start: Edit) -> None:
    if task.reflector_context:
        load_plugin("optimizers", "gepa")().search(task, start)


def _drop_tools(task: Task, start: Edit) -> None:
    """Drops one tool at a time, for as long as that helps."""
    while len(tools := task.tools if start.tools is None else start.tools) > 1:
        successive_halving(task, [start.but(tools=[tool for tool in tools if tool != dropped]) for dropped in tools])
        if task.score(task.best()) <= task.score(start):
            return
        start = task.best()


def _add_steps(task: Task, start: Edit) -> None:
    (rollouts,) = task.roll_out([(start, task.validation)])
    if any("max-steps" in rollout.flags for rollout in rollouts):
        successive_halving(task, [start.but(max_steps=2 * task.strategy.max_steps)])
    elif "authored_loop" not in task.strategy.features():
        # Verifying and voting try again, and with tools would act again.
        for name in _DEEPER[-1:] if task.tools else _DEEPER:
            successive_halving(task, [start.but(loop=name)])
            if task.score(task.best()) == 1:
                return
