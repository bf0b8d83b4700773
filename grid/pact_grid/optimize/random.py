"""The optimiser `random`: the control that the others must beat."""

from pact_grid.optimize.examples import ShowableCases
from pact_grid.optimize.optimizer import Edit, Optimizer, Task

_AT_ONCE = 4


class Random(Optimizer):
    """Draws sets of examples blindly, and tries each on all of validation."""

    def search(self, task: Task, start: Edit) -> None:
        pool = ShowableCases(task, start)
        for left in range(task.profile.default("search.draws") if pool.most else 0, 0, -_AT_ONCE):
            count = min(int(task.calls_left / task.calls_per_rollout / len(task.validation)), _AT_ONCE, left)
            if not count or task.score(task.best()) == 1:
                return
            draws = (pool.draw.sample(pool.cases, pool.draw.randint(1, pool.most)) for _ in range(count))
            task.roll_out([(pool.edit(cases), task.validation) for cases in draws])
