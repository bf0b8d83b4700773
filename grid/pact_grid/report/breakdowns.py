"""A suite's scores by check, by field and by slice, as tables."""

from collections.abc import Iterator, Sequence

from pact_grid.protocol.text import clipped, counted, percent, span
from pact_grid.results.report import CellReport, CheckScore, Slice

Rows = list[list[str]]

ROWS_SHOWN = 12
"""For each cell. The JSON has them all."""
_LONGEST_NAME = 48


def breakdown_tables(cells: Sequence[CellReport], by: str | None) -> Iterator[tuple[str, Rows]]:
    """The tables that follow one agent's cells on one suite, each with a title."""
    task = f"{cells[0].agent} × {cells[0].suite}"
    score = "agreement" if cells[0].model_labelled else "score"
    if rows := [row for cell in cells for row in _named(cell, _check_rows(cell))]:
        yield f"{task}, by check and field", [["cell", "check or field", score, "interval", "needs", ""], *rows]
    if rows := [row for cell in cells for row in _named(cell, _slice_rows(cell))]:
        baseline = next((each.against.name for cell in cells for each in cell.slices if each.against), None)
        header = ["cell", by or "", score, "interval", "cases", f"against {baseline}" if baseline else ""]
        yield f"{task}, by {by}", [header, *rows]


def is_itemised(checks: Sequence[CheckScore]) -> bool:
    """Whether a cell's checks say more than its score."""
    return len(checks) > 1 or any(check.min_score for check in checks)


def _named(cell: CellReport, rows: Iterator[list[str]]) -> Iterator[list[str]]:
    return ([cell.label if number == 0 else "", *row] for number, row in enumerate(rows))


def _check_rows(cell: CellReport) -> Iterator[list[str]]:
    """Every bar, and then the lowest scores. Those that never failed are only counted."""
    checks = sorted((each for each in cell.checks if each.score is not None), key=lambda each: each.score or 0)
    if not (checks and is_itemised(cell.checks)):
        return
    failing = [check for check in checks if check.failed and not check.min_score]
    shown = [check for check in checks if check.min_score] + failing[:ROWS_SHOWN]
    if shown and len(shown) == len(checks) - 1:  # Its name takes no more room than a count.
        shown += [check for check in checks if check not in shown]
    for check in shown:
        bar, name = f"{check.min_score * 100:g}%" if check.min_score else "", clipped(check.id, _LONGEST_NAME)
        note = check.verdict or (f"on {counted(check.cases, 'case')}" if check.cases < cell.cases else "")
        yield [name, percent(check.score or 0, check.min_score or 1), span(check.interval or (0, 1)), bar, note]
    if shown and (rest := [check.score or 0 for check in checks if check not in shown]):
        yield [f"{len(rest):,} more", ("≥ " if rest[0] < 1 else "") + percent(rest[0], 1), "", "", ""]


def _slice_rows(cell: CellReport) -> Iterator[list[str]]:
    """Every slice that loses, and then the largest, with the lowest score first."""
    graded = [each for each in cell.slices if each.score is not None]
    shown = [each for each in graded if each.loses] + [each for each in graded if not each.loses][:ROWS_SHOWN]
    for each in sorted(shown, key=lambda each: (not each.loses, each.score)):
        value = "(all rarer values)" if each.value is None else clipped(each.value, _LONGEST_NAME) or "(empty)"
        against = _against(each, is_tested=not cell.part_of)
        yield [value, percent(each.score or 0, 1), span(each.interval or (0, 1)), f"{each.cases:,}", against]
    if more := len(graded) - len(shown):
        yield [f"{more:,} more, in --json", "", "", "", ""]


def _against(found: Slice, is_tested: bool) -> str:
    if not (found.against and found.against.cases):
        return ""
    doubt = "may be noise" if is_tested and found.against.difference < 0 else ""
    return f"{found.against.difference * 100:+.1f} points  {'loses' if found.loses else doubt}".rstrip()
