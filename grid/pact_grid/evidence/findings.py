"""What `pact verify` finds: `pact.verification/v1`."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field

from pact_grid.evidence.certificate import Kind, Retention
from pact_grid.protocol.plan import FrozenModel

Status = Literal["ok", "failed", "unverifiable"]


class SealFinding(NamedTuple):
    """One reason not to trust a seal."""

    place: str
    cause: str
    status: Status = "failed"


def disagreement(place: str, cause: str, excuses: Sequence[str]) -> SealFinding:
    """What a replay found, which shows a forgery unless one of `excuses` could explain it."""
    return SealFinding(place, "; ".join([cause, *excuses]), "unverifiable" if excuses else "failed")


class ReportedFinding(FrozenModel):
    """A finding as it is reported, with the fact that it bears on."""

    fact: Literal["integrity", "authorization", "semantic"]
    status: Status
    place: str
    cause: str


class Verification(FrozenModel):
    """What verifying a seal came to: three facts, and the `adoption` that follows from them."""

    format: Literal["pact.verification/v1"] = Field(alias="schema")
    integrity: Status
    """Whether all is as it was signed."""
    authorization: Status
    """Whether the reader trusts those who signed it."""
    semantic: Status
    """Whether the recorded events give the recorded answers, marks and verdicts."""
    adoption: Literal["trusted", "unverifiable", "rejected"]
    findings: tuple[ReportedFinding, ...]
    subject: str
    kind: Kind | None = None
    retention: Retention | None = None
    signers: tuple[str, ...] = ()
    reducer: str | None = None
    checks: dict[str, str] = {}
    replayed: int = 0
    """Trials."""
    cells: tuple[dict[str, Any], ...] = ()
    """Each cell's verdict as it was worked out here, where no replay has failed."""
    warnings: tuple[str, ...] = ()
    """Those of the same runs' reports."""
