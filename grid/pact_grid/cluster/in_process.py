"""No Ray: the worker runs in the coordinator's process, and engines are its children."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from pact_grid.engines.host import EngineHost
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import Binding, Launch
from pact_grid.workers.worker import Worker


class _LocalReservation:
    """Room on this machine, with each engine's GPUs."""

    where = ""

    def __init__(self, launches: Sequence[Launch], gpu_ids: Sequence[list[str]]) -> None:
        self._launches = launches
        self._gpu_ids = gpu_ids

    @asynccontextmanager
    async def engine(self, number: int, source: str) -> AsyncIterator[EngineHost]:
        host = EngineHost(self._launches[number], source, ",".join(self._gpu_ids[number]))
        try:
            yield host
        finally:
            await host.stop()

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[Worker]:
        worker = Worker()
        try:
            yield worker
        finally:
            await worker.close()


class InProcessExecutor:
    """Shares this machine's cores, memory and GPUs among engines."""

    def __init__(self, node: NodeSurvey) -> None:
        self._free: dict[str, float] = {"cpus": node.cpus, "memory": node.memory}
        self._gpu_ids = node.gpu_ids
        self._free |= dict.fromkeys(node.gpu_ids, 1)
        self._changed = asyncio.Condition()

    def workers_for(self, slots: int) -> int:
        return 1

    @asynccontextmanager
    async def reserve(self, served: Sequence[Binding], spare: bool) -> AsyncIterator[_LocalReservation]:
        launches = [binding.launch for binding in served if binding.launch]
        async with self._changed:
            while (fit := self._fit(launches)) is None:
                await self._changed.wait()
            left, gpu_ids = fit
            taken, self._free = {name: self._free[name] - left[name] for name in left}, left
        try:
            yield _LocalReservation(launches, gpu_ids)
        finally:
            self._free = {name: self._free[name] + taken[name] for name in taken}
            async with self._changed:
                self._changed.notify_all()

    def _fit(self, launches: Sequence[Launch]) -> tuple[dict[str, float], list[list[str]]] | None:
        """What would be left, and each engine's GPUs. Engines of one reservation share their cores."""
        left, gpu_ids = dict(self._free), []
        left["cpus"] -= max((launch.reserved_cpus for launch in launches), default=0)
        left["memory"] -= sum(launch.memory for launch in launches)
        for launch in launches:
            share, count = min(launch.gpus, 1), math.ceil(launch.gpus)
            gpu_ids.append([gpu for gpu in self._gpu_ids if left[gpu] + 1e-9 >= share][:count])
            if len(gpu_ids[-1]) < count:
                return None
            left |= {gpu: left[gpu] - share for gpu in gpu_ids[-1]}
        return (left, gpu_ids) if left["cpus"] >= 0 and left["memory"] >= 0 else None
