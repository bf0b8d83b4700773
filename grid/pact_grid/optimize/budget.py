"""A campaign's runs, and the one budget that they share, through every command that works on it."""

from pact.digests import digest, hex_of
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.optimize import journal
from pact_grid.plan.estimate import Estimate
from pact_grid.protocol.pace import Countdown
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries, SharedBudget
from pact_grid.store.store import Store


class CampaignBudget(SharedBudget):
    """A campaign's budget, less what earlier commands spent on it, and the stores that its runs go to."""

    def __init__(self, campaign: str, series: RunSeries, store: Store, limit: Budget, shown: Progress) -> None:
        super().__init__(limit, shown)
        self.campaign, self.series, self.tests = campaign, series, store
        self._countdown = Countdown(self.say, "searching", may_end_early=True)
        self.searches = store.searches()
        """A store apart, so that no result of a test lies where a search reads."""
        self._sent = journal.sent_by(store, campaign)
        """All that has been let go to a model, whether or not its reply came to be recorded."""
        self._before_run = self._allowed = Budget()
        for each in (self.tests, self.searches):
            for run in (run for run in each.runs() if run.startswith(campaign)):
                history = History(each.log(run)).fold()
                self.charge(run, history.model_calls, history.spent_usd)
        self.left = limit.less(self._spent)

    @property
    def lost_calls(self) -> int:
        """Those that were sent and have no record, such as the calls of the trials that a kill cut short."""
        return max((self._sent.max_calls or 0) - self.calls, 0)

    @property
    def _spent(self) -> Budget:
        return Budget(self.calls + self.lost_calls, max(self._sent.max_cost or 0, self.cost))

    def run_plan(self, planned: PlannedRun, store: Store, reserve: Budget = Budget()) -> Report:
        """Runs a plan under a name made from it, so that a resumed campaign goes on where it stopped."""
        plan = planned.plan
        suites = [[suite.cases_digest, suite.checks_key] for suite in plan.suites.values()]
        # Two edits may give one strategy, and so one key.
        cells = [[cell.key, cell.variant, cell.suite] for cell in plan.cells]
        run = f"{self.campaign}-{hex_of(digest([cells, suites]), 10)}"
        self._before_run, self._allowed = self._spent, self.left.less(reserve)
        report = self.run(self.series, planned, store, run, reserve)
        self.left = self.limit.less(self._spent)
        return report

    def say_spent(self, doing: str) -> None:
        """Now and then, says how much of the budget has gone, and how long the rest would take if it were all used."""
        most = self.limit.max_calls or 0
        self._countdown.reach(self.calls, most, f"{doing}: {self.calls:,} of {most:,} calls spent")

    def budget_left(self, left: Budget) -> None:
        """Writes down what the run has taken before it is sent, so that no kill can lose the count."""
        before, taken = self._before_run, self._allowed.less(left)
        calls, cost = (before.max_calls or 0) + (taken.max_calls or 0), (before.max_cost or 0) + (taken.max_cost or 0)
        self._sent = Budget(calls, cost)
        journal.keep_sent(self.tests, self.campaign, self._sent)

    def planned(self, run: str, estimate: Estimate) -> None:
        """Not shown: a campaign tells of itself, and not of each of its runs."""
