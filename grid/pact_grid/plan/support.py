"""How each feature of a cell is carried, and what rules the cell out before it runs."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from pact.evals.cases import CaseSet
from pact.evals.check import build_check
from pact.evals.state_check import FinalState
from pact.evals.tool_checks import ToolCheck
from pact.harness.adapter import NATIVE, Support
from pact.harness.prompt import offered_tools
from pact.ir.contract import Slo
from pact.ir.media import CAPABILITIES
from pact.ir.strategy import Strategy
from pact.loader import LoadedWorkspace
from pact_catalog.hosted import described
from pact_catalog.listing import shortfalls
from pact_grid.engines.engine import engine_named
from pact_grid.plan.bindings import BoundModel
from pact_grid.plan.matrix import Candidate
from pact_grid.plan.tool_names import reads_tool_calls
from pact_grid.plan.unseen_clients import unseen_in
from pact_grid.protocol.plan import Binding, CellKind, SuitePlan

Supports = list[tuple[str, Support, str]]
"""Each feature, how it is carried, and by what."""


def support_for(
    candidate: Candidate,
    strategy: Strategy,
    lattice: Mapping[str, Support],
    models: Mapping[str | None, BoundModel],
    cases: CaseSet,
    media: Sequence[str],
) -> Supports:
    """How each feature of a cell is carried. `lattice` is the adapter's, and `media` are the cases' kinds of binary."""
    takes_tools = not (candidate.remote or strategy.app or strategy.members)
    if cases.own_tools and takes_tools:
        strategy = strategy.with_tools([{"name": min(cases.own_tools)}])
    features = [*strategy.features(), *(["multi_turn"] if cases.has_turns or cases.scripted else []), *media]
    features += ["logged_calls"] if "tool" in cases.roles else []
    # What an adapter adds to a system prompt, it adds to an empty one too.
    if ("system" in cases.roles or lattice.get("instructions") == "degraded") and "instructions" not in features:
        features.append("instructions")
    support = _support(f"the adapter `{candidate.adapter}`", lattice, features)
    support += _support("a remote agent or an app", {}, media if candidate.remote or strategy.app else ())
    unseen = [*media, *(["logged_calls"] if "tool" in cases.roles else [])]
    support += _support("its graph, which shows no model the case,", {}, () if strategy.sees_the_case() else unseen)
    if candidate.kind != CellKind.GIVEN:
        support += _outside_support(candidate, cases)
        if cases.own_tools and not takes_tools:
            support += _support("a team, a remote agent or an app", {}, ["a case's own tools"])
    for model, bound in models.items() if not candidate.remote else ():
        support += _model_support(bound, strategy, model, candidate.default_temperatures)
    return support


def obstacles(loaded: LoadedWorkspace, candidate: Candidate, suite: SuitePlan, slo: Slo) -> Iterator[str]:
    """Why the contract cannot be met, or cannot be shown to be."""
    external = candidate.remote or candidate.strategy.app
    if candidate.pinned not in (None, candidate.model):
        yield f"the strategy is pinned to exactly `{candidate.pinned}`"
    if suite.checks and candidate.kind not in (CellKind.GIVEN, CellKind.VECTORS):
        demanded = loaded.workspace.agents[candidate.agent].contract.capabilities
        model = None if candidate.remote else loaded.catalog[candidate.model]
        yield from (f"contract.capabilities: {why}" for why in shortfalls(model, demanded))
    for check in reads_tool_calls(suite.checks) if external else ():
        if candidate.remote:
            yield f"`{check.metric}` cannot see the tool calls of a remote agent"
        elif not isinstance(check, ToolCheck):
            yield f"`{check.metric}` needs all the steps of an agent, and those of an app are not seen"
    grades_state = any(isinstance(build_check(use), FinalState) for use in suite.checks)
    if grades_state and candidate.kind != CellKind.GIVEN and not candidate.strategy.environments():
        yield "`final_state` needs an `environment`, and it has none"
    if candidate.remote and candidate.strategy.has_policy:
        yield "a policy cannot bound the tool calls of a remote agent, which are not seen"
    if candidate.strategy.app and slo.e2e:
        yield "an app's own time cannot be told from its waits for us, so `e2e` cannot be measured"
    for place in unseen_in(candidate.strategy.app, loaded.root) if slo.cost else ():
        yield f"PACT cannot see the calls of {place}, so `cost` cannot be measured"
    if slo.is_timed:
        most = (candidate.remote or loaded.catalog[candidate.model]).limits.concurrency
        if most and (slo.concurrency or 1) > most:
            yield f"the SLO is stated at concurrency {slo.concurrency}, and `limits.concurrency` is {most}"


def cascade_obstacles(candidate: Candidate, models: Mapping[str | None, BoundModel], slo: Slo) -> Iterator[str]:
    """Why its `escalate` cannot work, or cannot be held to the SLO."""
    if not candidate.strategy.escalates:
        return
    if candidate.adapter.endswith(NATIVE):
        yield f"the adapter `{candidate.adapter}` runs the whole loop, and cannot carry `escalate`"
    for figure in (name for name in ("ttft", "tpot") if getattr(slo, name)):
        yield f"a cascade shows a reply only once it is whole, so `{figure}` cannot be measured; limit `e2e`"
    stages = (stage for _, each in candidate.strategy.walk() for stage in each.model_stages())
    for model in dict.fromkeys(stage.model for stage in stages if stage.is_weighed):
        bound = models[model]
        if bound.lattice is not None and ("extra_body" if bound.binding.launch else "logprobs") not in bound.lattice:
            yield f"{bound.carrier} gives no log probabilities, which `escalate.below` needs"


def user_obstacles(
    user: BoundModel | None, strategy: Strategy, default_temperatures: Collection[float]
) -> Iterator[str]:
    """The settings of a simulated user that its model's server would ignore."""
    if user and strategy.user and user.lattice is not None:
        for name in needed_settings(strategy.user.settings.decoding(), default_temperatures):
            if user.lattice.get(name, "unsupported") == "unsupported":
                yield f"{user.carrier} cannot carry `{name}` of `user_settings`"


def unfit_models(loaded: LoadedWorkspace, bindings: Sequence[Binding], media: Sequence[str]) -> Iterator[str]:
    """Why a model cannot be given the cases' media. One not known to take a kind might ignore it, and answer anyway."""
    for binding, kind in product(bindings, media):
        if described(loaded.catalog[binding.model]).capabilities.get(CAPABILITIES[kind]) is not True:
            yield f"`{binding.model}` cannot take `{kind}`: it lacks `capabilities.{CAPABILITIES[kind]}`"
        elif binding.launch and kind not in engine_named(binding.launch.engine).media:
            yield f"the engine `{binding.launch.engine}` cannot carry `{kind}`"


def needed_settings(decoding: Mapping[str, Any], default_temperatures: Collection[float]) -> list[str]:
    """The settings that a server must take: all but a temperature that the user did not write."""
    return [name for name, value in decoding.items() if name != "temperature" or value not in default_temperatures]


def _support(carrier: str, lattice: Mapping[str, Support], features: Iterable[str]) -> Supports:
    return [(feature, lattice.get(feature, "unsupported"), carrier) for feature in features]


def _outside_support(candidate: Candidate, cases: CaseSet) -> Supports:
    """The parts of logged conversations that a remote agent or an app would not get."""
    support: Supports = []
    if cases.ends_with_result and (candidate.remote or candidate.strategy.app):
        support += _support("a remote agent or an app, whose input is a user's turn,", {}, ["a last turn of a tool"])
    if candidate.remote and not candidate.remote.gets_messages:
        lost = (what for role, what in (("system", "system turns"), ("tool", "logged_calls")) if role in cases.roles)
        support += _support("a remote agent that is not sent `{{ messages }}`", {}, lost)
    return support


def _model_support(bound: BoundModel, strategy: Strategy, model: str | None, ours: Collection[float]) -> Supports:
    settings = {name: None for by, each in strategy.decodings() if by == model for name in needed_settings(each, ours)}
    support = [] if bound.lattice is None else _support(bound.carrier, bound.lattice, settings)
    for own in (each for _, each in strategy.walk() if any(s.model == model for s in each.model_stages())):
        if offered_tools(own) and "tools" in bound.binding.emulated and not own.loop.has("code"):
            support.append(("tools", "emulated", bound.carrier))
        listed = {"type": "string", "enum": [""]}
        schemas = [own.output, *(node.output or (node.choices and listed) for node in own.loop.nodes.values())]
        if not own.app and any(schema and not bound.binding.can_constrain(schema) for schema in schemas):
            support.append(("structured_output", "emulated", bound.carrier))
    return support
