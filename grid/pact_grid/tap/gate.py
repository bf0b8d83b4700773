"""A tap's share of one model's concurrency, as the coordinator last set it."""

import asyncio
import time
from collections import deque


class ConcurrencyGate:
    """A semaphore that can be resized and paused."""

    def __init__(self) -> None:
        self.in_flight = 0
        self._slots = 0
        self._closed_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def enter(self, first: bool = False) -> None:
        """Waits for a slot. A call that is tried again goes `first`."""
        if self.in_flight < self._slots and not self._waiting and self._timer is None:
            self.in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        (self._waiting.appendleft if first else self._waiting.append)(turn)
        await turn

    def leave(self) -> None:
        self.in_flight -= 1
        self._admit()

    def resize(self, slots: int) -> None:
        self._slots = slots
        self._admit()

    def pause(self, seconds: float) -> None:
        if (until := time.monotonic() + seconds) > self._closed_until:
            self._closed_until = until
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(seconds, self._reopen)

    def turn_away(self, error: Exception) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(type(error)(*error.args))

    def _reopen(self) -> None:
        self._timer = None
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self.in_flight < self._slots and self._timer is None:
            if not (turn := self._waiting.popleft()).done():
                self.in_flight += 1
                turn.set_result(None)
