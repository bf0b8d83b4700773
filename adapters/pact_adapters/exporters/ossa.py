"""An OSSA v0.5 manifest, whose `spec` keeps the v0.4 schema too: v0.5 leaves that open.

It reverses the mapping of `importers.ossa`, and writes `protocols.a2a.endpoint` from `--url`. A model that is not one
of OSSA's eleven providers' is `custom`, and where it runs is lost. So is a field that the schema would refuse, such as
a `version` that is not semantic.
"""

import re
from collections.abc import Callable
from typing import Any

from pact.exchange.exporter import Subject, restore
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.graph import SELF
from pact.loader.yaml_text import as_yaml
from pact_adapters.exporters.agent_view import AgentView, make_room, slug, url_of
from pact_adapters.importers.models import provider_and_model
from pact_adapters.importers.ossa import LED_TEAMS, resolved
from pact_adapters.importers.ossa_tools import ASKING_LEVELS
from pact_adapters.importers.restrictions import denied_by

_PROVIDERS = (
    *("openai", "anthropic", "google", "azure", "ollama", "mistral"),
    *("cohere", "groq", "together", "fireworks", "deepseek"),
)
_SETTINGS = {"temperature": ("temperature",), "max_tokens": ("maxTokens",), "top_p": ("topP",)}
_NUMBER, _WORD = r"(0|[1-9]\d*)", r"(0|[1-9]\d*|\d*[a-zA-Z-][\w-]*)"
_SEMVER = re.compile(rf"{_NUMBER}(\.{_NUMBER}){{2}}(-{_WORD}(\.{_WORD})*)?(\+[\w-]+(\.[\w-]+)*)?", re.ASCII)
_LEAST_MEMBER_BUDGET = 1000


class OssaExporter:
    """The format `ossa`: writes an agent's manifest as YAML."""

    def export(self, subject: Subject) -> str:
        view, manifest = AgentView.of(subject), TargetMap("", {"apiVersion": "ossa/v0.5", "kind": "Agent"})
        view.require_definition("an OSSA manifest")
        agent, preserved = subject.agent, subject.agent["x-ossa"]
        _write_metadata(subject, manifest.below("metadata"))
        spec = manifest.below("spec")
        spec.copy_text(agent["instructions"], "role")
        view.take_usual_loop(spec.at)
        _write_llm(view, spec)
        for name, tool in agent["tools"].items():
            _write_tool(subject, name, tool, spec.appended("tools"), manifest)
        _write_approvals(agent, spec)
        _write_blocked(agent, spec)
        spec.copy(agent["budget"]["tokens"], "constraints", "cost", "maxTokensPerRequest")
        spec.copy(agent["budget"]["time"], "constraints", "performance", "timeoutSeconds")
        spec.copy(agent["contract"]["slo"]["e2e"]["worst"], "constraints", "performance", "maxLatencySeconds")
        _write_members(view, spec)
        if subject.url:
            manifest.put({"version": "1.0.0", "endpoint": url_of(subject)}, "protocols", "a2a")
        _restore(agent, preserved, manifest)
        return as_yaml(manifest.data)


def _restore(agent: Part, preserved: Part, manifest: TargetMap) -> None:
    spec = manifest.below("spec")
    make_room(spec.data, preserved["spec"], "tools", "functions", "subagents")
    for keys, key in (
        (("spec", "autonomy"), "approval_required"),
        (("spec", "autonomy"), "blocked_actions"),
        (("spec", "team"), "members"),
        (("protocols", "mcp"), "servers"),
    ):
        if preserved[keys[0]][keys[1]][key]:
            make_room(manifest.below(*keys).data, preserved[keys[0]][keys[1]], key)
    if preserved["protocols"]["mcp"]["role"].value == "both":
        manifest.below("protocols", "mcp").data.pop("role", None)
    restore(agent, "ossa", manifest.data, "", extensions=True)
    if isinstance(mcp := manifest.data.get("protocols", {}), dict) and isinstance(mcp := mcp.get("mcp"), dict):
        mcp.setdefault("version", "1.0.0")
    metadata = manifest.data["metadata"]
    if agent["owner"] and "identity" in metadata:
        metadata["identity"].setdefault("agent_id", slug(metadata["name"], 63))


def _write_metadata(subject: Subject, metadata: TargetMap) -> None:
    agent = subject.agent
    metadata.put(name := slug(subject.name, 253), "name")
    if name != subject.name:
        subject.notes.append(f"OSSA does not allow the agent's name, so it is `{name}`")
    fits: dict[str, tuple[Callable[[str], object], str]] = {
        "namespace": (lambda text: text == slug(text, 63), "at most 63 small letters, digits and inner hyphens"),
        "version": (lambda text: _SEMVER.fullmatch(text) and "_" not in text, "a semantic version, like `1.2.0`"),
        "description": (lambda text: len(text) <= 2000, "at most 2,000 characters"),
        "owner": (lambda text: len(text) <= 200, "at most 200 characters"),
    }
    for field, (holds, wanted) in fits.items():
        if agent[field] and holds(agent[field].value):
            metadata.copy(agent[field], *(("identity", "publisher", "name") if field == "owner" else (field,)))
        agent[field].explain(f"OSSA takes {wanted}")


def _write_llm(view: AgentView, spec: TargetMap) -> None:
    preserved = view.part["x-ossa"]["spec"]["llm"]
    if not (view.part["model"] or preserved["provider"]):
        view.omit_settings("OSSA has settings only beside a model")
        return
    llm = spec.below("llm")
    if view.part["model"]:
        _name_model(view, llm)
    view.copy_settings(llm, _SETTINGS)
    for key, part in preserved.items() if preserved.is_a(dict) else ():
        # `${NAME:-default}` goes back in, where the agent still has that default.
        if key in llm.data and str(resolved(part.value)) == str(llm.data[key]).removesuffix(".0"):
            del llm.data[key]


def _name_model(view: AgentView, llm: TargetMap) -> None:
    named = provider_and_model(_PROVIDERS, view.subject.model(view.part)["provider"].value or "")
    if named:
        llm.data.update(provider=named[0], model=named[1])
        view.take_model(llm.at)
    else:
        llm.data.update(provider="custom", model=view.served_name())


def _write_tool(subject: Subject, name: str, tool: Part, entry: TargetMap, manifest: TargetMap) -> None:
    mcp, http = tool["mcp"], tool["http"]
    if not (tool["x-ossa"]["type"] and not (mcp or http)):
        entry.put("mcp" if mcp else "http" if http else "function", "type")
    entry.put(name, "name")
    entry.copy(tool["description"], "description")
    entry.copy(tool["parameters"], "input_schema")
    entry.copy(tool["returns"], "returns")
    for source in ("ref", "command"):
        tool[source].explain("OSSA holds no code: the runtime must supply this function")
    (tool["host"] if tool.children() else tool).take(entry.at)
    if mcp:
        entry.put(name, "server")
        manifest.put("client", "protocols", "mcp", "role")
        _write_server(subject, name, mcp, manifest.below("protocols", "mcp").appended("servers"))
    if http:
        entry.copy(http["url"], "endpoint")
        entry.put(http["method"].take(entry.to("config", "method")) or "POST", "config", "method")
        if http["api_key_env"] and not http["api_key_header"]:
            entry.put({"type": "bearer", "credentials": f"${{{http['api_key_env'].take(entry.to('auth'))}}}"}, "auth")
    restore(tool, "ossa", entry.data, entry.at, extensions=True)


def _write_server(subject: Subject, name: str, mcp: Part, server: TargetMap) -> None:
    server.data.update(name=name, transport="stdio" if mcp["command"] else "streamable-http")
    if mcp["command"]:
        command, *arguments = subject.command(mcp["command"], server.to("command"))
        server.data.update(command=command, args=arguments)
    server.copy(mcp["url"], "url")
    server.copy(mcp["only"], "tools")
    mcp.explain("OSSA gives a server no variables and no key")


def _write_approvals(agent: Part, spec: TargetMap) -> None:
    to, preserved = spec.to("autonomy", "approval_required"), agent["x-ossa"]["spec"]["autonomy"]
    gated = [name for name, tool in agent["tools"].items() if tool["approval"].take(to)]
    if gated:
        every = len(gated) == len(agent["tools"].items()) and not preserved["approval_required"]
        spec.put(True if every else gated, "autonomy", "approval_required")
    elif preserved["level"].value in ASKING_LEVELS and not preserved["approval_required"]:
        spec.put(False, "autonomy", "approval_required")


def _write_blocked(agent: Part, spec: TargetMap) -> None:
    """Lists the denied tools as blocked actions. Those that an import preserved go back in by themselves."""
    preserved = [each.value for each in agent["x-ossa"]["spec"]["autonomy"]["blocked_actions"].children()]
    for _, guardrail in agent["guardrails"].items():
        if name := denied_by(guardrail):
            guardrail.take(spec.to("autonomy", "blocked_actions"))
            if name not in preserved:
                spec.below("autonomy").data.setdefault("blocked_actions", []).append(name)


def _write_members(view: AgentView, spec: TargetMap) -> None:
    agent, members = view.part, view.members()
    if not members:
        return
    imported_team = agent["x-ossa"]["spec"]["team"]["model"].value in LED_TEAMS
    led = view.strategy.loop.has_lead and not imported_team
    holder, key = (spec, "subagents") if led else (spec.below("team"), "members")
    if not (led or imported_team):
        holder.put("swarm" if agent["pattern"].value == "swarm" else "peer-to-peer", "model")
    if view.lead() == SELF:
        agent["graph"].take(holder.to(key))
    for shape in ("pattern", "graph", "team", "vars"):
        agent[shape].explain("OSSA lists the members, and its runtime decides how they work together")
    for number, member in enumerate(members):
        entry = holder.appended(key)
        view.enlist(number, entry.to("name"))
        _write_member(member, entry, agent["tools"], has_skills=not led)


def _write_member(member: AgentView, entry: TargetMap, declared: Part, has_skills: bool) -> None:
    part, name = member.part, slug(member.name, 63) if not re.fullmatch(r"[a-z][a-z0-9_-]*", member.name) else None
    entry.put(member.name if name is None else name if name[0].isalpha() else f"agent-{name}", "name")
    role = part["instructions"].take_text(entry.to("role")) or part["description"].value or ""
    entry.put(role, "role")
    if role.partition("\n")[0] == part["description"].value:
        part["description"].take(entry.to("role"))
    if part["model"] and (provider := member.subject.model(part)["provider"]):
        entry.put(provider.value, "model")
        member.take_model(entry.to("model"))
    elif part["model"]:
        entry.put(member.served_name(), "model")
    for kind in ("tools", "skills") if has_skills else ("tools",):
        for resource_name, resource in part[kind].items():
            entry.data.setdefault(kind, []).append(resource_name)
            same: tuple[Any, ...] = {"host": True}, declared[resource_name].value if kind == "tools" else None
            if resource.value in same:
                resource.take(entry.to(kind))
            resource.explain("a member only names it")
    if (part["budget"]["tokens"].value or 0) >= _LEAST_MEMBER_BUDGET:
        entry.copy(part["budget"]["tokens"], "maxTokenBudget")
    member.take_usual_loop(entry.at)
    if part.keys[-2] == "members":
        restore(part, "ossa", entry.data, entry.at, extensions=True)
