"""The seam between the coordinator and wherever its workers run."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from pact_grid.engines.host import EngineHost
from pact_grid.protocol.plan import Binding
from pact_grid.workers.worker import Worker

STOP_TIMEOUT = 5
"""The seconds that a worker or an engine in another process has to end by itself."""


class ExecutorNotStarted(Exception):
    """The executor could not be started, so no trial has gone to it. Its text has the cause and the fix."""


class ProcessLost(Exception):
    """A process or its node died. Its text is the cause."""


class NoRoom(Exception):
    """No node can hold the work, nor ever will. Its text is the cause."""


class Reservation(Protocol):
    """Room on one node for some engines and their worker. Any call on them may raise `ProcessLost`."""

    where: str
    """To follow a sentence, if there is more than one node."""

    def engine(self, number: int, source: str) -> AbstractAsyncContextManager[EngineHost]:
        """The engine of the binding of that number, among those that the room was reserved for."""

    def worker(self) -> AbstractAsyncContextManager[Worker]: ...


class Executor(Protocol):
    """Where engines and workers run: in this process, or on Ray."""

    choosing_time: float
    """The seconds that it may take over a reservation for which it has room."""

    def reserve(self, served: Sequence[Binding], spare: bool) -> AbstractAsyncContextManager[Reservation]:
        """Waits for room for these engines. A cluster does not grow for a `spare` replica."""

    def workers_for(self, slots: int) -> int:
        """How many workers should share so many calls in flight to hosted models."""
