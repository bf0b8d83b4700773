"""An OSSA manifest's `autonomy`: which actions are allowed, which are blocked, and which wait for approval."""

from typing import Any

from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact_adapters.importers.manifest_fields import one_or_many
from pact_adapters.importers.restrictions import TOOL_PATTERN, deny, mark_restrictions

ASKING_LEVELS = ("supervised", "assisted")
"""At these, every tool waits for approval, unless `approval_required` says which."""
_NO_TOOL = "no tool has this name, so PACT cannot tell which calls are meant"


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
