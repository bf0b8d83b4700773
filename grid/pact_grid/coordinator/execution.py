"""Takes a run from wherever its log stands to its end."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pact.errors import refusal
from pact_grid.cluster.executor import Executor, ExecutorNotStarted
from pact_grid.cluster.in_process import InProcessExecutor
from pact_grid.coordinator.dispatcher import Dispatcher
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.queues import TrialGroup, trial_groups
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.protocol.plan import CellKind, Plan
from pact_grid.protocol.stops import Stop, StopReason
from pact_grid.runlog.chain import LogUnwritable
from pact_grid.store.reuse import ReuseLost

RAY_ABOVE_TRIALS = 1000
INTERRUPTED = "interrupted"
_TICK = 0.25


@dataclass(frozen=True)
class Options:
    """How one command runs. None of it changes an answer."""

    ray: str | None = None
    """`local`, `off` or a cluster's address. By default, `local` if a model is served or many trials are left."""
    workers: int | None = None
    """For hosted models. Each engine has one worker of its own."""
    budget: Budget = field(default_factory=Budget)
    max_gpus: float | None = None

    @property
    def on_cluster(self) -> bool:
        return self.ray not in (None, "local", "off")


def check_budget(plan: Plan, budget: Budget) -> None:
    """A cost can be capped only where each model's price is known."""
    for cell in plan.cells if budget.max_cost is not None else ():
        suite = plan.suites[cell.suite]
        callers = cell.bindings if cell.kind != CellKind.GIVEN else ()
        for name in (*callers, *suite.judges.values()):
            binding = plan.bindings[name]
            if binding.cost is None and binding.launch is None:
                fix = "give it `cost: {input: …, output: …}` in US dollars per million tokens, or use `--max-calls`"
                raise refusal("--max-cost", f"`{binding.model}` has no price", "unknown-cost", fix)


def execute(
    ledger: RunRecorder,
    venue: RunEnvironment,
    sources: Mapping[str, str],
    options: Options,
    progress: Progress,
    left: Budget,
) -> str | None:
    """Gives the reason if it stopped short. An interrupt or a full disk stops it, and leaves the log whole.

    `left` is what remains of the options' budget.
    """

    async def work(stations: Sequence[TrialGroup], site: Executor) -> str | None:
        dispatcher = Dispatcher(ledger, site, sources, options.budget, left, options.max_gpus, progress.say)
        ticker = asyncio.create_task(_tick(ledger, progress))
        try:
            await dispatcher.run(stations, options.workers)
        finally:
            ticker.cancel()
            progress.budget_left(dispatcher.limits.left)
        return next((halt.cause for halt in dispatcher.limits.halts.values() if halt.kind == "stopped"), None)

    desk, stations = trial_groups(ledger.plan, ledger.needs, ledger.tallies)
    stopped = None
    try:
        ledger.started()
        ledger.take_over_memory()
        # What is on record comes first: it may settle a cell, and then nothing need start for it.
        if desk.has_work():
            venue.run(work([desk], InProcessExecutor(venue.nodes[0])))
        if stations := [station for station in stations if station.has_work()]:
            stopped = venue.run(work(stations, venue.site(_ray_for(stations, options), progress.say)))
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    except (LogUnwritable, ExecutorNotStarted, ReuseLost) as error:
        stopped = str(error)
    progress.tick(ledger.plan, ledger.tallies)
    with suppress(LogUnwritable):
        ledger.stopped(
            Stop(StopReason.INTERRUPTED if stopped == INTERRUPTED else StopReason.FAILURE, stopped) if stopped else None
        )
    return stopped


def _ray_for(stations: Sequence[TrialGroup], options: Options) -> str:
    large = any(station.served for station in stations) or sum(s.trials for s in stations) > RAY_ABOVE_TRIALS
    return options.ray or ("local" if large or (options.workers or 1) > 1 else "off")


async def _tick(ledger: RunRecorder, progress: Progress) -> None:
    while True:
        progress.tick(ledger.plan, ledger.tallies)
        await asyncio.sleep(_TICK)
