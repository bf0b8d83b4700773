"""`tool_called` and `tool_order`.

A call counts whether or not the tool then succeeded. One that was malformed counts only against a negation,
and there whatever its arguments.
"""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from pact.evals.call_faults import CallFault, argument_faults
from pact.evals.cases import Case
from pact.evals.check import NEGATION, Cause, Check, ColumnKind, Mark, Objection
from pact.evals.matching import ANY_OF, OPTIONAL, ValueRules, is_optional, is_pattern, paired, unmet
from pact.harness.events import Answer, ToolUse
from pact.harness.memory import memory_tools
from pact.harness.prompt import READ_SKILL
from pact.harness.written_calls import begins_as_call, ends_as_call
from pact.ir.document import Names, invalid
from pact.ir.functions import as_text
from pact.ir.json_schema import schema_fault
from pact.ir.resources import Memory

EXPECTED_TOOLS = "expected_tools"
_MOST_DETAILS = 8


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
            _require_arguments(entry.get("arguments", {}))
            found.append(ExpectedCall(entry["name"], entry.get("arguments", {})))
        else:
            raise ValueError(f"`{EXPECTED_TOOLS}` holds {as_text(entry)[:80]}")
    return found


def _require_patterns(value: Any, is_field: bool = False) -> None:
    """Raises ValueError for a misspelt or misplaced `$any_of` or `$optional`, which no call could meet."""
    if is_pattern(value):
        choices, optional = value.get(ANY_OF, [None] if is_optional(value) else []), value.get(OPTIONAL, False)
        if value.keys() - {ANY_OF, OPTIONAL} or not (isinstance(choices, list) and choices and type(optional) is bool):
            raise ValueError(f"{as_text(value)[:80]} is not of the form `{{{ANY_OF}: [A, B], {OPTIONAL}: true}}`")
        if optional and not is_field:
            raise ValueError(f"`{OPTIONAL}` belongs in the value of an argument or a field")
        _require_patterns(choices)
    elif isinstance(value, dict):
        for name, each in value.items():
            if name.startswith("$") and (close := get_close_matches(name.lower(), (ANY_OF, OPTIONAL), 1, 0.8)):
                raise ValueError(f"`{name}` looks like a misspelt `{close[0]}`")
            _require_patterns(each, is_field=True)
    elif isinstance(value, list):
        for each in value:
            _require_patterns(each)


def _require_arguments(arguments: dict[str, Any]) -> None:
    if is_pattern(arguments):
        raise ValueError(f"`{ANY_OF}` and `{OPTIONAL}` stand for one argument's value, and not for all `arguments`")
    _require_patterns(arguments)


class ToolCheck(Check):
    """Compares the calls that were made with those that are expected."""

    version = 4

    allow_other_calls: bool | None = None
    """Whether calls besides the expected ones may be made. By default they may where the check names its tools, and not
    where it reads `expected_tools`. A malformed or failed try that is repeated does not count, and nor do `read_skill`
    and a memory's tools."""
    exact: bool = False
    """Whether every call that is not expected fails the case, even a second try."""
    ignore_characters: str = ""
    """Characters that do not count where text in an argument is compared."""
    exact_numbers: bool = False
    """Whether a number must be written as the expected one is: `2.0` is then not `2`."""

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
        uses = self._counted(wanted, answer)
        if not self._allows_others(wanted) and len(self.pairs(wanted, uses, answer)) < len(uses):
            return self.failed(f"only {', '.join(map(str, wanted))}" if wanted else "no call", wanted, answer)
        if not wanted and (fault := _why_no_answer(answer)):
            return Mark(0, f"expected an answer and no call; {fault}", causes=(Cause("malformed"),))
        return Mark(1, _calls(answer) if self.metric.startswith(NEGATION) else "")

    def failed(self, expected: str, wanted: list[ExpectedCall], answer: Answer) -> Mark:
        """The mark of an answer that falls short, with its causes. If the calls have no fault, their order has."""
        faults = list(self._faults(wanted, answer)) or [CallFault(Cause("wrong_order"))]
        details = list(dict.fromkeys(fault.text for fault in faults if fault.text))[:_MOST_DETAILS]
        causes = tuple(dict.fromkeys(fault.cause for fault in faults))
        return Mark(0, "; ".join([f"expected {expected}", _calls(answer), *details]), causes=causes)

    def _rules(self) -> ValueRules:
        return ValueRules(self.ignore_characters, self.exact_numbers)

    def _allows_others(self, wanted: list[ExpectedCall]) -> bool:
        by_default = bool(self.own()) or self.metric.startswith(NEGATION)
        allowed = by_default if self.allow_other_calls is None else self.allow_other_calls
        return allowed and bool(wanted) and not self.exact

    def _counted(self, wanted: list[ExpectedCall], answer: Answer) -> list[ToolUse]:
        """The calls that may be one too many. Unless it is exact, a try that came to nothing is none."""
        uses = self.uses(wanted, answer)
        if self.exact:
            return uses
        return [use for at, use in enumerate(uses) if not _is_retried(use, uses[at + 1 :], answer)]

    def _faults(self, wanted: list[ExpectedCall], answer: Answer) -> Iterator[CallFault]:
        """Holds each expected call that was not made against the spare call that comes closest to it."""
        uses = self._counted(wanted, answer)
        pairs = self.pairs(wanted, uses, answer)
        missing = {at: call for at, call in enumerate(wanted) if at not in pairs.values()}
        spare = {at: use for at, use in enumerate(uses) if at not in pairs}
        near = [
            (list(self._argument_faults(use, call, answer)), one, other)
            for one, call in missing.items()
            for other, use in spare.items()
            if use.name == call.name
        ]
        for faults, one, other in sorted(near, key=lambda each: len(each[0])):
            if one in missing and other in spare:
                del missing[one], spare[other]
                yield from faults
        others = list(spare.values())
        for at, call in enumerate(missing.values()):
            yield CallFault(Cause("wrong_tool" if at < len(others) else "no_call", call.name))
        if not self._allows_others(wanted):
            yield from (CallFault(Cause("surplus_call", use.name)) for use in others[len(missing) :])

    def _argument_faults(self, use: ToolUse, call: ExpectedCall, answer: Answer) -> Iterator[CallFault]:
        schema = next((tool["parameters"] for tool in answer.tools if tool["name"] == use.name), None)
        return argument_faults(use, call.arguments, schema, self.has_exact_arguments(), self._rules())

    def has_exact_arguments(self) -> bool:
        """Whether a call may have no argument that is not listed."""
        return False

    def pairs(self, wanted: list[ExpectedCall], uses: list[ToolUse], answer: Answer) -> dict[int, int]:
        """The number of the expected call that each call stands for."""
        return paired(len(wanted), len(uses), lambda call, use: self.meets(uses[use], wanted[call], answer))

    def meets(self, use: ToolUse, call: ExpectedCall, answer: Answer) -> bool:
        if use.name != call.name:
            return False
        if not _is_well_formed(use, answer):
            return self.metric.startswith(NEGATION)
        given = use.arguments or {}
        has_more = self.has_exact_arguments() and not given.keys() <= call.arguments.keys()
        return not has_more and not unmet(call.arguments, given, self._rules())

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


def _why_no_answer(answer: Answer) -> str | None:
    """Why a reply without a call does not show that the model chose words over one."""
    if not answer.text.strip():
        return "it gave neither"
    if begins_as_call(answer.text) or ends_as_call(answer.text, {tool["name"]: tool for tool in answer.tools}):
        return "it tried to write a call"
    return "it was cut off at a token limit, and a call might have followed" if "cut-off" in answer.flags else None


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
    """The tool that every case must call. By default, each case's `expected_tools` say which."""
    arguments: dict[str, Any] = {}
    """Arguments that the call of `name` must have at least. A value may be `{$any_of: [A, B], $optional: true}`."""
    exact: bool = False
    """Whether any other call, a second try, or an argument that is not listed fails the case."""

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.arguments and not self.name:
            raise invalid("`arguments` are given, and no tool", "add the tool's `name`")
        if self.exact and self.metric.startswith(NEGATION):
            raise invalid(f"`{self.metric}` forbids a call whatever else it has", "remove `exact`")
        try:
            _require_arguments(self.arguments)
        except ValueError as error:
            raise invalid(str(error), f"write a value, or `{{{ANY_OF}: [A, B], {OPTIONAL}: true}}`") from None
        return self

    def own(self) -> list[ExpectedCall]:
        return [ExpectedCall(self.name, self.arguments)] if self.name else []

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted = self.wanted(case)
        pairs = self.pairs(wanted, self.uses(wanted, answer), answer)
        if self.metric.startswith(NEGATION):
            forbidden = dict.fromkeys(Cause("surplus_call", wanted[at].name) for at in sorted(pairs.values()))
            return Mark(bool(pairs), _calls(answer), causes=tuple(forbidden))
        if missing := [call for at, call in enumerate(wanted) if at not in pairs.values()]:
            return self.failed(", ".join(map(str, missing)), wanted, answer)
        return self.unless_surplus(wanted, answer)

    def has_exact_arguments(self) -> bool:
        return self.exact


class ToolOrder(ToolCheck):
    """The expected calls were made in the order in which they are listed."""

    tools: Names = ()
    """The tools that every case must call, in order. By default, each case's `expected_tools`."""
    exact: bool = False
    """Whether any other call between or around the expected ones fails the case, even a second try."""

    def own(self) -> list[ExpectedCall]:
        return [ExpectedCall(name, {}) for name in self.tools]

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted = self.wanted(case)
        left = iter(self.uses(wanted, answer))
        if all(any(self.meets(use, call, answer) for use in left) for call in wanted):
            return self.unless_surplus(wanted, answer)
        return self.failed(" then ".join(map(str, wanted)), wanted, answer)
