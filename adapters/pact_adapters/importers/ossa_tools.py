"""An OSSA manifest's tools. It seldom says where one runs, so most are a host's."""

import re

from pact.exchange.importer import Draft, unused
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact_adapters.importers.manifest_fields import first, is_plain_url, needed
from pact_adapters.importers.ossa_autonomy import barred_tools
from pact_adapters.importers.restrictions import mark_restrictions
from pact_adapters.importers.servers import can_call, can_run, copy_command

_TRIGGERS = ("webhook", "schedule", "pipeline", "workflow", "artifact", "git-commit", "ci-status", "comment")
_SERVER_FIELDS = {"stdio": {"command", "args"}, "http": {"url"}, "streamable-http": {"url"}}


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
            _describe(draft, written, tool.at_home(draft, written), servers)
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
    tool.copy(server["tools"], "mcp", "only")
    server.take(tool.to("mcp"))


def _describe(draft: Draft, written: Part, tool: TargetMap, servers: dict[str, Part]) -> None:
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
