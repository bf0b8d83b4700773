"""Runs generators side by side. Each yields a step, to be sent its event, or branches, to be sent their values."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pact.harness.events import Request, Result

T = TypeVar("T")
Walk = Generator["Request | list[Walk[Any]]", Any, T]


@dataclass(slots=True)
class _Fiber:
    """One generator, with its own clock and the results of the branches that it waits for."""

    walk: Walk[Any]
    clock: float = 0
    parent: "_Fiber | None" = None
    place: int = 0
    values: list[Any] = field(default_factory=list)
    waiting: int = 0


class Fibers:
    """Schedules a trial's generators. The order in which they run follows from the order of the events alone."""

    def __init__(self) -> None:
        self.now = 0.0
        """The clock of the one that is running. Branches start from their parent's, which goes on from the latest."""
        self.steps = 0
        self._open: dict[int, _Fiber] = {}

    def start(self, walk: Walk[Any]) -> list[Request]:
        return self._run(_Fiber(walk), None)

    def resume(self, event: Result) -> list[Request]:
        fiber = self._open.pop(event.id)
        fiber.clock += event.seconds
        return self._run(fiber, event)

    def _run(self, fiber: _Fiber, value: Any) -> list[Request]:
        asked, ready = [], deque([(fiber, value)])
        while ready:
            fiber, value = ready.popleft()
            self.now = fiber.clock
            try:
                wanted = fiber.walk.send(value)
            except StopIteration as stop:
                parent = fiber.parent
                assert parent, "the first one ends by raising"
                parent.values[fiber.place], parent.clock = stop.value, max(parent.clock, fiber.clock)
                parent.waiting -= 1
                if not parent.waiting:
                    ready.append((parent, parent.values))
                continue
            if isinstance(wanted, list):
                fiber.values, fiber.waiting = [None] * len(wanted), len(wanted)
                ready += [(_Fiber(w, fiber.clock, fiber, n), None) for n, w in enumerate(wanted)] or [(fiber, [])]
            else:
                self._open[wanted.id] = fiber
                self.steps += 1
                asked.append(wanted)
        return asked
