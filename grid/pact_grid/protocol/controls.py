"""What a suite's cases score with no language model, as a plan holds it."""

from pydantic import BaseModel, ConfigDict


class SuiteControls(BaseModel):
    """The answers that a suite's training cases give by themselves, graded on the run's cases."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    passes: dict[str, str] = {}
    """For `constant` and `nearest`: in hex, a byte for each case in the shared order, 1 where that answer passes."""
    lacking: str | None = None
    """Why one or both are not there."""
