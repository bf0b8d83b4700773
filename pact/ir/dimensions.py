"""The seven dimensions that a check may speak for."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from pact.ir.document import Document

Dimension = Literal["safety", "security", "reliability", "fairness", "explainability", "privacy", "resilience"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
_Weight = Annotated[float, Field(ge=0)]


class DimensionWeights(Document):
    """How much each dimension counts in the weighted score."""

    safety: _Weight | None = None
    security: _Weight | None = None
    reliability: _Weight | None = None
    fairness: _Weight | None = None
    explainability: _Weight | None = None
    privacy: _Weight | None = None
    resilience: _Weight | None = None
