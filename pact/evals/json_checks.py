"""`json_schema` and `json_field`."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from pact.evals.cases import Case
from pact.evals.check import NEGATION, Check, Mark, Objection, quoted
from pact.evals.matching import same
from pact.harness.events import Answer
from pact.ir.expressions import look_up
from pact.ir.functions import as_text
from pact.ir.json_schema import Schema, json_in, schema_fault, unfenced

NOT_JSON = "the answer is not JSON"
_MISSING = object()


class JsonSchema(Check):
    """The answer is JSON that keeps a schema."""

    model_config = {"serialize_by_alias": True}

    shape: Schema = Field({}, alias="schema")
    """The schema that the answer must keep. By default, any JSON passes."""

    @cached_property
    def _has_patterns(self) -> bool:
        return '"pattern' in json.dumps(self.shape)

    def needs_isolation(self, case: Case) -> bool:
        return self._has_patterns

    def mark(self, case: Case, answer: Answer) -> Mark:
        try:
            value = json_in(answer.text)
        except ValueError:
            return Mark(0, NOT_JSON)
        fault = schema_fault(self.shape, value)
        return Mark(0, fault) if fault else Mark(1)


def exact_json_in(text: str) -> Any:
    """As `json_in`, but without rounding a whole number of over 64 bits, such as a SIM card's."""
    json_in(text)
    return json.loads(unfenced(text))


def shown_value(value: Any) -> str:
    return "missing" if value is _MISSING else "null" if value is None else quoted(as_text(value))


class JsonField(Check):
    """The answer is JSON, and has the expected value at a path."""

    version = 2

    path: str = Field("$", min_length=1)
    """Where the value is: keys and list positions joined by dots, like `items.0.sku`. By default, the whole answer."""
    value: Any = None
    """The expected value. By default, what `expected` has at `path` if it is a JSON object or list, and otherwise
    `expected` itself."""

    def default_id(self) -> str:
        return path if (path := ".".join(self._keys())) and not self.metric.startswith(NEGATION) else self.metric

    def objection(self, case: Case) -> Objection | None:
        if self._wanted(case) in (_MISSING, ""):
            return Objection(
                f"`json_field` has nothing to expect at `{self.path}`", "fill in `expected`, or give a `value`"
            )
        return None

    def prepare(self, root: Path) -> Any:
        """Tells `value: null`, which expects a null, from no `value`, since the two have the same JSON."""
        return "value" in self.model_fields_set

    def mark(self, case: Case, answer: Answer) -> Mark:
        try:
            got = look_up(exact_json_in(answer.text), self._keys(), _MISSING)
        except ValueError:
            return Mark(0, NOT_JSON, moot=True)
        if same(wanted := self._wanted(case), got) and got is not _MISSING:
            return Mark(1)
        return Mark(0, f"`{self.path}` is {shown_value(got)}, not {shown_value(wanted)}", moot=got in (None, _MISSING))

    def _keys(self) -> list[str]:
        return [] if self.path == "$" else self.path.removeprefix("$.").split(".")

    def _wanted(self, case: Case) -> Any:
        if "value" in self.model_fields_set:
            return self.value
        try:
            whole = exact_json_in(case.expected)
        except ValueError:
            return case.expected
        return look_up(whole, self._keys(), _MISSING) if isinstance(whole, dict | list) else case.expected
