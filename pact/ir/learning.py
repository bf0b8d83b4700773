"""What a campaign may change in a strategy, and what it leaves in the workspace."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from pact.ir.document import Document, Names, Prose, invalid
from pact.ir.escalation import Escalations
from pact.ir.graph import Graph
from pact.ir.quantities import Count, Share

TRAIN = "train"


class ExampleCall(Document):
    """A tool call in an example."""

    name: str
    arguments: dict[str, Any] = {}
    result: Prose | None = None
    """What the model is shown that the tool gave. By default, only that it worked."""


class Example(Document):
    """An input with a good answer to it, shown to the model before the real input."""

    input: Prose
    output: Prose = ""
    tool_calls: tuple[ExampleCall, ...] = ()
    """Those that are made before the `output`."""

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if "output" not in self.model_fields_set and not self.tool_calls:
            raise invalid("`output` is missing", "give each entry its `output: …`, or `tool_calls`", "missing-field")
        return self


class NearestExamples(Document):
    """Examples that are picked for each input: those whose inputs the embedder puts nearest to it."""

    model_config = {"serialize_by_alias": True, "validate_by_name": True}

    source: str = Field(default=TRAIN, alias="from")
    """`train`, for the training cases of the agent's suites; or a table's path from the workspace's folder."""
    nearest: Count
    """How many are picked. The most similar is shown last."""
    answer: Literal["nearest", "vote"] | None = None
    """The examples answer, and no language model: the nearest alone, or all by a vote weighted by similarity."""


class Edit(Document):
    """A change to a strategy. It has no field that could touch the contract, or add a tool."""

    instructions: Prose | None = None
    examples: tuple[Example, ...] | NearestExamples | None = None
    shortlist: bool | None = None
    escalate: Escalations | None = None
    skills: dict[str, str] | None = None
    """A new body for each skill named."""
    tool_descriptions: dict[str, Prose] | None = None
    tools: Names | None = None
    """Those of the strategy's tools to keep."""
    choices: Names | None = None
    loop: str | Graph | None = None
    max_steps: Count | None = None
    members: dict[str, "Edit"] | None = None
    """A change to each of a team's members that is named."""

    @property
    def fixed_examples(self) -> tuple[Example, ...]:
        """Those of its examples that are written out."""
        return self.examples if isinstance(self.examples, tuple) else ()

    def but(self, **changes: Any) -> "Edit":
        return Edit.model_validate(self.model_dump(exclude_none=True) | changes)

    def then(self, later: "Edit") -> "Edit":
        """Both changes as one. `later` replaces each field that it has, and merges the maps by name."""
        fields = {name: value for name in Edit.model_fields if (value := getattr(later, name)) is not None}
        if later.members and self.members:
            fields["members"] = {name: self.members.get(name, Edit()).then(it) for name, it in later.members.items()}
        maps = {name: (getattr(self, name) or {}) | value for name, value in fields.items() if isinstance(value, dict)}
        return self.model_copy(update=fields | maps)

    def for_member(self, path: str, **changes: Any) -> "Edit":
        """This, and then `changes` to the member at a path such as `desk/billing`. The empty path is the agent's."""
        edit = Edit(**changes)
        for name in reversed(path.split("/") if path else ()):
            edit = Edit(members={name: edit})
        return self.then(edit)

    def walk(self, path: str = "") -> Iterator[tuple[str, "Edit"]]:
        """Itself and its members' edits at any depth, each with its path."""
        yield path, self
        for name, edit in (self.members or {}).items():
            yield from edit.walk(f"{path}/{name}" if path else name)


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
    escalated: Share | None = None
    """For a fitted cascade: the share of the training and validation cases that it hands on."""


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
