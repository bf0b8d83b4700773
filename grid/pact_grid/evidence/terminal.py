"""What `pact verify` found, as text for a terminal."""

from typing import Any

from rich.text import Text

from pact_grid.evidence.findings import Verification
from pact_grid.protocol.axes import with_precision
from pact_grid.protocol.text import counted, percent, span
from pact_grid.report.terminal import look_lines, stacked, styled, table, warning

_COLUMNS = ("agent", "variant", "model", "adapter", "suite", "verdict")


def show_verification(found: Verification) -> Text:
    """The four facts about a seal, and the cells' verdicts if it can be trusted."""
    when_sound = {"authorization": ", ".join(found.signers), "semantic": f"{counted(found.replayed, 'trial')} replayed"}
    rows = [["", "", ""]]
    for fact in ("integrity", "authorization", "semantic"):
        remarks = [f"{it.place}: {it.cause}" if it.place else it.cause for it in found.findings if it.fact == fact]
        first, *more = remarks or [when_sound.get(fact, "")]
        rows += [[fact, getattr(found, fact), first], *(["", "", each] for each in more)]
    lines = [styled(found.subject, "bold"), *table([*rows, ["adoption", found.adoption, ""]])[1:]]
    if found.adoption == "trusted":
        lines += [Text(), *table([[*_COLUMNS, "score", "interval", "cases", ""], *map(_row, found.cells)])]
        lines += map(warning, found.warnings)
        lines += map(styled, look_lines((cell["suite"], cell["test_looks"]) for cell in found.cells))
    return stacked(lines)


def _row(cell: dict[str, Any]) -> list[str]:
    """A cell with its notes: a score alone would hide the trials that it leaves out, and what a verdict rests on."""
    minimum, notes = cell["min_score"], [*cell["reasons"]]
    if cell["verdict"] in ("PASS", "FAIL"):
        if cell["errors"]:
            notes.append(f"{cell['errors']:,} in error")
        if cell["pending"]:
            notes.append(f"{cell['pending']:,} not run")
        if not (cell["proven"] or cell["proven_in_lock"]):
            notes.append(": ".join(["not proven", *cell["doubts"].values()]))
        if cell["proven"] and cell["proven_in_lock"] is False:
            notes.append("not proven as one of the lock's candidates")
    score = "–" if cell["score"] is None else f"{percent(cell['score'], minimum)}, needs {minimum * 100:g}%"
    interval = span(cell["interval"]) if cell["interval"] else "–"
    named = cell | {"model": with_precision(cell["model"], cell["precision"])}
    return [*(named[name] for name in _COLUMNS), score, interval, f"{cell['cases']:,}", "; ".join(notes)]
