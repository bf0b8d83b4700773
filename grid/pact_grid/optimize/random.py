"""`random`: sets of examples drawn blindly, each tried on all of validation. The others must beat it."""

from pact.ir.learning import Edit
from pact_grid.optimize.examples import ExamplePool
from pact_grid.optimize.optimizer import Task

_AT_ONCE = 4


class Random:
    reflects: bool | None = False

    def version(self) -> str:
        return "1"

    def search(self, task: Task, start: Edit) -> None:
        pool = ExamplePool(task, start)
        for left in range(task.profile.default("search.draws") if pool.most else 0, 0, -_AT_ONCE):
            count = min(int(task.calls_left / task.calls_per_rollout / len(task.validation)), _AT_ONCE, left)
            if not count or task.score(task.best()) == 1:
                return
            draws = (pool.draw.sample(pool.cases, pool.draw.randint(1, pool.most)) for _ in range(count))
            task.roll_out([(pool.edit(cases), task.validation) for cases in draws])
