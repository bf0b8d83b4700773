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


class Stop(NamedTuple):
    """A stop's reason, with the text that is shown for it."""

    reason: StopReason
    text: str


INTERRUPTED = Stop(StopReason.INTERRUPTED, "interrupted")
