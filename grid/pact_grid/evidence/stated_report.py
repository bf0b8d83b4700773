"""Holds the report in a seal against the one that its log gives today."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from math import isclose

from pydantic import BaseModel

from pact_grid.evidence import corrections
from pact_grid.evidence.findings import SealFinding, disagreement
from pact_grid.protocol.text import clipped
from pact_grid.results.report import Report

_FIRST = ("verdict", "score", "proven")
"""A cell's own figures say more than what follows from them."""


def check_report(path: str, stated: Report, found: Report) -> Iterator[SealFinding]:
    """A field that the stated report lacks claims nothing: formats gain fields."""
    if len(stated.cells) != len(found.cells):
        yield SealFinding(path, f"it has {len(stated.cells):,} cells, and the log gives {len(found.cells):,}")
        return
    parts = [(*pair, f"/cells/{n}", pair[1:]) for n, pair in enumerate(zip(stated.cells, found.cells, strict=True))]
    rest = stated.model_copy(update={"cells": (), "rules": found.rules}), found.model_copy(update={"cells": ()})
    for theirs, ours, at, cells in [*parts, (*rest, "", found.cells)]:
        if difference := next(_differences(theirs, ours, at), None):
            yield disagreement(path, difference, corrections.of_cells(cells, stated.rules))


def _differences(stated: object, found: object, at: str) -> Iterator[str]:
    if isinstance(stated, BaseModel) and isinstance(found, BaseModel):
        for name in sorted(stated.model_fields_set, key=lambda name: (name not in _FIRST, name != "verdict", name)):
            yield from _differences(getattr(stated, name), getattr(found, name), f"{at}/{name}")
    elif is_dataclass(stated) and is_dataclass(found):
        for name, value in vars(stated).items():
            yield from _differences(value, getattr(found, name), f"{at}/{name}")
    elif isinstance(stated, tuple) and isinstance(found, tuple) and len(stated) == len(found):
        for number, pair in enumerate(zip(stated, found, strict=True)):
            yield from _differences(*pair, f"{at}/{number}")
    elif not (isclose(stated, found) if isinstance(stated, float) and isinstance(found, float) else stated == found):
        yield f"it has `{at}` as {clipped(repr(stated), 120)}, and the log gives {clipped(repr(found), 120)}"
