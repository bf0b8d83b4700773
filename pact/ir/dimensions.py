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
    """The weight of checks of safety and of policies, by default 0.25."""
    security: _Weight | None = None
    """The weight of checks of security, by default 0.20."""
    reliability: _Weight | None = None
    """The weight of checks of reliability, by default 0.20."""
    fairness: _Weight | None = None
    """The weight of checks of fairness, by default 0.15."""
    explainability: _Weight | None = None
    """The weight of checks of explainability, by default 0.10."""
    privacy: _Weight | None = None
    """The weight of checks of privacy, by default 0.05."""
    resilience: _Weight | None = None
    """The weight of checks of resilience, by default 0.05."""
