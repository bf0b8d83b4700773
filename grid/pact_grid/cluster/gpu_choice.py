"""Chooses among a cluster's GPUs. Ray fills one before the next, sees no program outside it, and takes no wish."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple, Protocol, TypeVar

from pact_grid.cluster.executor import NoRoom, ProcessLost

LONGEST_CHOICE = 12.0
"""In seconds, after Ray's first offer."""
_NEXT_OFFER = 1.0

Gpus = Mapping[tuple[str, str], bool]
"""By node and id, and whether each has the memory free that is reserved on it."""


class Offer(Protocol):
    """Room that Ray has reserved."""

    async def gpus(self) -> Gpus: ...


Chosen = TypeVar("Chosen", bound=Offer)


class _Rank(NamedTuple):
    """How bad an offer is."""

    is_full: bool
    neighbours: int


class GpuChoice:
    """Holds an offer that is not ideal while it asks for another, which Ray must then make elsewhere."""

    def __init__(self) -> None:
        self._ours: Counter[tuple[str, str]] = Counter()

    @asynccontextmanager
    async def best(
        self, ask: Callable[[bool], AbstractAsyncContextManager[Chosen]], gpus_in_all: int
    ) -> AsyncIterator[Chosen]:
        """The offer with room and the fewest of our engines. `ask` is told whether it is for a further offer."""
        offers: list[tuple[Chosen, Gpus, AsyncExitStack]] = []
        async with AsyncExitStack() as kept:
            async with AsyncExitStack() as held:

                async def take(is_further: bool) -> None:
                    stack = await held.enter_async_context(AsyncExitStack())
                    async with asyncio.timeout(_NEXT_OFFER if is_further else None):
                        offer = await stack.enter_async_context(ask(is_further))
                    offers.append((offer, await offer.gpus(), stack))

                await take(False)
                with suppress(TimeoutError, NoRoom, ProcessLost):
                    async with asyncio.timeout(LONGEST_CHOICE):
                        while self._can_be_bettered(offers[-1][1], gpus_in_all):
                            await take(True)
                offer, gpus, stack = min(offers, key=lambda each: self._rank(each[1]))
                await kept.enter_async_context(stack.pop_all())
                self._ours.update(list(gpus))
                kept.callback(self._ours.subtract, list(gpus))
            yield offer

    def _rank(self, gpus: Gpus) -> _Rank:
        return _Rank(not all(gpus.values()), sum(self._ours[gpu] for gpu in gpus))

    def _can_be_bettered(self, gpus: Gpus, gpus_in_all: int) -> bool:
        rank = self._rank(gpus)
        return rank.is_full or (rank.neighbours > 0 and len(+self._ours) < gpus_in_all)
