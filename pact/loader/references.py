"""Checks that every name in a workspace points at something."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from pact.errors import Diagnostic, suggestion
from pact.ir.agent import BASE, BUILT_IN_VARIANTS, SingleAgent, Variant, split_pin
from pact.ir.graph import Graph
from pact.ir.model import Model
from pact.ir.resources import RESOURCES
from pact.ir.strategy import built_in_names
from pact.ir.strategy_builder import chosen, in_scope
from pact.ir.suite import SuiteSettings
from pact.ir.target import AppStep
from pact.ir.workspace import Workspace
from pact.loader.nodes import SourceNode
from pact.loader.validation import FieldPath
from pact.plugins import plugin_names

_Reference = tuple[FieldPath, str, str, Collection[str]]
"""Where it is, what kind of thing it names, the name, and those that there are."""


def dangling_references(
    workspace: Workspace,
    catalog: Mapping[str, Model],
    tree: SourceNode,
    lost: Sequence[FieldPath] = (),
    unread: Sequence[str] = (),
) -> Iterator[Diagnostic]:
    """A fault for each unknown name. `lost` are fields that have a fault already, and `unread` are stray folders."""
    for path, kind, name, known in references_in(workspace, catalog):
        if name not in known and not any(_would_define(field, kind, name) for field in lost):
            fix = suggestion(name, known) + _hint(kind, name, unread)
            yield Diagnostic(tree.place_of(path), f"unknown {kind} `{name}`", f"unknown-{kind}", fix)


def _would_define(field: FieldPath, kind: str, name: str) -> bool:
    homes = {"suite": "evals", "model": "models", "variant": "agents", "pattern": "loops", "memory": "memory"}
    return field[0] == homes.get(kind, f"{kind}s") and (len(field) == 1 or field[-1] in ("catalog", "variants", name))


def _hint(kind: str, name: str, unread: Sequence[str]) -> str:
    if kind == "model":
        return " (models of your own go in `models/catalog.yaml`)"
    if kind == "loop" and name in built_in_names("patterns"):
        return " (that one is a team's `pattern`)"
    if kind == "tool" and ":" in name:
        return " (a `ref` here names an entry of `tools`, so declare it there)"
    if kind == "suite" and unread:
        folders = ", ".join(f"`{folder}/`" for folder in unread)
        return f" (suites go in `evals/`, beside `workspace.yaml`; not read: {folders})"
    return ""


def variant_names(workspace: Workspace) -> set[str]:
    return {BASE, *BUILT_IN_VARIANTS, *(name for agent in workspace.agents.values() for name in agent.variants)}


def references_in(workspace: Workspace, catalog: Mapping[str, Model]) -> Iterator[_Reference]:
    loops = {*built_in_names("loops"), *workspace.loops}
    for name, agent in workspace.agents.items():
        strategies: dict[FieldPath, Variant] = {("agents", name): agent}
        strategies |= {("agents", name, "variants", key): variant for key, variant in agent.variants.items()}
        for path, strategy in strategies.items():
            yield from _in_strategy(workspace, name, path, strategy, catalog)
            if strategy.pattern is not None:
                yield (*path, "pattern"), "pattern", strategy.pattern, {*built_in_names("patterns"), *workspace.loops}
            if strategy.team is not None:
                yield (*path, "team"), "agent", strategy.team, workspace.agents
            for key, step in strategy.app.steps.items() if strategy.app else ():
                yield from _in_step(workspace, (*path, "app", "steps", key), step, catalog)
            for index, member in enumerate(strategy.members or ()):
                if isinstance(member, str):
                    yield (*path, "members", index), "agent", member, workspace.agents
                else:
                    yield from _in_strategy(workspace, name, (*path, "members", index), member, catalog)
        for index, suite in enumerate(agent.contract.evals):
            yield ("agents", name, "contract", "evals", index), "suite", suite, workspace.evals
    for name, profile in workspace.profiles.items():
        for field in ("loop", "tool_loop"):
            if (loop := getattr(profile, field)) is not None:
                yield ("profiles", name, field), "loop", loop, loops
    for role in ("judge", "user", "embedder", "optimizer"):
        if (model := getattr(workspace.models, role)) is not None:
            yield ("models", role), "model", model, catalog
    bars: dict[FieldPath, SuiteSettings] = {("evals", name): suite for name, suite in workspace.evals.items()}
    bars |= {("profiles", name, "suite"): profile.suite for name, profile in workspace.profiles.items()}
    for path, bar in bars.items():
        for index, use in enumerate(bar.checks or ()):
            judges = (use.model_extra or {}).get("judge") or ()
            for judge in judges if isinstance(judges, list | tuple) else [judges]:
                yield (*path, "checks", index, "judge"), "model", str(judge), catalog
    variants = variant_names(workspace)
    axes: dict[str, Collection[str]] = {"agent": workspace.agents, "variant": variants, "model": catalog}
    if workspace.matrix.adapters:
        axes["adapter"] = plugin_names("adapters")
    for kind, known in axes.items():
        for index, name in enumerate(getattr(workspace.matrix, f"{kind}s")):
            yield ("matrix", f"{kind}s", index), kind, name, known


def _in_step(
    workspace: Workspace, path: FieldPath, step: AppStep, catalog: Mapping[str, Model]
) -> Iterator[_Reference]:
    yield (*path, "agent"), "agent", step.agent, workspace.agents
    if step.variant is not None and (agent := workspace.agents.get(step.agent)):
        yield (*path, "variant"), "variant", step.variant, (BASE, *agent.variants)
    if step.model is not None:
        yield (*path, "model"), "model", step.model, catalog


def _in_strategy(
    workspace: Workspace, agent: str, path: FieldPath, strategy: SingleAgent, catalog: Mapping[str, Model]
) -> Iterator[_Reference]:
    if strategy.model is not None:
        yield (*path, "model"), "model", split_pin(strategy.model)[0], catalog
    for number, stage in enumerate(strategy.escalate or ()):
        if stage.to is not None:
            yield (*path, "escalate", number, "to"), "model", stage.to, catalog
    if isinstance(strategy.loop, str):
        yield (*path, "loop"), "loop", strategy.loop, {*built_in_names("loops"), *workspace.loops}
    tools = {*in_scope(workspace, agent, "tools"), *(strategy.tools if isinstance(strategy.tools, Mapping) else ())}
    for field in RESOURCES:
        written, shared = getattr(strategy, field), in_scope(workspace, agent, field)
        for index, each in enumerate(written if isinstance(written, tuple) else ()):
            yield (*path, field, index), field.removesuffix("s"), each, shared
        if field in ("guardrails", "hooks"):
            known = written if isinstance(written, Mapping) else tuple(n for n in written or () if n in shared)
            for name, each in chosen(known, shared).items():
                at = (field, name) if getattr(workspace, field).get(name) is each else (*path, field, name)
                yield from [((*at, "ref"), "tool", each.ref.partition("/")[0], tools)] if each.ref else ()
    for field in ("loop", "pattern", "graph"):
        at, graph = (*path, field), getattr(strategy, field, None)
        if isinstance(graph, str):
            at, graph = ("loops", graph), workspace.loops.get(graph)
        for name, node in graph.nodes.items() if isinstance(graph, Graph) else ():
            if node.ref:
                entry = node.ref if ":" in node.ref else node.ref.partition("/")[0]
                yield (*at, "nodes", name, "ref"), "tool", entry, tools
