"""What a campaign may change in a strategy, and what it leaves in the workspace."""

from typing import Any

from pact.ir.document import Document, Names, Prose
from pact.ir.graph import Graph
from pact.ir.quantities import Count, Share


class Example(Document):
    """An input with a good answer to it, shown to the model before the real input."""

    input: Prose
    output: Prose


class Edit(Document):
    """A change to a strategy. It has no field that could touch the contract, or add a tool."""

    instructions: Prose | None = None
    examples: tuple[Example, ...] | None = None
    skills: dict[str, str] | None = None
    """A new body for each skill named."""
    tool_descriptions: dict[str, Prose] | None = None
    tools: Names | None = None
    """Those of the strategy's tools to keep."""
    choices: Names | None = None
    loop: str | Graph | None = None
    max_steps: Count | None = None

    def but(self, **changes: Any) -> "Edit":
        return Edit.model_validate(self.model_dump(exclude_none=True) | changes)


class Learned(Document):
    """How `pact optimize` found a variant, and what it scored on the test."""

    campaign: str
    optimizer: str
    model: str
    reflector: str | None = None
    baseline: str
    """The variant that the search began from, and had to beat."""
    suite: str
    split: str
    """The digest of the split that was locked."""
    test_cases: int
    score_before: Share
    score_after: Share
    p_value: Share
    flags: Names = ()


class RejectedCandidate(Document):
    """A candidate that was not adopted. It holds nothing of the test, since later searches read it."""

    edit: Edit
    cases: int
    """How many cases it was tried on: of validation, or of train if it got no further."""
    score: Share


class Search(Document):
    """The search for one target model, in a campaign."""

    model: str
    precision: str | None = None
    """The one that was asked for, if any."""
    baseline: str
    test_run: str | None = None
    """The run in which its winner sat the test."""
    outcome: Prose
    rejected: tuple[RejectedCandidate, ...] = ()


class CampaignRecord(Document):
    """What one run of `pact optimize` tried and found."""

    index_file = "campaign"

    agent: str
    suite: str
    optimizer: str
    split: str
    searches: tuple[Search, ...]
