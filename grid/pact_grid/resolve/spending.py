"""One budget, for all the runs of a resolution."""

from collections.abc import Sequence

from pact.verdicts.tally import Tally
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.estimate import Estimate
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.stops import Stop
from pact_grid.results.report import Report
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries
from pact_grid.store.store import Store, new_run_id


class Spending(Progress):
    """It hears from each run what is left, which also counts the requests that broke off and may have been billed."""

    def __init__(self, budget: Budget, shown: Progress) -> None:
        self.left = self._budget = budget
        self.calls = 0
        self.cost: float | None = 0.0
        self.shown = shown

    def planned(self, run: str, estimate: Estimate) -> None:
        self.shown.planned(run, estimate)

    def say(self, text: str) -> None:
        self.shown.say(text)

    def tick(self, plan: Plan, tallies: Sequence[Tally]) -> None:
        self.shown.tick(plan, tallies)

    def budget_left(self, left: Budget) -> None:
        self.left = left

    def run(self, series: RunSeries, planned: PlannedRun, store: Store, errand: str = "") -> Report:
        report = series.run(planned, store, new_run_id(errand), self.left, self)
        self._count(report.model_calls, report.spent_usd)
        return report

    def charge(self, calls: int, cost: float) -> None:
        """For what was spent outside `run`."""
        self._count(calls, cost)
        most_calls, most_cost = self.left.max_calls, self.left.max_cost
        self.left = Budget(
            None if most_calls is None else max(most_calls - calls, 0),
            None if most_cost is None else max(most_cost - cost, 0),
        )

    def why_stopped(self, report: Report) -> Stop | None:
        """In terms of the whole budget, not of the part that this run was given."""
        stop = report.stop
        return self._budget.spent(stop.reason) if stop and stop.reason.is_budget else stop

    def _count(self, calls: int, cost: float | None) -> None:
        self.calls += calls
        self.cost = None if self.cost is None or cost is None else round(self.cost + cost, 9)
