"""Fits the `below` of a cascade to cases on which both of its stages were tried."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Decimal
from functools import lru_cache
from itertools import count, groupby, takewhile
from typing import NamedTuple

from pact.verdicts.intervals import ALPHA
from pact.verdicts.p_values import proves, share_p

POWER = 0.8
"""How much of the best chance of a proof on the test a threshold must keep: the usual power of an experiment."""


class Observation(NamedTuple):
    """One case, with how each stage does on it. No two of a fit may have the same input."""

    confidence: float
    """The first stage's."""
    kept: bool
    """Whether the case passes with the first stage's answer."""
    handed_on: bool
    """Whether it passes if it is handed on."""


class Threshold(NamedTuple):
    """A value of `below`, and what it gives on the cases of the fit."""

    below: float
    passed: int
    escalated: int
    cases: int


def thresholds(observations: Sequence[Observation]) -> Iterator[Threshold]:
    """One threshold for each way of parting the cases, from 1 downwards. Each is above 0, and has few digits."""
    sure = [each for each in observations if each.confidence >= 1]
    unsure = sorted((each for each in observations if each.confidence < 1), reverse=True)
    passed = sum(each.kept for each in sure) + sum(each.handed_on for each in unsure)
    escalated, high = len(unsure), 1.0
    for confidence, equals in groupby(unsure, key=lambda each: each.confidence):
        yield Threshold(_roundest(confidence, high), passed, escalated, len(observations))
        for each in equals:
            passed, escalated = passed + each.kept - each.handed_on, escalated - 1
        high = confidence
    if high > 0:
        yield Threshold(_roundest(0, high), passed, escalated, len(observations))


def best_threshold(observations: Sequence[Observation]) -> Threshold:
    """The threshold with the most passes, and of those the one that hands on the fewest. It promises nothing."""
    return max(thresholds(observations), key=lambda each: (each.passed, -each.escalated))


def fit_threshold(
    observations: Sequence[Observation],
    bar: float,
    test_cases: int,
    level: float = ALPHA,
    test_level: float = ALPHA,
    left_out: bool = False,
) -> Threshold | None:
    """The lowest threshold that secures the bar, and leaves a test of so many cases a good chance to prove it.

    Thresholds are tested from the highest down, with the exact binomial test, until one fails. Since that order is
    fixed, the chance that any which is secured has a true score under the bar is at most `level`. None if none is.

    Cases that were `left_out` of their own examples are each other's, and two neighbours tend to err together. So
    two of them count as one.
    """
    cases, needed = len(observations), passes_to_prove(bar, test_cases, test_level)
    units = cases // 2 if left_out else cases

    def is_secured(passed: int) -> bool:
        return bar <= 0 or share_p(passed * units // cases, units, bar) <= level

    least = bisect_left(range(cases + 1), True, key=is_secured) if units else cases + 1
    if not (secured := list(takewhile(lambda each: each.passed >= least, thresholds(observations)))):
        return None
    enough = POWER * _chance_of(needed, test_cases, max(each.passed for each in secured), cases)
    return next(each for each in reversed(secured) if _chance_of(needed, test_cases, each.passed, cases) >= enough)


@lru_cache
def passes_to_prove(bar: float, cases: int, level: float) -> int:
    """The fewest passes with which a PASS is proven. It is more than `cases` if there are too few for any proof."""
    possible = range(math.floor(bar * cases), cases + 1)
    return next((passes for passes in possible if bar <= 0 or proves(cases - passes, cases, bar, level)), cases + 1)


@lru_cache
def _chance_of(needed: int, trials: int, passed: int, cases: int) -> float:
    """The chance of `needed` passes or more in so many new trials, after `passed` of `cases`, from a uniform prior."""

    def log_beta(hits: int, misses: int) -> float:
        return math.lgamma(hits + 1) + math.lgamma(misses + 1) - math.lgamma(hits + misses + 2)

    def log_mass(hits: int) -> float:
        ways = -math.log(trials + 1) - log_beta(hits, trials - hits)
        return ways + log_beta(passed + hits, cases - passed + trials - hits) - log_beta(passed, cases - passed)

    return math.fsum(math.exp(log_mass(hits)) for hits in range(needed, trials + 1))


def _roundest(low: float, high: float) -> float:
    """A number with the fewest decimals that is above `low` and at most `high`."""
    shortened = (float(Decimal(repr(high)).quantize(Decimal(10) ** -places, ROUND_FLOOR)) for places in count())
    return next(each for each in shortened if each > low)
