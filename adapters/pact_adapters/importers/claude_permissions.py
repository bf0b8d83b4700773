"""Claude Code's rules for tools and its hooks, which subagents' files and the Agent SDK's options share."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from pact.exchange.source import Part
from pact_adapters.importers.restrictions import TOOL_PATTERN, deny

UNASKED = "bypassPermissions"
"""The only permission mode in which an MCP server's tools run without a rule that allows them."""
_AT_A_TOOL = ("PreToolUse", "PermissionRequest", "PostToolUse")


def tools_named(server: str, rules: Iterable[str]) -> list[str]:
    """The tools of an MCP server that rules such as `mcp__SERVER__TOOL` name, as patterns. `*` is all of them."""
    named = []
    for rule in (rule.partition("(")[0].strip() for rule in rules):
        servers, _, tool = rule.removeprefix("mcp__").partition("__")
        if rule.startswith(f"mcp__{server}__"):
            named.append(rule.removeprefix(f"mcp__{server}__"))
        elif rule in ("*", f"mcp__{server}") or (rule.startswith("mcp__") and fnmatchcase(server, servers)):
            named.append(tool or "*")
    return [tool for tool in named if TOOL_PATTERN.fullmatch(tool)]


def offered(server: str, allowed: Iterable[str] | None, denied: Iterable[str]) -> list[str] | None:
    """The `only` of an MCP server, which is empty for all its tools. None where the rules leave the agent none."""
    wanted, refused = ["*"] if allowed is None else tools_named(server, allowed), tools_named(server, denied)
    if "*" in wanted and "*" not in refused:
        return []
    return [tool for tool in wanted if "*" not in tool and not any(fnmatchcase(tool, each) for each in refused)] or None


def deny_named(agent: dict[str, Any], server: str, denied: Iterable[str]) -> None:
    """Stops the calls of a server's denied tools, where all its tools are on offer."""
    for tool in tools_named(server, denied):
        deny(agent, tool)


def mark_hooks(hooks: Part, has_tools: bool) -> None:
    """Marks those that could stop a prompt, or a call of an MCP server's tool. Claude Code's own are not offered."""
    for event, listed in hooks.items() if hooks.is_a(dict) else ():
        for hook in listed.children():
            only_built_in = re.fullmatch(r"[A-Z]\w*(\|[A-Z]\w*)*", str(hook["matcher"].value or ""))
            if event == "UserPromptSubmit" or (event in _AT_A_TOOL and has_tools and not only_built_in):
                hook.restricts("this hook can stop the agent, and PACT does not run it")
