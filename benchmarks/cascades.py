"""How often a fitted threshold misses its bar, and how often the test then proves it, in simulation."""

import math
from argparse import ArgumentParser
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from benchmarks.measuring import Targets, print_table
from pact.verdicts.intervals import ALPHA
from pact_grid.optimize.threshold import Observation, Threshold, fit_threshold, passes_to_prove, thresholds

BAR = 0.9
TEST_CASES = 154
_POPULATION = 2000

World = tuple[list[Observation], Callable[[float], tuple[float, float]]]
"""The cases of a fit; and for any threshold, the true score and the true share that is handed on."""


@dataclass(frozen=True)
class Confident:
    """A first stage whose confidence is uniform, and whose chance of an error falls in a line as that rises."""

    cases: int
    errs_if_unsure: float
    errs_if_sure: float
    large_errs: float = 0

    def __call__(self, draw: Random) -> World:
        slope = self.errs_if_sure - self.errs_if_unsure

        def observed(confidence: float) -> Observation:
            kept = draw.random() >= self.errs_if_unsure + slope * confidence
            return Observation(confidence, kept, draw.random() >= self.large_errs)

        def truth(below: float) -> tuple[float, float]:
            errors = self.errs_if_unsure * (1 - below) + slope * (1 - below**2) / 2
            return 1 - errors - self.large_errs * below, below

        return [observed(draw.random()) for _ in range(self.cases)], truth


@dataclass(frozen=True)
class LeftOut:
    """Two overlapping labels on a line, and the nearest example's answer. Each case of the fit is left out in turn."""

    cases: int

    def __call__(self, draw: Random) -> World:
        def case() -> tuple[float, int]:
            return draw.gauss(2.2 * (label := draw.randrange(2)), 1), label

        examples = [case() for _ in range(self.cases)]
        by_label = [sorted(place for place, own in examples if own == label) for label in (0, 1)]

        def observed(place: float, label: int) -> Observation:
            near = (places[max((at := bisect_left(places, place)) - 1, 0) : at + 2] for places in by_label)
            gaps = [min((abs(place - each) for each in some if each != place), default=math.inf) for some in near]
            return Observation(math.tanh(abs(gaps[0] - gaps[1])), gaps[label] < gaps[1 - label], True)

        def truth(below: float) -> tuple[float, float]:
            new = [observed(*case()) for _ in range(_POPULATION)]
            return fmean(e.kept or e.confidence < below for e in new), fmean(e.confidence < below for e in new)

        return [observed(*each) for each in examples], truth


ROWS: dict[str, Callable[[Random], World]] = {
    "Confidence tells": Confident(500, 0.4, 0),
    "Confidence is noise": Confident(500, 0.2, 0.2),
    "Confidence misleads": Confident(500, 0, 0.4),
    "Only 60 cases": Confident(60, 0.4, 0),
    "A large model that gets 94%": Confident(500, 0.4, 0, 0.06),
    "Every threshold just under the bar": Confident(500, 0.101, 0.101, 0.101),
    "Nearest example, each case left out": LeftOut(500),
}

Rule = Callable[[Sequence[Observation], bool], Threshold | None]
RULES: dict[str, Rule] = {
    "Fitted": lambda seen, left_out: fit_threshold(seen, BAR, TEST_CASES, left_out=left_out),
    "Bar only": lambda seen, left_out: fit_threshold(seen, BAR, 1, left_out=left_out),
    "No bound": lambda seen, _: min((e for e in thresholds(seen) if e.passed >= BAR * e.cases), default=None),
}
"""One test case can prove nothing, so `Bar only` takes the lowest threshold that is secured."""


def simulate(world: Callable[[Random], World], rule: Rule, runs: int) -> tuple[float, float, float]:
    """The shares of fits that miss the bar and that a test proves, and the mean share that is handed on."""
    draw, needed = Random(0), passes_to_prove(BAR, TEST_CASES, ALPHA)
    missed, proven, shares = 0, 0, []
    for _ in range(runs):
        seen, truth = world(draw)
        if found := rule(seen, isinstance(world, LeftOut)):
            score, share = truth(found.below)
            missed += score < BAR
            proven += sum(draw.random() < score for _ in range(TEST_CASES)) >= needed
            shares.append(share)
    return missed / runs, proven / runs, fmean(shares) if shares else math.nan


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, targets, rows = parser.parse_args().runs, Targets(), []
    for name, world in ROWS.items():
        (missed, proven, share), bar_only, no_bound = (simulate(world, rule, runs) for rule in RULES.values())
        figures = missed, proven, share, *bar_only[:2], no_bound[0]
        rows.append((name, *("–" if math.isnan(each) else f"{each:.1%}" for each in figures)))
        targets.at_most(f"Missed: {name}", max(missed, bar_only[0]), ALPHA, "{:.1%}")
    header = "Missed", "Proven", "Handed on", "Bar only: missed", "Bar only: proven", "No bound: missed"
    print_table(("Setting", *header), rows)
    targets.conclude()


if __name__ == "__main__":
    main()
