"""Several runs, each planned from what the last one found, on engines that stay loaded."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from pact.loader import LoadedWorkspace
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.bindings import wanted_models
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.plan.planner import Planner, Suites, models_to_find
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
        return PlannedRun(plan, {name: cases for name, (_, cases) in suites.items()}, wanted, nodes)

    def run(self, planned: PlannedRun, store: Store, run: str, budget: Budget, progress: Progress) -> Report:
        """Starts `run`, or resumes it if the store already has it."""
        options = replace(self.options, budget=budget)
        if not store.log(run).exists():
            open_run(planned, store, options, run)
        return execute_run(store, run, self.environment.nodes, options, progress, self.environment)


@contextmanager
def open_series(
    loaded: LoadedWorkspace, models: Iterable[str], selection: Selection, options: Options
) -> Iterator[RunSeries]:
    """Surveys the nodes once for `models`: all that its runs may call, judges included. None is fetched."""
    with (
        surveyed(wanted_models(loaded, models), options) as nodes,
        closing(RunEnvironment(nodes, keep=True)) as environment,
    ):
        yield RunSeries(environment, selection, options)
