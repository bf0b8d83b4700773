"""One line of what `pact doctor` says."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "missing", "broken"]


@dataclass(frozen=True)
class Diagnosis:
    """One thing that `pact doctor` looked for, and the fix if it is not there."""

    area: str
    name: str
    status: Status
    detail: str = ""
    fix: str = ""
    needed: bool = False
    """Whether the workspace cannot run without it."""
