"""A `bud.dev/v1` manifest: an `Agent`, or a `Team` where the agent has members and no lead of its own.

It reverses the mapping of `importers.bud`. Bud refuses unknown fields, so `x-` fields go under `spec.runtime`, or a
team's `spec.policy`.
"""

import re
from itertools import count
from typing import Any

from pact.exchange.exporter import Subject, restore
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.document import is_extension
from pact.ir.graph import SELF
from pact.loader.yaml_text import as_yaml
from pact_adapters.exporters.agent_view import AgentView, pruned, slug
from pact_adapters.exporters.bud.resources import write_guardrails, write_servers, write_skills, write_tools
from pact_adapters.exporters.goose.models import PROVIDERS
from pact_adapters.importers.bud import MANAGED
from pact_adapters.importers.bud.agents import REQUEST_PARAMETERS
from pact_adapters.importers.models import provider_and_model

_SETTINGS = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens",),
    "reasoning_effort": ("thinking_effort",),
    **{name: ("request_params", name) for name in REQUEST_PARAMETERS},
}
_MOST_DEPTH = 5
_OTHERWISE = "Bud has the members work together in its own way"


class BudManifestExporter:
    """The format `bud-manifest`: writes an agent or a team as YAML."""

    def export(self, subject: Subject) -> str:
        view = AgentView.of(subject)
        view.require_definition("a Bud manifest")
        write_manifest(view, manifest := TargetMap(""), 0)
        return as_yaml(manifest.data)


def write_manifest(view: AgentView, manifest: TargetMap, depth: int) -> None:
    """Fills in one manifest. Only an agent can lie in another manifest, so a team there is written as one."""
    agent = view.part
    if depth > _MOST_DEPTH:
        raise agent.refusal(f"lies over {_MOST_DEPTH} deep, which Bud refuses", "flatten the team")
    is_team = not depth and view.members() and not view.strategy.loop.has_lead
    manifest.data.update(apiVersion="bud.dev/v1", kind="Team" if is_team else "Agent")
    metadata = manifest.below("metadata")
    metadata.put(name := slug(view.name, 64), "name")
    if name != view.name and not agent["x-bud"]["metadata"]["displayName"]:
        metadata.put(view.name, "displayName")
    metadata.copy_text(agent["description"], "description")
    for shape in ("pattern", "graph", "team", "vars"):
        agent[shape].explain(_OTHERWISE)
    if is_team:
        _write_team(view, manifest)
    else:
        _write_agent(view, manifest, depth)


def _holder(manifest: TargetMap, agent: Part, field: str) -> tuple[TargetMap, Part]:
    """Where a field goes: at the root or in `spec`, as the import found it. Also gives what was left of it there."""
    preserved = agent["x-bud"]
    return (manifest, preserved[field]) if preserved[field] else (manifest.below("spec"), preserved["spec"][field])


def _write_agent(view: AgentView, manifest: TargetMap, depth: int) -> None:
    agent, spec = view.part, manifest.below("spec")
    spec.copy_text(agent["instructions"], "instructions")
    if spec.data.setdefault("instructions", "Answer the user.") != agent["instructions"].value:
        view.subject.notes.append(f"Bud needs instructions, so `{view.name}` has `Answer the user.`")
    if re.search("[\U000e0000-\U000e007f]", spec.data["instructions"]):
        raise agent["instructions"].refusal("has invisible tag characters, which Bud refuses", "remove them")
    view.take_usual_loop(spec.at)
    _write_model(view, _holder(manifest, agent, "model")[0])
    targets = {field: _holder(manifest, agent, field) for field in ("tools", "skills", "guardrails", "runtime")}
    tools, skills, guardrails, runtime = ((holder.below(field), left) for field, (holder, left) in targets.items())
    write_tools(agent, *tools)
    write_skills(agent, skills[0])
    write_guardrails(agent, *guardrails, [manifest, spec])
    _write_output(view, spec)
    _write_budgets(view, manifest)
    runtime[0].data.update({} if runtime[1]["kind"] else {"kind": "goose"})
    write_servers(view.subject, agent, *runtime)
    subagents = _write_subagents(view, *runtime, depth)
    restore(agent, "bud", manifest.data, manifest.at)
    if subagents:
        runtime[0].put(_in_order(subagents), "subagents")
    _move_extensions(view, manifest, runtime[0])
    for field, (holder, _) in targets.items():
        pruned(holder.data, field)


def _write_model(view: AgentView, holder: TargetMap) -> None:
    owner = next((each for each in view.lineage() if each.part["model"]), None)
    if owner is None:
        view.omit_settings("Bud has settings only beside a model")
        return
    model, provider = holder.below("model"), view.subject.model(owner.part)["provider"].value
    if "/" in (provider or ""):
        named = provider_and_model((*PROVIDERS, "cohere", "together", "fireworks"), provider) or provider.split("/", 1)
        model.data.update(provider=named[0], name=named[1])
        owner.take_model(model.at)
    elif provider:
        holder.put(provider, "model")
        owner.take_model(model.at)
        view.omit_settings("Bud has settings only where the model's id names its provider")
        return
    else:
        model.data.update(provider="openai", name=owner.served_name())
        view.subject.notes.append(f"point Bud's `openai` provider at a server of `{model.data['name']}`")
    view.copy_settings(model, _SETTINGS)


def _write_output(view: AgentView, spec: TargetMap) -> None:
    output = view.part["contract"]["io"]["output"]
    if view.strategy.output:
        spec.put(view.strategy.output, "output", "schema")
        (output or view.part["choices"]).take(spec.to("output", "schema"))


def _write_budgets(view: AgentView, manifest: TargetMap) -> None:
    agent, budget = view.part, view.part["budget"]
    field = "budget" if _holder(manifest, agent, "budget")[1] else "budgets"
    holder = _holder(manifest, agent, field)[0]
    for name, key, scale in (("time", "wallClockMs", 1e3), ("cost", "providerCostMicros", 1e6)):
        if budget[name]:
            holder.put(max(1, round(budget[name].take(holder.to(field, key)) * scale)), field, key)
    holder.copy(budget["tokens"], field, "modelTokens", "total")
    if agent["max_steps"] and agent["loop"].value in (None, "direct", "react") and not agent["members"]:
        holder.put((agent["max_steps"].take(holder.to(field, "turns")) + 1) // 2, field, "turns")


def _write_subagents(view: AgentView, runtime: TargetMap, preserved: Part, depth: int) -> dict[str, Any]:
    """Writes the members by position, so that what the import left of each entry goes back into it."""
    entries = {}
    positions = (str(n) for n in count() if not preserved["subagents"][str(n)]["budAgentToolProxy"])
    for (number, member), position in zip(enumerate(view.members()), positions, strict=False):
        manifest = runtime.below("subagents", position, "manifest")
        view.enlist(number, manifest.at)
        write_manifest(member, manifest, depth + 1)
        entries = runtime.data["subagents"]
    if view.lead() == SELF:
        view.part["graph"].take(runtime.to("subagents"))
    return entries


def _in_order(entries: dict[str, Any]) -> list[Any]:
    return [entries[position] for position in sorted(entries, key=lambda text: (len(text), text))]


def _write_team(view: AgentView, manifest: TargetMap) -> None:
    team, spec, lead = view.part, manifest.below("spec"), view.lead()
    holder, preserved = _holder(manifest, team, "members")
    if team["pattern"].value == "pipeline":
        spec.put("sequential", "strategy")
        team["pattern"].take(spec.to("strategy"))
    elif team["pattern"].value == "map-reduce":
        spec.put("map_reduce", "strategy")
    else:
        if _holder(manifest, team, "strategy")[1].value not in MANAGED:
            spec.put("manager", "strategy")
        spec.put(f"bud:{slug(lead or view.members()[0].name, 64)}", "manager")
    if team["model"].value in (member.part["model"].value for member in view.members()):
        team["model"].take(holder.to("members"))
    if lead:
        team["graph"].take(spec.to("manager"))
    for number, member in enumerate(view.members()):
        entry, name = holder.below("members", str(number)), slug(member.name, 64)
        ours = {"id": name, "agent": f"bud:{name}"}
        entry.data.update({key: value for key, value in ours.items() if not preserved[str(number)][key]})
        view.enlist(number, entry.at)
        write_manifest(member, entry.below("inlineAgent"), 1)
    restore(team, "bud", manifest.data, manifest.at)
    holder.put(_in_order(holder.data["members"]), "members")
    _move_extensions(view, manifest, spec.below("policy"))
    pruned(spec.data, "policy")


def _move_extensions(view: AgentView, manifest: TargetMap, room: TargetMap) -> None:
    """Moves `x-` fields to `room`: Bud refuses unknown fields at the root, in `metadata` and in `spec`."""
    for key, part in view.part.items():
        if is_extension(key) and key != "x-bud" and key not in room.data:
            room.put(part.preserve(room.to(key), "Bud allows unknown fields only there"), key)
    for section in ("metadata", "spec"):
        fields = manifest.data[section]
        for key in [key for key in fields if is_extension(key) and key not in room.data]:
            room.put(fields.pop(key), key)
            view.part["x-bud"][section][key].settle("preserved", to=room.to(key))
