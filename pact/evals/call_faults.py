"""Why the calls that were made are not those that were expected: each fault as a cause to count, and in words."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pact.evals.check import Cause
from pact.evals.matching import ANY_OF, ValueRules, is_pattern, unmet
from pact.harness.events import ToolUse
from pact.ir.functions import as_text
from pact.ir.json_schema import schema_fault

_OF_EACH_ARGUMENT = ("$schema", "$defs", "definitions", "properties", "patternProperties", "additionalProperties")
"""The keywords of a tool's schema that say something of one argument, whatever the others are."""


class CallFault(NamedTuple):
    """One cause of a failed mark, with what a person or an optimiser needs to know of it."""

    cause: Cause
    text: str = ""


def argument_faults(
    use: ToolUse, wanted: Mapping[str, Any], schema: dict[str, Any] | None, exact: bool, rules: ValueRules
) -> Iterator[CallFault]:
    """What keeps a call of the right tool from being the wanted one. `schema` is None for a tool not on offer."""
    if use.arguments is None or schema is None:
        why = "it was not on offer" if schema is None else "its arguments are no JSON object"
        yield CallFault(Cause("malformed", use.name), f"`{use.name}` was called, and {why}")
        return
    given = use.arguments
    wrong = {name: _mismatch(name, wanted[name], given) for name in unmet(wanted, given, rules)}
    wrong |= {name: f"`{name}` should be left out" for name in given if exact and name not in wanted}
    yield from (CallFault(Cause("wrong_argument", use.name, name), text) for name, text in wrong.items())
    if fault := schema_fault(schema, given):
        broken = dict(_broken_arguments(schema, given))
        for name in (name for name in broken if name not in wrong):
            yield CallFault(Cause("malformed", use.name, name), broken[name])
        if not broken:
            yield CallFault(Cause("malformed", use.name), f"the arguments break the tool's schema at {fault}")


def _mismatch(name: str, wanted: Any, given: Mapping[str, Any]) -> str:
    if name not in given:
        return f"`{name}` is missing"
    choices = wanted[ANY_OF] if is_pattern(wanted) else [wanted]
    return f"`{name}` should be {' or '.join(map(_shown, choices))[:200]}, not {_shown(given[name])}"


def _shown(value: Any) -> str:
    return as_text([value])[1:-1][:100]


def _broken_arguments(schema: dict[str, Any], given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((name, f"`{name}` is required") for name in schema.get("required", ()) if name not in given)
    of_each = {keyword: schema[keyword] for keyword in _OF_EACH_ARGUMENT if keyword in schema}
    for name, value in given.items():
        if fault := schema_fault(of_each, {name: value}):
            yield name, f"`{name}` breaks the tool's schema at {fault}"
