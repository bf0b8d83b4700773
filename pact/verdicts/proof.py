"""Evidence for a pass that still holds when it is the best of many: the p-values that must reach its level."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from pact.verdicts.intervals import bisect, log_evidence
from pact.verdicts.p_values import betting_p, share_p
from pact.verdicts.sample import TRAINED
from pact.verdicts.tally import Outcome, Tally

EMPTY_BASELINE = "the baseline passes no case, so no share of its score means anything"


def score_p(tally: Tally) -> float:
    """The p-value against a true pass rate below the bar, or below any check's own. An open trial counts as failed."""
    return max(map(_pass_p, [tally, *(part for _, part in tally.bars_alone())]))


def _pass_p(tally: Tally) -> float:
    if TRAINED in tally.settings.sample.spare:
        return 1.0
    if tally.min_score <= 0:
        return 0.0
    bar, spent = tally.settings.to_pass(tally.min_score)
    return min(spent + _p_above(tally, Outcome.PASSED, bar), 1.0)


def shortfall_p(tally: Tally) -> float:
    """The p-value against a true pass rate at the bar or above. An open trial counts as passed."""
    bar, spent = tally.settings.to_fail(tally.min_score)
    return min(spent + _p_above(tally, Outcome.FAILED, 1 - bar), 1.0)


def _p_above(tally: Tally, outcome: Outcome, share: float) -> float:
    """The p-value against a true share of `outcome` of at most `share`, on the weakest reading of the cases."""

    def chance(total: float, cases: int) -> float:
        if total <= share * cases:
            return 1.0
        if tally.confidence:
            return math.exp(-max(log_evidence(total, cases, share), 0))
        # With repeats a case is worth between 0 and 1, and Bentkus's inequality puts its tail within e of a coin's.
        return share_p(math.floor(total), cases, share) * (math.e if tally.repeats > 1 else 1) if share else 0.0

    readings = tally.readings(tally.prefix if tally.confidence else None)
    return max(chance(each.count(outcome) / tally.repeats, len(each) // tally.repeats) for each in readings)


@dataclass(frozen=True)
class Retention:
    """How much of a baseline's score a cell keeps, on the same cases. Its open trials count as failed."""

    baseline_score: float
    share: float | None
    """None where the baseline passed nothing."""
    at_least: float
    """A lower bound on the true share, at the level that was asked for."""
    met: bool | None
    """Whether `share` reaches what was asked. None where open trials decide it, or there is no `share`."""
    p_value: float


def retention(ours: Tally, baseline: Tally, asked: float, unfinished: Collection[int] = ()) -> Retention:
    """Compares a cell with a baseline that has no open trials, on one suite. Neither may have stopped early.

    `unfinished` are the baseline's trials that failed on a limit before they had an answer. Each might have passed,
    so a cell keeps the share only if it does so with all of them as passes.
    """
    settings, repeats, credited = ours.settings, ours.repeats, baseline.outcomes.copy()
    for trial in unfinished:
        credited[trial] = Outcome.PASSED
    passed, graded, theirs = (each.count(Outcome.PASSED) for each in (ours.outcomes, baseline.outcomes, credited))
    if not theirs:
        return Retention(0.0, None, 0.0, None, 1.0)
    most = len(ours.outcomes) - ours.outcomes.count(Outcome.FAILED)
    met = True if passed >= Fraction(str(asked)) * theirs else False if most < Fraction(str(asked)) * graded else None
    others = credited, settings.sample.independent(credited, repeats)
    readings = [_pairs(*both, repeats) for both in zip(ours.readings(), others, strict=False)]
    lenient, spent = settings.to_pass(0)

    def chance(share: float) -> float:
        # A judge's wrong passes bring two scores closer together than they are.
        flattery = max(1 / share - 1, 0) * lenient
        return min(spent + max(_retention_p(pairs, share, flattery) for pairs in readings), 1.0)

    shown = bisect(lambda share: chance(share) <= settings.level, 0.0, passed / theirs, 40)[0] if passed else 0.0
    return Retention(theirs / len(credited), passed / theirs, shown, met, chance(asked))


def _pairs(ours: bytearray, theirs: bytearray, repeats: int) -> Counter[tuple[float, float]]:
    """How many cases have each pair of scores."""

    def scores(outcomes: bytearray) -> Iterator[float]:
        return (outcomes.count(Outcome.PASSED, at, at + repeats) / repeats for at in range(0, len(outcomes), repeats))

    return Counter(zip(scores(ours), scores(theirs), strict=True))


def _retention_p(pairs: Mapping[tuple[float, float], int], share: float, flattery: float) -> float:
    """The p-value against a true score of at most `share` of the baseline's."""
    gains = Counter[float]()
    for (ours, theirs), count in pairs.items():
        gains[(ours / share - theirs - flattery) / (1 + flattery)] += count
    return betting_p(gains)
