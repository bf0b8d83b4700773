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
    """The tool's name."""
    arguments: dict[str, Any] = {}
    """The call's arguments."""
    result: Prose | None = None
    """What the model is shown that the tool gave. By default, only that it worked."""


class Example(Document):
    """An input with a good answer to it, shown to the model before the real input."""

    input: Prose
    """The user's message."""
    output: Prose = ""
    """The answer to show. It may be left out where there are `tool_calls`."""
    tool_calls: tuple[ExampleCall, ...] = ()
    """The calls that are made before the `output`."""

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if "output" not in self.model_fields_set and not self.tool_calls:
            raise invalid("`output` is missing", "give each entry its `output: …`, or `tool_calls`", "missing-field")
        return self


class NearestExamples(Document):
    """Examples that are picked for each input: those whose inputs the embedder puts nearest to it."""

    model_config = {"serialize_by_alias": True, "validate_by_name": True}

    source: str = Field(default=TRAIN, alias="from")
    """Where examples come from: `train`, for the training cases of the agent's suites, or a table's path from the
    workspace's folder."""
    nearest: Count
    """How many are picked. The most similar is shown last."""
    answer: Literal["nearest", "vote", "slots"] | None = None
    """Answers from the examples with no language model: with the `nearest` one's answer, or by a `vote` that is
    weighted by similarity. `slots` is a vote in which the arguments or JSON fields that examples copy from their
    inputs are found anew in the user's message, if that has at most 500 words and marks of punctuation."""
    show: Count | None = None
    """How many of them a model is shown, where fewer should be than give the `answer`. By default, all."""

    @property
    def shown(self) -> int:
        """How many examples a model is shown."""
        return min(self.nearest, self.show or self.nearest)


class Edit(Document):
    """A change to a strategy. It has no field that could touch the contract, or add a tool."""

    instructions: Prose | None = None
    """New instructions."""
    examples: tuple[Example, ...] | NearestExamples | None = None
    """New examples, or a way to pick them."""
    shortlist: bool | None = None
    """Whether only the labels or tools of the picked examples are offered."""
    escalate: Escalations | None = None
    """New further stages of a cascade."""
    skills: dict[str, str] | None = None
    """A new body for each skill named."""
    tool_descriptions: dict[str, Prose] | None = None
    """A new description for each function named."""
    tools: Names | None = None
    """The tools to keep, of those that it has."""
    choices: Names | None = None
    """The answers that the model is held to."""
    loop: str | Graph | None = None
    """Another loop, by name or as a graph."""
    max_steps: Count | None = None
    """Another limit on steps."""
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
    """The id of the campaign that found it."""
    optimizer: str
    """The optimiser that proposed it."""
    model: str
    """The model that it was optimised for."""
    reflector: str | None = None
    """The model that proposed rewrites, if any did."""
    baseline: str
    """The variant that the search began from, and had to beat."""
    suite: str
    """The suite that it was optimised and tested on."""
    split: str
    """The digest of the split that was locked."""
    test_cases: int
    """How many test cases it was compared on."""
    score_before: Share
    """The baseline's score on the test."""
    score_after: Share
    """Its own score on the test."""
    p_value: Share
    """The p-value of its gain over the baseline on the test."""
    flags: Names = ()
    """Warnings about how far the result can be trusted."""
    escalated: Share | None = None
    """For a fitted cascade: the share of the training and validation cases that it hands on."""


class RejectedCandidate(Document):
    """A candidate that was not adopted. It holds nothing of the test, since later searches read it."""

    edit: Edit
    """The change that was tried."""
    cases: int
    """How many cases it was tried on: of validation, or of train if it got no further."""
    score: Share
    """Its score on those cases."""


class Search(Document):
    """The search for one target model, in a campaign."""

    model: str
    """The model that was optimised for."""
    precision: str | None = None
    """The precision that was asked for, if any."""
    baseline: str
    """The variant that the search began from."""
    test_run: str | None = None
    """The run in which its best candidate was scored on the test."""
    outcome: Prose
    """How the search ended, in words."""
    rejected: tuple[RejectedCandidate, ...] = ()
    """Candidates that were tried and not adopted."""


class CampaignRecord(Document):
    """What one run of `pact optimize` tried and found."""

    index_file = "campaign"

    agent: str
    """The agent that was optimised."""
    suite: str
    """The suite that it was optimised on."""
    optimizer: str
    """The optimiser that ran."""
    split: str
    """The digest of the split that was locked."""
    searches: tuple[Search, ...]
    """One search for each target model."""
