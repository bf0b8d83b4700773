"""A diff of two runs, for a terminal and as Markdown."""

import json
from collections.abc import Iterator

from pact_grid.plan.cells import REFERENCE
from pact_grid.report.diff import AXES, CellDiff, Diff, Edit
from pact_grid.report.model import CellReport
from pact_grid.report.sections import Sections
from pact_grid.report.text import clipped, counted, percent

_FLIPS_SHOWN = 10


def diff_sections(diff: Diff) -> Sections:
    real = sum(cell.change == "improvement" for cell in diff.cells)
    summary = f"From {diff.before} to {diff.after}: {counted(diff.regressions, 'regression')} and "
    summary += f"{counted(real, 'improvement')} beyond noise, in {counted(len(diff.cells), 'cell')}."
    if not diff.finished:
        summary += " A run is not finished, or two cells share no case, so a regression may be hidden."
    alone = [("before", diff.removed), ("after", diff.added)]
    return Sections(
        summary,
        {
            "What changed": [["where", "field", "before", "after"], *map(_edit_row, diff.changes)],
            "Cells": [
                ["cell", "before", "after", "better", "worse", "p, corrected", "change"],
                *map(_cell_row, diff.cells),
            ],
            "In one run only": [["cell", "only"], *([_name(cell), when] for when, cells in alone for cell in cells)],
            f"Cases that flipped, up to {_FLIPS_SHOWN} a cell": [
                ["cell", "case", "", "input", "expected", "before", "after"],
                *_flip_rows(diff),
            ],
        },
    )


def _name(cell: CellReport) -> str:
    return " ".join(name for axis in AXES if (name := getattr(cell, axis)) != REFERENCE or axis != "adapter")


def _edit_row(edit: Edit) -> list[str]:
    """A long value is shown from just before where the two part."""
    texts = [json.dumps(value, ensure_ascii=False) for value in (edit.before, edit.after)]
    alike = next((n for n, (was, now) in enumerate(zip(*texts, strict=False)) if was != now), min(map(len, texts)))
    start = max(alike - 25, 0) if max(map(len, texts)) > 70 else 0
    return [edit.where, edit.path, *(clipped("…" * bool(start) + text[start:], 70) for text in texts)]


def _cell_row(cell: CellDiff) -> list[str]:
    scores = (
        f"{side.verdict} {'' if side.score is None else percent(side.score, side.min_score)}".strip()
        for side in (cell.before, cell.after)
    )
    return [_name(cell.after), *scores, f"{cell.better:,}", f"{cell.worse:,}", f"{cell.adjusted_p:.2g}", cell.change]


def _flip_rows(diff: Diff) -> Iterator[list[str]]:
    for cell in diff.cells:
        for flip in cell.flipped[:_FLIPS_SHOWN]:
            texts = (clipped(text, 40) for text in (flip.input, flip.expected, flip.before, flip.after))
            yield [_name(cell.after), flip.case_id, "better" if flip.better else "worse", *texts]
