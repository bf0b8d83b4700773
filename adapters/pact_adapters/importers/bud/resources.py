"""A Bud agent's tools, MCP servers and skills. Those that are only names are the host's."""

import re
from typing import Any

from pact.exchange.importer import Draft, unused
from pact.exchange.sheet import Sheet
from pact.exchange.source import Part
from pact.ir.skill import SKILL_FILE
from pact.loader.yaml_text import as_yaml
from pact.portable import fault_in_name
from pact_adapters.importers.manifest_fields import first, is_plain_url, needed
from pact_adapters.importers.servers import can_run, copy_command, copy_environment

TOOL_LISTS = {
    "available": ("available", "allow", "use", "tools"),
    "requireApproval": ("requireApproval", "require_approval"),
    "deny": ("deny", "hide", "disallowed_tools", "disallowedTools"),
}
"""Each with all its spellings."""
DENIED = re.compile(r"tool == '([\w.-]+)'")


def _names(part: Part) -> list[Part]:
    return [part] if part.is_a(str) else list(part)


def copy_tools(draft: Draft, policy: Part, agent: Sheet) -> None:
    lists = {key: first(*(policy[each] for each in spellings)) for key, spellings in TOOL_LISTS.items()}
    available = lists["available"] if policy.is_a(dict) else policy
    for name in map(needed, _names(available)):
        agent.below("tools").data.setdefault(name, {"host": True})
    available.take(agent.to("tools"))
    tools = agent.data.get("tools", {})
    for entry in _names(lists["requireApproval"]):
        name = needed(entry)
        gated = [each for each in tools if name == each or name.startswith(f"{each}__") or each.startswith(f"{name}__")]
        for each in gated:
            tools[each]["approval"] = True
        if gated == [name]:
            entry.take(agent.to("tools", name, "approval"))
        entry.explain(f"every call of {', '.join(gated)} waits for approval" if gated else "no tool has this name")
    for entry in _names(lists["deny"]):
        if DENIED.fullmatch(when := f"tool == '{needed(entry)}'"):
            guardrails = agent.below("guardrails")
            guardrail = guardrails.below(unused(f"deny-{needed(entry)}", guardrails.data))
            guardrail.data.update(at="tool_call", when=when)
            entry.take(guardrail.at)
        else:
            entry.explain("PACT does not read Bud's patterns, so this call is not denied")
            draft.note(f"`{needed(entry)}` is not denied: write a guardrail at `tool_call` for it")
    policy["autoApprove"].explain("a tool runs unasked unless it needs approval")


def copy_servers(draft: Draft, servers: Part, agent: Sheet) -> None:
    """Goose's extensions, as a list or by name."""
    for server in servers.children():
        named, command = server["name"], first(server["cmd"], server["command"])
        url, environment = first(server["uri"], server["url"]), first(server["envs"], server["env"])
        kind = server["type"].text() or ("stdio" if command else "streamable_http")
        by_url = kind in ("streamable_http", "http") and is_plain_url(url.text() or "") and not server["headers"].value
        if server["enabled"].value is False or not (by_url or (kind == "stdio" and command)):
            server.explain("it is off, or PACT cannot reach it: only stdio and streamable HTTP without headers")
            draft.note(f"the agent goes without the MCP server `{named.text() or server.keys[-1]}`")
            continue
        if not (by_url or can_run(draft, server, command, server["args"])):
            continue
        tools = agent.below("tools")
        name = str(server.keys[-1]) if servers.is_a(dict) else needed(named)
        tool = tools.below(unused(name, tools.data, "_")).at_home(draft, server)
        mcp = tool.below("mcp")
        for part in (named, server["type"]):
            part.take(tool.at)
        if by_url:
            mcp.copy(url, "url")
        else:
            copy_command(mcp, command, server["args"])
            mcp.data.update({"env": [*map(needed, server["env_keys"])]} if server["env_keys"] else {})
            server["env_keys"].take(mcp.to("env"))
            copy_environment(draft, mcp, environment)
        mcp.copy(server["available_tools"], "only")
        tool.copy(server["timeout"], "timeout")


def copy_skills(policy: Part, agent: Sheet) -> None:
    used = policy["use"] if policy.is_a(dict) else policy
    for name in map(needed, _names(used)):
        agent.put({"host": True}, "skills", name)
    used.take(agent.to("skills"))
    for skill in policy["define"]:
        name = needed(skill["name"])
        front_matter = as_yaml({"name": name, "description": needed(skill["description"])})
        folder = {SKILL_FILE: f"---\n{front_matter}---\n{needed(skill['instructions'])}"}
        for file in skill["supportingFiles"]:
            _add_file(folder, file["path"], file["contents"].text() or "")
            _take_only(file, ("path", "contents"), agent.to("skills", name))
        agent.put(folder, "skills", name)
        _take_only(skill, ("name", "description", "instructions", "supportingFiles"), agent.to("skills", name))


def _add_file(folder: dict[str, Any], path: Part, contents: str) -> None:
    *above, name = steps = needed(path).removeprefix("./").split("/")
    for step in steps:
        if fault := fault_in_name(step):
            raise path.refusal(f"has the part `{step}`, which {fault}", "name a file inside the skill's folder")
    for step in above:
        folder = folder.setdefault(step, {}) if isinstance(folder, dict) else folder
    if not isinstance(folder, dict) or name in folder:
        raise path.refusal("is taken by another file", "rename it")
    folder[name] = contents


def _take_only(part: Part, known: tuple[str, ...], to: str) -> None:
    for key, value in part.items():
        if key not in known:
            value.lose("a skill is a folder of files, with no room for other fields")
        elif not value.children():
            value.take(to)
