"""No Ray: the worker runs in the coordinator's process or in a child of it, as engines do."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from pact_grid.cluster.gpu_pool import GpuPool
from pact_grid.cluster.local_worker import local_worker
from pact_grid.engines.host import EngineHost
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import Binding, Launch

StartWorker = Callable[[], AbstractAsyncContextManager[Any]]


class _LocalReservation:
    """Room on this machine, with each engine's GPUs."""

    where = ""

    def __init__(self, launches: Sequence[Launch], gpu_ids: Sequence[str], worker: StartWorker) -> None:
        self._launches = launches
        self._gpu_ids = gpu_ids
        self._worker = worker

    @asynccontextmanager
    async def engine(self, number: int, source: str) -> AsyncIterator[EngineHost]:
        host = EngineHost(self._launches[number], source, self._gpu_ids[number])
        try:
            yield host
        finally:
            await host.stop()

    def worker(self) -> AbstractAsyncContextManager[Any]:
        return self._worker()


class InProcessExecutor:
    """Shares this machine's cores, memory and GPUs among engines."""

    choosing_time = 0.0

    def __init__(self, node: NodeSurvey, worker: StartWorker = local_worker) -> None:
        self._worker = worker
        self._cpus, self._memory = node.cpus, node.memory
        self._gpus = GpuPool(node)
        self._changed = asyncio.Condition()

    def workers_for(self, slots: int) -> int:
        return 1

    @asynccontextmanager
    async def reserve(self, served: Sequence[Binding], spare: bool) -> AsyncIterator[_LocalReservation]:
        launches = [binding.launch for binding in served if binding.launch]
        async with self._gpus.take(launches) as gpu_ids, self._take(launches):
            yield _LocalReservation(launches, gpu_ids, self._worker)

    @asynccontextmanager
    async def _take(self, launches: Sequence[Launch]) -> AsyncIterator[None]:
        """Waits for cores and memory. Engines of one reservation share their cores."""
        cpus = max((launch.reserved_cpus for launch in launches), default=0)
        memory = sum(launch.memory for launch in launches)
        async with self._changed:
            await self._changed.wait_for(lambda: cpus <= self._cpus and memory <= self._memory)
            self._cpus, self._memory = self._cpus - cpus, self._memory - memory
        try:
            yield
        finally:
            self._cpus, self._memory = self._cpus + cpus, self._memory + memory
            async with self._changed:
                self._changed.notify_all()
