"""What a race spends and what it loses, against trying every candidate on all of validation, in simulation."""

import math
from argparse import ArgumentParser
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import cast

from benchmarks.measuring import Targets, print_table
from pact.ir.learning import RejectedCandidate
from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import PairedComparison
from pact_grid.optimize.acceptance import rejection_reason
from pact_grid.optimize.optimizer import Case, Edit, Task
from pact_grid.optimize.racing import race
from pact_grid.results.report import CellReport

CASES = 154
ROWS = {
    "A poor baseline, and six better candidates": (0.15, 0.55, 0.6, 0.45, 0.5, 0.52, 0.4),
    "A good baseline, and six worse candidates": (0.86, 0.7, 0.79, 0.65, 0.6, 0.72, 0.55),
    "A good baseline, and one better among six": (0.8, 0.7, 0.79, 0.9, 0.75, 0.72, 0.8),
    "Pure noise": (0.5,) * 7,
}
"""The true score of the baseline, and of each candidate."""
_SPREAD = 2


class SimulatedTask:
    """What a race uses of a `Task`. A case that is hard for one candidate tends to be hard for all."""

    rejected: Sequence[RejectedCandidate] = ()
    calls_left = 10**9
    margin = 0.05

    def __init__(self, scores: Sequence[float], draw: Random) -> None:
        self.edits = [Edit(), *(Edit(instructions=str(number)) for number in range(1, len(scores)))]
        self.validation = [Case(str(number), str(number), "") for number in range(CASES)]
        self._scores, self._draw, self._best = scores, draw, Edit()
        self._truth = self.outcomes()
        self._known: list[dict[str, bool]] = [{} for _ in scores]
        self.roll_out([(Edit(), self.validation)])
        self.calls = 0

    def outcomes(self) -> list[list[bool]]:
        """How each candidate does on new cases."""
        eases = [self._draw.gauss(0, _SPREAD) for _ in range(CASES)]
        lucks = ([(ease + self._draw.gauss(0, 1)) / math.hypot(_SPREAD, 1) for ease in eases] for _ in self._scores)
        return [[math.erfc(x / 2**0.5) / 2 < p for x in luck] for p, luck in zip(self._scores, lucks, strict=True)]

    def roll_out(self, batches: Sequence[tuple[Edit, Sequence[Case]]]) -> None:
        for edit, cases in batches:
            number = self.edits.index(edit)
            self._known[number] |= {case.key: self._truth[number][int(case.key)] for case in cases}
        self.calls = sum(map(len, self._known[1:]))

    def calls_for(self, edit: Edit) -> float:
        return 1

    def candidates(self) -> list[Edit]:
        return self.edits

    def passes(self, edit: Edit) -> dict[str, bool]:
        return self._known[self.edits.index(edit)]

    def best(self) -> Edit:
        return self._best

    def choose(self, edit: Edit) -> None:
        self._best = edit

    def is_accepted(self, winner: int) -> bool:
        """Whether a test of new cases accepts that candidate."""
        test = self.outcomes()
        gains = [after - before for before, after in zip(test[0], test[winner], strict=True)]
        pair, cell = (
            PairedComparison(CASES, gains.count(1), gains.count(-1), fmean(gains)),
            CellReport.model_construct(),
        )
        return rejection_reason(pair, cell, cell, self.margin, ALPHA, None) is None


def simulate(scores: Sequence[float], runs: int) -> list[float]:
    """The means of a race's calls, its winner's true score, whether that is accepted, and a full comparison's score."""
    draw, rows = Random(0), []
    for _ in range(runs):
        task = SimulatedTask(scores, draw)
        race(cast(Task, task), task.edits[1:])
        calls, winner = task.calls, task.edits.index(task.best())
        task.roll_out([(edit, task.validation) for edit in task.edits])
        in_full = task.edits.index(max(task.edits, key=lambda edit: sum(task.passes(edit).values())))
        rows.append((calls, scores[winner], task.is_accepted(winner), scores[in_full]))
    return [fmean(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, targets, rows = parser.parse_args().runs, Targets(), []
    for name, scores in ROWS.items():
        calls, score, accepted, in_full = simulate(scores, runs)
        rows.append((name, f"{calls:.0f}", f"{score:.1%}", f"{in_full:.1%}", f"{accepted:.1%}"))
        if max(scores) == scores[0]:
            targets.at_most(f"Accepted: {name}", accepted, ALPHA, "{:.1%}")
    print_table(("Setting", "Calls", "Winner's true score", "With every candidate tried in full", "Accepted"), rows)
    targets.conclude()


if __name__ == "__main__":
    main()
