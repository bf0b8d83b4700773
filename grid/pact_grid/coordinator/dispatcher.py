"""Staffs each station with engines and workers, and replaces those that die."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from typing import Any

from pact_grid.cluster.executor import Executor, NoRoom, ProcessLost, Reservation
from pact_grid.coordinator.limits import Budget, Limiter
from pact_grid.coordinator.queues import TrialGroup
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.coordinator.worker_session import WorkerSession, clear_halted
from pact_grid.engines.host import EngineError, EngineHost
from pact_grid.protocol.quota import Halt
from pact_grid.tap.upstream import EngineAddress

_FAILED_STARTS = 2
_BARREN_DEATHS = 8
"""So many deaths, one after another with no result between them, and the station's models are taken to be down."""
_ROUNDS_PER_REPLICA = 4
"""A further replica must have this many rounds of requests to work on, to be worth loading."""


class Dispatcher:
    def __init__(
        self,
        ledger: RunRecorder,
        site: Executor,
        sources: Mapping[str, str],
        budget: Budget,
        left: Budget,
        max_gpus: float | None,
        say: Callable[[str], None],
    ) -> None:
        """`sources` has the repository or folder of each served model's weights."""
        self.limits = Limiter(ledger.plan.bindings, budget, left)
        self._ledger = ledger
        self._bindings = ledger.plan.bindings
        self._site = site
        self._sources = sources
        self._leased = bool(budget)
        self._say = say
        self._gpus_free = math.inf if max_gpus is None else max_gpus
        self._unseated: set[TrialGroup] = set()
        self._sitting: Counter[TrialGroup] = Counter()
        self._failed_starts: Counter[TrialGroup] = Counter()
        self._changed = asyncio.Condition()

    async def run(self, stations: Sequence[TrialGroup], workers: int | None = None) -> None:
        untimed = [station for station in stations if not station.timed_at]
        for together in filter(None, (untimed, *([station] for station in stations if station.timed_at))):
            timed_at = together[0].timed_at
            paced = {lane.bindings[0] for station in together for lane in station.lanes if lane.bindings}
            self.limits.hold_at(timed_at, paced)
            self._unseated = {station for station in together if station.served}
            await _all(*(self._run_station(each, 1 if timed_at else self._crew(each, workers)) for each in together))

    def _crew(self, station: TrialGroup, workers: int | None) -> int:
        bindings = [self._bindings[name] for name in station.served or station.bindings]
        slots = sum(binding.concurrency for binding in bindings) or 1
        if not station.served:
            return max(min(workers or self._site.workers_for(slots), slots, station.trials), 1)
        worthwhile = station.trials // (_ROUNDS_PER_REPLICA * max(binding.worker_concurrency for binding in bindings))
        most = [min(b.launch.replicas, -(-b.concurrency // b.worker_concurrency)) for b in bindings if b.launch]
        return max(min(worthwhile, *most), 1)

    async def _run_station(self, station: TrialGroup, crew: int) -> None:
        """Ends when the work does, even if a replica still waits for room or is loading."""
        posts = {asyncio.create_task(self._staff(station, number > 0)) for number in range(crew)}
        try:
            while posts and (station.under_way or station.has_work()):
                done, posts = await asyncio.wait(posts, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
        finally:
            await _cancel(posts)
            await self._seated(station)

    async def _staff(self, station: TrialGroup, spare: bool) -> None:
        launches = {name: launch for name in station.served if (launch := self._bindings[name].launch)}
        gpus = sum(launch.gpus for launch in launches.values())
        async with self._changed:
            # Every model gets one replica before any gets a second.
            await self._changed.wait_for(
                lambda: gpus <= self._gpus_free and not (spare and launches and self._unseated)
            )
            self._gpus_free -= gpus
        try:
            await self._keep_staffed(station, spare)
        finally:
            self._gpus_free += gpus
            async with self._changed:
                self._changed.notify_all()

    async def _keep_staffed(self, station: TrialGroup, spare: bool) -> None:
        """Where trying again is hopeless, it leaves the work to the other posts. The last to leave halts it."""
        while self._has_work(station):
            try:
                await self._sit(station, spare)
            except (EngineError, ProcessLost, NoRoom) as error:
                if spare and isinstance(error, NoRoom):
                    return
                hopeless = isinstance(error, NoRoom) or self._is_hopeless(station)
                self._tell_loss(str(error), hopeless)
                if hopeless:
                    for name in () if self._sitting[station] else station.served or station.bindings:
                        self.limits.halt(name, Halt("down", str(error)))
                    clear_halted(station, self._ledger, self.limits)
                    return

    async def _sit(self, station: TrialGroup, spare: bool) -> None:
        with ExitStack() as presence:
            async with (
                self._site.seat([self._bindings[name] for name in station.served], spare) as seat,
                AsyncExitStack() as stack,
            ):
                self._sitting[station] += 1
                presence.callback(self._sitting.subtract, [station])
                await self._seated(station)
                try:
                    engines, addresses = await self._start_engines(station, seat, stack)
                except (EngineError, ProcessLost) as error:
                    station.barren += 1
                    self._failed_starts[station] += isinstance(error, EngineError)
                    raise
                self._failed_starts[station] = 0
                await self._work(station, seat, engines, addresses)

    async def _start_engines(
        self, station: TrialGroup, seat: Reservation, stack: AsyncExitStack
    ) -> tuple[dict[str, EngineHost], dict[str, EngineAddress]]:
        engines, addresses = {}, {}
        for number, name in enumerate(station.served if self._has_work(station) else ()):
            binding = self._bindings[name]
            assert binding.launch
            engines[name] = await stack.enter_async_context(seat.engine(number, self._sources[binding.model]))
            if not await engines[name].is_started():
                self._say(f"starting {binding.launch.engine} for {binding.model}{seat.where}")
            addresses[name] = await engines[name].start()
            self._ledger.served(name, await engines[name].facts())
        return engines, addresses

    async def _work(
        self,
        station: TrialGroup,
        seat: Reservation,
        engines: dict[str, EngineHost],
        addresses: dict[str, EngineAddress],
    ) -> None:
        """A worker that dies is replaced beside the engines, which stay loaded."""
        while self._has_work(station):
            post = WorkerSession(station, self._ledger, self.limits)
            try:
                async with seat.worker() as worker:
                    pid = await worker.open(self._ledger.plan, station.bindings, addresses, self._leased)
                    for engine in engines.values():
                        await engine.count_worker(pid)
                    await post.run(worker, engines)
            except (EngineError, ProcessLost) as error:
                post.give_back(str(error))
                if self._is_hopeless(station) or not (
                    engines and isinstance(error, ProcessLost) and await _alive(engines)
                ):
                    raise
                self._tell_loss(str(error), False)

    def _has_work(self, station: TrialGroup) -> bool:
        clear_halted(station, self._ledger, self.limits)
        return station.has_work()

    def _is_hopeless(self, station: TrialGroup) -> bool:
        return self._failed_starts[station] >= _FAILED_STARTS or station.barren >= _BARREN_DEATHS

    def _tell_loss(self, cause: str, hopeless: bool) -> None:
        self._ledger.lost(cause)
        self._say(cause if hopeless else f"{cause}; trying again")

    async def _seated(self, station: TrialGroup) -> None:
        async with self._changed:
            self._unseated.discard(station)
            self._changed.notify_all()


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
