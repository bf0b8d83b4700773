"""The slices that the page offers: by the column that was asked for, or else by those that group the cases."""

from collections.abc import Collection, Mapping
from typing import Any

import duckdb

from pact_grid.page.summaries import PART_BYTES, as_many_as_fit
from pact_grid.page.trials import embedded
from pact_grid.protocol.text import clipped, first_few
from pact_grid.report.slices import Positions, slice_columns, slice_positions, sliced
from pact_grid.results.report import Report, Slice
from pact_grid.store.store import Store

_MOST_COLUMNS = 8
# Unasked, slices may take about as long as the rest of the page.
_MOST_SLICES = 20_000
_MOST_TRIALS = 1_000_000


class SliceReader:
    """Slices a report for the page, and notes what has no room."""

    def __init__(self, store: Store, tables: duckdb.DuckDBPyConnection, report: Report) -> None:
        self.left_out: list[str] = []
        self.columns: list[dict[str, Any]] = []
        """Each has `by`, and for each cell's number its `baseline` and `rows`."""
        self._positions: list[dict[str, Positions]] = []
        room, slices, trials, skipped = PART_BYTES, 0, 0, []
        for by in [report.by] if report.by else slice_columns(store, report.run):
            positions = slice_positions(tables, by)
            if not (report.by or any(map(_groups_cases, positions.values()))):
                continue
            slices += sum(len(positions.get(cell.suite, ())) for cell in report.cells)
            trials += sum(cell.trials for cell in report.cells)
            is_over = len(self.columns) == _MOST_COLUMNS or slices > _MOST_SLICES or trials > _MOST_TRIALS
            if is_over and not report.by:
                skipped.append(by)
                continue
            found = _cells(report if report.by else sliced(store, report, by))
            kept = {str(number): cell for number, cell in as_many_as_fit(found, room).items()}
            room -= len(embedded(kept))
            if len(kept) < len(found):
                self.left_out.append(f"The last {len(found) - len(kept):,} cells have no slices by {by}.")
            self.columns.append({"by": by, "cells": kept})
            self._positions.append(positions)
        if skipped:
            self.left_out.append(f"There are no slices by {first_few(skipped)}. `pact report --by COLUMN` adds them.")

    def add_cases(self, held: Mapping[str, Collection[str]]) -> None:
        """Gives each column `positions`: by suite and slice, those of the cases that the page holds."""
        for column, by_suite in zip(self.columns, self._positions, strict=True):
            column["positions"] = {
                suite: [[each for each in at if str(each) in held.get(suite, ())] for at in positions.values()]
                for suite, positions in by_suite.items()
            }


def _groups_cases(positions: Positions) -> bool:
    """Whether a column has several values, few enough to list, which come twice on average."""
    return None not in positions and 2 <= len(positions) <= sum(map(len, positions.values())) / 2


def _cells(report: Report) -> dict[int, dict[str, Any]]:
    numbers = {(cell.agent, cell.suite, cell.label): number for number, cell in enumerate(report.cells)}
    found = {}
    for number, cell in enumerate(report.cells):
        if cell.slices:
            against = cell.slices[0].against
            baseline = numbers[cell.agent, cell.suite, against.name] if against else None
            found[number] = {"baseline": baseline, "rows": [*map(_row, cell.slices)]}
    return found


def _row(found: Slice) -> tuple[Any, ...]:
    interval = found.interval and [round(end, 6) for end in found.interval]
    pair = found.against
    against = (pair.difference, pair.worse, found.loses) if pair and pair.cases else ()
    return found.value and clipped(found.value, 200), found.score, interval, found.cases, *against
