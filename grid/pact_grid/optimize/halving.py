"""Successive halving: all candidates get a few cases, and only the better half gets more."""

from collections.abc import Iterator, Sequence

from pact.ir.learning import Edit
from pact_grid.optimize.edits import name_of
from pact_grid.optimize.optimizer import Task

_FIRST = 12


def successive_halving(task: Task, edits: Sequence[Edit]) -> bool:
    """Compares as many of `edits`, from the first, as the budget can take to the end. False if that is none."""
    barred = {name_of(each.edit) for each in task.rejected}
    alive = list({name: edit for edit in edits if (name := name_of(edit)) not in barred}.values())
    while alive and _rollouts(len(alive), len(task.validation)) * task.calls_per_rollout > task.calls_left:
        alive.pop()
    for cases, size in _rounds(len(alive), len(task.validation)) if alive else ():
        alive = alive[:size]
        results = task.roll_out([(edit, task.validation[:cases]) for edit in alive])
        passes = [sum(rollout.passed for rollout in result) for result in results]
        alive = [edit for _, edit in sorted(zip(passes, alive, strict=True), key=lambda pair: -pair[0])]
    return bool(alive)


def _rounds(size: int, cases: int) -> Iterator[tuple[int, int]]:
    """How many cases each round has reached, and how many candidates are in it."""
    reached = _FIRST
    while size > 1 and reached < cases:
        yield reached, size
        reached, size = reached * 2, (size + 1) // 2
    yield cases, size


def _rollouts(size: int, cases: int) -> int:
    total = before = 0
    for reached, left in _rounds(size, cases):
        total, before = total + (reached - before) * left, reached
    return total
