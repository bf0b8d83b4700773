"""From what a workspace says of an agent to its strategy: variants, defaults, scopes and members."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pact.ir.agent import BASE, NEAREST_EXAMPLE, RAW, SHAPES, Agent, SingleAgent, Variant, name_of, split_pin
from pact.ir.contract import Io
from pact.ir.editing import changes_of
from pact.ir.graph import Graph, Node
from pact.ir.learning import Edit, NearestExamples
from pact.ir.profile import D, Profile, built_in_profile, built_in_tiers, overlay
from pact.ir.resources import TrialBudget
from pact.ir.settings import Settings
from pact.ir.skill import read_skill
from pact.ir.step import StepTemplate
from pact.ir.strategy import Picking, ScopedMemory, Strategy, below, built_in_graph, built_in_names
from pact.ir.target import AppStep
from pact.ir.tool import Tool
from pact.ir.variables import placeholders_in
from pact.ir.workspace import Workspace

T = TypeVar("T")


def profile_of(workspace: Workspace, name: str | None = None) -> Profile:
    (_, _, profile), *stronger = profiles_of(workspace, name)
    for _, is_ours, each in stronger:
        profile = profile.overlaid(each, by_user=not is_ours)
    return profile


def profiles_of(workspace: Workspace, name: str | None) -> Iterator[tuple[str, bool, Profile]]:
    """The profiles that apply, the weakest first, each with its name and whether it is built in."""
    yield "", True, built_in_profile()
    for each in dict.fromkeys(("default", name or "default")):
        for is_ours, profiles in ((True, built_in_tiers()), (False, workspace.profiles)):
            if each in profiles:
                yield each, is_ours, profiles[each]


def variant_of(workspace: Workspace, agent: str, variant: str) -> Variant:
    """The agent's strategy fields, with the variant's laid over them. A team with no model has its first member's."""
    base = workspace.agents[agent]
    if variant == RAW and RAW not in base.variants:
        model = variant_of(workspace, agent, BASE).model
        raw = Variant(instructions=base.instructions, model=model, settings=base.settings, loop="direct")
        return raw if base.variables is None else raw.model_copy(update={"variables": base.variables})
    own = base if variant == BASE else written_variant(base, variant)
    if base.app and own.written().keys() <= {"model", "description"}:
        own = own.model_copy(update={"app": base.app})
    if own.remote or own.app:
        return overlay(Variant(model=base.model), own)
    if own is not base and own.tools is not None:
        base = base.model_copy(update={"tool_descriptions": None})
    if own is not base and any(getattr(own, name) for name in SHAPES):
        base = base.model_copy(update=dict.fromkeys((*SHAPES, "vars")))
    if own is not base and (own.members or own.team):
        base = base.model_copy(update={"member_edits": None})
    whole = overlay(Variant(settings=Settings(), budget=TrialBudget()), base, own)
    update = {"remote": None, "app": None, "vars": (base.vars or {}) | (own.vars or {})}
    whole = whole.model_copy(update=update | ({"members": (whole.team,)} if whole.team else {}))
    if own.team and not own.model:
        whole = whole.model_copy(update={"model": variant_of(workspace, own.team, BASE).model or whole.model})
    if whole.model is None and (whole.members or base.members):
        models = (member.model for _, member in members_of(workspace, agent, whole if whole.members else base))
        whole = whole.model_copy(update={"model": split_pin(next(filter(None, models), ""))[0] or None})
    return whole


def written_variant(agent: Agent, name: str) -> Variant:
    """The fields that a variant lays over its agent's."""
    if name in agent.variants or name != NEAREST_EXAMPLE:
        return agent.variants[name]
    alone: dict[str, Any] = {"loop": "direct"} if agent.members or agent.team else {}
    return Variant(examples=NearestExamples(nearest=1, answer="nearest"), shortlist=False, escalate=(), **alone)


def members_of(workspace: Workspace, agent: str, variant: Variant) -> Iterator[tuple[str, Variant]]:
    """A team's members, each with the agent in whose scope it names things. Each has the team's `variables` too."""
    for member in variant.members or ():
        if isinstance(member, str):
            home, own = member, variant_of(workspace, member, BASE)
        else:
            home, own = agent, overlay(Variant(settings=Settings(), budget=TrialBudget()), member)
        if variant.variables is not None:
            own = own.model_copy(update={"variables": (*variant.variables, *(own.variables or ()))})
        if edit := (variant.member_edits or {}).get(name_of(member)):
            own = own.model_copy(update=edited_fields(workspace, home, own, edit))
        yield home, own


def edited_fields(workspace: Workspace, agent: str, whole: Variant, edit: Edit) -> dict[str, Any]:
    """What an edit replaces in a strategy that names things in the scope of `agent`."""
    tools, skills = (chosen(getattr(whole, field), in_scope(workspace, agent, field)) for field in ("tools", "skills"))
    return changes_of(edit, whole, tools, skills)


def with_members(workspace: Workspace, agent: str, variant: Variant) -> Iterator[Variant]:
    """A variant as `variant_of` gives it, and its members at any depth."""
    yield variant
    for home, member in members_of(workspace, agent, variant):
        yield from with_members(workspace, home, member)


def variables_of(workspace: Workspace, agent: str) -> set[str]:
    """The variables that any of an agent's variants declares, or any of their members."""
    variants = (variant_of(workspace, agent, name) for name in (BASE, *workspace.agents[agent].variants))
    strategies = (each for variant in variants for each in with_members(workspace, agent, variant))
    return {name for each in strategies for name in each.variables or ()}


def variables_for(workspace: Workspace, suite: str) -> list[str]:
    """The variables that a suite's cases must fill in: those of each agent that is held to it."""
    agents = (name for name, agent in workspace.agents.items() if suite in agent.contract.evals)
    return sorted({name for agent in agents for name in variables_of(workspace, agent)})


def has_environment(workspace: Workspace, suite: str) -> bool:
    """Whether an agent that is held to the suite has one, in any variant or member."""
    agents = {name: agent for name, agent in workspace.agents.items() if suite in agent.contract.evals}
    variants = ((name, variant_of(workspace, name, each)) for name in agents for each in (BASE, *agents[name].variants))
    return any(each.environment for name, variant in variants for each in with_members(workspace, name, variant))


def chosen(written: Mapping[str, T] | tuple[str, ...] | None, shared: Mapping[str, T]) -> dict[str, T]:
    """A strategy's resources of one kind: its own, or those that it names from `shared`, in sorted order."""
    own = written if isinstance(written, Mapping) else {name: shared[name] for name in written or ()}
    return dict(sorted(own.items()))


def in_scope(workspace: Workspace, agent: str, field: str) -> dict[str, Any]:
    """The resources that a strategy of `agent` may name: the workspace's, and the agent's own over them."""
    own = getattr(workspace.agents[agent], field)
    return {**getattr(workspace, field), **(own if isinstance(own, Mapping) else {})}


def graph_of(workspace: Workspace, variant: SingleAgent, profile: Profile) -> Graph:
    graph = variant.loop
    if isinstance(variant, Variant):
        if variant.app or variant.remote:
            return built_in_graph("direct")
        if variant.team:
            return Graph(start="team", nodes={"team": Node(agent=variant.team, answers=True)})
        graph = graph or variant.graph or variant.pattern
    graph = graph or profile.default("tool_loop" if variant.tools or variant.environment or variant.memory else "loop")
    return workspace.loops.get(graph) or built_in_graph(graph) if isinstance(graph, str) else graph


@dataclass(frozen=True)
class Toolset:
    """The tools of an agent or of one member, as they are declared, before any server has described them."""

    agent: str
    """In whose scope they lie."""
    offered: Mapping[str, Tool]
    escapes: Mapping[str, Tool]
    descriptions: Mapping[str, str]
    default_cap: bool = False
    """Whether its `max_tokens` is a tier's, which the user did not write."""
    default_steps: bool = False
    """Whether it can run into a `max_steps` that is ours, which the user did not write."""


class StrategyBuilder:
    """Builds a strategy from the built-in profile, then the workspace, team, agent, variant and run (`settings`)."""

    def __init__(
        self, workspace: Workspace, agent: str, variant: Variant, profile: Profile, settings: Settings | None = None
    ) -> None:
        self._workspace, self._profile = workspace, profile
        self._suites = workspace.agents[agent].contract.evals
        slo = workspace.agents[agent].contract.slo
        self._last = overlay(Settings(), settings, Settings(stream=True) if slo.ttft or slo.tpot else None)
        stand_in = variant_of(workspace, variant.team, BASE).model if variant.team else None
        self._model = split_pin(stand_in or variant.model or "")[0]
        self.toolsets: dict[str, Toolset] = {}
        """By each member's path. The agent's own is at the empty one."""
        self._temperatures: dict[bool, set[float | None]] = {False: set(), True: {None}}
        """By whether the user wrote them."""
        self.strategy = self._strategy("", agent, variant, None, Settings())

    @property
    def default_temperatures(self) -> tuple[float, ...]:
        """Those of the built-in profile and loops that it samples with, and that the user wrote nowhere in it."""
        return tuple(sorted(each or 0 for each in self._temperatures[False] - self._temperatures[True]))

    def _strategy(
        self, path: str, agent: str, variant: Variant, model: str | None, settings: Settings, inline: bool = False
    ) -> Strategy:
        workspace, profile, outside = self._workspace, self._profile, variant.app or variant.remote

        def named(field: str) -> dict[str, Any]:
            return chosen(getattr(variant, field), in_scope(workspace, agent, field))

        graph, inherited = graph_of(workspace, variant, profile), overlay(settings, variant.settings)
        decoding = overlay(profile.settings, written_settings := overlay(inherited, self._last))
        default_cap = profile.is_built_in("settings.max_tokens") and "max_tokens" not in written_settings.written()
        if not outside:
            is_written = "temperature" in written_settings.written() or not profile.is_built_in("settings.temperature")
            self._temperatures[is_written].add(decoding.temperature)
        if of_nodes := {node.settings.temperature for node in graph.nodes.values() if node.settings}:
            self._temperatures[not _is_built_in(graph)] |= of_nodes
        if app := variant.app:
            # An app sets the rest itself. This one holds for a request that has none.
            decoding = Settings(max_tokens=decoding.max_tokens, stream=self._last.stream)
            limits = {
                "timeout": app.timeout or profile.default("app_timeout"),
                "processes": app.processes or profile.default("app_processes"),
            }
            app = app.model_copy(update=limits)
        io = Io() if inline else workspace.agents[agent].contract.io
        output = io.output_schema() or Io(output=variant.choices or None).output_schema()
        picking = self._picking(agent, variant)
        listed = picking and picking.shortlist
        typed = output or path or listed or any(node.output or node.choices for node in graph.nodes.values())
        policies = [] if inline else [workspace.agents[agent].contract.policy]
        policies = policies if path else [workspace.policies, *policies]
        members = zip(variant.members or (), members_of(workspace, agent, variant), strict=True)
        # A captured program's prompt keeps its last newline, and its tools their order.
        step = workspace.agents[agent].step or StepTemplate()
        strategy = Strategy(
            instructions=step.system
            if step.system.rstrip("\n") == variant.instructions
            else variant.instructions or "",
            variables=tuple(sorted({*(variant.variables or ())} & {*placeholders_in(variant.instructions or "")})),
            examples=variant.fixed_examples,
            picking=picking,
            escalate=variant.escalate or (),
            environment=variant.environment,
            skills={name: read_skill(written) for name, written in named("skills").items()},
            memory={name: self._scoped(path, agent, name, each) for name, each in named("memory").items()},
            retrievers={name: _filled(each, profile, "retrieval") for name, each in named("retrievers").items()},
            guardrails=named("guardrails"),
            hooks=named("hooks"),
            policies=tuple(filter(None, (policy.bounds() for policy in policies))),
            output=output,
            output_retries=profile.default("output_retries") if typed and not outside else 0,
            loop=graph.model_copy(update={"vars": graph.vars | variant.vars}) if variant.vars else graph,
            max_steps=variant.max_steps or graph.max_steps or profile.default("max_steps"),
            budget=TrialBudget() if outside else overlay(profile.budget, variant.budget),
            sandbox=_filled(profile.sandbox, profile, "sandbox") if graph.has("code") else None,
            settings=Settings() if variant.remote else decoding,
            app=app,
            model=model,
            members=tuple(
                self._strategy(
                    below(path, name_of(written)),
                    home,
                    member,
                    self._model_of(member, model),
                    inherited,
                    inline=not isinstance(written, str),
                ).model_copy(update={"name": name_of(written), "description": member.description or ""})
                for written, (home, member) in (members if graph.has_members else ())
            ),
        )
        if app and app.steps:
            strategy = strategy.model_copy(update={"members": tuple(map(self._step, app.steps, app.steps.values()))})
        offered, entries = named("tools"), {ref.partition("/")[0] for ref in strategy.escapes()}
        offered = {entry: offered[entry] for entry in step.tools if entry in offered} | offered
        escapes = {entry: (in_scope(workspace, agent, "tools") | offered)[entry] for entry in sorted(entries)}
        if isinstance(variant.tools, Mapping):
            offered = {entry: tool for entry, tool in offered.items() if entry not in escapes or tool.mcp}
        is_ours = _is_built_in(graph) if graph.max_steps else profile.is_built_in("max_steps")
        default_steps = is_ours and not (variant.max_steps or strategy.is_one_call or variant.team)
        self.toolsets[path] = Toolset(
            agent, offered, escapes, variant.tool_descriptions or {}, default_cap, default_steps
        )
        return strategy

    def _picking(self, agent: str, variant: Variant) -> Picking | None:
        """A member with no suite of its own picks from the team's."""
        if not isinstance(examples := variant.examples, NearestExamples):
            return None
        suites = self._workspace.agents[agent].contract.evals or self._suites
        return Picking(**examples.data(), shortlist=bool(variant.shortlist), suites=suites)

    def _step(self, name: str, step: AppStep) -> Strategy:
        """A bound step is built as its agent would be alone. Of any other, only its model is needed."""
        variant = variant_of(self._workspace, step.agent, step.variant or BASE)
        if step.is_bound:
            alone = StrategyBuilder(self._workspace, step.agent, variant, self._profile)
            self.toolsets |= {below(name, path) if path else name: each for path, each in alone.toolsets.items()}
            for is_written, temperatures in alone._temperatures.items():
                self._temperatures[is_written] |= temperatures
            strategy = alone.strategy.on_model(step.model or split_pin(variant.model or "")[0] or None)
        else:
            model = self._model_of(variant, None)
            strategy = Strategy(loop=built_in_graph("direct"), max_steps=1, settings=Settings(), model=model)
        return strategy.model_copy(update={"name": name, "step": self._workspace.agents[step.agent].step})

    def _model_of(self, member: Variant, inherited: str | None) -> str | None:
        """A member's model: None where it has the team's and is not pinned to it, so that the matrix replaces it."""
        model, pinned = split_pin(member.model or "")
        return inherited if not model else None if model == self._model and not pinned else model

    def _scoped(self, path: str, agent: str, name: str, memory: Any) -> ScopedMemory:
        if self._workspace.memory.get(name) is memory:
            owner = ""
        else:
            owner = agent if in_scope(self._workspace, agent, "memory").get(name) is memory else f"/{path}"
        return ScopedMemory(description=memory.description, notes=memory.notes, owner=owner)


def _is_built_in(graph: Graph) -> bool:
    return any(graph is built_in_graph(name) for name in (*built_in_names("loops"), *built_in_names("patterns")))


def _filled(document: D, profile: Profile, group: str) -> D:
    unset = (field for field in type(getattr(profile, group)).model_fields if getattr(document, field) is None)
    return document.model_copy(update={field: profile.default(f"{group}.{field}") for field in unset})


def strategy_of(
    workspace: Workspace, agent: str, variant: Variant, profile: Profile, settings: Settings | None = None
) -> Strategy:
    return StrategyBuilder(workspace, agent, variant, profile, settings).strategy
