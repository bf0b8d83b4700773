"""`tool_called` and `tool_order`.

A call counts whether or not the tool then succeeded. One that was malformed counts only against a negation,
and there whatever its arguments.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from pact.evals.cases import Case
from pact.evals.check import NEGATION, Check, ColumnKind, Mark, Objection
from pact.evals.matching import includes, paired
from pact.harness.events import Answer, ToolUse
from pact.harness.memory import memory_tools
from pact.harness.prompt import READ_SKILL
from pact.ir.document import Names, invalid
from pact.ir.functions import as_text
from pact.ir.json_schema import schema_fault
from pact.ir.resources import Memory

EXPECTED_TOOLS = "expected_tools"


class ExpectedCall(NamedTuple):
    """A tool call that should be made, with the arguments that it must have at least."""

    name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.name}({as_text(self.arguments or None)})"


def expected_tools(case: Case) -> list[ExpectedCall]:
    """A case's expected calls. Each is a name, names parted by commas, or `{name, arguments}`. Raises ValueError."""
    found = []
    for entry in case.fields.get(EXPECTED_TOOLS, ()):
        if isinstance(entry, str):
            found += [ExpectedCall(name.strip(), {}) for name in entry.split(",") if name.strip()]
        elif (
            isinstance(entry, dict)
            and entry.keys() <= {"name", "arguments"}
            and isinstance(entry.get("name"), str)
            and isinstance(entry.get("arguments", {}), dict)
        ):
            found.append(ExpectedCall(entry["name"], entry.get("arguments", {})))
        else:
            raise ValueError(f"`{EXPECTED_TOOLS}` holds {as_text(entry)[:80]}")
    return found


class ToolCheck(Check):
    """Compares the calls that were made with those that are expected."""

    version = 2

    allow_other_calls: bool | None = None
    """By default they are allowed where the check names its tools, and not where a case lists all that it expects."""
    exact: bool = False

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.allow_other_calls and self.exact:
            raise invalid("`exact` allows no other call, and `allow_other_calls` does", "remove one of them")
        if self.allow_other_calls is not None and self.metric.startswith(NEGATION):
            raise invalid(f"`{self.metric}` forbids only the calls that it is given", "remove `allow_other_calls`")
        return self

    def own(self) -> list[ExpectedCall]:
        """What the check itself expects of every case. Without any, each case's `expected_tools` holds."""
        raise NotImplementedError

    def reads_tool_calls(self) -> bool:
        return True

    def wanted(self, case: Case) -> list[ExpectedCall]:
        return self.own() or expected_tools(case)

    def uses(self, wanted: list[ExpectedCall], answer: Answer) -> list[ToolUse]:
        """The calls that count. Reading a skill and keeping notes stay inside the trial, and count only if expected."""
        unasked = _inner_tools(answer) - {call.name for call in wanted}
        return [use for use in answer.tool_uses if use.name not in unasked]

    def unless_surplus(self, wanted: list[ExpectedCall], answer: Answer) -> Mark:
        """The mark of an answer that has made every expected call."""
        negated, uses = self.metric.startswith(NEGATION), self.uses(wanted, answer)
        allowed = bool(self.own() or negated) if self.allow_other_calls is None else self.allow_other_calls
        if self.exact or not wanted:
            has_surplus = len(uses) > len(wanted)
        else:
            has_surplus = not allowed and self._has_surplus(wanted, uses, answer)
        if not has_surplus:
            return Mark(1, _calls(answer) if negated else "")
        expected = f"only {', '.join(map(str, wanted))}" if wanted else "no call"
        return Mark(0, f"expected {expected}; {_calls(answer)}")

    def _has_surplus(self, wanted: list[ExpectedCall], uses: list[ToolUse], answer: Answer) -> bool:
        """Whether a call was made that is not expected. A try that came to nothing, and was made again, is none."""
        kept = [use for at, use in enumerate(uses) if not _is_retried(use, uses[at + 1 :], answer)]
        return len(self.pairs(wanted, kept, answer)) < len(kept)

    def pairs(self, wanted: list[ExpectedCall], uses: list[ToolUse], answer: Answer) -> dict[int, int]:
        """The number of the expected call that each call stands for."""
        return paired(len(wanted), len(uses), lambda call, use: self.meets(uses[use], wanted[call], answer))

    def meets(self, use: ToolUse, call: ExpectedCall, answer: Answer) -> bool:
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


def _is_retried(use: ToolUse, later: list[ToolUse], answer: Answer) -> bool:
    """Whether it was malformed and its tool was called again, or it failed and was repeated as it was."""
    again = [each.arguments for each in later if each.name == use.name]
    return bool(again) and (not _is_well_formed(use, answer) or (use.failed and use.arguments in again))


def _inner_tools(answer: Answer) -> set[str]:
    """The tools on offer that the harness itself provides."""
    notebooks = {tool["name"].rpartition("_")[0]: Memory() for tool in answer.tools}
    ours = memory_tools(notebooks)
    return {READ_SKILL} | {
        tool["name"]
        for tool in answer.tools
        if (own := ours.get(tool["name"])) and tool.get("description", "").startswith(own["description"])
    }


def _calls(answer: Answer) -> str:
    made = (
        f"{ExpectedCall(use.name, use.arguments or {})}{'' if _is_well_formed(use, answer) else ' (malformed)'}"
        for use in answer.tool_uses
    )
    return f"it called {', '.join(made)[:400] or 'no tool'}"


class ToolCalled(ToolCheck):
    """Each expected call was made, by a call of its own; negated, none was. `[]` expects no call at all."""

    name: str | None = None
    arguments: dict[str, Any] = {}
    """The call has at least these."""
    exact: bool = False
    """Whether no other call may be made, and no other argument given."""

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.arguments and not self.name:
            raise invalid("`arguments` are given, and no tool", "add the tool's `name`")
        if self.exact and self.metric.startswith(NEGATION):
            raise invalid(f"`{self.metric}` forbids a call whatever else it has", "remove `exact`")
        return self

    def own(self) -> list[ExpectedCall]:
        return [ExpectedCall(self.name, self.arguments)] if self.name else []

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted = self.wanted(case)
        pairs = self.pairs(wanted, self.uses(wanted, answer), answer)
        if self.metric.startswith(NEGATION):
            return Mark(bool(pairs), _calls(answer))
        if missing := [call for at, call in enumerate(wanted) if at not in pairs.values()]:
            return Mark(0, f"expected {', '.join(map(str, missing))}; {_calls(answer)}")
        return self.unless_surplus(wanted, answer)

    def meets(self, use: ToolUse, call: ExpectedCall, answer: Answer) -> bool:
        has_more = self.exact and not (use.arguments or {}).keys() <= call.arguments.keys()
        return super().meets(use, call, answer) and not has_more


class ToolOrder(ToolCheck):
    """The expected calls were made in the order in which they are listed."""

    tools: Names = ()
    exact: bool = False
    """Whether no other call may come between or around them."""

    def own(self) -> list[ExpectedCall]:
        return [ExpectedCall(name, {}) for name in self.tools]

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted = self.wanted(case)
        left = iter(self.uses(wanted, answer))
        if all(any(self.meets(use, call, answer) for use in left) for call in wanted):
            return self.unless_surplus(wanted, answer)
        return Mark(0, f"expected {' then '.join(map(str, wanted))}; {_calls(answer)}")
