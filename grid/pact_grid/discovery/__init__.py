"""`pact discover`: every agent below a folder, with what it can do and what it needs from a host. No code is run.

It lists the agents of each workspace, each lone `agent.yaml`, and each YAML or JSON file whose keys are an agent's or a
workspace's. `pact.discovery/v1` has `agents`; `broken`, each with `path` and `diagnostics`; and `unread` folders. An
agent is `ready` if every need of its variant `base` is met.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from pact.errors import Diagnostic, PactError, refusal
from pact.evals.check import JudgedCheck
from pact.ir.agent import BASE, name_of, split_pin
from pact.ir.strategy_builder import StrategyBuilder, variant_of
from pact.loader import Host, LoadedWorkspace, find_workspace
from pact.loader.scanning import Scan
from pact.secrets import secret_in
from pact_grid.plan.embedders import embedder_for
from pact_grid.workspaces import named_host, open_workspace

_TAGS = ("skills", "memory", "retrievers", "guardrails", "hooks", "structured_output", "teams", "approvals", "code")


@dataclass(frozen=True)
class AgentRequirement:
    """Something that an agent needs from its host or its environment."""

    kind: Literal["tool", "skill", "model", "variable"]
    name: str
    met: bool
    """Whether the host binds it, or the environment sets it."""
    variants: tuple[str, ...]
    """Those that need it. None do where only a judge or a simulated user of its evals does."""


@dataclass(frozen=True)
class DiscoveredAgent:
    """One agent that was found. All fields but `variants` and `needs` describe its variant `base`."""

    name: str
    path: str
    """What `open_workspace` or `-C` takes, from the folder that was searched."""
    digest: str
    """Of that workspace's `canonical.json`."""
    kind: Literal["agent", "team", "remote", "app"]
    description: str | None
    namespace: str | None
    version: str | None
    owner: str | None
    model: str | None
    members: tuple[str, ...]
    capabilities: tuple[str, ...]
    tools: tuple[str, ...]
    skills: tuple[str, ...]
    contract: dict[str, Any]
    budget: dict[str, Any]
    variants: tuple[str, ...]
    needs: tuple[AgentRequirement, ...]

    @property
    def unmet(self) -> list[AgentRequirement]:
        return [need for need in self.needs if not need.met and BASE in need.variants]


@dataclass
class Discovery:
    """The result of `pact discover`."""

    schema: ClassVar[str] = "pact.discovery/v1"
    agents: list[DiscoveredAgent] = field(default_factory=list)
    broken: dict[str, tuple[Diagnostic, ...]] = field(default_factory=dict)
    """By path. Each place starts from the folder that was searched."""
    unread: list[Diagnostic] = field(default_factory=list)


def discover(folder: Path, host: Host | None = None) -> Discovery:
    """Lists every agent below `folder`. A workspace with faults is listed in `broken`, and hides no other."""
    if not folder.is_dir():
        raise refusal(str(folder), "there is no such folder", "no-workspace", "check the path")
    top, host = folder.resolve(), host or named_host()
    scan, found, seen = Scan(top), Discovery(), set()
    for hit in scan:
        source = find_workspace(hit.path)
        if source in seen:
            continue
        seen.add(source)
        around = source != hit.path.resolve()
        path = Path(os.path.relpath(source if around else hit.path, top))
        try:
            loaded = open_workspace(source, gradable=False, host=host)
        except PactError as error:
            if hit.sure:
                root = (path if source.is_dir() else path.parent).as_posix()
                found.broken[path.as_posix()] = tuple(each.below(root) for each in error.diagnostics)
            continue
        for name in loaded.workspace.agents:
            if not around or (loaded.root / loaded.tree.place_of(("agents", name)).file).is_relative_to(top):
                found.agents.append(_listed(loaded, name, path.as_posix()))
    found.agents.sort(key=lambda agent: (agent.path, agent.name))
    found.unread = scan.unread
    return found


def _listed(loaded: LoadedWorkspace, name: str, path: str) -> DiscoveredAgent:
    workspace, agent = loaded.workspace, loaded.workspace.agents[name]
    variants = (BASE, *sorted(agent.variants))
    users: dict[tuple[Any, str, bool], dict[str, None]] = {}
    for variant in variants:
        for need in _needs(loaded, name, variant):
            users.setdefault(need, {})[variant] = None
    for need in (need for model in _eval_models(loaded, name) for need in _model_needs(loaded, model)):
        users.setdefault(need, {})
    base = variant_of(workspace, name, BASE)
    builder = StrategyBuilder(workspace, name, base, loaded.profile)
    tools = {entry: tool for toolset in builder.toolsets.values() for entry, tool in toolset.offered.items()}
    features = set(builder.strategy.features())
    if any(tool.approval for tool in tools.values()):
        features.add("approvals")
    capabilities = {"tools": bool(tools or builder.strategy.environments()), **{tag: tag in features for tag in _TAGS}}
    capabilities |= {"streaming": "stream" in features, "media": bool(agent.contract.io.media)}
    return DiscoveredAgent(
        name=name,
        path=path,
        digest=loaded.digest,
        kind="remote" if base.remote else "app" if base.app else "team" if base.members else "agent",
        description=agent.description,
        namespace=agent.namespace,
        version=agent.version,
        owner=agent.owner,
        model=split_pin(base.model or "")[0] or None,
        members=tuple(map(name_of, base.members or ())),
        capabilities=tuple(tag for tag, has in capabilities.items() if has),
        tools=tuple(sorted(tools)),
        skills=tuple(sorted({skill for _, each in builder.strategy.walk() for skill in each.skills})),
        contract=agent.contract.data(),
        budget=builder.strategy.budget.data(),
        variants=variants,
        needs=tuple(AgentRequirement(*need, tuple(used)) for need, used in sorted(users.items())),
    )


def _needs(loaded: LoadedWorkspace, agent: str, name: str) -> Iterator[tuple[str, str, bool]]:
    variant = variant_of(loaded.workspace, agent, name)
    builder = StrategyBuilder(loaded.workspace, agent, variant, loaded.profile)
    for toolset in builder.toolsets.values():
        for entry, tool in {**toolset.offered, **toolset.escapes}.items():
            if tool.host:
                yield "tool", entry, tool.is_live
            yield from _variables(*tool.variables())
    for _, each in builder.strategy.walk():
        yield from (("skill", skill, bool(read.description)) for skill, read in each.skills.items() if read.host)
        for stage in () if variant.remote else each.model_stages():
            if model := stage.model or split_pin(variant.model or "")[0]:
                yield from _model_needs(loaded, model)
    if embedder := embedder_for(loaded, builder.strategy):
        yield from _model_needs(loaded, embedder)
    yield from _variables(variant.remote.api_key_env) if variant.remote else ()
    yield from _variables(*variant.app.env) if variant.app else ()


def _model_needs(loaded: LoadedWorkspace, name: str) -> Iterator[tuple[str, str, bool]]:
    own, model = loaded.workspace.models.catalog.get(name), loaded.catalog[name]
    if own.host if own else loaded.host and name in loaded.host.owned.models:
        yield "model", name, not model.host
    yield from _variables(model.api_key_env)


def _variables(*names: str | None) -> Iterator[tuple[str, str, bool]]:
    return (("variable", name, bool(secret_in(name))) for name in names if name)


def _eval_models(loaded: LoadedWorkspace, agent: str) -> Iterator[str]:
    """The judges of its suites, and the model that plays their users."""
    cases = (loaded.cases[suite] for suite in loaded.workspace.agents[agent].contract.evals)
    if (user := loaded.workspace.models.user) and any(each.scripted for each in cases):
        yield user
    for suite in loaded.workspace.agents[agent].contract.evals:
        for check in loaded.checks(suite):
            if isinstance(check, JudgedCheck):
                yield from filter(loaded.catalog.__contains__, check.judge or [loaded.workspace.models.judge or ""])
