"""Two cells on the same cases, pair by pair."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import repeat
from statistics import NormalDist
from typing import Literal

from pact.verdicts.intervals import ALPHA, Interval, log_evidence
from pact.verdicts.p_values import binomial_at_most
from pact.verdicts.sample import COPY
from pact.verdicts.tally import Outcome, Tally

EPSILON = 0.05

DiffVerdict = Literal["regression", "improvement", "noise", "none", "unknown"]
"""`noise` where cases flipped and the test shows no change, `unknown` where the scores cannot be compared."""


@dataclass(frozen=True)
class PairedComparison:
    """How often one cell did better or worse than another, case by case."""

    cases: int
    """Those that both cells graded in full. A repeated input counts once."""
    better: int
    worse: int
    """The cases on which the first cell passed more, or fewer, repeats than the second."""
    difference: float

    @property
    def p_value(self) -> float:
        """The p-value of the exact two-sided sign test, which with one repeat is McNemar's."""
        return min(1.0, 2 * binomial_at_most(min(self.better, self.worse), self.better + self.worse, 0.5))

    @property
    def peeking_p_value(self) -> float:
        """A p-value that holds however the sample's end was chosen, as by its answers."""
        return math.exp(-max(log_evidence(self.worse, self.better + self.worse, 0.5), 0))

    @property
    def interval(self) -> Interval:
        """Agresti and Min's 95% interval for `difference`. With repeats it errs wide: a case counts as a whole flip."""
        cases = self.cases + 2
        centre = self.difference * self.cases / cases
        half = NormalDist().inv_cdf(1 - ALPHA / 2) * math.sqrt(
            ((self.better + self.worse + 1) / cases - centre**2) / cases
        )
        return max(centre - half, -1), min(centre + half, 1)

    def is_worse(self, alpha: float = ALPHA) -> bool:
        return self.worse > self.better and self.difference < 0 and self.p_value < alpha

    def is_equivalent(self, epsilon: float = EPSILON) -> bool:
        """Whether two exact one-sided tests put the scores within `epsilon`, by the cases that went each way."""
        return self.cases > 0 and binomial_at_most(max(self.better, self.worse), self.cases, epsilon) <= ALPHA


def compare(first: Tally, second: Tally) -> PairedComparison:
    """Compares two cells of one suite that did not stop early: the sample must have been fixed beforehand."""
    repeats, differences = first.repeats, Counter[int]()
    columns = [tally.outcomes[n::repeats] for tally in (first, second) for n in range(repeats)]
    for (spare, *both), count in Counter(zip(first.settings.sample.spare or repeat(0), *columns, strict=False)).items():
        if min(both) > Outcome.ERROR and spare != COPY:
            differences[both[:repeats].count(Outcome.PASSED) - both[repeats:].count(Outcome.PASSED)] += count
    cases, total = differences.total(), sum(each * count for each, count in differences.items())
    better = sum(count for each, count in differences.items() if each > 0)
    return PairedComparison(cases, better, cases - better - differences[0], total / (repeats * cases or 1))


def verdict_on(pair: PairedComparison, chance: float) -> DiffVerdict:
    """What a comparison shows, where `chance` is its p-value after any correction."""
    if not pair.cases:
        return "unknown"
    if chance < ALPHA and (pair.better - pair.worse) * pair.difference > 0:
        return "improvement" if pair.difference > 0 else "regression"
    return "noise" if pair.better + pair.worse else "none"


def pooled(parts: Collection[PairedComparison]) -> PairedComparison:
    """The sum of comparisons that share no case."""
    cases, better, worse = (sum(getattr(part, name) for part in parts) for name in ("cases", "better", "worse"))
    return PairedComparison(cases, better, worse, sum(part.difference * part.cases for part in parts) / (cases or 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values: the chance of any being under α by luck is at most α, however tests are related."""
    adjusted, highest = list(p_values), 0.0
    for rank, number in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[number] = highest = min(max(highest, p_values[number] * (len(p_values) - rank)), 1.0)
    return adjusted
