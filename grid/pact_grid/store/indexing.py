"""One pass over a log gives its report, its tables and its part of the reuse index."""

import shutil
from collections import defaultdict
from pathlib import Path

from pact.harness.reasoning import answer_in
from pact.ir.families import Quirk
from pact_grid.results.history import History
from pact_grid.results.report_builder import build_report
from pact_grid.results.served import ServedFacts
from pact_grid.runlog.records import AttemptRecord, Role
from pact_grid.store.reuse import ReuseIndex, StoredAnswer
from pact_grid.store.tables import RunTables

_BATCH = 4096


def index_run(run: str, history: History, derived: Path, stamp: str, index: ReuseIndex) -> None:
    """Rebuilds a run's `derived` folder and its part of the index. Neither changes unless the whole log reads."""
    scratch = derived.with_suffix(".new")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        with index.database:
            _fold(history, run, scratch, index)
            (scratch / "stamp").write_text(stamp)
            shutil.rmtree(derived, ignore_errors=True)
            scratch.rename(derived)
            index.mark(run, stamp, history.last)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _fold(history: History, run: str, folder: Path, index: ReuseIndex) -> None:
    plan, tables = history.plan, RunTables(folder, history)
    answers: list[tuple[str, str, int, StoredAnswer]] = []
    for record, line, offset, _ in history.entries():
        if not isinstance(record, AttemptRecord):
            continue
        cell = plan.cells[record.cell]
        position, repeat = divmod(record.trial, plan.suites[cell.suite].repeats)
        tables.add_attempt(record, offset, position, repeat)
        if plan.rules == 1 and _rests_on_marks(record):
            index.remove_answer(cell.key, record.case, repeat, run)
        elif record.grading is not None and record.reusable:
            stored = StoredAnswer(run, offset, len(line), record.grading, record.outcome)
            answers.append((cell.key, record.case, repeat, stored))
        if len(answers) >= _BATCH:
            index.add_answers(answers)
            answers.clear()
    index.add_answers(answers)
    servers = defaultdict[str, ServedFacts](ServedFacts)
    for binding, facts in history.served.called():
        servers[binding.server].join(facts)
    for server, facts in servers.items():
        index.add_served(run, server, facts)
    for cell, past in zip(plan.cells, history.cells, strict=True):
        if any(quirk is Quirk.NO_TEMPERATURE and role is Role.AGENT for _, role, quirk in past.adapted):
            index.add_left_out(run, cell.key, cell.default_temperatures)
        if past.peak:
            index.add_peak(cell.key, run, past.peak)
        if past.peak and cell.binding in history.engines:
            index.add_engine(cell.key, run, history.engines[cell.binding])
    report = build_report(history)
    tables.finish(report)
    (folder / "report.json").write_text(report.to_json(), encoding="utf-8")


def _rests_on_marks(record: AttemptRecord) -> bool:
    """Whether a further step followed a reply with a family's marks, most of which the first edition passed on."""
    replies = (event["text"] for event in record.body.events[:-1] if event["event"] == "replied")
    return any(answer_in(text) != text for text in replies)
