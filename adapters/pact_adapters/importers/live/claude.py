"""The Claude Agent SDK's `ClaudeAgentOptions`."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pact.exchange.source import Part
from pact_adapters.importers.live.calling import handler
from pact_adapters.importers.live.describing import Opaque, Verbatim, differing
from pact_adapters.importers.live.importer import ObjectImporter
from pact_adapters.importers.live.teams import NO_SCHEMA, delegating
from pact_adapters.importers.live.translating import Agent, Translation

_BUILT_IN = "Claude Code's own tools, such as `Read` and `Bash`, are not offered"


class ClaudeOptions(ObjectImporter):
    classes = ("claude_agent_sdk.ClaudeAgentOptions",)
    reasons = {
        "preset": "Claude Code's own prompt or tools are not part of the object",
        "allowed_tools": _BUILT_IN,
        "can_use_tool": "a tool that is not in `allowed_tools` waits for approval",
        "hooks": "the agent runs without it; see `hooks` and `guardrails`",
        "setting_sources": "CLAUDE.md and settings files are not read",
        "skills": "import each skill's folder",
    }

    def describe(self, options: Any) -> dict[str, Any]:
        described = differing(options, skip=["debug_stderr"])
        prompt, servers = options.system_prompt, options.mcp_servers
        if isinstance(prompt, dict) and prompt.get("type") == "file":
            described["system_prompt"] = Path(prompt["path"]).read_text("utf-8-sig")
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

    def fill(self, root: Part, into: Translation) -> None:
        lead, prompt = into.agent(root), root["system_prompt"]
        lead.text("instructions", [prompt, prompt["append"], prompt["prompt"]])
        lead.model(root["model"])
        lead.setting("reasoning_effort", root["effort"])
        if root["max_budget_usd"].value:
            lead.document["budget"] = {"cost": root["max_budget_usd"].take(f"{lead.at}/budget/cost")}
        _equip(lead, root)
        members = [_sub_agent(into.agent(part, name), part, lead) for name, part in root["agents"].items()]
        lead.turns(root["max_turns"])
        if members:
            root["output_format"].lose(NO_SCHEMA)
            delegating(lead, members)
        else:
            lead.output(root["output_format"])


def _equip(agent: Agent, root: Part) -> None:
    """What the options do not allow beforehand waits for approval, as it does in Claude Code."""
    at, mode = f"{agent.at}/tools", root["permission_mode"]
    for name, server in root["mcp_servers"].items() if root["mcp_servers"].is_a(dict) else ():
        for own, tool in server["tools"].items() if server["tools"].is_a(dict) else ():
            if _ruled(root["disallowed_tools"], own, at):
                tool.take(at)
            else:
                agent.tool(own, tool)
        if server["command"] or server["url"]:
            _external(agent, name, server, root)
    free = mode.value == "bypassPermissions" and mode.take(at)
    for name, tool in agent.document.get("tools", {}).items():
        allowed = _ruled(root["allowed_tools"], f"mcp__{name}__*" if "mcp" in tool else name, at)
        tool |= {} if allowed or free else {"approval": True}


def _external(agent: Agent, name: str, server: Part, root: Part) -> None:
    prefix = f"mcp__{name}__"
    if _ruled(root["disallowed_tools"], f"{prefix}*", f"{agent.at}/tools"):
        server.lose("it is in `disallowed_tools`")
    elif entry := agent.mcp(name, server):
        agent.whole.draft.note(f"the model knows the tools of `{name}` by their own names, without `{prefix}`")
        if any(str(rule.value).startswith(prefix) for rule in root["disallowed_tools"]):
            agent.document["tools"][entry]["approval"] = True
        for rule in (*root["allowed_tools"], *root["disallowed_tools"]):
            if str(rule.value).startswith(prefix) and not rule.value.endswith("*"):
                rule.explain(f"PACT has one approval for all the tools of `{entry}`; pick among them with `only`")


def _ruled(rules: Iterable[Part], tool: str, to: str) -> bool:
    """Takes the rules that name the tool, or its server."""
    found = [rule for rule in rules if rule.is_a(str) and _names(rule.value, tool)]
    for rule in found:
        rule.take(to)
    return bool(found)


def _names(rule: str, tool: str) -> bool:
    return rule.startswith("mcp__") and (fnmatchcase(tool, rule) or tool.startswith(f"{rule}__"))


def _sub_agent(agent: Agent, part: Part, lead: Agent) -> Agent:
    agent.text("description", [part["description"]])
    agent.text("instructions", [part["prompt"]])
    if part["model"] or "model" not in lead.document:
        agent.model(part["model"])
    else:
        agent.document["model"] = lead.document["model"]
    agent.setting("reasoning_effort", part["effort"])
    agent.turns(part["maxTurns"])
    at = f"{agent.at}/tools"
    for name, tool in lead.document.get("tools", {}).items():
        known_as = f"mcp__{name}__*" if "mcp" in tool else name
        wanted = not part["tools"] or _ruled(part["tools"], known_as, at)
        if wanted and not _ruled(part["disallowedTools"], known_as, at):
            agent.document.setdefault("tools", {})[name] = tool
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
