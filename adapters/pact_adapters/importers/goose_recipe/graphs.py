"""The graphs for what a recipe has besides one loop of turns: sub-recipes, and retries."""

from collections.abc import Mapping, Sequence
from typing import Any

from pact.ir.profile import built_in_profile

ON_FAILURE = "on-failure"
STARTED = "It has started. Its report follows."
SHELL = ["sh", "-c"]


def delegation(members: Mapping[str, str]) -> dict[str, Any]:
    """The graph of a recipe with sub-recipes. `members` are by the tool that the model calls for each."""
    calls = "[call for call in think.tool_calls if recipes contains call.name && call.arguments.input != null]"
    return {
        "description": "The model calls tools until it answers. A call of one of `recipes` is a member's to answer.",
        "vars": {"recipes": dict(members), "calls": [], "reports": ""},
        "start": "think",
        "nodes": {
            "think": {
                "prompt": "{{ reports }}",
                "answers": True,
                "set": {"calls": calls, "reports": "''"},
                "next": [{"to": "act", "when": "think.tool_calls"}],
            },
            "act": {"kind": "tools", "next": [{"to": "work", "when": "calls"}, {"to": "think"}]},
            "work": {
                "each": "calls",
                "agent": "{{ recipes[item.name] }}",
                "prompt": "{{ item.arguments.input }}",
                "set": {"reports": "join([calls[n].name + ' reports: ' + work.texts[n] for n in range(len(calls))])"},
                "next": "think",
            },
        },
    }


def delegating_tool(description: str, schema: dict[str, Any] | None) -> dict[str, Any]:
    fields = {"input": schema or {"type": "string", "description": "What it is to work on."}}
    parameters = {"type": "object", "properties": fields, "required": ["input"]}
    return {"description": description, "parameters": parameters, "canned": STARTED}


def retrying(checks: Sequence[str], on_failure: bool, retries: int) -> dict[str, Any]:
    """The loop of a recipe with `retry`. `checks` are tools, and one that fails the last attempt fails the trial."""
    again = ON_FAILURE if on_failure else "attempt"
    attempt = {"agent": "self", "context": "case", "answers": True, "set": {"tries": "tries + 1"}, "next": checks[0]}
    nodes: dict[str, Any] = {"attempt": attempt}
    for check, following in zip(checks, (*checks[1:], "end"), strict=True):
        edges = [{"to": following, "when": f"!{check}.failed"}, {"to": again, "when": "tries <= retries"}]
        nodes[check] = {"ref": check, "next": edges}
    return {
        "description": "The agent starts afresh until all checks succeed.",
        "vars": {"retries": retries, "tries": 0},
        "max_steps": max(retrying_steps(len(checks), retries), built_in_profile().max_steps or 0),
        "start": "attempt",
        "nodes": nodes | ({ON_FAILURE: {"ref": ON_FAILURE, "next": "attempt"}} if on_failure else {}),
        "output": "{{ attempt.text }}",
    }


def retrying_steps(checks: int, retries: int) -> int:
    return (retries + 1) * (checks + 2)
