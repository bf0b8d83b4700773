"""An agent: a contract, and the strategies that try to meet it."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from pact.ir.contract import Contract
from pact.ir.document import Document, Names, Prose, invalid
from pact.ir.environment import Environment
from pact.ir.escalation import Escalations
from pact.ir.graph import SELF, Graph
from pact.ir.learning import Edit, Example, Learned, NearestExamples
from pact.ir.quantities import Count
from pact.ir.resources import Guardrail, Hook, Memory, Retriever, TrialBudget
from pact.ir.settings import Settings
from pact.ir.skill import SkillSource
from pact.ir.step import StepTemplate
from pact.ir.target import App, Remote
from pact.ir.tool import Tool
from pact.ir.variables import placeholders_in

BASE = "base"
"""The name of the agent as written, among its variants."""
RAW = "raw"
"""A variant that every agent has, unless it defines its own: one call, with only its instructions and settings."""
NEAREST_EXAMPLE = "nearest-example"
"""Another: it gives the answer of the nearest training case, with no language model."""
BUILT_IN_VARIANTS = (RAW, NEAREST_EXAMPLE)
SHAPES = ("loop", "pattern", "graph", "team")
"""The fields that say how a strategy runs. It has at most one."""
_PARTS_OF_A_CASE = ("input", "expected", "id", "split", "turns", "tool_results", "media", "approvals", "expected_tools")


class SingleAgent(Document):
    """One model's instructions, tools and loop, with no team."""

    description: Prose | None = None
    """What the agent is for. In a team, the other members are told this."""
    instructions: Prose | None = None
    """The system message. It may also be the file `instructions.md`."""
    variables: Names | None = None
    """Columns of the cases, each filled into `{{ NAME }}` in the instructions, and in those of a team's members.
    Examples, skills and a case's turns are not filled in. `[]` says that such braces are meant as text."""
    model: str | None = None
    """A model's id in the catalogue. Write `exactly ID` so that no run can replace it with another."""
    examples: tuple[Example, ...] | NearestExamples | None = None
    """Inputs with good answers, sent as earlier chat turns. Give a list or a table, or `{from, nearest}` to pick them
    for each input."""
    shortlist: bool | None = None
    """Whether the model is offered only the labels, or the tools, of the examples that were picked for the input."""
    escalate: Escalations | None = None
    """The further stages of a cascade. Each is handed what the stage before it is unsure of."""
    tools: dict[str, Tool] | Names | None = None
    """The tools that the model may call: a map of its own, or a list of names from the agent or the workspace."""
    environment: Environment | None = None
    """A class whose methods are further tools. Each trial has an object of its own, made of the case's `state`."""
    skills: dict[str, SkillSource] | Names | None = None
    """Its skills: a map of its own, or a list of names from the agent or the workspace."""
    memory: dict[str, Memory] | Names | None = None
    """The notes that it may keep during a trial: a map of its own, or a list of names."""
    retrievers: dict[str, Retriever] | Names | None = None
    """The documents that are searched for each message: a map of its own, or a list of names."""
    guardrails: dict[str, Guardrail] | Names | None = None
    """Rules that stop a text or a tool call: a map of its own, or a list of names. They run after the hooks, in the
    order of their names. A team's guardrails at tools hold for its members too."""
    hooks: dict[str, Hook] | Names | None = None
    """Rules that rewrite a text: a map of its own, or a list of names. They run in the order of their names. A team's
    hooks at tools hold for its members too."""
    tool_descriptions: dict[str, Prose] | None = None
    """By a function's name, what the model is told of it in place of the tool's own description."""
    choices: Names | None = None
    """The answers that the model is held to, where the contract has no `io.output`."""
    loop: str | Graph | None = None
    """A built-in loop, one of the workspace's `loops`, or a graph. By default `direct`, or `react` with tools."""
    vars: dict[str, Any] | None = None
    """Values for the `vars` of its loop or pattern, such as `samples: 9`."""
    max_steps: Count | None = None
    """The most nodes of its own loop that it may pass for one answer, by default 25. Each branch of an `each` counts,
    and so does each tool call from code."""
    budget: TrialBudget | None = None
    """Limits on the tokens, time and cost of one trial."""
    settings: Settings | None = None
    """How the model decodes, such as `temperature` and `max_tokens`. A team's members inherit them."""

    @property
    def named_models(self) -> list[str]:
        """Its own model, and those that it hands on to."""
        return [*filter(None, (split_pin(self.model or "")[0], *(stage.to for stage in self.escalate or ())))]

    @property
    def fixed_examples(self) -> tuple[Example, ...]:
        """Those of its examples that are written out."""
        return self.examples if isinstance(self.examples, tuple) else ()

    @field_validator("variables")
    @classmethod
    def _are_free_names(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name in names or ():
            if placeholders_in(f"{{{{{name}}}}}") != [name] or not name:
                raise invalid(f"`{name}` cannot be a variable's name", "write the bare name, like `today`")
            if name.casefold() in _PARTS_OF_A_CASE:
                raise invalid(f"`{name}` is a part of every case", "use a column of another name", "reserved-name")
        return names


class Member(SingleAgent):
    """A team's member that is written in place. Its `description` is what the others are told of it."""

    index_file = "agent"

    name: str
    """The name by which the team knows it."""


class Variant(SingleAgent):
    """Another way to run an agent. Each field replaces the agent's; `settings`, `budget` and `vars` merge by key."""

    index_file = "variant"

    pattern: str | None = None
    """How its `members` work together: a built-in pattern, or one of the workspace's `loops`."""
    graph: Graph | None = None
    """A graph over its `members`, in place of a `pattern`."""
    members: tuple[str | Member, ...] | None = None
    """Agents and teams by name, or members written in place. A team has at most 500 in all, nested at most 50 deep, and
    cannot hold itself."""
    member_edits: dict[str, Edit] | None = None
    """Changes to members, by name, that hold only in this team. `pact optimize` writes them."""
    team: str | None = None
    """The name of a team that answers in the agent's place."""
    remote: Remote | None = None
    """An agent behind a URL, which answers in place of instructions and a model."""
    app: App | None = None
    """A program of yours, which is run on each model in place of instructions and a loop."""
    learned: Learned | None = None
    """How `pact optimize` found this variant. That command writes it."""

    @model_validator(mode="after")
    def _outside_alone(self) -> Self:
        outside = "remote" if self.remote else "app" if self.app else None
        for name in Variant.model_fields if outside else ():
            if getattr(self, name) and name not in (outside, "description", "model" if self.app else None):
                raise invalid(f"`{name}` would not reach the `{outside}`, which has its own", f"remove `{name}`")
        if len(given := [name for name in SHAPES if getattr(self, name)]) > 1:
            raise invalid(f"`{given[0]}` and `{given[1]}` both say how it runs", "keep one of them")
        names = [name_of(member) for member in self.members or ()]
        if odd := [name for name in names if names.count(name) > 1 or name in ("", SELF) or "/" in name]:
            fix = f"give each its own name, with no `/`, and not `{SELF}`"
            raise invalid(f"a member cannot be called `{odd[0]}`", fix, "reserved-name")
        return self


class Agent(Variant):
    """An agent: what it is told and may use, the contract that it must meet, and the variants to compare with it."""

    index_file = "agent"
    annex = "variants"

    namespace: str | None = None
    """Free text, for grouping agents."""
    version: str | None = None
    """Free text that names the agent's version."""
    owner: str | None = None
    """Free text that says who is responsible for the agent."""
    volume: Count | None = None
    """Requests a month, from which the report works out costs."""
    step: StepTemplate | None = None
    """The fixed text and tools by which a program's calls of this step are recognised. `pact capture` writes it."""
    contract: Contract = Field(default_factory=Contract)
    """What the agent must achieve. No variant can change it."""
    variants: dict[str, Variant] = {}
    """Other ways to run the agent, by name. The agent as written is the variant `base`."""

    @field_validator("variants")
    @classmethod
    def _base_is_taken(cls, variants: dict[str, Variant]) -> dict[str, Variant]:
        if BASE in variants:
            raise invalid(f"`{BASE}` is the name of the agent as written", "rename the variant", "reserved-name")
        return variants


class Team(Agent):
    """Several agents that work on one input, listed in `members`. It can be used wherever an agent can."""

    index_file = "team"


def name_of(member: str | Member) -> str:
    return member if isinstance(member, str) else member.name


def split_pin(model: str) -> tuple[str, bool]:
    """A `model` field's id, and whether it was written `exactly ID`."""
    name = model.removeprefix("exactly ")
    return name.strip(), name != model
