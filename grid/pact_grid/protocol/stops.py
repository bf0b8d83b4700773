"""Why a command left a run unfinished."""

from enum import StrEnum
from typing import NamedTuple


class StopReason(StrEnum):
    """The kind of a stop. Code decides from this, and never from the text that a person reads."""

    INTERRUPTED = "interrupted"
    MAX_CALLS = "max-calls"
    MAX_COST = "max-cost"
    QUOTA = "quota"
    """A provider takes no more requests."""
    FAILURE = "failure"
    """Something that the run needs gave way, such as the disk."""

    @property
    def is_budget(self) -> bool:
        return self in (StopReason.MAX_CALLS, StopReason.MAX_COST)

    @property
    def ends_command(self) -> bool:
        """Whether no other run should start, as opposed to one model or one run having stopped."""
        return self.is_budget or self is StopReason.INTERRUPTED


class Stop(NamedTuple):
    """A stop's reason, with the text that is shown for it."""

    reason: StopReason
    text: str


class Stopped(BaseException):
    """Ends work that spans several runs. No optimiser's `except Exception` catches it."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.text)
        self.stop = stop


INTERRUPTED = Stop(StopReason.INTERRUPTED, "interrupted")
