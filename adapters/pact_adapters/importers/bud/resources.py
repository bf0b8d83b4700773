"""A Bud agent's tools, MCP servers and skills. Those that are only names are the host's."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.skill import SKILL_FILE
from pact.loader.yaml_text import as_yaml
from pact.portable import fault_in_name, unused
from pact_adapters.importers.manifest_fields import first, is_plain_url, needed
from pact_adapters.importers.restrictions import NOT_ENFORCED, TOOL_PATTERN, deny, mark_restrictions
from pact_adapters.importers.servers import can_run, copy_command, copy_environment

TOOL_LISTS = {
    "available": ("available", "allow", "use", "tools"),
    "requireApproval": ("requireApproval", "require_approval"),
    "deny": ("deny", "hide", "disallowed_tools", "disallowedTools"),
}
"""Each with all its spellings."""
_NO_TOOLS = ("chat", "chatonly")
_UNASKED = ("auto", "bypass", "bypasspermissions")
_ASKING = ("ask", "approve", "smartapprove", "manual", "default", "acceptedits")


def names_in(part: Part) -> list[Part]:
    """A list's entries, or the one name that stands for a list."""
    return [part] if part.is_a(str) else list(part)


def copy_servers(draft: Draft, servers: Part, agent: TargetMap, may_use: Callable[[str], bool]) -> None:
    """Writes the MCP servers, which are given as Goose's extensions: as a list, or by name."""
    for server in servers.children():
        named, command = server["name"], first(server["cmd"], server["command"])
        url, environment = first(server["uri"], server["url"]), first(server["envs"], server["env"])
        kind = server["type"].text() or ("stdio" if command else "streamable_http")
        by_url = kind in ("streamable_http", "http") and is_plain_url(url.text() or "") and not server["headers"].value
        if server["enabled"].value is False or not (by_url or (kind == "stdio" and command)):
            server.explain("it is off, or PACT cannot reach it: only stdio and streamable HTTP without headers")
            draft.note(f"the agent goes without the MCP server `{named.text() or server.keys[-1]}`")
            continue
        name = str(server.keys[-1]) if servers.is_a(dict) else needed(named)
        if not may_use(name):
            server.explain("the agent runs without this server, of whose tools `tools` allows it none")
            continue
        if not (by_url or can_run(draft, server, command, server["args"])):
            continue
        tools = agent.below("tools")
        tool = tools.below(unused(name, tools.data, "_")).at_home(server)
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


def copy_skills(policy: Part, agent: TargetMap) -> None:
    used = policy["use"] if policy.is_a(dict) else policy
    for name in map(needed, names_in(used)):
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


def copy_tools(draft: Draft, policy: Part, servers: Part, permissions: Part, agent: TargetMap) -> None:
    """Writes the agent's `tools`, their approvals, and guardrails that deny. A server's tool is `SERVER__TOOL`."""
    written = permissions if permissions.is_a(str) else permissions["mode"]
    mode = re.sub(r"[_-]", "", written.text() or "auto").lower()
    if mode in _NO_TOOLS:
        for part in (policy, servers, permissions):
            part.explain("in the mode `chat`, the agent is offered no tool")
        return
    lists = {key: first(*(policy[each] for each in spellings)) for key, spellings in TOOL_LISTS.items()}
    available = lists["available"] if policy.is_a(dict) else policy
    allowed, denied = ([*map(needed, names_in(each))] for each in (available, lists["deny"]))

    def may_use(server: str) -> bool:
        is_denied = any(fnmatchcase(server, name.removesuffix("__*")) for name in denied)
        return not is_denied and (not available or any(_covers(name, server) for name in allowed))

    copy_servers(draft, servers, agent, may_use)
    _offer(allowed, agent)
    available.take(agent.to("tools"))
    tools = agent.data.get("tools", {})
    for entry in names_in(lists["requireApproval"]):
        _gate(entry, tools, agent)
    for entry in names_in(lists["deny"]):
        _deny(entry, tools, agent)
    policy["autoApprove"].explain("these run unasked, unless they are in `requireApproval`")
    if mode in _ASKING:
        unasked = [*map(needed, names_in(first(policy["autoApprove"], policy["auto_approve"])))]
        for name in (name for name in tools if not any(fnmatchcase(name, each) for each in unasked)):
            tools[name]["approval"] = True
        written.explain("every tool that is not in `autoApprove` waits for approval")
    if tools:
        known = [name for spellings in TOOL_LISTS.values() for name in spellings]
        mark_restrictions(policy, read=[*known, "autoApprove", "auto_approve"])
        for part in permissions.children() or [permissions]:
            if part.keys != written.keys or mode not in (*_ASKING, *_UNASKED):
                part.restricts(NOT_ENFORCED)


def _covers(pattern: str, entry: str) -> bool:
    """Whether it names an entry of `tools`, the server that this is a tool of, or a tool of the server that this is."""
    above = pattern.partition("__")[0]
    return fnmatchcase(entry, pattern) or entry.startswith(f"{pattern}__") or fnmatchcase(entry, above)


def _offer(allowed: list[str], agent: TargetMap) -> None:
    """Offers the allowed tools. A name is a tool of one of the agent's servers, or else a host's."""
    servers = dict(agent.data.get("tools", {}))
    for name in allowed:
        if name.partition("__")[0] not in servers:
            agent.below("tools").data.setdefault(name, {"host": True})
    for name, server in servers.items():
        named = [each.removeprefix(f"{name}__") for each in allowed if each.startswith(f"{name}__")]
        if named and name not in allowed and "*" not in named:
            own = server["mcp"].get("only")
            server["mcp"]["only"] = [tool for tool in named if not own or tool in own]
            if not server["mcp"]["only"]:
                del agent.data["tools"][name]


def _gate(entry: Part, tools: dict[str, Any], agent: TargetMap) -> None:
    name = needed(entry)
    tool = re.split(r"[\s:(]", name)[0]
    # A name that no entry has may be that of any server's tool.
    gated = [each for each in tools if _covers(tool, each)] or [each for each in tools if "mcp" in tools[each]]
    for each in gated:
        tools[each]["approval"] = True
    if gated == [name]:
        entry.take(agent.to("tools", name, "approval"))
    entry.explain(f"every call of {', '.join(gated)} waits for approval" if gated else "no tool has this name")


def _deny(entry: Part, tools: dict[str, Any], agent: TargetMap) -> None:
    if not TOOL_PATTERN.fullmatch(name := needed(entry)):
        (entry.restricts if tools else entry.explain)("PACT does not read Bud's patterns for a call's arguments")
        return
    entry.take(agent.to("guardrails", deny(agent.data, name)))
    server, _, tool = name.partition("__")
    # Here a server's tools have their own names, with no prefix.
    if tool and any("mcp" in tools[each] for each in tools if fnmatchcase(each, server)):
        deny(agent.data, tool)
    for each in (each for each in tools if each.startswith(f"{name}__")):
        deny(agent.data, each)
