"""The rules that have been corrected, so that an honest seal from before a correction is told from a forged one.

No earlier rule is kept. Where today's replay disagrees with a seal, and a later correction bears on that very mark or
cell, the seal is `unverifiable`. Where none does, it is `rejected`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pact.rules import RULES
from pact_grid.evidence.code import family_of
from pact_grid.report.model import CellReport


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

_VERDICTS: dict[Correction, Callable[[CellReport], object]] = {}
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
