"""The Claude Agent SDK's `ClaudeAgentOptions`.

Besides what `translation` maps for every framework, it maps MCP servers, `agents`, `max_turns`, `max_budget_usd`. A
tool that is not in `allowed_tools` needs approval, as all do in the mode `plan`. One in `disallowed_tools` is never
called. Claude Code's own tools and prompt are lost, as is a model's alias.
"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pact.exchange.importer import Given
from pact.exchange.source import Part
from pact_adapters.importers.claude_permissions import UNASKED, deny_named, mark_hooks, offered, tools_named
from pact_adapters.importers.live.calling import handler
from pact_adapters.importers.live.importer import ObjectImporter
from pact_adapters.importers.live.object_tree import Opaque, Verbatim, differing
from pact_adapters.importers.live.teams import delegating
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation

_BUILT_IN = "Claude Code's own tools, such as `Read` and `Bash`, are not offered"
_NOT_ALLOWED = "a tool that is not in `allowed_tools` waits for approval"


class ClaudeOptionsImporter(ObjectImporter):
    """The format `claude-agent-sdk`: reads the options as an agent, with its subagents as members."""

    classes = ("claude_agent_sdk.ClaudeAgentOptions",)
    reasons = {
        "preset": "Claude Code's own prompt or tools are not part of the object",
        "allowed_tools": _BUILT_IN,
        "can_use_tool": _NOT_ALLOWED,
        "setting_sources": "CLAUDE.md and settings files are not read",
        "skills": "import each skill's folder",
    }

    def describe(self, options: Any) -> dict[str, Any]:
        described = differing(options, skip=["debug_stderr"])
        servers = options.mcp_servers
        described["hooks"] = {event: [*map(differing, each)] for event, each in (options.hooks or {}).items()}
        if isinstance(servers, dict):
            described["mcp_servers"] = {name: _server(name, each) for name, each in servers.items()}
        if (options.output_format or {}).get("type") == "json_schema":
            described["output_format"] = Verbatim(options.output_format.get("schema"))
        agents = {
            name: differing(each) | {"model": _model(each.model)} for name, each in (options.agents or {}).items()
        }
        return described | {
            "model": _model(options.model),
            "tools": None if options.tools == [] else Opaque(_BUILT_IN),
            "agents": agents,
        }

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        lead, prompt = into.agent(root), root["system_prompt"]
        lead.text("instructions", [prompt, prompt["append"], prompt["prompt"]])
        if prompt["type"].value == "file":
            into.draft.require_inside(file := Path(prompt["path"].value), prompt["path"])
            lead.document["instructions"] = Given(file).text
            prompt.take(f"{lead.at}/instructions")
        lead.model(root["model"])
        lead.setting("reasoning_effort", root["effort"])
        if root["max_budget_usd"].value:
            lead.document["budget"] = {"cost": root["max_budget_usd"].take(f"{lead.at}/budget/cost")}
        servers = _equip(lead, root)
        members = []
        for name, part in root["agents"].items():
            if {"*", "Agent", "Task", f"Agent({name})", f"Task({name})"} & {*_rules(root["disallowed_tools"])}:
                part.lose("it is in `disallowed_tools`")
            else:
                members.append(_sub_agent(into.agent(part, name), part, lead, servers))
        lead.turns(root["max_turns"])
        lead.output(root["output_format"], converses=bool(members))
        if members:
            delegating(lead, members)


def _equip(agent: AgentTranslation, root: Part) -> dict[str, str]:
    """Adds the tools, with approval for those not allowed beforehand. Gives outside servers' names, by entry."""
    at, mode, servers = f"{agent.at}/tools", root["permission_mode"], {}
    for name, server in root["mcp_servers"].items() if root["mcp_servers"].is_a(dict) else ():
        for own, tool in server["tools"].items() if server["tools"].is_a(dict) else ():
            if _ruled(root["disallowed_tools"], own, at):
                tool.take(at)
            else:
                agent.tool(own, tool)
        if (server["command"] or server["url"]) and (entry := _external(agent, name, server, root)):
            servers[entry] = name
    tools = agent.document.get("tools", {})
    free = mode.value == UNASKED and mode.take(at)
    for name, tool in tools.items():
        allowed = _ruled(root["allowed_tools"], f"mcp__{servers[name]}__*" if name in servers else name, at)
        tool |= {} if free or (allowed and mode.value != "plan") else {"approval": True}
    mode.explain("every call waits for approval" if mode.value == "plan" else _NOT_ALLOWED)
    mark_hooks(root["hooks"], bool(tools))
    for hook in (hook for event in root["hooks"].children() for hook in event):
        hook.lose("it is code, which PACT does not run; see `hooks` and `guardrails`")
    if not all(tool.get("approval") for tool in tools.values()):
        for part in (root["settings"], root["setting_sources"]):
            part.restricts("settings may deny a tool, and PACT does not read them")
    return servers


def _external(agent: AgentTranslation, name: str, server: Part, root: Part) -> str | None:
    prefix, denied = f"mcp__{name}__", _rules(root["disallowed_tools"])
    if offered(name, None, denied) is None:
        server.lose("it is in `disallowed_tools`")
        entry = None
    elif entry := agent.mcp(name, server):
        agent.whole.draft.note(f"the model knows the tools of `{name}` by their own names, without `{prefix}`")
        deny_named(agent.document, name, denied)
        for rule in root["allowed_tools"]:
            if str(rule.value).startswith(prefix) and not rule.value.endswith("__*"):
                rule.explain(f"PACT has one approval for all the tools of `{entry}`; pick among them with `only`")
    for rule in root["disallowed_tools"]:
        if tools_named(name, [str(rule.value)]):
            rule.take(agent.at)
    return entry


def _rules(listed: Part) -> list[str]:
    return [rule.value for rule in listed if rule.is_a(str)]


def _ruled(rules: Iterable[Part], tool: str, to: str) -> bool:
    """Takes the rules that name the tool, or its server."""
    found = [rule for rule in rules if rule.is_a(str) and _names(rule.value, tool)]
    for rule in found:
        rule.take(to)
    return bool(found)


def _names(rule: str, tool: str) -> bool:
    return rule.startswith(("mcp__", "*")) and (fnmatchcase(tool, rule) or tool.startswith(f"{rule}__"))


def _sub_agent(
    agent: AgentTranslation, part: Part, lead: AgentTranslation, servers: dict[str, str]
) -> AgentTranslation:
    agent.text("description", [part["description"]])
    agent.text("instructions", [part["prompt"]])
    if part["model"] or "model" not in lead.document:
        agent.model(part["model"])
    else:
        agent.document["model"] = lead.document["model"]
    agent.setting("reasoning_effort", part["effort"])
    agent.turns(part["maxTurns"])
    at, denied = f"{agent.at}/tools", _rules(part["disallowedTools"])
    asks = {"approval": True} if part["permissionMode"].value == "plan" else {}
    for name, tool in lead.document.get("tools", {}).items():
        known_as = f"mcp__{servers[name]}__*" if name in servers else name
        wanted = not part["tools"] or _ruled(part["tools"], known_as, at)
        if _ruled(part["disallowedTools"], known_as, at):
            continue
        if name in servers:
            only = offered(servers[name], _rules(part["tools"]) if part["tools"] else None, denied)
            wanted, tool = only is not None, tool | {"mcp": tool["mcp"] | ({"only": only} if only else {})}
            if only == []:
                deny_named(agent.document, servers[name], denied)
        if wanted:
            agent.document.setdefault("tools", {})[name] = tool | asks
    part["tools"].explain(_BUILT_IN)
    return agent


def _model(name: str | None) -> Any:
    if name in (None, "inherit"):
        return None
    if name in ("default", "haiku", "opus", "opusplan", "sonnet"):
        return Opaque(f"only Claude Code knows which model `{name}` stands for")
    return {"provider": "anthropic", "name": name}


def _server(name: str, config: dict[str, Any]) -> dict[str, Any]:
    if config.get("type") != "sdk":
        return config
    from mcp import Client

    async def listed() -> Any:
        async with Client(config["instance"]) as client:
            return (await client.list_tools()).tools

    def described(tool: Any) -> dict[str, Any]:
        async def call(arguments: dict[str, Any], _: Any) -> str:
            async with Client(config["instance"]) as client:
                result = await client.call_tool(tool.name, arguments)
            text = "\n".join(each.text for each in result.content if each.type == "text")
            if result.is_error:
                raise ValueError(text)
            return text

        return {
            "description": tool.description,
            "parameters": Verbatim(tool.input_schema),
            "function": handler(None, call),
            "annotations": tool.annotations and tool.annotations.model_dump(exclude_none=True),
        }

    # The caller may have an event loop running, as a notebook does.
    with ThreadPoolExecutor(1) as thread:
        tools = thread.submit(asyncio.run, listed()).result()
    return {"tools": {f"mcp__{name}__{tool.name}": described(tool) for tool in tools}}
