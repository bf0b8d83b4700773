"""Several runs, each planned from what the last one found, on engines that stay loaded and out of one budget."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from pact.loader import LoadedWorkspace
from pact.verdicts.tally import Tally
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.bindings import wanted_models
from pact_grid.plan.embedders import embedder_for, embedder_name
from pact_grid.plan.estimate import Estimate
from pact_grid.plan.matrix import Candidate, Selection, strategies_of
from pact_grid.plan.planner import Planner, Suites, models_to_find
from pact_grid.protocol.plan import Plan
from pact_grid.results.report import Report
from pact_grid.runner.runs import PlannedRun, execute_run, open_run, surveyed
from pact_grid.store.store import Store


@dataclass(frozen=True)
class RunSeries:
    """Runs that share one survey of the nodes, and keep their engines and workers."""

    environment: RunEnvironment
    selection: Selection
    options: Options

    def plan(self, loaded: LoadedWorkspace, cells: Sequence[tuple[Candidate, str]], suites: Suites) -> PlannedRun:
        """Plans one run. It calls no model, and raises `PactError` where one cannot be reached or does not fit."""
        wanted, nodes = models_to_find(loaded, cells, suites, self.selection.judge), self.environment.nodes
        plan = Planner(loaded, self.selection, nodes, self.options.max_gpus).plan(cells, suites)
        return PlannedRun(plan, {name: cases for name, (_, cases) in suites.items()}, wanted, nodes, loaded)

    def run(self, planned: PlannedRun, store: Store, run: str, budget: Budget, progress: Progress) -> Report:
        """Starts `run`, or resumes it if the store already has it."""
        options = replace(self.options, budget=budget)
        if not store.log(run).exists():
            open_run(planned, store, options, run, progress)
        return execute_run(store, run, self.environment.nodes, options, progress, self.environment)


@contextmanager
def open_series(
    loaded: LoadedWorkspace, models: Iterable[str], selection: Selection, options: Options, embeds: bool = False
) -> Iterator[RunSeries]:
    """Surveys the nodes once for `models`: all that its runs may call, judges included. None is fetched.

    With `embeds`, its runs may call the embedder although no strategy of the workspace does.
    """
    strategies = (each for agent in loaded.workspace.agents for each in strategies_of(loaded, agent))
    is_called = embeds or loaded.workspace.models.embedder or any(embedder_for(loaded, each) for each in strategies)
    models = [*models, embedder_name(loaded)] if is_called else models
    with (
        surveyed(wanted_models(loaded, models), options) as nodes,
        closing(RunEnvironment(nodes, keep=True)) as environment,
    ):
        yield RunSeries(environment, selection, options)


class SharedBudget(Progress):
    """Gives each run what the earlier ones left of `limit`, and passes its progress on to `shown`."""

    def __init__(self, limit: Budget, shown: Progress) -> None:
        self.limit = self.left = limit
        self.shown = shown
        self.calls, self.cost = 0, 0.0
        self.is_cost_known = True
        self._charged: dict[str, tuple[int, float]] = {}
        self._reported: Budget | None = None

    def run(self, series: RunSeries, planned: PlannedRun, store: Store, run: str, reserve: Budget = Budget()) -> Report:
        """Starts or resumes a run, which may spend what is left but for `reserve`."""
        report = series.run(planned, store, run, self.left.less(reserve), self)
        self.charge(run, report.model_calls, report.spent_usd)
        if self._reported is not None:
            self.left, self._reported = self._reported, None
        return report

    def charge(self, name: str, calls: int, cost: float | None) -> None:
        """Records all that a run or campaign has spent so far. What was charged under `name` before counts once."""
        calls_before, cost_before = self._charged.get(name, (0, 0.0))
        self._charged[name] = calls, cost or 0
        more_calls, more_cost = calls - calls_before, (cost or 0) - cost_before
        self.calls, self.cost = self.calls + more_calls, round(self.cost + more_cost, 9)
        self.is_cost_known &= cost is not None
        self.left = self.left.less(Budget(more_calls, more_cost))

    def budget_left(self, left: Budget) -> None:
        """Takes the run's own count, which has the requests that broke off and may have been billed."""
        self._reported = left

    def planned(self, run: str, estimate: Estimate) -> None:
        self.shown.planned(run, estimate)

    def say(self, text: str) -> None:
        self.shown.say(text)

    def tick(self, plan: Plan, tallies: Sequence[Tally]) -> None:
        self.shown.tick(plan, tallies)
