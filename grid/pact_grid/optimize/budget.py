"""A campaign's runs, and the one budget that they share, through every command that works on it."""

from dataclasses import dataclass, field

from pact.digests import digest
from pact.verdicts.tally import Outcome
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.protocol.stops import StopReason
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.runlog.records import StartRecord, StopRecord
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries
from pact_grid.store.store import Store


@dataclass
class CampaignBudget:
    campaign: str
    series: RunSeries
    tests: Store
    searches: Store
    """A store apart, so that no result of a test lies where a search reads."""
    budget: Budget
    progress: Progress
    _spent: dict[str, tuple[int, float]] = field(default_factory=dict)
    lost_calls: int = 0
    """Those that a command that was killed or interrupted may have made and not recorded. They count as spent."""

    def __post_init__(self) -> None:
        for store in (self.tests, self.searches):
            for run in (run for run in store.runs() if run.startswith(self.campaign)):
                self._read(store, run)

    @property
    def calls(self) -> int:
        return sum(calls for calls, _ in self._spent.values())

    @property
    def cost(self) -> float:
        return sum(cost for _, cost in self._spent.values())

    def run(self, planned: PlannedRun, store: Store, keep_calls: int = 0, keep_cost: float = 0) -> Report:
        """A run is named for its plan, so a resumed campaign finds it again, and goes on where it stopped."""
        plan = planned.plan
        suites = [[suite.cases_digest, suite.checks_key] for suite in plan.suites.values()]
        run = f"{self.campaign}-{digest([[[cell.key, cell.suite] for cell in plan.cells], suites])[7:17]}"
        calls, cost = self.budget.max_calls, self.budget.max_cost
        left = Budget(
            None if calls is None else max(calls - self.calls - self.lost_calls - keep_calls, 0),
            None if cost is None else max(cost - self.cost - keep_cost, 0),
        )
        report = self.series.run(planned, store, run, left, self.progress)
        self._spent[run] = report.model_calls, report.spent_usd or 0
        return report

    def _read(self, store: Store, run: str) -> None:
        history, killed, working = History(store.log(run)), 0, False
        for record, *_ in history.entries():
            if isinstance(record, StartRecord):
                killed += _unrecorded(history) if working else 0
                working = True
            elif isinstance(record, StopRecord):
                working = record.stop is not None and record.stop.reason is StopReason.INTERRUPTED
        self.lost_calls += killed + working * _unrecorded(history)
        self._spent[run] = history.model_calls, history.spent_usd or 0


def _unrecorded(history: History) -> int:
    """The most calls that trials with no record can have made: those in flight, and as many on their way back."""
    plan, pending = history.plan, sum(cell.tally.outcomes.count(Outcome.PENDING) for cell in history.cells)
    turns = max(strategy.most_calls() for strategy in plan.strategies.values())
    judges = max(len(suite.judges) for suite in plan.suites.values())
    return min(pending, 2 * sum(binding.concurrency for binding in plan.bindings.values())) * (turns + judges)
