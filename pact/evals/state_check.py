"""`final_state`: whether a trial left its environment as the case expects."""

import unicodedata
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from math import isclose
from typing import Any

import orjson
from pydantic import JsonValue, ValidationError

from pact.evals.cases import FIRST_STATE, Case
from pact.evals.check import Check, ColumnKind, Mark, NoMark, Objection
from pact.harness.events import Answer
from pact.harness.states import ABSENT, Change, Difference, StatePath, changed, differences
from pact.ir.document import Document, Names

EXPECTED_STATE = "expected_state"
REFERENCE_CALLS = "reference_calls"
_PATHS_NAMED = 8
_VALUE_LENGTH = 120

References = Mapping[str, list[Change]]
"""By the key of each case that has `reference_calls`: how the state that they leave differs from the case's."""


class ReferenceCall(Document):
    """One of the calls that do a case's task rightly."""

    name: str
    arguments: dict[str, JsonValue] = {}


def reference_calls(case: Case) -> list[ReferenceCall]:
    """Raises `ValidationError`."""
    written = case.fields[REFERENCE_CALLS]
    return [*map(ReferenceCall.model_validate, written if isinstance(written, list) else [written])]


def with_expected_state(case: Case, references: References) -> Case:
    """The case, with the state that its `reference_calls` lead to."""
    if case.key not in references:
        return case
    expected = changed(case.fields.get(FIRST_STATE), references[case.key])
    return case._replace(fields=case.fields | {EXPECTED_STATE: expected})


class FinalState(Check):
    """The environment's whole `state()` at the end equals `expected_state`, or what `reference_calls` lead to."""

    version = 2

    ignore: Names = ()
    """Paths that may hold anything, like `orders.*.updated_at`. A `*` stands for any one key or position."""
    unordered: Names = ()
    """Paths of lists whose order does not count."""

    def columns(self) -> Mapping[str, ColumnKind]:
        return {EXPECTED_STATE: "data", REFERENCE_CALLS: "json"}

    def objection(self, case: Case) -> Objection | None:
        if EXPECTED_STATE in case.fields and REFERENCE_CALLS in case.fields:
            return Objection(f"the case has both `{EXPECTED_STATE}` and `{REFERENCE_CALLS}`", "keep one of them")
        if EXPECTED_STATE in case.fields:
            return None
        if REFERENCE_CALLS not in case.fields:
            cause = f"`final_state` needs `{EXPECTED_STATE}` or `{REFERENCE_CALLS}`, and the case has neither"
            return Objection(cause, f"add one; `{REFERENCE_CALLS}: []` says that nothing may change")
        try:
            reference_calls(case)
        except ValidationError:
            return Objection(f"cannot read `{REFERENCE_CALLS}`", "list them as `{name: METHOD, arguments: {…}}`")
        return None

    def mark(self, case: Case, answer: Answer) -> Mark:
        if answer.state is None or EXPECTED_STATE not in case.fields:
            raise NoMark("there is no state to compare; give the agent an `environment`")
        found = list(self.unmet(case.fields[EXPECTED_STATE], answer.state))
        more = [f"{len(found) - _PATHS_NAMED:,} more paths differ"] if len(found) > _PATHS_NAMED else []
        return Mark(float(not found), "; ".join([*map(_described, found[:_PATHS_NAMED]), *more]))

    def unmet(self, expected: Any, found: Any) -> Iterator[Difference]:
        """Where a state is not the expected one. A sum may differ in its last digits with the order of its terms."""
        for difference in differences(self._compared(expected, ()), self._compared(found, ())):
            kinds = {type(difference.first), type(difference.second)}
            if not (kinds <= {int, float} and float in kinds and isclose(*difference[1:], rel_tol=1e-14, abs_tol=1e-9)):
                yield difference

    def _compared(self, value: Any, path: StatePath) -> Any:
        """The value without what is ignored, with its accents composed and its unordered lists sorted."""
        if not isinstance(value, dict | list):
            return _composed(value) if isinstance(value, str) else value
        entries = _with_composed_keys(value).items() if isinstance(value, dict) else enumerate(value)
        kept = {key: self._compared(v, (*path, key)) for key, v in entries if not _is_among((*path, key), self.ignore)}
        if isinstance(value, dict):
            return kept
        return sorted(kept.values(), key=_rank) if _is_among(path, self.unordered) else list(kept.values())


def shown_path(path: StatePath) -> str:
    return ".".join(map(str, path)) or "$"


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _with_composed_keys(entries: dict[str, Any]) -> dict[str, Any]:
    """A map that has one key in both spellings stays as it is, so that no entry is lost."""
    composed = {_composed(key): value for key, value in entries.items()}
    return composed if len(composed) == len(entries) else entries


def _is_among(path: StatePath, patterns: tuple[str, ...]) -> bool:
    for pattern in map(_composed, patterns):
        parts = pattern.removeprefix("$").replace("[", ".").replace("]", "").split(".")
        parts = list(filter(None, parts))
        if pattern == shown_path(path) or (len(parts) == len(path) and all(map(fnmatchcase, map(str, path), parts))):
            return True
    return False


def _rank(value: Any) -> str:
    """A text to sort by, which is the same for values that match."""
    if isinstance(value, dict):
        return str(sorted((key, _rank(each)) for key, each in value.items()))
    if isinstance(value, list):
        return str([*map(_rank, value)])
    return repr(int(value) if value.is_integer() else round(value, 9)) if isinstance(value, float) else repr(value)


def _described(difference: Difference) -> str:
    path, expected, found = difference
    if expected is ABSENT:
        return f"`{shown_path(path)}` is {_shown(found)}, and should not be there"
    return (
        f"`{shown_path(path)}` is {'missing' if found is ABSENT else _shown(found)}, and should be {_shown(expected)}"
    )


def _shown(value: Any) -> str:
    text = orjson.dumps(value).decode()
    return f"{text[:_VALUE_LENGTH]}…" if len(text) > _VALUE_LENGTH else text
