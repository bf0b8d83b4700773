"""What a tap and the coordinator tell each other, so that limits and budgets hold across all workers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pact.harness.events import TrialError
from pact_grid.protocol.stops import StopReason


class Halt(NamedTuple):
    """Why no more calls go to a model."""

    cause: str
    reason: StopReason | None = None
    """With one, the model's trials are left to a resume. With none it is down, and they are errors."""

    def error(self) -> TrialError:
        return TrialError("stopped" if self.reason else "down", self.cause)


class Lease(NamedTuple):
    """One request's tokens and cost: at most, when it is asked for; as they were, when it is settled."""

    id: int
    binding: str
    calls: int
    tokens: int
    cost: float


@dataclass
class Traffic:
    """One model's calls through one tap, since it last told."""

    in_flight: int = 0
    waiting: int = 0
    """For a slot."""
    answered: int = 0
    throttled: int = 0
    retry_after: float = 0
    halt: Halt | None = None


@dataclass
class TapUsage:
    """What one tap has used and asks for, since it last told the coordinator."""

    traffic: dict[str, Traffic] = field(default_factory=dict)
    asked: list[Lease] = field(default_factory=list)
    settled: list[Lease] = field(default_factory=list)


@dataclass
class Quota:
    """What the coordinator allows one tap, for each model."""

    slots: dict[str, int] = field(default_factory=dict)
    pauses: dict[str, float] = field(default_factory=dict)
    halts: dict[str, Halt] = field(default_factory=dict)
    granted: list[int] = field(default_factory=list)
    cost_left: float | None = None
    """What is not yet spent, open leases included, where there is a limit on cost."""
