"""`tool_called` and `tool_order`.

A call counts whether or not the tool then succeeded. One that was malformed counts only against a negation,
and there whatever its arguments.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from pact.evals.cases import Case
from pact.evals.check import NEGATION, Check, ColumnKind, Mark, Objection
from pact.evals.matching import includes
from pact.harness.events import Answer, ToolUse
from pact.harness.prompt import READ_SKILL
from pact.ir.document import Names, invalid
from pact.ir.functions import as_text
from pact.ir.json_schema import schema_fault

EXPECTED_TOOLS = "expected_tools"


class Expected(NamedTuple):
    name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments or None)})"


def expected_tools(case: Case) -> list[Expected]:
    """Each entry is a name, names parted by commas, or `{name, arguments}`. Raises ValueError."""
    found = []
    for entry in case.fields.get(EXPECTED_TOOLS, ()):
        if isinstance(entry, str):
            found += [Expected(name.strip(), {}) for name in entry.split(",") if name.strip()]
        elif (
            isinstance(entry, dict)
            and entry.keys() <= {"name", "arguments"}
            and isinstance(entry.get("name"), str)
            and isinstance(entry.get("arguments", {}), dict)
        ):
            found.append(Expected(entry["name"], entry.get("arguments", {})))
        else:
            raise ValueError(f"`{EXPECTED_TOOLS}` holds {as_text(entry)[:80]}")
    return found


class ToolCheck(Check):
    def own(self) -> list[Expected]:
        """What the check itself expects of every case. Without any, each case's `expected_tools` holds."""
        raise NotImplementedError

    def reads_tool_calls(self) -> bool:
        return True

    def wanted(self, case: Case) -> list[Expected]:
        return self.own() or expected_tools(case)

    def uses(self, wanted: list[Expected], answer: Answer) -> list[ToolUse]:
        """Reading a skill counts only where it is asked about."""
        about_skills = any(call.name == READ_SKILL for call in wanted)
        return [use for use in answer.tool_uses if about_skills or use.name != READ_SKILL]

    def meets(self, use: ToolUse, call: Expected, answer: Answer) -> bool:
        if use.name != call.name:
            return False
        if not _is_well_formed(use, answer):
            return self.metric.startswith(NEGATION)
        return includes(call.arguments, use.arguments or {})

    def columns(self) -> Mapping[str, ColumnKind]:
        return {} if self.own() else {EXPECTED_TOOLS: "list"}

    def objection(self, case: Case) -> Objection | None:
        fix = (
            f"name the tool in the check, or give the case `{EXPECTED_TOOLS}`: names, or `{{name, arguments}}`, or `[]`"
        )
        try:
            known = self.wanted(case) or (
                case.fields.get(EXPECTED_TOOLS) == [] and not self.metric.startswith(NEGATION)
            )
        except ValueError as error:
            return Objection(str(error), fix)
        return None if known else Objection(f"`{self.metric}` does not know which tool this case expects", fix)


def _is_well_formed(use: ToolUse, answer: Answer) -> bool:
    schemas = (tool["parameters"] for tool in answer.tools if tool["name"] == use.name)
    return use.arguments is not None and any(not schema_fault(schema, use.arguments) for schema in schemas)


def _calls(answer: Answer) -> str:
    made = (
        f"{Expected(use.name, use.arguments or {})}{'' if _is_well_formed(use, answer) else ' (malformed)'}"
        for use in answer.tool_uses
    )
    return f"it called {', '.join(made)[:400] or 'no tool'}"


class ToolCalled(ToolCheck):
    """Every expected call was made, as often as it is listed; negated, none was. `[]` expects no call at all."""

    name: str | None = None
    arguments: dict[str, Any] = {}
    """The call has at least these."""

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.arguments and not self.name:
            raise invalid("`arguments` are given, and no tool", "add the tool's `name`")
        return self

    def own(self) -> list[Expected]:
        return [Expected(self.name, self.arguments)] if self.name else []

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted = self.wanted(case)
        uses = self.uses(wanted, answer)
        made = [sum(self.meets(use, call, answer) for use in uses) for call in wanted]
        if self.metric.startswith(NEGATION):
            return Mark(any(made), _calls(answer))
        missing = [call for call, times in zip(wanted, made, strict=True) if times < wanted.count(call)]
        if missing or (not wanted and uses):
            return Mark(0, f"expected {', '.join(map(str, missing)) or 'no call'}; {_calls(answer)}")
        return Mark(1)


class ToolOrder(ToolCheck):
    tools: Names = ()
    exact: bool = False
    """Whether no other call may come between or around them."""

    def own(self) -> list[Expected]:
        return [Expected(name, {}) for name in self.tools]

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted = self.wanted(case)
        left = iter(uses := self.uses(wanted, answer))
        in_order = all(any(self.meets(use, call, answer) for use in left) for call in wanted)
        if in_order and (len(wanted) == len(uses) or (wanted and not self.exact)):
            return Mark(1, _calls(answer) if self.metric.startswith(NEGATION) else "")
        return Mark(0, f"expected {' then '.join(map(str, wanted)) or 'no call'}; {_calls(answer)}")
