"""Intervals for a pass rate. The unit is the case, whose value is the share of its repeats that passed.

A value between 0 and 1 varies no more than a coin with the same mean, so both stay valid with repeats.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

Interval = tuple[float, float]

LEVEL = 0.95
ALPHA = 0.05
"""The most often that anything which is called proven may be wrong."""
_Z = NormalDist().inv_cdf((1 + LEVEL) / 2)


def wilson(score: float, cases: int) -> Interval:
    """The 95% interval for a sample whose size was fixed beforehand."""
    pull = _Z**2 / cases
    centre = (score + pull / 2) / (1 + pull)
    half = math.sqrt(pull * score * (1 - score) + pull**2 / 4) / (1 + pull)
    return 0.0 if score == 0 else centre - half, 1.0 if score == 1 else centre + half


def cases_to_settle(score: float, bar: float) -> int | None:
    """How many cases, at this score, put the whole Wilson interval on one side. None if no number does."""
    if math.isclose(score, bar):
        return None
    return math.ceil(_Z**2 * bar * (1 - bar) / (score - bar) ** 2)


def log_evidence(total: float, cases: int, rate: float) -> float:
    """The log of Robbins' mixture likelihood ratio, under a uniform prior, against a true `rate`.

    Where `rate` is true, the ratio ever passes 1/α with probability at most α (Ville's inequality).
    """
    misses = cases - total
    if (rate == 0 and total > 0) or (rate == 1 and misses > 0):
        return math.inf
    mixture = math.lgamma(total + 1) + math.lgamma(misses + 1) - math.lgamma(cases + 2)
    return mixture - (total * math.log(rate) if total > 0 else 0) - (misses * math.log1p(-rate) if misses > 0 else 0)


def anytime(score: float, cases: int, confidence: float) -> Interval:
    """The rates that `log_evidence` does not rule out. It holds however often one looks."""
    limit = -math.log(1 - confidence)

    def is_allowed(rate: float) -> bool:
        return log_evidence(score * cases, cases, rate) < limit

    return bisect(is_allowed, score, 0.0, 50)[1], bisect(is_allowed, score, 1.0, 50)[1]


def bisect(holds: Callable[[float], bool], inside: float, outside: float, steps: int) -> tuple[float, float]:
    """Moves a point where `holds` is true, and one where it is false, towards the boundary between them."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside, outside
