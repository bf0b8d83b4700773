"""The tests that proofs are built from. Each holds at any sample size."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache

from pact.verdicts.intervals import ALPHA, bisect, wilson

_STAKES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0)
"""The shares of its wealth that each of the bettors in `betting_p` puts at risk on every case."""


def binomial_at_most(count: int, trials: int, rate: float) -> float:
    """The chance of at most `count` hits in so many trials."""

    def log_mass(k: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        return ways + k * math.log(rate) + (trials - k) * math.log1p(-rate)

    # Terms further than this from the largest are too small to show in a float.
    largest, reach = min(count, round(trials * rate)), 100 + 6 * math.isqrt(trials)
    return math.fsum(math.exp(log_mass(k)) for k in range(max(largest - reach, 0), min(count, largest + reach) + 1))


def share_p(hits: int, trials: int, share: float) -> float:
    """The exact chance of so many hits or more, if their true share were no more than `share`."""
    if share <= 0 or share >= 1:
        return float(share >= 1 or not hits)
    return min(binomial_at_most(trials - hits, trials, 1 - share), 1.0)


def proves(failed: int, cases: int, bar: float, level: float = ALPHA) -> bool:
    """Whether so few failures among so many distinct cases are a proven pass."""
    passed = cases - failed
    return bool(cases) and share_p(passed, cases, bar) <= level and wilson(passed / cases, cases)[0] >= bar


@lru_cache(1024)
def more_cases_to_prove(score: float, cases: int, bar: float, level: float) -> int | None:
    """How many more cases would prove a pass at `level`, if its score held. None if a million would not."""

    def is_enough(more: int) -> bool:
        passed = math.floor(score * (cases + more) + 1e-9)
        return share_p(passed, cases + more, bar) <= level and wilson(score, cases + more)[0] >= bar

    enough = next((2**power for power in range(21) if is_enough(2**power)), None)
    return enough and bisect_left(range(enough), True, lo=1, key=is_enough)


@lru_cache(1024)
def share_at_most(hits: int, trials: int, level: float) -> float:
    """Clopper and Pearson's upper bound on a true share. It is too low with a chance of at most `level`."""
    if hits >= trials:
        return 1.0
    return bisect(lambda share: binomial_at_most(hits, trials, share) > level, 0.0, 1.0, 40)[1]


def betting_p(gains: Mapping[float, float]) -> float:
    """The p-value against a true mean gain of at most 0. `gains` counts each gain, and none can be below -1.

    If that were so, staking on the gain, case after case, would not pay on average. So by Markov's inequality the
    bettors' mean wealth, which starts at 1, ends above 1/p with a chance of at most p.
    """
    solvent = (stake for stake in _STAKES if all(1 + stake * gain > 0 for gain in gains))
    logs = [math.fsum(count * math.log1p(stake * gain) for gain, count in gains.items()) for stake in solvent]
    if not logs:
        return 1.0
    richest = max(logs)
    mean = richest + math.log(math.fsum(math.exp(each - richest) for each in logs) / len(_STAKES))
    return math.exp(-max(mean, 0))
