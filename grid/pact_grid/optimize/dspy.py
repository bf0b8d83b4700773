"""The optimiser `dspy`. It is apart from `dspy_program`, so that it can be listed where DSPy is not installed."""

from pact.harness.adapter import installed
from pact.ir.learning import Edit
from pact_grid.optimize.optimizer import Optimizer, Task


class Dspy(Optimizer):
    """Runs DSPy's `BootstrapFewShot`, and then its `MIPROv2`."""

    reflects = None

    def version(self) -> str:
        return installed("dspy", "dspy", "optuna")

    def search(self, task: Task, start: Edit) -> None:
        from pact_grid.optimize.dspy_program import compile_program

        compile_program(task, start)
