"""A diff of two runs, for a terminal and as Markdown."""

import json
import re
from collections.abc import Iterator

from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import REFERENCE
from pact_grid.protocol.text import clipped, counted, first_few, percent
from pact_grid.report.diff import CellDiff, ConfigEdit, Diff
from pact_grid.report.sections import Sections
from pact_grid.results.report import CellReport

_FLIPS_SHOWN = 10
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_CHANGES = {"noise": "not shown", "unknown": "not compared"}


def diff_sections(diff: Diff, allow_uncompared: bool = False) -> Sections:
    """A diff as a summary and tables: what changed, each cell, and the cases that flipped."""
    alone = [("before", diff.removed), ("after", diff.added)]
    return Sections(
        _summary(diff, allow_uncompared),
        {
            "Caveats": [["suite", "caveat"], *([suite, _one_line(text)] for suite, text in diff.caveats.items())],
            "What changed": [["where", "field", "before", "after"], *map(_edit_row, diff.changes)],
            "Cells": [
                ["cell", "before", "after", "better", "worse", "p, corrected", "change"],
                *map(_cell_row, diff.cells),
            ],
            f"Checks and fields that moved, up to {_FLIPS_SHOWN} a cell and every regression": [
                ["cell", "check or field", "before", "after", "better", "worse", "p, corrected", "change", "worse in"],
                *_check_rows(diff),
            ],
            "In one run only": [
                ["cell", "only", "verdict"],
                *([_name(cell), when, cell.verdict] for when, cells in alone for cell in cells),
            ],
            f"Cases that flipped, up to {_FLIPS_SHOWN} a cell": [
                ["cell", "case", "", "input", "expected", "before", "after", "failed"],
                *_flip_rows(diff),
            ],
        },
    )


def _summary(diff: Diff, allow_uncompared: bool) -> str:
    gains = counted(sum(cell.change == "improvement" for cell in diff.cells), "improvement")
    shown = f"{counted(diff.regressions, 'regression')} and {gains} shown, in {counted(len(diff.cells), 'cell')}"
    sentences = [f"From {diff.before} to {diff.after}: {shown}."]
    if broken := list(dict.fromkeys(name for cell in diff.cells for name in _regressed(cell))):
        sentences.append(f"Worse on {first_few(broken)}.")
    if diff.uncompared:
        sentences.append(f"Not compared: {'; '.join(diff.uncompared)}.")
        sentences.append("That was allowed." if allow_uncompared else "If that is meant, pass --allow-uncompared.")
    if labelled := list(dict.fromkeys(f"`{cell.after.suite}`" for cell in diff.cells if cell.after.model_labelled)):
        sentences.append(f"Scores on {first_few(labelled)} are agreement with a model's labels.")
    if not diff.finished:
        sentences.append("A run is not finished, so a regression may be hidden.")
    others = [cell for cell in diff.cells if cell.change != "regression"]
    if lower := sum(cell.difference < 0 for cell in others):
        few = "on too few cases to show a regression or rule it out"
        sentences.append(f"{counted(lower, 'cell')} scored lower, {few}.")
    if fallen := len(diff.displaced) + sum(cell.before.verdict == "PASS" != cell.after.verdict for cell in diff.cells):
        sentences.append(f"{counted(fallen, 'cell')} stopped passing.")
    return " ".join(sentences)


def _name(cell: CellReport) -> str:
    return " ".join(
        name for axis in CELL_AXES if (name := getattr(cell, axis)) and (axis, name) != ("adapter", REFERENCE)
    )


def _edit_row(edit: ConfigEdit) -> list[str]:
    """A long value is shown from just before where the two part."""
    values = edit.before, edit.after
    if all(_DIGEST.fullmatch(str(value)) for value in values):
        return [edit.where, edit.path, "", "changed"]
    texts = [json.dumps(_one_line(each) if isinstance(each, str) else each, ensure_ascii=False) for each in values]
    alike = next((n for n, (was, now) in enumerate(zip(*texts, strict=False)) if was != now), min(map(len, texts)))
    start = max(alike - 25, 0) if max(map(len, texts)) > 70 else 0
    return [edit.where, edit.path, *(clipped(f"…{text[start:]}" if start else text, 70) for text in texts)]


def _cell_row(cell: CellDiff) -> list[str]:
    scores = (
        f"{side.verdict} {'' if side.score is None else percent(side.score, side.min_score)}".strip()
        for side in (cell.before, cell.after)
    )
    figures = [f"{cell.better:,}", f"{cell.worse:,}", f"{cell.adjusted_p:.2g}"] if cell.cases else [""] * 3
    change = _CHANGES.get(cell.change, cell.change)
    if cell.change == "regression" and cell.after.reasons:
        change += f": {clipped(cell.after.reasons[0], 70)}"
    elif cell.change == "regression" and cell.before.verdict == "PASS" != cell.after.verdict:
        change += ": it stopped passing"
    elif broken := _regressed(cell):
        change += f": {first_few(broken)}"
    return [_name(cell.after), *scores, *figures, change]


def _regressed(cell: CellDiff) -> list[str]:
    return [f"`{clipped(check.id, 70)}`" for check in cell.checks if check.change == "regression"]


def _check_rows(diff: Diff) -> Iterator[list[str]]:
    for cell in diff.cells:
        ranked = sorted(cell.checks, key=lambda check: (check.change != "regression", check.p_value))
        for check in ranked[: max(_FLIPS_SHOWN, len(_regressed(cell)))]:
            scores = (percent(score or 0, 1) for score in (check.before, check.after))
            figures = f"{check.better:,}", f"{check.worse:,}", f"{check.adjusted_p:.2g}"
            change, cases = _CHANGES.get(check.change, check.change), first_few(check.worse_cases, 3)
            yield [_name(cell.after), clipped(check.id, 70), *scores, *figures, change, cases]


def _flip_rows(diff: Diff) -> Iterator[list[str]]:
    for cell in diff.cells:
        for flip in cell.flipped[:_FLIPS_SHOWN]:
            texts = (clipped(_one_line(text), 40) for text in (flip.input, flip.expected, flip.before, flip.after))
            direction = "better" if flip.better else "worse"
            yield [_name(cell.after), flip.case_id, direction, *texts, ", ".join(flip.failed)]


def _one_line(text: str) -> str:
    return re.sub(r"\r?\n", "↵", text)
