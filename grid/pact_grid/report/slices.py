"""Each cell's score by the values of one column of the cases, and where it loses to the baseline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import duckdb

from pact.errors import refusal, suggestion
from pact.loader.headers import folded
from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import compare, holm
from pact.verdicts.sample import ProofSettings, Sample
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import interval_of, score_of
from pact_grid.results.report import CellReport, Comparison, Report, Slice
from pact_grid.store.sql import connected
from pact_grid.store.store import Store

EXPECTED = "expected"
MOST_VALUES = 200
"""Beyond so many, the rarest values of a suite are one slice."""

_NO_COLUMNS = "add it to the cases, and run again: the answers are reused, and a run of an earlier PACT kept no columns"
_NAMES = "SELECT DISTINCT suite, unnest(map_keys(fields)) AS name FROM _cases ORDER BY name"
_POSITIONS = """
WITH valued AS (SELECT suite, position, {value} AS value FROM _cases), ranked AS (
    SELECT suite, value, row_number() OVER (PARTITION BY suite ORDER BY count(*) DESC, value) AS rank
    FROM valued GROUP BY suite, value
)
SELECT suite, if(rank <= {most}, value, NULL) AS shown, list_sort(list(position))
FROM valued JOIN ranked USING (suite, value) GROUP BY suite, shown ORDER BY min(rank)
"""
_CASES = "SELECT position, case_id, input, expected FROM _cases WHERE suite = ? AND position IN (SELECT unnest(?))"

Positions = Mapping[str | None, Sequence[int]]
"""For each value, the positions of a suite's cases that have it."""


class SliceCase(NamedTuple):
    """One case of a slice, and how each cell of its suite did on it."""

    position: int
    case_id: str
    input: str
    expected: str
    scores: dict[int, float]
    """By a cell's place in the report, the share of the case's graded repeats that passed."""


@dataclass(frozen=True)
class _CellTrials:
    """The outcomes of a cell's trials that count, as a run's tables hold them."""

    outcomes: bytes
    spare: bytes
    repeats: int

    def among(self, positions: Sequence[int], cell: CellReport) -> Tally:
        """A tally of the cases at these positions, which are in order, as far as they count."""
        repeats, end = self.repeats, len(self.outcomes) // self.repeats
        kept = [position for position in positions if position < end]
        sample = Sample(bytes(map(self.spare.__getitem__, kept)) if self.spare else b"")
        tally = Tally(len(kept), repeats, 0, cell.confidence, settings=ProofSettings(sample, ALPHA, cell.judge_error))
        trials = kept if repeats == 1 else [position * repeats + n for position in kept for n in range(repeats)]
        tally.outcomes = bytearray(map(self.outcomes.__getitem__, trials))
        first_open = tally.outcomes.find(Outcome.PENDING)
        tally.prefix = len(kept) if first_open < 0 else first_open // repeats
        return tally


def slice_columns(store: Store, run: str) -> list[str]:
    """The names that a run's report can be sliced by: its cases' other columns, and `expected`."""
    with connected(store, [run], ["cases"]) as tables:
        return _columns(tables)


def sliced(store: Store, report: Report, by: str, baseline: str | None = None) -> Report:
    """The report with each cell's `slices` by the column `by`. Raises `PactError` for a column that no case has.

    A cell is held against its agent as written, or against the best cell on the model `baseline`; where the run has
    no such cell, against the best of its agent and suite.
    """
    if baseline is not None and baseline not in (models := {cell.model for cell in report.cells}):
        cause = f"no cell of the run {report.run} has the model `{baseline}`"
        raise refusal("--baseline", cause, "unknown-model", suggestion(baseline, models))
    with connected(store, [report.run], ["cases", "cells"]) as tables:
        positions, trials = slice_positions(tables, by), _trials(tables)
    tallies = [
        {value: each.among(at, cell) for value, at in positions.get(cell.suite, {}).items()} if cell.cases else {}
        for cell, each in zip(report.cells, trials, strict=True)
    ]
    bases = _baselines(report, baseline)
    tests = {
        (number, value): _compared(tally, tallies[base][value], report.cells[base])
        for number, base in bases.items()
        for value, tally in tallies[number].items()
    }
    # Two cells that agree on every case of a slice cannot differ on it by luck.
    # A part of a suite may have been chosen for its failures, and so shows no loss.
    fair = {key: each for key, each in tests.items() if not report.cells[key[0]].part_of}
    chances = {key: each.p_value for key, each in fair.items() if each.better + each.worse}
    beyond_noise = {key for key, chance in zip(chances, holm([*chances.values()]), strict=True) if chance < ALPHA}

    def slices(number: int) -> Iterator[Slice]:
        for value, tally in tallies[number].items():
            score, cases = score_of(tally.outcomes, tally.repeats)
            against = tests.get((number, value))
            is_worse = against is not None and against.worse > against.better and against.difference < 0
            interval, loses = interval_of(tally) if cases else None, is_worse and (number, value) in beyond_noise
            yield Slice(value=value, score=score, interval=interval, cases=cases, against=against, loses=loses)

    cells = tuple(cell.model_copy(update={"slices": tuple(slices(n))}) for n, cell in enumerate(report.cells))
    return report.model_copy(update={"by": by, "cells": cells})


def slice_cases(store: Store, report: Report, by: str, suite: str, value: str | None) -> list[SliceCase]:
    """The cases of one slice, in the suite's order. `value` is as the slice has it."""
    with connected(store, [report.run], ["cases", "cells"]) as tables:
        positions, trials = slice_positions(tables, by).get(suite, {}).get(value, []), _trials(tables)
        rows = sorted(tables.execute(_CASES, [suite, positions]).fetchall()) if positions else []
    cells = {number: trials[number] for number, cell in enumerate(report.cells) if cell.suite == suite}

    def scores(position: int) -> Iterator[tuple[int, float]]:
        for number, each in cells.items():
            case = bytearray(each.outcomes[position * each.repeats : (position + 1) * each.repeats])
            if (score := score_of(case, each.repeats)[0]) is not None:
                yield number, score

    return [SliceCase(position, name, text, wanted, dict(scores(position))) for position, name, text, wanted in rows]


def _columns(tables: duckdb.DuckDBPyConnection) -> list[str]:
    return list(dict.fromkeys([*(name for _, name in tables.sql(_NAMES).fetchall()), EXPECTED]))


def slice_positions(tables: duckdb.DuckDBPyConnection, by: str) -> dict[str, Positions]:
    """By suite, with the commonest value first. A suite that lacks the column has no slices."""
    having = [(suite, name) for suite, name in tables.sql(_NAMES).fetchall() if folded(name) == folded(by)]
    if not having and folded(by) != EXPECTED:
        columns = _columns(tables)
        fix = suggestion(by, columns) if len(columns) > 1 else _NO_COLUMNS
        raise refusal("--by", f"no case of this run has a value in a column `{by}`", "unknown-column", fix)
    # A parameter would make DuckDB import pandas. It quotes each name itself.
    spellings = (f"fields[{duckdb.ConstantExpression(name)}]" for name in dict.fromkeys(name for _, name in having))
    column = f"coalesce({', '.join(spellings)}, '')" if having else "trim(expected)"
    suites, found = {suite for suite, _ in having}, defaultdict[str, dict[str | None, Sequence[int]]](dict)
    for suite, value, positions in tables.sql(_POSITIONS.format(value=column, most=MOST_VALUES)).fetchall():
        if suite in suites or not having:
            found[suite][value] = positions
    return dict(found)


def _trials(tables: duckdb.DuckDBPyConnection) -> list[_CellTrials]:
    rows = tables.sql("SELECT outcomes, spare, repeats FROM _cells ORDER BY cell").fetchall()
    return [_CellTrials(*row) for row in rows]


def _baselines(report: Report, model: str | None) -> dict[int, int]:
    """For each graded cell that is no baseline, the place of the one that it is held against."""
    as_written = {number for each in report.recommendations if each.today for number in each.today.cells}

    def rank(number: int) -> tuple[bool, bool, float]:
        cell = report.cells[number]
        return cell.model == model, number in as_written, cell.score or 0

    tasks: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, cell in enumerate(report.cells):
        if cell.cases:
            tasks[cell.agent, cell.suite].append(number)
    bases = ((numbers, max(numbers, key=rank)) for numbers in tasks.values())
    return {number: base for numbers, base in bases for number in numbers if number != base}


def _compared(ours: Tally, theirs: Tally, baseline: CellReport) -> Comparison:
    found = Comparison.of(baseline.label, pair := compare(ours, theirs))
    return found.model_copy(update={"p_value": pair.peeking_p_value}) if ours.confidence else found
