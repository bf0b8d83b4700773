"""Starts the engines and workers for each group of trials, and replaces those that die."""

import asyncio
import math
from collections import Counter
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from typing import Any, NamedTuple

from pact_grid.cluster.executor import Executor, NoRoom, ProcessLost, Reservation
from pact_grid.coordinator.core_watch import wait_for_full_core
from pact_grid.coordinator.limits import Budget, Limiter
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.queues import TrialGroup
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.coordinator.worker_session import WorkerSession, clear_halted
from pact_grid.engines.host import EngineError, EngineHost
from pact_grid.engines.preparation import ProgressLines
from pact_grid.protocol.axes import with_precision
from pact_grid.protocol.quota import Halt
from pact_grid.runlog.records import LostRecord, encode, now
from pact_grid.tap.upstream import EngineAddress

_ASK_EVERY = 0.5
_FAILED_STARTS = 2
_MOST_DEATHS = 8
"""So many deaths, one after another with no result between them, and the group's models are taken to be down."""
_ROUNDS_PER_REPLICA = 4
"""A further replica must have this many rounds of requests to work on, to be worth loading."""


class SpareCores(NamedTuple):
    """The cores that a run may take once its first worker's is full, and what starts a worker on one."""

    most: int
    executor: Executor


class Dispatcher:
    """Runs groups of trials on an executor, each with as many replicas as its work is worth."""

    def __init__(
        self,
        recorder: RunRecorder,
        executor: Executor,
        sources: Mapping[str, str],
        budget: Budget,
        left: Budget,
        max_gpus: float | None,
        progress: Progress,
    ) -> None:
        """`sources` has the repository or folder of each served model's weights."""
        self.limits = Limiter(recorder.plan.bindings, budget, left, progress.budget_left)
        self._recorder = recorder
        self._bindings = recorder.plan.bindings
        self._executor = executor
        self._sources = sources
        self._leased = bool(budget)
        self._say = progress.say
        self._gpus_free = math.inf if max_gpus is None else max_gpus
        self._unplaced: set[TrialGroup] = set()
        self._running: Counter[TrialGroup] = Counter()
        self._failed_starts: Counter[TrialGroup] = Counter()
        self._changed = asyncio.Condition()

    async def run(self, groups: Sequence[TrialGroup], workers: int | None, cores: SpareCores | None) -> None:
        untimed = [group for group in groups if not group.timed_at]
        for together in filter(None, (untimed, *([group] for group in groups if group.timed_at))):
            timed_at = together[0].timed_at
            paced = {queue.bindings[0] for group in together for queue in group.model_queues if queue.bindings}
            self.limits.hold_at(timed_at, paced)
            self._unplaced = {group for group in together if group.served}
            counts = {group: 1 if timed_at else self._replicas_for(group, workers) for group in together}
            await _all(*(self._run_group(group, count, cores) for group, count in counts.items()))

    def _replicas_for(self, group: TrialGroup, workers: int | None) -> int:
        bindings = [self._bindings[name] for name in group.served or group.bindings]
        slots = sum(binding.concurrency for binding in bindings) or 1
        if not group.served:
            return max(min(workers or self._executor.workers_for(slots), slots, group.trials), 1)
        worthwhile = group.trials // (_ROUNDS_PER_REPLICA * max(binding.worker_concurrency for binding in bindings))
        most = [min(b.launch.replicas, -(-b.concurrency // b.worker_concurrency)) for b in bindings if b.launch]
        return max(min(worthwhile, *most), 1)

    async def _run_group(self, group: TrialGroup, count: int, cores: SpareCores | None) -> None:
        """Runs a group's replicas. It ends when the work does, even if one still waits for room or is loading."""
        starts = [self._run_replica(group, self._executor, number > 0) for number in range(count)]
        replicas = set(map(asyncio.create_task, starts + ([self._spread(group, cores)] if cores else [])))
        try:
            while replicas and (group.under_way or group.has_work()):
                done, replicas = await asyncio.wait(replicas, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
        finally:
            await _cancel(replicas)
            await self._mark_placed(group)

    async def _spread(self, group: TrialGroup, cores: SpareCores) -> None:
        """Adds workers once that is worth it. The first goes on while they start."""
        slots = sum(self._bindings[name].concurrency for name in group.bindings)
        count = min(await wait_for_full_core(group, self._recorder), cores.most, slots - 1)
        await _all(*(self._run_replica(group, cores.executor, True) for _ in range(count)))

    async def _run_replica(self, group: TrialGroup, executor: Executor, spare: bool) -> None:
        """Runs one replica, once `--max-gpus` and the other groups allow."""
        launches = {name: launch for name in group.served if (launch := self._bindings[name].launch)}
        gpus = sum(launch.gpus for launch in launches.values())
        async with self._changed:
            # Every model gets one replica before any gets a second.
            await self._changed.wait_for(
                lambda: gpus <= self._gpus_free and not (spare and launches and self._unplaced)
            )
            self._gpus_free -= gpus
        try:
            await self._run_with_restarts(group, executor, spare)
        finally:
            self._gpus_free += gpus
            async with self._changed:
                self._changed.notify_all()

    async def _run_with_restarts(self, group: TrialGroup, executor: Executor, spare: bool) -> None:
        """Restarts a replica that dies, unless that is hopeless. The last replica to give up halts the group."""
        was_lost = False
        while self._has_work(group):
            try:
                # A cluster may grow again by a node that it has lost, even for a spare replica.
                await self._reserve_and_run(group, executor, spare and not was_lost)
            except (EngineError, ProcessLost, NoRoom) as error:
                was_lost = was_lost or isinstance(error, ProcessLost)
                if spare and isinstance(error, NoRoom):
                    return
                hopeless = isinstance(error, NoRoom) or self._is_hopeless(group)
                self._report_loss(str(error), hopeless)
                if hopeless:
                    for name in () if self._running[group] else group.served or group.bindings:
                        self.limits.halt(name, Halt(str(error)))
                    clear_halted(group, self._recorder, self.limits)
                    return

    async def _reserve_and_run(self, group: TrialGroup, executor: Executor, spare: bool) -> None:
        """Reserves room, starts the engines in it, and runs workers beside them."""
        with ExitStack() as presence:
            async with (
                executor.reserve([self._bindings[name] for name in group.served], spare) as reservation,
                AsyncExitStack() as stack,
            ):
                self._running[group] += 1
                presence.callback(self._running.subtract, [group])
                await self._mark_placed(group)
                try:
                    engines, addresses = await self._start_engines(group, reservation, stack)
                except (EngineError, ProcessLost) as error:
                    group.deaths += 1
                    self._failed_starts[group] += isinstance(error, EngineError)
                    raise
                self._failed_starts[group] = 0
                await self._run_workers(group, reservation, engines, addresses)

    async def _start_engines(
        self, group: TrialGroup, reservation: Reservation, stack: AsyncExitStack
    ) -> tuple[dict[str, EngineHost], dict[str, EngineAddress]]:
        engines, addresses = {}, {}
        for number, name in enumerate(group.served if self._has_work(group) else ()):
            binding = self._bindings[name]
            assert binding.launch
            model = with_precision(binding.model, binding.launch.precision)
            engines[name] = await stack.enter_async_context(reservation.engine(number, self._sources[binding.model]))
            if not await engines[name].is_started():
                self._say(f"starting {binding.launch.engine} for {model}{reservation.where}")
            addresses[name] = await _start(engines[name], ProgressLines(model, self._say))
            self._recorder.served(name, await engines[name].facts())
        for name in group.bindings:
            if (binding := self._bindings[name]).onnx:
                addresses[name] = EngineAddress(self._sources[binding.model], binding.model)
        return engines, addresses

    async def _run_workers(
        self,
        group: TrialGroup,
        reservation: Reservation,
        engines: dict[str, EngineHost],
        addresses: dict[str, EngineAddress],
    ) -> None:
        """Runs a worker, and replaces one that dies. The engines stay loaded."""
        while self._has_work(group):
            session = WorkerSession(group, self._recorder, self.limits)
            try:
                async with reservation.worker() as worker:
                    pid = await worker.open(self._recorder.plan, group.bindings, addresses, self._leased)
                    for engine in engines.values():
                        await engine.count_worker(pid)
                    await session.run(worker, engines)
            except (EngineError, ProcessLost) as error:
                session.give_back(str(error))
                only_the_worker = engines and isinstance(error, ProcessLost)
                if self._is_hopeless(group) or not (only_the_worker and await _alive(engines)):
                    raise
                self._report_loss(str(error), False)

    def _has_work(self, group: TrialGroup) -> bool:
        clear_halted(group, self._recorder, self.limits)
        return group.has_work()

    def _is_hopeless(self, group: TrialGroup) -> bool:
        return self._failed_starts[group] >= _FAILED_STARTS or group.deaths >= _MOST_DEATHS

    def _report_loss(self, cause: str, hopeless: bool) -> None:
        self._recorder.note(encode(LostRecord(now(), cause)))
        self._say(cause if hopeless else f"{cause}; trying again")

    async def _mark_placed(self, group: TrialGroup) -> None:
        async with self._changed:
            self._unplaced.discard(group)
            self._changed.notify_all()


async def _start(engine: EngineHost, lines: ProgressLines) -> EngineAddress:
    """Starts an engine, and meanwhile tells `lines` how far its download or prepare step is."""
    starting = asyncio.ensure_future(engine.start())
    try:
        while (await asyncio.wait([starting], timeout=_ASK_EVERY))[1]:
            lines.update(await engine.preparing())
        return await starting
    finally:
        starting.cancel()
        await asyncio.gather(starting, return_exceptions=True)


async def _alive(engines: Mapping[str, EngineHost]) -> bool:
    try:
        for engine in engines.values():
            await engine.check(True)
    except (EngineError, ProcessLost):
        return False
    return True


async def _all(*coroutines: Coroutine[Any, Any, None]) -> None:
    """As a task group, but the first error comes out as itself."""
    tasks = {asyncio.create_task(coroutine) for coroutine in coroutines}
    try:
        for finished in asyncio.as_completed(tasks):
            await finished
    finally:
        await _cancel(tasks)


async def _cancel(tasks: set[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
