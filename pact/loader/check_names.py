"""The ids, bars and fields that a suite's checks name: fills in the fields, and finds the names that fit nothing."""

from collections.abc import Iterator, Sequence

from pact.errors import Diagnostic, suggestion
from pact.evals.cases import CaseSet
from pact.evals.check import NEGATION, Check, entry_point_name
from pact.evals.json_fields import ExpectedFields, JsonFields
from pact.ir.suite import CheckUse, SuiteSettings
from pact.loader.nodes import SourceNode


def expected_fields(checks: Sequence[Check], cases: CaseSet) -> ExpectedFields | None:
    """What the cases of all splits expect, where some check marks it field by field."""
    if not any(isinstance(check, JsonFields) for check in checks):
        return None
    return ExpectedFields(case.expected for case in cases.every_case())


def with_fields(settings: SuiteSettings, paths: Sequence[str]) -> SuiteSettings:
    """The settings with `paths` in each `json_fields` that lists none, so that any part of the suite has the same."""

    def filled(use: CheckUse) -> CheckUse:
        is_open = entry_point_name(use.metric) == "json_fields" and not (use.model_extra or {}).get("fields")
        return use.model_copy(update={"fields": list(paths)}) if is_open else use

    return settings.model_copy(update={"checks": tuple(map(filled, settings.checks or ()))}) if paths else settings


def misnamed(checks: Sequence[Check], expected: ExpectedFields | None, tree: SourceNode) -> Iterator[Diagnostic]:
    """A fault for each id that is used twice, and each path that no case has. `tree` is the node of the checks."""
    ids: set[str | None] = set()
    for number, check in enumerate(checks):
        node, fields = tree.at([number]), check.marked_fields()
        if check.own_id and check.own_id in ids:
            yield Diagnostic(node.place_of(["id"]), f"the id `{check.id}` is used above", "duplicate-key", "rename one")
        ids.add(check.own_id)
        if isinstance(check, JsonFields) and expected:
            yield from _unknown_paths(check, expected, node)
            fields = fields or expected.paths()
        if not isinstance(check.bar, dict):
            continue
        if not fields or check.metric.startswith(NEGATION):
            cause = f"`min_score` is given by field, and `{check.metric}` marks no fields"
            yield Diagnostic(node.place_of(["min_score"]), cause, "wrong-type", "give one share, such as `0.9`")
            continue
        for path in (path for path in check.bar if path not in fields):
            place, cause = node.place_of(["min_score", path]), f"`min_score` names `{path}`, which is no marked field"
            yield Diagnostic(place, cause, "unknown-field", suggestion(path, fields))


def _unknown_paths(check: JsonFields, expected: ExpectedFields, node: SourceNode) -> Iterator[Diagnostic]:
    for path in (path for path in check.fields if not expected.has(path)):
        fix = suggestion(path, expected.paths())
        yield Diagnostic(node.place_of(["fields"]), f"no case's `expected` has `{path}`", "unknown-field", fix)
    lists = list(expected.lists())
    for path in (path for path in check.unordered if path.removeprefix("$.") not in lists):
        cause, fix = f"no case's `expected` has a list at `{path}`", suggestion(path, lists) if lists else "remove it"
        yield Diagnostic(node.place_of(["unordered"]), cause, "unknown-field", fix)
