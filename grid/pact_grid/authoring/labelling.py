"""`pact label`: one model's answers become the `expected` of the rows that have none.

Without a model, it brings the rows to review to the top: those on which another model disagreed.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pact.edits import FileTransaction, editing
from pact.errors import PactError, refusal
from pact.evals.cases import CHOICES, GIVEN_OUTPUT, LABELLED_BY, PROMOTED_FROM, TURNS, Case, all_scored
from pact.evals.check import Check, JudgedCheck
from pact.evals.choices import picks_in
from pact.evals.right_answers import mark_of
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.loader.case_fields import REVIEWED, FieldReader
from pact.loader.columns import columns_in
from pact.loader.contents import tables_in
from pact.loader.expansion import key_of
from pact.loader.spreadsheets import heading_of
from pact_grid.asking import one_candidate, require_supported
from pact_grid.authoring import case_files, workbooks
from pact_grid.authoring.case_files import CaseRow, parts_of, reread, written_rows
from pact_grid.authoring.disagreements import DISAGREEMENT, Disagreement, disagreements_in
from pact_grid.authoring.promotion import FAILED
from pact_grid.authoring.workbook_editing import WorkbookEditor
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Candidate, Selection, check_names
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.runner.runs import planned_cells, start_run
from pact_grid.store.store import Store, new_run_id
from pact_grid.workspaces import without_limits

_Changes = dict[str, dict[str, str]]
"""Cells by column, as the row spells it, for each case's key."""


@dataclass
class SuiteLabels:
    """What labelling did to one suite."""

    suite: str
    agent: str
    labelled: int = 0
    kept: int = 0
    """Rows that have an `expected` already, or are marked reviewed."""
    left: dict[str, int] = field(default_factory=dict)
    """Rows that are still without one, by the reason."""
    files: list[str] = field(default_factory=list)
    disagreements: list[Disagreement] = field(default_factory=list)
    """The model-labelled rows that another model answered otherwise. Their places are those before any change."""


@dataclass
class Labelled:
    """The result of `pact label`."""

    model: str
    """Empty where none was asked."""
    suites: list[SuiteLabels]
    run: str | None = None
    model_calls: int = 0
    spent_usd: float | None = 0
    finished: bool = True
    """False where trials were in error or not run. Labelling again goes on from there."""
    originals: list[str] = field(default_factory=list)
    """Where the files that were replaced now lie."""


def label(
    loaded: LoadedWorkspace,
    store: Store,
    selection: Selection,
    options: Options = Options(),
    progress: Progress | None = None,
    output: Path | None = None,
) -> Labelled:
    """Labels rows by the model in `selection`. `loaded` must not be `gradable`. With `output`, no suite is changed.

    With no model, it puts first the rows on which past runs disagreed with a model's label.
    """
    check_names(loaded, replace(selection, models=()))
    if not selection.models:
        return _order_for_review(loaded, store, selection, output)
    result = Labelled(selection.models[0], [])
    cells: list[tuple[Candidate, str]] = []
    suites, unlimited = {}, without_limits(loaded, loaded.workspace.agents)
    for suite in _chosen(loaded, selection, output):
        agent = case_files.agent_for(loaded, suite, next(iter(selection.agents), None))
        cases = all_scored(each.case for each in _unlabelled(loaded, suite))
        result.suites.append(SuiteLabels(suite, agent, kept=loaded.cases[suite].total - cases.total))
        if cases.total:
            _require_writable(loaded, suite, output)
            cells.append((one_candidate(unlimited, agent, selection), suite))
            suites[suite] = SuiteSettings(), cases
    if not cells:
        return replace(result, suites=_disputed(loaded, store, selection) or result.suites)
    with planned_cells(unlimited, cells, suites, selection, options) as planned:
        require_supported(planned.plan)
        report = start_run(planned, store, options, progress or Progress(), new_run_id("labels"))
    result.run, result.finished = report.run, report.finished
    result.model_calls, result.spent_usd = report.model_calls, report.spent_usd
    trials = {(trial.cell.suite, trial.case.key): trial for trial in PastRun(store, report.run).trials()}
    with editing() as edit:
        for labels in (labels for labels in result.suites if labels.suite in suites):
            # A person may have edited the workspace while the model answered.
            _write(reread(loaded, store), store, labels, trials, report.stopped or "not run", edit, output)
    result.originals = [_shown(loaded, path) for path in edit.originals]
    return result


def _named(loaded: LoadedWorkspace, selection: Selection) -> list[str]:
    named = [suite for agent in selection.agents for suite in loaded.workspace.agents[agent].contract.evals]
    return list(dict.fromkeys(selection.suites or named or loaded.workspace.evals))


def _disputed(loaded: LoadedWorkspace, store: Store, selection: Selection) -> list[SuiteLabels]:
    found = disagreements_in(loaded, store, _named(loaded, selection))
    disputed = ((suite, rows) for suite, rows in sorted(found.items()) if rows)
    return [SuiteLabels(suite, "", kept=loaded.cases[suite].total, disagreements=rows) for suite, rows in disputed]


def _order_for_review(loaded: LoadedWorkspace, store: Store, selection: Selection, output: Path | None) -> Labelled:
    result = Labelled("", _disputed(loaded, store, selection))
    if not result.suites:
        fix = "run another model with `pact grid run`; or fill in missing answers with `--from MODEL`"
        raise refusal("--from", "no run disagrees with a label that is still to review", "nothing-to-review", fix)
    _require_one_workbook(output, len(result.suites))
    with editing() as edit:
        for labels in result.suites:
            _put_first(loaded, store, labels, edit, output)
    result.originals = [_shown(loaded, path) for path in edit.originals]
    return result


def _put_first(
    loaded: LoadedWorkspace, store: Store, labels: SuiteLabels, edit: FileTransaction, output: Path | None
) -> None:
    suite, parts = labels.suite, parts_of(loaded, labels.suite)
    ranks = {each.key: rank for rank, each in enumerate(labels.disagreements)}
    shown = {each.key: "\n".join(map(": ".join, each.answers.items())) for each in labels.disagreements}
    written = sorted(written_rows(loaded, suite), key=lambda each: ranks.get(each.case.key, len(ranks)))
    changes: _Changes = {}
    for each in written:
        reviewed = each.column(parts.get(REVIEWED, REVIEWED))
        changes[each.case.key] = {DISAGREEMENT: shown.get(each.case.key, ""), reviewed: each.row.get(reviewed, "")}
    workbook = _as_workbook(None, written, changes, parts, loaded.workspace.evals[suite].columns.sheet)
    if output:
        if workbook is None:
            raise refusal("-o", "a spreadsheet cannot hold these rows exactly", "too-large", "leave `-o` out")
        edit.create(output, workbook)
        return labels.files.append(str(output))
    path, tables = case_files.cases_path(loaded, suite), [*tables_in(loaded.tree.at(("evals", suite, "cases")))]
    if not (path and path.is_file()) or any(table.holds_more_than_rows() for table in tables):
        cause = f"the cases of `{suite}` are not one file of nothing but rows, so they cannot be put in another order"
        raise refusal(written[0].place.file, cause, "unwritable", "pass `-o FILE.xlsx`")
    labels.files.append(_shown(loaded, _replace(path, workbook, _filled(written, changes, parts), edit)))
    read_back = written_rows(reread(loaded, store), suite)
    if any(one.case[2:6] != other.case[2:6] for one, other in zip(written, read_back, strict=True)):
        raise _altered(labels.files[0])


def _altered(file: str) -> PactError:
    cause = "as a spreadsheet, some rows would not read back the same; nothing was changed"
    return refusal(file, cause, "unwritable", "pass `-o FILE.xlsx`, and compare")


def _require_one_workbook(output: Path | None, suites: int) -> None:
    if output and (suites > 1 or output.suffix.lower() != ".xlsx" or output.exists()):
        fix = "name a new `.xlsx` file, and one `--suite`"
        raise refusal("-o", f"`{output}` cannot take the labels", "bad-output", fix)


def _chosen(loaded: LoadedWorkspace, selection: Selection, output: Path | None) -> list[str]:
    """The suites to label: by default the only one, or those whose checks need an `expected` that some row lacks."""
    suites = _named(loaded, selection)
    if not suites:
        raise refusal(loaded.tree.place, "the workspace has no suite", "no-evals", "write one in `evals/NAME/`")
    if not selection.suites and len(suites) > 1:
        suites = [suite for suite in suites if _lacks_answers(loaded, suite)]
    _require_one_workbook(output, len(suites))
    return suites


def _lacks_answers(loaded: LoadedWorkspace, suite: str) -> bool:
    checks = loaded.checks(suite)
    cases = (each.case for each in _unlabelled(loaded, suite))
    return any(c.objection(case) != c.objection(case._replace(expected="0")) for case in cases for c in checks)


def _unlabelled(loaded: LoadedWorkspace, suite: str) -> Iterator[CaseRow]:
    column, reader = parts_of(loaded, suite).get(REVIEWED), FieldReader((), loaded.root)
    for each in written_rows(loaded, suite):
        marks = {LABELLED_BY: "anyone", REVIEWED: each.cell(column)}
        fields = each.case.fields
        # A captured tool call is a label, though it has no text.
        is_labelled = each.case.expected.strip() or (LABELLED_BY in fields and fields.get(EXPECTED_TOOLS))
        if not is_labelled and LABELLED_BY in reader.read(marks, each.place):
            yield each


def _require_writable(loaded: LoadedWorkspace, suite: str, output: Path | None) -> None:
    parts, rows = parts_of(loaded, suite), list(_unlabelled(loaded, suite))
    for part in ("expected", LABELLED_BY, REVIEWED):
        place = loaded.tree.place_of(("evals", suite, "columns", part))
        if part not in parts or columns_in(parts[part]) != [parts[part]]:
            raise refusal(place, f"`{part}` is no single column", "unwritable", "name a column for it")
        if any(each.is_nested(parts[part]) for each in rows):
            cause = f"`{parts[part]}` lies inside another column, where no label is written"
            raise refusal(place, cause, "unwritable", f"name a column of its own for `{part}`")
    if not output:
        files = {each.place.file for each in rows}
        for table in tables_in(loaded.tree.at(("evals", suite, "cases"))):
            if table.name in files and table.holds_more_than_rows():
                cause = "the file holds more than its rows, which a table of them would lose"
                raise refusal(table.name, cause, "unwritable", "pass `-o FILE.xlsx`")
        case_files.require_own_file(loaded, suite, "pass `-o FILE.xlsx`")


def _label_of(case: Case, answer: str) -> str | None:
    """The answer as `expected` holds it: for multiple choice, the letter of the one choice that it picks."""
    if not isinstance(choices := case.fields.get(CHOICES), dict):
        return answer
    return picks.pop() if len(picks := picks_in(answer, choices)) == 1 else None


def _unfit(trial: PastTrial, each: CaseRow, checks: Sequence[Check]) -> str | None:
    """Why the trial's answer cannot be the row's label."""
    if trial.status == "error" or (answer := trial.answer()) is None:
        return f"error: {trial.record.body.error}"
    if answer.flags or not answer.text.strip():
        return f"the answer is flagged {', '.join(answer.flags) or 'empty'}"
    if not workbooks.fits_a_cell(answer.text):
        return "a spreadsheet's cell cannot hold the answer exactly"
    failure = each.cell(GIVEN_OUTPUT) if each.case.fields.get(PROMOTED_FROM, "").startswith(FAILED) else None
    if str(failure or "").strip().casefold() == answer.text.strip().casefold():
        return "the answer is the wrong one that the row was promoted for"
    if (label := _label_of(each.case, answer.text)) is None:
        return "the answer picks no one choice"
    labelled = each.case._replace(expected=label)
    for check in checks:
        lacking, objection = check.objection(each.case), check.objection(labelled)
        if objection and objection != lacking:
            return f"`{check.metric}` cannot use the answer as `expected`"
        compares = lacking and not objection and not isinstance(check, JudgedCheck) and not check.slow
        if compares and not mark_of(check, labelled, answer).score:
            return f"the answer would fail `{check.metric}` against itself"
    return None


def _write(
    loaded: LoadedWorkspace,
    store: Store,
    labels: SuiteLabels,
    trials: Mapping[tuple[str, str], PastTrial],
    not_run: str,
    edit: FileTransaction,
    output: Path | None,
) -> None:
    suite = labels.suite
    parts, checks, left = parts_of(loaded, suite), loaded.checks(suite), Counter[str]()
    changes: _Changes = {}
    wanted = {each.case.key: each.case for each in written_rows(loaded, suite)}
    books = _workbooks(loaded, suite)
    for each in _unlabelled(loaded, suite):
        book, filled = books.get(each.place.file), (each.column(parts[part]) for part in ("expected", LABELLED_BY))
        if book and not all(book.is_writable(each.place.line or 0, column) for column in filled):
            left["its cell holds a formula or is merged, and is never overwritten"] += 1
            continue
        trial = trials.get((suite, each.case.key))
        if trial is None or (why := _unfit(trial, each, checks)):
            left[why if trial and why else not_run] += 1
            continue
        text, by = _label_of(each.case, trial.record.body.output or "") or "", trial.cell.model
        cells = {"expected": text, LABELLED_BY: by, REVIEWED: ""}
        changes[each.case.key] = {each.column(parts[part]): value for part, value in cells.items()}
        wanted[each.case.key] = each.case._replace(expected=text, fields=each.case.fields | {LABELLED_BY: by})
    labels.labelled, labels.left = len(changes), dict(left)
    sheet = loaded.workspace.evals[suite].columns.sheet
    if changes and output:
        written = list(written_rows(loaded, suite))
        book = books.get(written[0].place.file) if len({each.place.file for each in written}) == 1 else None
        if (content := _as_workbook(book, written, changes, parts, sheet)) is None:
            raise refusal("-o", "a spreadsheet cannot hold these rows exactly", "too-large", "leave `-o` out")
        edit.create(output, content)
        labels.files.append(str(output))
    elif changes:
        case_files.give_cases_a_file(loaded, suite, edit)
        loaded, files = reread(loaded, store) if edit.originals else loaded, defaultdict(list)
        for each in written_rows(loaded, suite):
            files[each.place.file].append(each)
        for file, written in files.items():
            if any(each.case.key in changes for each in written):
                content = _as_workbook(books.get(file), written, changes, parts, sheet)
                path = _replace(loaded.root / file, content, _filled(written, changes, parts), edit)
                labels.files.append(_shown(loaded, path))
        # The columns that reports are sliced by now show the labels too, and decide nothing.
        read_back = [each.case._replace(columns={}) for each in written_rows(reread(loaded, store), suite)]
        if read_back != [case._replace(columns={}) for case in wanted.values()]:
            raise _altered(labels.files[0])


def _filled(written: Sequence[CaseRow], changes: _Changes, parts: Mapping[str, str]) -> list[dict[str, Any]]:
    rows = []
    for each in written:
        row = each.row | changes.get(each.case.key, {})
        # Written as JSON in a cell, a list of turns would be read as one text.
        if isinstance(turns := each.cell(parts["input"]), list) and TURNS in each.case.fields:
            row |= {each.column(parts["input"]): "", parts[TURNS]: turns}
        rows.append(row)
    return rows


def _workbooks(loaded: LoadedWorkspace, suite: str) -> dict[str, WorkbookEditor]:
    """The workbooks among the suite's files, by their paths in the workspace."""
    files = {each.place.file for each in written_rows(loaded, suite)}
    paths = {file: loaded.root / file for file in files if file.lower().endswith(".xlsx")}
    hints = case_files.reading_of(loaded, suite)
    return {file: WorkbookEditor(path, heading_of(path, hints)) for file, path in paths.items()}


def _as_workbook(
    book: WorkbookEditor | None,
    written: Sequence[CaseRow],
    changes: _Changes,
    parts: Mapping[str, str],
    sheet: str | None,
) -> bytes | None:
    """The user's own `book` with the labels, or else a new one. None where a spreadsheet would alter the rows."""
    if book:
        changed = (each for each in written if each.case.key in changes)
        return book.amended({each.place.line or 0: changes[each.case.key] for each in changed})
    rows = _filled(written, changes, parts)
    return workbooks.new_workbook(rows, sheet) if workbooks.fits_a_sheet(rows) else None


def _replace(path: Path, workbook: bytes | None, rows: Sequence[Mapping[str, Any]], edit: FileTransaction) -> Path:
    """Replaces a file of cases by the workbook, or by JSON lines where no workbook can hold the rows."""
    target = path.with_name(key_of(path) + (".xlsx" if workbook else ".jsonl"))
    edit.replace(path, workbook or "".join(f"{json.dumps(row)}\n" for row in rows).encode(), target)
    return target


def _shown(loaded: LoadedWorkspace, path: Path) -> str:
    return path.relative_to(loaded.root).as_posix()
