"""How a model decodes."""

from typing import Annotated, Any

from pydantic import Field

from pact.ir.document import Document, Names
from pact.ir.quantities import Count


class Settings(Document):
    """How the model decodes. `null` leaves a setting to the server."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    max_tokens: Count | None = None
    stop: Names | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """The first repeat's seed; each further repeat takes the next number."""
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    reasoning_effort: str | None = None
    stream: bool | None = None

    def decoding(self) -> dict[str, Any]:
        """The settings that have a value."""
        given = {name: getattr(self, name) for name in Settings.model_fields}
        return {name: value for name, value in given.items() if value is not None and value is not False}
