"""A strategy with every default filled in: all that the harness knows of an agent."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import yaml
from pydantic import Field

from pact.ir.document import Document
from pact.ir.environment import Environment, SimulatedUser
from pact.ir.escalation import Escalation, ModelStage
from pact.ir.expressions import parse_expression
from pact.ir.functions import as_list
from pact.ir.graph import SELF, Graph
from pact.ir.learning import Example, NearestExamples
from pact.ir.policy import Policy
from pact.ir.profile import overlay
from pact.ir.resources import Guardrail, Hook, Memory, Retriever, Sandbox, TrialBudget
from pact.ir.settings import Settings
from pact.ir.skill import Skill
from pact.ir.step import StepTemplate
from pact.ir.target import App
from pact.ir.tool import Function

_WITH_TOOLS = ("tools", "parallel_tools", "failing_tools", "malformed_arguments", "optional_arguments")


class ScopedMemory(Memory):
    """A memory, with the scope that it was declared in."""

    owner: str = ""
    """Where it is declared. Members that name the same one share it."""


class Picking(NearestExamples):
    """How a strategy picks its examples. The fields from `pool` on are filled in when a run is planned."""

    shortlist: bool = False
    suites: tuple[str, ...] = ()
    """Those whose training cases `train` stands for."""
    pool: str = ""
    """The digest of the examples to pick from."""
    characters: int = 0
    """Their mean length."""
    has_calls: bool = False
    """Whether any of them calls a tool. A shortlist is then of tools, and otherwise of labels."""
    listed: tuple[str, ...] = ()
    """For a shortlist: the pool's labels that stand in the instructions."""

    @property
    def shortlists_labels(self) -> bool:
        return self.shortlist and not self.has_calls


class Strategy(Document):
    """An agent's variant as the harness runs it, with every default filled in and every name resolved."""

    instructions: str = ""
    variables: tuple[str, ...] = ()
    """Those that are declared for it and stand in its instructions."""
    examples: tuple[Example, ...] = ()
    picking: Picking | None = None
    """In place of fixed `examples`."""
    escalate: tuple[Escalation, ...] = ()
    functions: dict[str, Function] = {}
    """The tools on offer. They are filled in when a run is planned, since a server or a signature may describe them."""
    environment: Environment | None = None
    user: SimulatedUser | None = None
    """It is set when a run is planned, for a suite whose cases have a user's script."""
    gated: tuple[str, ...] = ()
    """Those whose calls need approval."""
    skills: dict[str, Skill] = {}
    memory: dict[str, ScopedMemory] = {}
    retrievers: dict[str, Retriever] = {}
    guardrails: dict[str, Guardrail] = {}
    hooks: dict[str, Hook] = {}
    policies: tuple[Policy, ...] = ()
    output: dict[str, Any] | None = None
    """The schema that the answer must keep."""
    output_retries: int = 0
    loop: Graph
    max_steps: int
    budget: TrialBudget = Field(default_factory=TrialBudget)
    sandbox: Sandbox | None = None
    settings: Settings
    app: App | None = None
    tool_rules: int = 1
    """The edition of the rules on tools, approvals and code that it runs under. It is set when a run is planned."""
    members: tuple["Strategy", ...] = ()
    name: str = ""
    """Of a member, as are the next two."""
    description: str = ""
    model: str | None = None
    """None where it runs on the cell's."""
    step: StepTemplate | None = None
    """An app's members are its steps, and this tells their calls apart."""

    @property
    def runs_tools(self) -> bool:
        """Whether its own graph runs the calls that the model makes."""
        return self.loop.has("tools")

    @property
    def reaches_tools(self) -> bool:
        return self.loop.has("tools", "code") or any(node.agent == SELF for node in self.loop.nodes.values())

    @property
    def has_policy(self) -> bool:
        return any(each.policies for _, each in self.walk())

    @property
    def ranks_by_embedder(self) -> bool:
        return any(each.rank_by == "embedder" for _, member in self.walk() for each in member.retrievers.values())

    @property
    def picks(self) -> bool:
        """Whether it or a member picks its examples."""
        return any(each.picking for _, each in self.walk())

    @property
    def answers_by_example(self) -> bool:
        return bool(self.picking and self.picking.answer)

    @property
    def needs_model(self) -> bool:
        """Whether the cell's own language model may be called. If not, the embedder stands in its place."""
        return not self.answers_by_example or any(each.to is None for each in self.escalate)

    @property
    def escalates(self) -> bool:
        """Whether it or a member is a cascade."""
        return any(each.escalate for _, each in self.walk())

    def model_stages(self) -> list[ModelStage]:
        """Its own stages in their order, but for the examples' answer."""
        models = self.model, *(each.to or self.model for each in self.escalate)
        weighed = *(each.below is not None for each in self.escalate), False
        return [*map(ModelStage, models, weighed)][1 if self.answers_by_example else 0 :]

    @property
    def is_one_call(self) -> bool:
        return [(node.does, node.each, node.next) for node in self.loop.nodes.values()] == [("model", None, ())]

    def with_tools(self, tools: Iterable[Mapping[str, Any]]) -> "Strategy":
        """The strategy with a case's own tools, which the loader has checked. They replace its own of the same name."""
        own = {
            tool["name"]: Function.model_construct(
                description=tool.get("description", ""), parameters=tool.get("parameters")
            )
            for tool in tools
        }
        return self.model_copy(update={"functions": self.functions | own, "tool_rules": max(self.tool_rules, 2)})

    def all_variables(self) -> list[str]:
        """Those that a case must fill in, for it and for its members. An app fills in those of its steps."""
        return [] if self.app else sorted({name for _, each in self.walk() for name in each.variables})

    def environments(self) -> list[str]:
        """The `ref` of its own and its members'. A trial has one, which all that name it share."""
        return sorted({each.environment.ref for _, each in self.walk() if each.environment})

    def sees_the_case(self) -> bool:
        """Whether some model is shown the user's own message, and so the media that come with it."""
        for node in self.loop.nodes.values():
            shown = node.context != "none" and not (node.agent and node.prompt is not None and not node.context)
            by_member = node.agent and any(member.sees_the_case() for member in self.members)
            if shown and (node.does == "model" or node.agent == SELF or by_member):
                return True
        return False

    def usual_calls(self) -> int:
        """A guess at the model calls for one answer: each node once, with as many branches as are known."""
        scope, calls = {**self.loop.vars, "members": [*self.members]}, 0
        for node in self.loop.nodes.values():
            branches = len(as_list(parse_expression(node.each).evaluate(scope))) or 3 if node.each else 1
            members = self.members if node.agent != SELF else ()
            one = max((m.usual_calls() for m in members), default=1) if node.agent else node.does == "model"
            calls += branches * one
        return max(calls * len(self.model_stages()), 1)

    def most_calls(self) -> int:
        """The most model calls that one answer can take, by `max_steps`."""
        tries = len(self.escalate) + 1 + self.output_retries
        if self.is_one_call:
            return tries
        each = [1 + len(self.escalate), *(member.most_calls() for member in self.members)]
        if self.loop.has("agent"):
            each.append(self.max_steps + tries if self.functions or self.memory else tries)
        each += [tries for node in self.loop.nodes.values() if node.output or node.choices]
        return self.max_steps * max(each) + tries - 1

    def escapes(self) -> list[str]:
        """The `ref` of each node, guardrail and hook."""
        refs = (each.ref for part in (self.loop.nodes, self.guardrails, self.hooks) for each in part.values())
        return sorted(set(filter(None, refs)))

    def on_model(self, model: str | None) -> "Strategy":
        """It and its members, with `model` in the place of the cell's."""
        members = tuple(member.on_model(model) for member in self.members)
        return self.model_copy(update={"model": self.model or model, "members": members})

    def walk(self, path: str = "") -> Iterator[tuple[str, "Strategy"]]:
        """Itself and its members at any depth, each with its path."""
        yield path, self
        for member in self.members:
            yield from member.walk(below(path, member.name))

    def features(self) -> list[str]:
        """What an adapter must carry to run this strategy."""
        found = (name for _, each in self.walk() for name in each._own_features())
        # The tap adds `extra_body` after the adapter.
        settings = (name for _, each in self.decodings() for name in each if name != "extra_body")
        return list(dict.fromkeys((*found, *settings)))

    def _own_features(self) -> list[str]:
        calls_tools = self.functions or self.memory or (self.skills and self.runs_tools)
        usual = built_in_graph("react" if calls_tools or self.runs_tools else "direct")
        shown = self.picking if self.model_stages() else None
        typed = self.output or (shown and shown.shortlists_labels)
        used = {
            "instructions": self.instructions or self.skills or self.retrievers,
            "examples": self.examples or shown,
            "logged_calls": shown.has_calls if shown else any(example.tool_calls for example in self.examples),
            **{name: getattr(self, name) for name in ("skills", "memory", "retrievers", "guardrails")},
            "hooks": self.hooks,
            "policies": self.policies and calls_tools,
            "structured_output": typed or any(node.output or node.choices for node in self.loop.nodes.values()),
            "authored_loop": self.loop != usual,
            **dict.fromkeys(_WITH_TOOLS, calls_tools),
            "teams": self.members,
            "approvals": self.gated or self.loop.has("approval"),
            "escapes": self.escapes(),
            "code": self.loop.has("code"),
            "budgets": self.budget.tokens or self.budget.time or self.budget.cost,
        }
        return [name for name, value in used.items() if value]

    def behaviour(self) -> dict[str, Any]:
        """All that can change a request or an answer. A model fills a schema's fields in their order."""
        data = self.model_dump(mode="json", exclude_defaults=True, exclude={"loop": {"description"}, "members": True})
        data |= {name: json.dumps(data[name]) for name in ("functions", "output") if name in data}
        for node in data["loop"]["nodes"].values():
            node |= {"output": json.dumps(node["output"])} if "output" in node else {}
        return data | ({"members": [member.behaviour() for member in self.members]} if self.members else {})

    def decoding(self) -> dict[str, Any]:
        return self.settings.decoding()

    def decodings(self, above: tuple[Settings, ...] = ()) -> Iterator[tuple[str | None, dict[str, Any]]]:
        """Every way in which it or a member may call a model, with that model: None for the cell's."""
        own = [node.settings for node in self.loop.nodes.values() if node.settings]
        for settings in (None, *own, *above):
            yield from ((stage.model, overlay(self.settings, settings).decoding()) for stage in self.model_stages())
        passed = [node.settings for node in self.loop.nodes.values() if node.settings and node.agent]
        for member in self.members:
            yield from member.decodings((*above, *passed))


def below(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


@cache
def built_in_names(folder: Literal["loops", "patterns"]) -> tuple[str, ...]:
    return tuple(sorted(file.name.removesuffix(".yaml") for file in (files("pact.harness") / folder).iterdir()))


def built_in_text(name: str) -> str:
    """A loop's or pattern's YAML, for a user to copy."""
    folder = "loops" if name in built_in_names("loops") else "patterns"
    return (files("pact.harness") / folder / f"{name}.yaml").read_text(encoding="utf-8")


@cache
def built_in_graph(name: str) -> Graph:
    return Graph.model_validate(yaml.load(built_in_text(name), yaml.CSafeLoader))
