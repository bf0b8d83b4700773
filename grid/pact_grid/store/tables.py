"""A run's Parquet tables, written in row groups as its log is read."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pact.evals.cases import case_from
from pact.ir.dimensions import DIMENSIONS
from pact.verdicts.tally import Outcome
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.results.history import History
from pact_grid.results.report import CellReport, Report
from pact_grid.runlog.records import AttemptRecord, Role

_ROWS_PER_GROUP = 8192
_BYTES_PER_GROUP = 4 * 2**20
_TEXT, _INT, _FLOAT, _BOOL = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TIME = pa.timestamp("ms")
_AS_SIGNS = bytes.maketrans(bytes(Outcome), b"--01")

_TRIAL = {"run": _TEXT, "cell": _INT, "position": _INT, "repeat_index": _INT}
_CELL_COLUMNS = {
    **dict.fromkeys((*CELL_AXES, "verdict", "engine", "hardware_class"), _TEXT),
    **dict.fromkeys(
        ("score", "weighted_score", "min_score", "cost_usd", "trials_per_second", "tokens_per_second"), _FLOAT
    ),
    **dict.fromkeys(("cases", "trials", "passed", "failed", "errors", "pending", "reused", "violations"), _INT),
    **dict.fromkeys(("input_tokens", "output_tokens", "peak_rss_bytes", "peak_gpu_bytes"), _INT),
    "proven": _BOOL,
}
SCHEMAS = {
    "runs": {"run": _TEXT, "workspace": _TEXT, "started": _TIME, "finished": _BOOL}
    | {"model_calls": _INT, "spent_usd": _FLOAT},
    "cells": {"run": _TEXT, "cell": _INT}
    | _CELL_COLUMNS
    | dict.fromkeys(("interval_low", "interval_high", *DIMENSIONS), _FLOAT)
    | {"caveat": _TEXT}
    # What slices are cut from: the `Outcome` of each trial that counts, and the cases that add no evidence.
    | {"outcomes": pa.binary(), "spare": pa.binary(), "repeats": _INT},
    "checks": {"run": _TEXT, "cell": _INT, "place": _INT, "id": _TEXT, "kind": _TEXT},
    # `content` is the same for all cases that give the agent the same.
    "cases": {"run": _TEXT, "suite": _TEXT, "position": _INT}
    | dict.fromkeys(("case_id", "content", "input", "expected"), _TEXT)
    | {"fields": pa.map_(_TEXT, _TEXT)},
    "attempts": _TRIAL
    | {"log_offset": _INT, "status": _TEXT, "output": _TEXT, "reason": _TEXT, "flags": pa.list_(_TEXT)}
    | {"error": _TEXT, "reused_from": _TEXT, "failed_checks": pa.list_(_TEXT)}
    # `1`, `0` or `-` for each of the cell's checks and fields; and the checks' scores, if any is not that.
    | {"marks": _TEXT, "scores": pa.list_(_FLOAT)},
    "calls": _TRIAL
    | {"called": _TEXT, "request": _TEXT, "tries": _INT, "seconds": _FLOAT, "input_tokens": _INT}
    | {"output_tokens": _INT, "cost_usd": _FLOAT, "error": _TEXT, "reused": _BOOL, "judge": _BOOL, "role": _TEXT},
}


class _Table:
    """One Parquet file, written row by row."""

    def __init__(self, path: Path, columns: dict[str, Any]) -> None:
        self._schema = pa.schema(columns.items())
        self._writer = pq.ParquetWriter(path, self._schema, compression="zstd")
        self._rows: list[tuple[Any, ...]] = []
        self._bytes = 0

    def add(self, *row: Any, size: int = 0) -> None:
        """`size` is about the bytes of the row's texts, where those can be long."""
        self._rows.append(row)
        self._bytes += size
        if len(self._rows) >= _ROWS_PER_GROUP or self._bytes >= _BYTES_PER_GROUP:
            self._flush()

    def close(self) -> None:
        with self._writer:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._writer.write_batch(pa.record_batch(list(zip(*self._rows, strict=True)), schema=self._schema))
            self._rows, self._bytes = [], 0


class RunTables:
    """Writes all of one run's tables, as its log is folded."""

    def __init__(self, folder: Path, history: History) -> None:
        self._history = history
        self._tables = {name: _Table(folder / f"{name}.parquet", columns) for name, columns in SCHEMAS.items()}

    def add_attempt(self, record: AttemptRecord, offset: int, position: int, repeat: int) -> None:
        trial = self._history.run, record.cell, position, repeat
        outcome = record.status, record.body.output, record.feedback() or None, record.flags, record.body.error
        reused_from = record.origin.run if record.origin else None
        failed = self._history.cells[record.cell].rows.failed_ids(record)
        size = len(record.body.output or "")
        self._tables["attempts"].add(*trial, offset, *outcome, reused_from, failed, *self._marks(record), size=size)
        for call in record.calls:
            sent = call.model, call.request, call.tries, call.seconds
            used = call.input_tokens, call.output_tokens, call.cost_usd
            self._tables["calls"].add(
                *trial, *sent, *used, call.error, call.reused, call.role is Role.JUDGE, call.role.value
            )

    def _marks(self, record: AttemptRecord) -> tuple[str, list[float | None] | None]:
        rows, scores = self._history.cells[record.cell].rows, None
        if any(mark.score != mark.passed for mark in record.checks):
            by_place = dict(zip(rows.places(record), (mark.score for mark in record.checks), strict=True))
            scores = [by_place.get(place) for place in range(max(place or 0 for place in by_place) + 1)]
        return rows.row(record).translate(_AS_SIGNS).decode(), scores

    def finish(self, report: Report) -> None:
        history, tables = self._history, self._tables
        for suite in history.plan.suites:
            cases = history.cases(suite)
            for position in range(len(cases)):
                case = case_from(line := cases[position])
                texts = case.id, case.key.partition("-")[0], case.input, case.expected
                tables["cases"].add(history.run, suite, position, *texts, case.columns, size=len(line))
        caveats = history.plan.caveats()
        for number, cell in enumerate(report.cells):
            tally = history.cells[number].tally
            trials = bytes(tally.counted()), tally.settings.sample.spare, tally.repeats
            tables["cells"].add(history.run, number, *_cell_row(cell), caveats.get(cell.suite), *trials)
            for place, check in enumerate(cell.checks):
                tables["checks"].add(history.run, number, place, check.id, check.kind)
        started = datetime.fromtimestamp(history.started, UTC)
        tables["runs"].add(report.run, report.workspace, started, report.finished, report.model_calls, report.spent_usd)
        for table in tables.values():
            table.close()


def _cell_row(cell: CellReport) -> tuple[Any, ...]:
    scores = *(cell.interval or (None, None)), *map(cell.dimensions.get, DIMENSIONS)
    return *(getattr(cell, column) for column in _CELL_COLUMNS), *scores
