"""What every format's permissions and guardrails have in common: denying a tool, and telling one by its name."""

import re
from collections.abc import Collection
from typing import Any

from pact.exchange.source import Part
from pact.ir.document import is_extension
from pact.portable import unused

NOT_ENFORCED = "PACT has nothing that does the same"
TOOL_PATTERN = re.compile(r"[\w.*-]+", re.ASCII)
"""A tool's name, in which `*` stands for any text."""
_RESTRICTING = re.compile(
    r"guard|permi(ss|t)|approv|confirm|(?<!retry.)(?<!retry)polic[iy]|safe|secur|sandbox|moderat|redact|pii|prohibit|forbid|den(y|ied)"
    r"|block(ed|list)|(dis)?allow(ed|.?list)|restrict|human",
    re.IGNORECASE,
)


def names_a_restriction(name: str) -> bool:
    """Whether a field, class or node of this name limits what an agent may do."""
    return bool(_RESTRICTING.search(name))


def mark_restrictions(*holders: Part, read: Collection[str] = ()) -> None:
    """Marks those fields of each map that are named like a restriction, but for the ones that the caller reads."""
    for holder in holders:
        for name, part in holder.items() if holder.is_a(dict) else ():
            if names_a_restriction(name) and not is_extension(name) and name not in read:
                part.restricts(NOT_ENFORCED)


def deny(agent: dict[str, Any], pattern: str) -> str:
    """Gives the agent a guardrail that stops each call of the tools of a `TOOL_PATTERN`. Returns its name."""
    expression = pattern.replace(".", "[.]").replace("*", ".*")
    when = f"match(tool, '^{expression}$') != null" if "*" in pattern else f"tool == '{pattern}'"
    guardrails, guardrail = agent.setdefault("guardrails", {}), {"at": "tool_call", "when": when}
    same = (name for name, each in guardrails.items() if each == guardrail)
    name = next(same, None) or unused(f"deny-{pattern.replace('*', 'any')}", guardrails)
    guardrails[name] = guardrail
    return str(name)


def denied_by(guardrail: Part) -> str | None:
    """The tool whose calls a guardrail stops, where that is all it does."""
    found = re.fullmatch(r"tool == '([\w.-]+)'", guardrail["when"].value or "")
    return found[1] if found and guardrail.value == {"at": "tool_call", "when": found[0]} else None
