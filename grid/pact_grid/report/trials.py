"""The trials of a past run, each with its case and its events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from pact.errors import refusal, suggestion
from pact.evals.cases import Case, case_from
from pact.harness.drivers import Replay, replay
from pact.harness.events import Answer, event_from
from pact.harness.reducer import Reducer
from pact.ir.precision import precision_name
from pact_grid.plan.matrix import Selection
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.results.history import History
from pact_grid.runlog.records import AttemptRecord
from pact_grid.store.store import Store
from pact_grid.workers.effect_handler import started


@dataclass(frozen=True)
class PastTrial:
    """One trial of a past run: its cell, its case and the attempt that counts."""

    plan: Plan
    cell: Cell
    case: Case
    repeat: int
    record: AttemptRecord
    reducer_of: Callable[[str], Reducer]
    """For a strategy's key. A run's trials share them, since each is slow to make."""

    @property
    def status(self) -> str:
        return self.record.status

    @property
    def order(self) -> tuple[int, int]:
        """A sort key that is the same in every run of one plan, which the log's order is not."""
        return self.record.cell, self.record.trial

    def reducer(self) -> Reducer:
        return self.reducer_of(self.cell.strategy)

    def replayed(self) -> Replay:
        return replay(self.reducer(), started(self.case, self.repeat), map(event_from, self.record.body.events))

    def answer(self) -> Answer | None:
        return self.replayed().answer


class PastRun:
    """Reads the trials of the chosen cells of a past run."""

    def __init__(self, store: Store, run: str | None, selection: Selection = Selection()) -> None:
        """Refuses a selection that names what the run does not have."""
        self.run = store.find(run)
        self._history = History(store.log(self.run))
        self.plan = self._history.plan
        self.cells = dict(enumerate(self.plan.cells))
        selection = replace(selection, precisions=[precision_name(name) for name in selection.precisions])
        for axis in CELL_AXES:
            known = {getattr(cell, axis) for cell in self.cells.values()} - {None}
            wanted = getattr(selection, f"{axis}s")
            if (unknown := next((name for name in wanted if name not in known), None)) is not None:
                cause = f"no chosen cell of the run {self.run} has the {axis} `{unknown}`"
                raise refusal(f"--{axis}", cause, f"unknown-{axis}", suggestion(unknown, known))
            self.cells = {n: cell for n, cell in self.cells.items() if not wanted or getattr(cell, axis) in wanted}

    def trials(self) -> Iterator[PastTrial]:
        """Each trial's attempt that counts, or else its last error. It reads the log, so it can be iterated once."""
        errors: dict[tuple[int, int], PastTrial] = {}
        reducer_of = cache(lambda strategy: Reducer(self.plan.strategies[strategy]))
        for record in self._history.attempts():
            if cell := self.cells.get(record.cell):
                position, repeat = divmod(record.trial, self.plan.suites[cell.suite].repeats)
                case = case_from(self._history.cases(cell.suite)[position])
                trial = errors[record.cell, record.trial] = PastTrial(self.plan, cell, case, repeat, record, reducer_of)
                if trial.status != "error":
                    yield errors.pop(trial.order)
        yield from errors.values()

    def case_lines(self) -> Iterator[bytes]:
        """The cases of all its suites, once `trials` has been read."""
        return (line for suite in self.plan.suites for line in self._history.cases(suite).as_written())
