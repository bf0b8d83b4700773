"""An executor whose engines and workers stay up from one run to the next."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from pact_grid.cluster.executor import Executor, ProcessLost, Reservation
from pact_grid.engines.host import EngineHost
from pact_grid.protocol.plan import Binding
from pact_grid.workers.worker import Worker

_PATIENCE = 2.0
"""How long a new reservation waits for room before the idle ones are given up."""


class _PersistentReservation:
    """A reservation that starts each engine and its worker once, and keeps them until it is closed."""

    def __init__(self, key: str, reservation: Reservation, stack: AsyncExitStack) -> None:
        self.key = key
        self.where = reservation.where
        self.stack = stack
        self._reservation = reservation
        self._engines: dict[int, EngineHost] = {}
        self._worker: Worker | None = None
        self._worker_stack = AsyncExitStack()

    @asynccontextmanager
    async def engine(self, number: int, source: str) -> AsyncIterator[EngineHost]:
        if number not in self._engines:
            self._engines[number] = await self.stack.enter_async_context(self._reservation.engine(number, source))
        yield self._engines[number]

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[Worker]:
        if self._worker is None:
            self._worker = await self._worker_stack.enter_async_context(self._reservation.worker())
        try:
            yield self._worker
        except Exception:
            self._worker = None
            await self._worker_stack.aclose()
            raise

    async def close(self) -> None:
        async with self.stack:
            await self._worker_stack.aclose()


class PersistentExecutor:
    """Keeps another executor's reservations when they fall idle, until their room is needed."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.choosing_time = executor.choosing_time
        self._idle: list[_PersistentReservation] = []

    def workers_for(self, slots: int) -> int:
        return self._executor.workers_for(slots)

    @asynccontextmanager
    async def reserve(self, served: Sequence[Binding], spare: bool) -> AsyncIterator[_PersistentReservation]:
        key = repr([(binding.model, binding.launch) for binding in served])
        if reservation := next((each for each in self._idle if each.key == key), None):
            self._idle.remove(reservation)
        else:
            reservation = await self._take(key, served, spare)
        try:
            yield reservation
        except Exception:
            await reservation.close()
            raise
        except BaseException:
            # Its run ended while it waited or loaded, and the next may find it ready.
            self._idle.append(reservation)
            raise
        self._idle.append(reservation)

    async def release(self) -> None:
        idle, self._idle = self._idle, []
        for reservation in idle:
            with suppress(ProcessLost):
                await reservation.close()

    async def _take(self, key: str, served: Sequence[Binding], spare: bool) -> _PersistentReservation:
        if not spare and any(reservation.key != repr([]) for reservation in self._idle):
            # An idle engine holds memory, but leaves its cores free.
            served = [_borrowing(binding) for binding in served]
        stack = AsyncExitStack()
        asking = asyncio.ensure_future(stack.enter_async_context(self._executor.reserve(served, spare)))
        try:
            while not (await asyncio.wait([asking], timeout=_PATIENCE + self.choosing_time))[0]:
                if not spare:
                    await self.release()
            return _PersistentReservation(key, asking.result(), stack)
        except BaseException:
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)
            await stack.aclose()
            raise


def _borrowing(binding: Binding) -> Binding:
    assert binding.launch
    return binding.model_copy(update={"launch": binding.launch.model_copy(update={"borrows_cpus": True})})
