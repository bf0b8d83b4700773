"""Reads a suite's rows as cases, and makes sure that its checks can grade each of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import orjson

from pact.errors import Diagnostic, PactError, Place, refusal, suggestion
from pact.evals.cases import (
    GIVEN_LABEL,
    GIVEN_OUTPUT,
    PROMOTED_FROM,
    RIGHT_ANSWERS,
    SPLITS,
    USER_SCRIPT,
    VARIABLES,
    Case,
    CaseSet,
    CaseSetBuilder,
    content_digest,
    user_texts,
)
from pact.evals.check import Check, Objection, UnknownCheck, build_check, check_class, entry_point_name, quoted
from pact.evals.right_answers import objection_to
from pact.harness.replies import conform
from pact.ir.document import is_extension
from pact.ir.functions import as_text
from pact.ir.suite import CheckUse, Columns, Suite
from pact.ir.workspace import Workspace
from pact.loader.case_fields import FieldReader
from pact.loader.cell_paths import Picker
from pact.loader.cells import CellFault
from pact.loader.choices import with_letters
from pact.loader.columns import hints_for, pickers
from pact.loader.nodes import SourceNode
from pact.loader.other_columns import others_picker
from pact.loader.row_reader import RowReader
from pact.loader.shapes import shape_of
from pact.loader.split_locks import locked_split
from pact.loader.tables import rows_of
from pact.loader.validation import validate
from pact.plugins import require_result

MAX_CASES = 2_000_000
MAX_FAULTS_SHOWN = 20
_OTHERS = "{{ others }}"
"""The part of a row that has its other columns."""

_ONE_ANSWER = (
    'give one answer, and if its brackets belong to it, set `columns: {expected: "{{ NAME }}"}`; '
    f"if any entry is right, call the column `{RIGHT_ANSWERS}`, or set `columns: {{{RIGHT_ANSWERS}: NAME}}`"
)
_SPLIT_NAMES = {"val": "validation", "valid": "validation", "dev": "validation", **{name: name for name in SPLITS}}


def read_checks(uses: Sequence[CheckUse], tree: SourceNode, diagnostics: list[Diagnostic]) -> list[Check]:
    """Builds the checks, and adds their faults to `diagnostics`. `tree` is the node of the list of `uses`."""
    checks = []
    for index, use in enumerate(uses):
        node = tree.value[index] if isinstance(tree.value, list) else tree
        try:
            kind = check_class(use.metric)
        except UnknownCheck as error:
            diagnostics.append(Diagnostic(node.place, error.args[0], "unknown-check", error.args[1]))
            continue
        written = (
            node
            if isinstance(node.value, dict)
            else SourceNode({"metric": SourceNode(use.metric, node.place)}, node.place)
        )
        before = len(diagnostics)
        if validate(written, kind, diagnostics) and len(diagnostics) == before:
            _keep_text(use, node)
            checks.append(build_check(use))
    return checks


def _keep_text(use: CheckUse, node: SourceNode) -> None:
    """Restores the check's text parameters as they were typed: `1.10` must not become 1.1."""
    shape = shape_of(check_class(use.metric))
    for key in use.model_extra or ():
        if use.model_extra and isinstance(node.value, dict) and (child := shape.child(key)) and child.text:
            value = node.value[key]
            listed = isinstance(value.value, list)
            use.model_extra[key] = [item.as_text() for item in value.value] if listed else value.as_text()


def read_cases(
    suite: Suite,
    checks: Sequence[Check],
    tree: SourceNode,
    reader: FieldReader,
    lock: Mapping[str, str],
    needed: Sequence[str] = (),
) -> CaseSet:
    """Reads a suite's rows as cases. `tree` is the node of its `cases`. Raises `PactError`.

    `needed` are the variables that each row must fill in.
    """
    builder = CaseSetBuilder()
    faults: list[Diagnostic] = []
    unsplit: Place | None = None
    own_splits = False
    rows = RowReader(suite.columns, reader)
    seen: set[str] = set()
    written = _parts(tree, suite.columns, reader.kinds, faults, seen)
    for row_place, parts in with_letters(written, suite.columns, reader.kinds):
        try:
            others = parts.pop(_OTHERS, None)
            text, expected, fields = rows.read(parts, row_place)
            given_id, split = as_text(parts.get("id")), as_text(parts.get("split"))
            (text + expected + given_id).encode()
        except (TypeError, UnicodeError):
            raise _not_text(row_place) from None
        split = split.strip().casefold()
        unsplit = unsplit or (None if split else row_place)
        if not text.strip():
            faults.append(Diagnostic(row_place, "the case has no input", "empty-input", "fill it in, or drop the row"))
        elif split and split not in _SPLIT_NAMES:
            faults.append(Diagnostic(row_place, f"unknown split `{split}`", "unknown-split", suggestion(split, SPLITS)))
        elif rows.compares_text and checks and isinstance(parts.get("expected"), list | dict):
            faults.append(Diagnostic(row_place, "`expected` is a list or a map, not text", "wrong-type", _ONE_ANSWER))
        elif builder.has_id(given_id := given_id.strip()):
            faults.append(Diagnostic(row_place, f"the id `{given_id}` is used above", "duplicate-key", "rename one"))
        elif needed and (unfilled := _unfilled(needed, parts, fields, row_place)):
            if PROMOTED_FROM in fields:
                builder.hold_back(f"{row_place}: {unfilled.cause}")
            else:
                faults.append(unfilled)
        elif PROMOTED_FROM in fields and (lack := _lack(checks, Case("", "", text, expected, "", fields))):
            builder.hold_back(f"{row_place}: {lack}")
        else:
            split = _SPLIT_NAMES.get(split, "")
            own_splits |= bool(split)
            try:
                split = locked_split(lock, content_digest(text, fields), split, row_place) if lock else split
                case = builder.add(text, expected, given_id, split, fields, others)
            except orjson.JSONEncodeError:
                raise _not_text(row_place) from None
            for check in checks if case.split in ("", "test") else ():
                if objection := objection_to(check, case):
                    require_result("checks", entry_point_name(check.metric), "objection", objection, Objection)
                    faults.append(Diagnostic(row_place, objection.cause, "ungradable-case", objection.fix))
        if len(faults) >= MAX_FAULTS_SHOWN:
            break
        if builder.count > MAX_CASES:
            raise refusal(row_place, f"a suite may hold {MAX_CASES:,} cases", "too-large", "split it into suites")
    if faults:
        raise PactError(*faults)
    cases = builder.finish()
    cases.lock, cases.columns = lock, frozenset(seen)
    if unsplit and own_splits:
        raise refusal(unsplit, "the case has no split, and others have one", "missing-split", "give every case one")
    if not len(cases) and not cases.waiting:
        cause = "no case has the split `test`, which reports score" if cases.has_splits else "the suite has no cases"
        raise refusal(tree.place, cause, "no-cases", "add some")
    return cases


def _not_text(place: Place) -> PactError:
    return refusal(place, "a value is binary, or half a character", "encoding", "write it as text")


def _unfilled(needed: Sequence[str], parts: dict[str, Any], fields: dict[str, Any], place: Place) -> Diagnostic | None:
    """The fault of a row that has no value for one of the agents' `variables`."""
    if (name := next((name for name in needed if name not in fields.get(VARIABLES, ())), None)) is None:
        return None
    if name in parts:
        return Diagnostic(place, f"`{name}` is empty, and an agent's `variables` need it", "empty-value", "fill it in")
    fix = f"add it, or say which column it is in the suite, with `columns: {{{name}: NAME}}`"
    return Diagnostic(place, f"there is no column `{name}`, which an agent's `variables` need", "missing-column", fix)


def _lack(checks: Sequence[Check], case: Case) -> str | None:
    return next((objection.cause for check in checks if (objection := check.objection(case))), None)


def unknown_parts(columns: Columns, reader: FieldReader, tree: SourceNode) -> Iterator[Diagnostic]:
    """A fault for each entry of `columns` that nothing reads. `tree` is the node of `columns`."""
    for part in columns.model_extra or ():
        if part not in (*reader.kinds, GIVEN_OUTPUT, GIVEN_LABEL) and not is_extension(part):
            fix = suggestion(part, [*Columns.model_fields, *reader.kinds])
            yield Diagnostic(tree.place_of([part]), f"unknown field `{part}`", "unknown-field", fix)


def _parts(
    tree: SourceNode, columns: Columns, further: Collection[str], faults: list[Diagnostic], seen: set[str]
) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Each row's values by the part of a case that they are.

    A fault that ends the reading joins `faults`, and the columns' names join `seen`.
    """
    layouts: dict[tuple[str, ...], dict[str, Picker]] = {}
    try:
        for place, row in rows_of(tree, hints_for(columns, further)):
            try:
                if (layout := layouts.get(names := tuple(row))) is None:
                    layout = layouts[names] = pickers(names, columns, further)
                    if others := others_picker(names, columns):
                        layout[_OTHERS] = others
                    seen.update(names)
                yield place, {part: pick(row) for part, pick in layout.items()}
            except CellFault as fault:
                raise fault.at(place) from None
            except TypeError:
                raise _not_text(place) from None
    except PactError as error:
        faults += error.diagnostics


def unfit_inputs(workspace: Workspace, cases: Mapping[str, CaseSet], tree: SourceNode) -> Iterator[Diagnostic]:
    """The first case of each suite whose input breaks an agent's `contract.io.input`."""
    for name, agent in workspace.agents.items():
        io, place = agent.contract.io, tree.place_of(("agents", name, "contract", "io"))
        for suite in (suite for suite in agent.contract.evals if suite in cases):
            for kind in (kind for kind in cases[suite].media if not io.takes(kind)):
                cause = f"a case of `{suite}` comes with `{kind}`, which `media` does not allow"
                yield Diagnostic(place, cause, "bad-input", "mend one of them")
            for case in cases[suite].every_case() if io.input else ():
                said = user_texts(case)
                said = said if said or USER_SCRIPT in case.fields else [case.input]
                faults = (conform(text, io.input or {})[1] for text in said)
                if fault := next(filter(None, faults), None):
                    cause = f"the case {quoted(case.input, 60)} of `{suite}` does not keep `input`: {fault}"
                    yield Diagnostic(place, cause, "bad-input", "mend one of them")
                    break
