"""The names that tell one cell, or one candidate, from another."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

from pact.ir.precision import precision_name

REFERENCE = "reference"


class OnAxes(Protocol):
    """A candidate, or a cell, a result or a lock's entry of one."""

    @property
    def variant(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def precision(self) -> str | None: ...
    @property
    def adapter(self) -> str: ...


class CandidateKey(NamedTuple):
    """Which of an agent's candidates is meant. Whatever groups, pairs or counts them goes by this."""

    variant: str
    model: str
    precision: str | None
    """Null unless we serve the model, and in the runs of the first release."""
    adapter: str

    @classmethod
    def of(cls, named: OnAxes) -> Self:
        return cls(named.variant, named.model, named.precision, named.adapter)

    @property
    def label(self) -> str:
        """Such as `few-shot on smollm2-360m (q8_0) through langchain`."""
        through = "" if self.adapter == REFERENCE else f" through {self.adapter}"
        return f"{self.variant} on {with_precision(self.model, self.precision)}{through}"


CELL_AXES = ("agent", *CandidateKey._fields, "suite")


def with_precision(model: str, precision: str | None) -> str:
    return f"{model} ({precision})" if precision else model


def precision_in(settings: Mapping[str, Any]) -> str | None:
    """The precision that an engine's settings name, for a record of the first release, which has no field for it."""
    written = settings.get("quantization") or settings.get("dtype")
    return precision_name(written) if isinstance(written, str) and written != "auto" else None
