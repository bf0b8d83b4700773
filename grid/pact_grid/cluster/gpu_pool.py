"""Hands out the GPUs of one machine to the engines of one command."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from pact_grid.plan.placement import assign_gpus
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import Launch


class GpuPool:
    """The share of each GPU that neither another program nor one of our engines holds."""

    def __init__(self, node: NodeSurvey) -> None:
        self._free = node.free_gpus()
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def take(self, launches: Sequence[Launch]) -> AsyncIterator[list[str]]:
        """Waits for room, and gives each engine's `CUDA_VISIBLE_DEVICES`."""
        async with self._changed:
            while (assigned := assign_gpus(self._free, launches)) is None:
                await self._changed.wait()
        shares = [(gpu, min(launch.gpus, 1)) for launch, gpus in zip(launches, assigned, strict=True) for gpu in gpus]
        for gpu, share in shares:
            self._free[gpu] -= share
        try:
            yield [",".join(gpus) for gpus in assigned]
        finally:
            for gpu, share in shares:
                self._free[gpu] += share
            async with self._changed:
                self._changed.notify_all()
