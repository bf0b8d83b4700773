"""Runs the trials that a run still needs, until they are done or something stops it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pact.errors import refusal
from pact_grid.cluster.executor import Executor, ExecutorNotStarted
from pact_grid.cluster.in_process import InProcessExecutor
from pact_grid.cluster.local_worker import worker_process
from pact_grid.coordinator.core_watch import may_spread
from pact_grid.coordinator.dispatcher import Dispatcher, SpareCores
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.queues import TrialGroup, trial_groups
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.protocol.plan import CellKind, Plan
from pact_grid.protocol.stops import INTERRUPTED, Stop, StopReason
from pact_grid.runlog.chain import LogUnwritable
from pact_grid.runlog.records import start_entry, stop_entry
from pact_grid.store.reuse import ReuseLost

_TICK = 0.25


@dataclass(frozen=True)
class Options:
    """How one command runs. None of it changes an answer."""

    ray: str | None = None
    """`local`, `off` or a cluster's address. By default, `local` for a GPU or for several `workers`."""
    workers: int | None = None
    """For hosted models. Each engine has one worker of its own."""
    budget: Budget = field(default_factory=Budget)
    max_gpus: float | None = None

    def __post_init__(self) -> None:
        """Raises `PactError` for a limit that none could keep, or that would limit nothing, as NaN does."""
        limits = {"workers": self.workers, "max_gpus": self.max_gpus, **vars(self.budget)}
        for name, limit in limits.items():
            if limit is not None and not limit >= (least := int(name == "workers")):
                raise refusal(name, f"{limit} is not {least} or more", "invalid-value", "raise it, or leave it out")

    @property
    def on_cluster(self) -> bool:
        return self.ray not in (None, "local", "off")


def check_budget(plan: Plan, budget: Budget) -> None:
    """Refuses `--max-cost` unless each model's price is known."""
    for cell in plan.cells if budget.max_cost is not None else ():
        suite = plan.suites[cell.suite]
        callers = cell.answering if cell.kind != CellKind.GIVEN else ()
        for name in (*callers, *suite.judges.values()):
            binding = plan.bindings[name]
            if binding.cost is None and binding.launch is None:
                fix = "give it `cost: {input: …, output: …}` in US dollars per million tokens, or use `--max-calls`"
                raise refusal("--max-cost", f"`{binding.model}` has no price", "unknown-cost", fix)


def execute(
    recorder: RunRecorder,
    environment: RunEnvironment,
    sources: Mapping[str, str],
    options: Options,
    progress: Progress,
    left: Budget,
) -> Stop | None:
    """Runs the trials, and says why if it stopped short. An interrupt or a full disk leaves the log whole.

    `sources` has each served model's weights, and `left` is what remains of the options' budget.
    """

    async def dispatch(
        groups: Sequence[TrialGroup], executor: Executor, cores: SpareCores | None = None
    ) -> Stop | None:
        nonlocal left
        dispatcher = Dispatcher(recorder, executor, sources, options.budget, left, options.max_gpus, progress)
        ticker = asyncio.create_task(_tick(recorder, progress))
        try:
            await dispatcher.run(groups, options.workers, cores)
        finally:
            ticker.cancel()
            progress.budget_left(left := dispatcher.limits.left)
        return next((Stop(halt.reason, halt.cause) for halt in dispatcher.limits.halts.values() if halt.reason), None)

    recorded, groups = trial_groups(recorder.plan, recorder.needs, recorder.tallies)
    stop, node = None, environment.nodes[0]
    try:
        recorder.note(start_entry())
        recorder.take_over_memory()
        # What is on record comes first: it may settle a cell, and then nothing need start for it.
        if recorded.has_work():
            environment.run(dispatch([recorded], InProcessExecutor(node)))
        if groups := [group for group in groups if group.has_work()]:
            ray, cores = _ray_for(recorder.plan, groups, options), None
            if not (ray or options.workers) and node.cpus > 1 and may_spread(groups, recorder):
                cores = SpareCores(node.cpus - 1, InProcessExecutor(node, worker_process))
            stop = environment.run(dispatch(groups, environment.executor(ray, progress.say), cores))
    except KeyboardInterrupt:
        stop = INTERRUPTED
    except (LogUnwritable, ExecutorNotStarted, ReuseLost) as error:
        stop = Stop(StopReason.FAILURE, str(error))
    progress.tick(recorder.plan, recorder.tallies)
    with suppress(LogUnwritable):
        recorder.note(stop_entry(stop))
    return stop


def _ray_for(plan: Plan, groups: Sequence[TrialGroup], options: Options) -> str | None:
    """Where the work takes place. Engines on CPUs and hosted models gain nothing from Ray on one machine."""
    launches = (plan.bindings[name].launch for group in groups for name in group.served)
    on_gpus = any(launch and launch.gpus for launch in launches)
    return options.ray or ("local" if on_gpus or (options.workers or 1) > 1 else None)


async def _tick(recorder: RunRecorder, progress: Progress) -> None:
    while True:
        progress.tick(recorder.plan, recorder.tallies)
        await asyncio.sleep(_TICK)
