"""`pact.loss/v1`: what became of each part of a source."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Keys = tuple[str | int, ...]


def pointer(keys: Iterable[str | int]) -> str:
    """The JSON Pointer (RFC 6901) to these keys."""
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


class LossEntry(BaseModel):
    """What became of all that lies at `path`, but for what another entry names further down."""

    model_config = ConfigDict(frozen=True)

    path: str
    """A JSON Pointer into the source."""
    file: str | None = None
    """Where the source has several files, and this is not the first."""
    to: str | None = None
    """A JSON Pointer into the result."""
    reason: str | None = None


class LossReport(BaseModel):
    """What an import or an export mapped, preserved and lost."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True)

    kind: Literal["pact.loss/v1"] = Field(
        default="pact.loss/v1", serialization_alias="schema", validation_alias="schema"
    )
    direction: Literal["import", "export"]
    format: str
    source: str
    mapped: tuple[LossEntry, ...]
    """It means the same in the result."""
    preserved: tuple[LossEntry, ...]
    """It is carried along under `x-`, with no effect."""
    lost: tuple[LossEntry, ...]
    allow_loss: bool = False
    """Whether the import or export needed that flag, and had it."""
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Those that were written."""

    def data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def text(self) -> str:
        """As JSON, with an entry a line."""

        def lines(value: Any) -> str:
            is_filled = value and isinstance(value, list)
            return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]" if is_filled else json.dumps(value)

        return "{\n" + ",\n".join(f' "{key}": {lines(value)}' for key, value in self.data().items()) + "\n}\n"
