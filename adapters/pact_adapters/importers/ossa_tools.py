"""An OSSA manifest's tools, most of which are a host's, and its `autonomy`: which may run, and which wait."""

import re
from typing import Any

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.portable import unused
from pact_adapters.importers.manifest_fields import first, is_plain_url, needed, one_or_many
from pact_adapters.importers.restrictions import TOOL_PATTERN, deny, mark_restrictions
from pact_adapters.importers.servers import can_call, can_run, copy_command

_TRIGGERS = ("webhook", "schedule", "pipeline", "workflow", "artifact", "git-commit", "ci-status", "comment")
_SERVER_FIELDS = {"stdio": {"command", "args"}, "http": {"url"}, "streamable-http": {"url"}}
ASKING_LEVELS = ("supervised", "assisted")
"""At these, every tool waits for approval, unless `approval_required` says which."""
_NO_TOOL = "no tool has this name, so PACT cannot tell which calls are meant"


def copy_tools(draft: Draft, root: Part, agent: TargetMap) -> None:
    spec, mcp = root["spec"], root["protocols"]["mcp"]
    barred = barred_tools(spec)
    consumed = mcp["servers"].children() if mcp["role"].value in ("client", "both") else []
    servers = {needed(server["name"]): server for server in consumed if _is_reachable(draft, server)}
    servers = {name: server for name, server in servers.items() if name not in barred and server["tools"].value != []}
    for server in mcp["servers"].children():
        server.explain("PACT uses a server where the agent is its client, by stdio or streamable HTTP, for tools")
    for written in (*spec["tools"], *spec["functions"]):
        named = first(written["name"], written["server"]) if written.is_a(dict) else written
        if not named or written["type"].value in _TRIGGERS or named.text() in barred:
            written.explain("it has no name, is a trigger or an output, or is not allowed; the model is not offered it")
            continue
        tool = _entry(agent, named)
        if written.is_a(dict):
            mark_restrictions(written)
            _describe(written, tool.at_home(written), servers)
    for server in servers.values() if mcp["role"].value == "client" else ():
        _connect(server, _entry(agent, server["name"]))
    if any("mcp" in tool for tool in agent.data.get("tools", {}).values()) and mcp["role"].value == "client":
        mcp["role"].take(agent.to("tools"))


def _entry(agent: TargetMap, named: Part) -> TargetMap:
    tools = agent.below("tools")
    tool = tools.below(unused(needed(named), tools.data, "_"))
    named.take(tool.at)
    tool.put(True, "host")
    return tool


def _is_reachable(draft: Draft, server: Part) -> bool:
    fields = _SERVER_FIELDS.get(server["transport"].text() or "")
    if fields is None or {key for key, _ in server.items()} - fields - {"name", "transport", "tools"}:
        return False
    if server["command"]:
        return can_run(draft, server, server["command"], server["args"])
    return can_call(draft, server, server["url"].text() or "")


def _connect(server: Part, tool: TargetMap) -> None:
    del tool.data["host"]
    if server["command"]:
        copy_command(tool.below("mcp"), server["command"], server["args"])
    tool.copy(server["url"], "mcp", "url")
    if list(server["tools"]):
        tool.copy(server["tools"], "mcp", "only")
    server.take(tool.to("mcp"))


def _describe(written: Part, tool: TargetMap, servers: dict[str, Part]) -> None:
    kind, server = written["type"].text(), written["server"].text()
    if kind == "mcp" and server in servers and written["name"].text() in (None, server):
        _connect(servers.pop(server or ""), tool)
        tool.copy(written["toolNames"], "mcp", "only")
        for part in (written["type"], written["server"]):
            part.take(tool.to("mcp"))
        return
    tool.copy_text(written["description"], "description")
    tool.copy(first(written["input_schema"], written["inputSchema"], written["parameters"]), "parameters")
    tool.copy(written["returns"], "returns")
    if kind == "function":
        written["type"].take(tool.at)
    elif kind == "http":
        _copy_request(written, tool)
    written.explain("it is for the host that binds the tool" if tool.data.get("host") else "PACT does not use it")


def _copy_request(written: Part, tool: TargetMap) -> None:
    auth, config, url = written["auth"], written["config"], written["endpoint"]
    variable = re.fullmatch(r"\$\{([A-Za-z_]\w*)\}|([A-Z][A-Z\d]*_[A-Z\d_]+)", auth["credentials"].text() or "")
    bearer = variable if auth["type"].value == "bearer" else None
    if auth["credentials"] and not variable:
        auth["credentials"].lose("it names no variable, so it may be the secret itself")
    method = first(config["method"], written["method"])
    needs_more = (auth["type"].value not in (None, "none") and not bearer) or config["headers"] or written["headers"]
    if needs_more or written["capabilities"] or not is_plain_url(url.text() or ""):
        return
    del tool.data["host"]
    tool.copy(url, "http", "url")
    tool.copy(method, "http", "method")
    written["type"].take(tool.to("http"))
    if bearer:
        tool.put(bearer[1] or bearer[2], "http", "api_key_env")
        for part in (auth["type"], auth["credentials"]):
            part.take(tool.to("http", "api_key_env"))


def _texts(listed: Part) -> set[str]:
    return {each.value for each in listed.children() if each.is_a(str)}


def _declared(spec: Part) -> set[str]:
    named = (each["name"] if each.is_a(dict) else each for each in (*spec["tools"], *spec["functions"]))
    return {name.text() or "" for name in named if name}


def barred_tools(spec: Part) -> set[str]:
    """The tools that are blocked, or that `allowed_actions` leaves out where it lists the manifest's tools."""
    autonomy, declared = spec["autonomy"], _declared(spec)
    allowed = _texts(autonomy["allowed_actions"])
    return _texts(autonomy["blocked_actions"]) | (declared - allowed if allowed and allowed <= declared else set())


def copy_autonomy(spec: Part, agent: TargetMap) -> None:
    """Holds the tools of the agent and of its members, which are written by now, to the manifest's `autonomy`."""
    autonomy = spec["autonomy"]
    tools = [entry for each in (agent.data, *agent.data.get("members", ())) for entry in each.get("tools", {}).items()]
    if not tools:
        return
    mark_restrictions(autonomy, read=("approval_required", "allowed_actions", "blocked_actions"))
    _copy_approvals(autonomy, agent, tools)
    if not {name for name, _ in tools} <= _texts(autonomy["allowed_actions"]):
        autonomy["allowed_actions"].restricts("the agent has tools that it does not name")
    offered = {name for entry, tool in tools for name in (entry, *tool.get("mcp", {}).get("only", ()))}
    for action in _listed(autonomy["blocked_actions"]):
        name = action.value if action.is_a(str) else ""
        if name in offered or (TOOL_PATTERN.fullmatch(name) and any(map(_is_open, (tool for _, tool in tools)))):
            deny(agent.data, name)
        if name in offered | _declared(spec):
            action.explain("no tool of this name can be called")
        else:
            action.restricts(_NO_TOOL)


def _listed(actions: Part) -> list[Part]:
    return [] if actions.is_a(bool) else one_or_many(actions)


def _is_open(tool: dict[str, Any]) -> bool:
    """Whether it is an MCP server whose tools are not listed."""
    return "mcp" in tool and not tool["mcp"].get("only")


def _copy_approvals(autonomy: Part, agent: TargetMap, tools: list[tuple[str, dict[str, Any]]]) -> None:
    required = autonomy["approval_required"]
    by_level = not required and autonomy["level"].value in ASKING_LEVELS
    gated = [tool for _, tool in tools] if required.value is True or by_level else []
    if by_level:
        autonomy["level"].explain("every tool waits for approval")
    if required.is_a(bool):
        required.take(agent.to("tools"))
    for action in _listed(required):
        if named := [tool for name, tool in tools if name == action.value]:
            action.take(agent.to("tools", action.value, "approval"))
        elif named := [tool for _, tool in tools if action.value in tool.get("mcp", {}).get("only", ())]:
            action.explain("every tool of its server waits for approval")
        else:
            named = [tool for _, tool in tools if _is_open(tool)]
            action.restricts(_NO_TOOL)
        gated += named
    for tool in gated:
        tool["approval"] = True
