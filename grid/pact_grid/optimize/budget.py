"""A campaign's runs, and the one budget that they share, through every command that works on it."""

from pact.digests import digest, hex_of
from pact.verdicts.tally import Outcome
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.estimate import Estimate
from pact_grid.protocol.pace import Pace
from pact_grid.protocol.stops import StopReason
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.runlog.records import StartRecord, StopRecord
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries, SharedBudget
from pact_grid.store.store import Store


class CampaignBudget(SharedBudget):
    """A campaign's budget, less what earlier commands spent on it, and the stores that its runs go to."""

    def __init__(self, campaign: str, series: RunSeries, store: Store, limit: Budget, shown: Progress) -> None:
        super().__init__(limit, shown)
        self.campaign, self.series, self.tests = campaign, series, store
        self._pace = Pace()
        self.searches = store.searches()
        """A store apart, so that no result of a test lies where a search reads."""
        self.lost_calls = 0
        """Those that a command that was killed or interrupted may have made and not recorded. They count as spent."""
        for each in (self.tests, self.searches):
            for run in (run for run in each.runs() if run.startswith(campaign)):
                self._read(each, run)
        self.left = self.left.less(Budget(self.lost_calls))

    def run_plan(self, planned: PlannedRun, store: Store, reserve: Budget = Budget()) -> Report:
        """Runs a plan under a name made from it, so that a resumed campaign goes on where it stopped."""
        plan = planned.plan
        suites = [[suite.cases_digest, suite.checks_key] for suite in plan.suites.values()]
        # Two edits may give one strategy, and so one key.
        cells = [[cell.key, cell.variant, cell.suite] for cell in plan.cells]
        run = f"{self.campaign}-{hex_of(digest([cells, suites]), 10)}"
        return self.run(self.series, planned, store, run, reserve)

    def say_spent(self, doing: str) -> None:
        """Says how much of the budget has gone, and how long the rest would take. A search may end before that."""
        most = self.limit.max_calls or 0
        self.say(f"{self.calls:,} of {most:,} calls spent{self._pace.time_left(self.calls, most)}; {doing}")

    def budget_left(self, left: Budget) -> None:
        """Ignored: only the logs count, since they are all that a resumed campaign has."""

    def planned(self, run: str, estimate: Estimate) -> None:
        """Not shown: a campaign tells of itself, and not of each of its runs."""

    def _read(self, store: Store, run: str) -> None:
        history, killed, working, calls_before = History(store.log(run)), 0, False, 0
        for record, *_ in history.entries():
            if isinstance(record, StartRecord):
                killed += _unrecorded(history) if working else 0
                working, calls_before = True, history.model_calls
            elif isinstance(record, StopRecord) and record.calls_sent is not None:
                killed += max(record.calls_sent - (history.model_calls - calls_before), 0)
                working = False
            elif isinstance(record, StopRecord):
                working = record.stop is not None and record.stop.reason is StopReason.INTERRUPTED
        self.lost_calls += killed + (_unrecorded(history) if working else 0)
        self.charge(run, history.model_calls, history.spent_usd)


def _unrecorded(history: History) -> int:
    """The most calls that trials with no record can have made: those in flight, and as many on their way back."""
    plan, pending = history.plan, sum(cell.tally.outcomes.count(Outcome.PENDING) for cell in history.cells)
    turns = max(
        (each.most_calls() + 1) * (each.user.turns + 1) if each.user else each.most_calls()
        for each in plan.strategies.values()
    )
    judges = max(len(suite.judges) for suite in plan.suites.values())
    slots = sum(binding.concurrency for binding in plan.bindings.values() if not binding.embeds)
    return min(pending, 2 * slots) * (turns + judges)
