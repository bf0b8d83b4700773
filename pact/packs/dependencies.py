"""What some suites need of their workspace: the agents that must pass them, and all that those name."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from pact.evals.check import JudgedCheck
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.ir.agent import BASE, BUILT_IN_VARIANTS
from pact.ir.functions import texts_within
from pact.loader import LoadedWorkspace
from pact.loader.references import references_in
from pact.loader.suites import read_cases
from pact.packs.entities import Keys, entity_of, parts_of

_HOMES = {"model": ("models", "catalog"), "pattern": ("loops",), "memory": ("memory",)}


@dataclass(frozen=True)
class SuiteDependencies:
    """The entities that some suites need, and the settings to change for those that stay behind."""

    entities: frozenset[Keys]
    changes: dict[Keys, Any]
    """New values for what would name something that stays behind. None takes a setting out."""


def media_of(loaded: LoadedWorkspace, suite: str) -> list[str]:
    """The files that its cases name."""
    reader = loaded.field_reader(suite)
    if loaded.cases[suite].media or {"file", "files", "data"} & set(reader.kinds.values()):
        read_cases(loaded.workspace.evals[suite], (), loaded.tree.at(("evals", suite, "cases")), reader, {})
    return reader.files


def everything(loaded: LoadedWorkspace) -> SuiteDependencies:
    return SuiteDependencies(frozenset(keys for keys in parts_of(loaded) if entity_of(keys)), {})


def dependencies_of(loaded: LoadedWorkspace, suites: Collection[str]) -> SuiteDependencies:
    workspace, there = loaded.workspace, everything(loaded).entities
    checks = [check for suite in suites for check in loaded.checks(suite)]
    judged = any(isinstance(check, JudgedCheck) and not check.judge for check in checks)
    agents = [name for name, agent in workspace.agents.items() if set(agent.contract.evals) & set(suites)]
    named = _names(loaded)
    pending: list[Keys] = [*(("evals", name) for name in suites), *(("agents", name) for name in agents)]
    pending += [("profiles",), *(keys for keys in there if keys[0] == "policies"), *_tools_named(loaded, suites)]
    pending += [("models", "judge")] if judged else []
    plays = any(loaded.cases[suite].scripted for suite in suites)
    pending += [("models", "user")] if plays else []
    pending += [("matrix", "models")] if agents else []
    entities: set[Keys] = set()
    while pending:
        if (keys := pending.pop()) not in entities:
            entities.add(keys)
            pending += named[keys]
    for name, campaign in workspace.campaigns.items():
        if campaign.suite in suites and ("agents", campaign.agent) in entities:
            entities.add(("campaigns", name))
    for run, figures in workspace.models.figures.items():
        entities |= {("models", "figures", run) for model in figures if ("models", "catalog", model) in entities}

    changes: dict[Keys, Any] = {("models", "optimizer"): None} | ({} if judged else {("models", "judge"): None})
    changes |= {} if plays else {("models", "user"): None}
    variants = {BASE, *BUILT_IN_VARIANTS}
    for name, agent in workspace.agents.items():
        if ("agents", name) in entities:
            variants.update(agent.variants)
            if (own := [suite for suite in agent.contract.evals if suite in suites]) != [*agent.contract.evals]:
                changes["agents", name, "contract", "evals"] = own
    changes["matrix", "agents"] = [name for name in workspace.matrix.agents if name in agents] or None
    changes["matrix", "variants"] = [name for name in workspace.matrix.variants if name in variants] or None
    return SuiteDependencies(frozenset(entities & there), changes if agents else changes | {("matrix",): None})


def _names(loaded: LoadedWorkspace) -> dict[Keys, list[Keys]]:
    """What each entity and setting names. A name that is built in leads to no entity."""
    workspace = loaded.workspace
    named: dict[Keys, list[Keys]] = defaultdict(list)
    for path, kind, name, _ in references_in(workspace, loaded.catalog):
        keys = tuple(map(str, path))
        if kind != "suite":
            holder = entity_of(keys) or keys[: 1 if keys[0] == "profiles" else 2]
            named[holder].append((*_HOMES.get(kind, (f"{kind}s",)), name))
    for name, loop in workspace.loops.items():
        named["loops", name] += [("tools", node.ref.partition("/")[0]) for node in loop.nodes.values() if node.ref]
    for name in workspace.tools:
        named["tools", name].append(("recordings", name))
    for name, agent in workspace.agents.items():
        variants = (agent, *agent.variants.values())
        strategies = (*variants, *(each for one in variants for each in one.members or () if not isinstance(each, str)))
        named["agents", name] += [("recordings", tool) for each in strategies for tool in each.tools or ()]
    return named


def _tools_named(loaded: LoadedWorkspace, suites: Collection[str]) -> Iterator[Keys]:
    """The tools that the suites name. One may be no agent's, as a tool that must not be called."""
    names: set[str] = set()
    for suite in suites:
        names |= loaded.cases[suite].canned_tools
        if reading := [check for check in loaded.checks(suite) if check.reads_tool_calls()]:
            expected = (case.fields.get(EXPECTED_TOOLS) for case in loaded.cases[suite].every_case())
            texts = texts_within([*(check.data() for check in reading), *expected])
            names.update(name.strip() for text in texts for name in text.split(","))
    for name, tool in loaded.workspace.tools.items():
        recording = loaded.workspace.recordings.get(name)
        if names & {name, *(recording.functions if recording else ()), *(tool.mcp.only if tool.mcp else ())}:
            yield "tools", name
