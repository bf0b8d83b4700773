"""The rules that have been corrected, so that an honest seal from before a correction is told from a forged one.

No earlier rule is kept. Where today's replay disagrees with a seal, and a later correction bears on that very mark or
cell, the seal is `unverifiable`. Where none does, it is `rejected`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pact.rules import RULES
from pact_grid.evidence.code import family_of
from pact_grid.report.model import CellReport
from pact_grid.store.history import History


@dataclass(frozen=True)
class Correction:
    """A rule that gave wrong results before the edition `since`."""

    rule: str
    since: int
    today: str
    """What holds since."""

    def __str__(self) -> str:
        return f"the rule `{self.rule}` has since been corrected: {self.today}"


_MARKS: dict[str, Correction] = {}
"""By the check whose marks changed."""

_BASELINE = Correction("baseline", 2, "a baseline's trials that were cut off or empty count as passes")

_VERDICTS: dict[Correction, Callable[[CellReport], object]] = {
    Correction("independent cases", 2, "repeated inputs, and cases that the strategy shows the model, prove nothing"): (
        lambda cell: cell.independent_cases is not None
    ),
    Correction("constant answer", 2, "a PASS that a constant answer would earn is not proven"): (
        lambda cell: "constant" in cell.doubts
    ),
    Correction("selection", 2, "a PASS is proven only as the best of all its agent's options"): (
        lambda cell: "selection" in cell.doubts
    ),
    Correction("exact test", 2, "a proof needs the exact test at 5% as well as the interval"): (
        lambda cell: "chance" in cell.doubts
    ),
    Correction("SLO proof", 2, "an SLO is proven by a test on independent cases, a mean too"): lambda cell: cell.slo,
}
"""Each with whether it bears on a cell, as that is reported today."""


def _later_rules(edition: int) -> list[str]:
    return [f"it follows edition {edition} of the rules, and yours is {RULES}; upgrade PACT"] if edition > RULES else []


def of_check(metric: str, edition: int) -> list[str]:
    """Why a mark that was honestly given under `edition` may differ from today's. Empty if it may not."""
    correction = _MARKS.get(family_of(metric))
    return [str(correction)] if correction and correction.since > edition else _later_rules(edition)


def of_cells(cells: Iterable[CellReport], edition: int) -> list[str]:
    """Likewise for what was concluded from these cells' marks."""
    found = (each for cell in cells for each, bears_on in _VERDICTS.items() if each.since > edition and bears_on(cell))
    return [*map(str, dict.fromkeys(found)), *_later_rules(edition)]


def of_baseline(history: History) -> list[str]:
    """Likewise for a share of this run's score."""
    bears_on = _BASELINE.since > history.plan.rules and any(cell.cut_short() for cell in history.cells)
    return [str(_BASELINE)] if bears_on else []
