"""Whether a cell's trials keep the contract's SLOs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from pact.verdicts.intervals import ALPHA, wilson
from pact.verdicts.p_values import betting_p, share_p

_FURTHEST = 10
"""No number of trials bounds a mean whose values have no bound. Its proof takes none to be over this many limits."""


@dataclass(frozen=True)
class SloResult:
    """Whether a cell kept one limit of its SLO."""

    figure: str
    statistic: str
    limit: float
    value: float | None
    met: bool | None
    """None where trials without a measurement could decide it either way."""
    proven: bool
    """Whether the trials are enough to show that `met` holds for further ones."""

    def __str__(self) -> str:
        side = "under" if self.figure == "throughput" else "over"
        name, limit = f"{self.figure} {self.statistic}", _show(self.figure, self.limit)
        if self.value is None or self.met is None:
            return f"{name} must keep {limit}, and was not measured on enough trials"
        return f"{name} is {_show(self.figure, self.value)}, {'within' if self.met else side} the limit of {limit}"


def judge_slo(
    figure: str,
    statistic: str,
    limit: float,
    values: Sequence[float],
    trials: int,
    cases: int | None = None,
    level: float = ALPHA,
) -> SloResult:
    """Judges one limit on the measured `values` of `trials`. A percentile is by nearest rank, from the best trial.

    Only so many `cases` of the trials are independent. That the limit is kept is proven at `level`.
    """
    sign = -1 if figure == "throughput" else 1
    ranked, unmeasured = sorted(values, key=lambda value: sign * value), trials - len(values)
    cases = trials if cases is None else cases
    if not ranked:
        return SloResult(figure, statistic, limit, None, None, False)
    if statistic == "mean":
        value = math.fsum(ranked) / len(ranked)
        met, is_clear = None if unmeasured else bool(keeping(figure, limit, [value])), True
    else:
        share, within = _share(statistic), keeping(figure, limit, ranked)
        value, needed = ranked[math.ceil(share * len(ranked)) - 1], math.ceil(share * trials)
        met = True if within >= needed else False if within + unmeasured < needed else None
        low, high = wilson((within if met else within + unmeasured) / trials, cases or 1)
        is_clear = low >= share if met else high < share
    result = SloResult(figure, statistic, limit, value, met, False)
    return replace(result, proven=is_clear and slo_p(result, values, trials, cases) <= (level if met else ALPHA))


def slo_p(result: SloResult, values: Sequence[float], trials: int, cases: int) -> float:
    """The p-value against the opposite of what `result` found."""
    if result.met is None or not cases:
        return 1.0
    if result.statistic == "mean":
        ratios = Counter(
            round(value / result.limit, 3) if result.limit else math.inf if value else 0 for value in values
        )
        is_under = result.met != (result.figure == "throughput")
        gains: dict[float, float] = defaultdict(float)
        for ratio, count in ratios.items():
            gains[(1 - ratio) / (_FURTHEST - 1) if is_under else min(ratio, _FURTHEST) - 1] += count * cases / trials
        return betting_p(gains)
    share, within = float(_share(result.statistic)), keeping(result.figure, result.limit, values)
    if result.met:
        return share_p(within * cases // trials, cases, share)
    return share_p((len(values) - within) * cases // trials, cases, 1 - share) if share < 1 else 0.0


def _share(statistic: str) -> Fraction:
    """The share of trials that must keep the limit."""
    return Fraction(1) if statistic == "worst" else Fraction(statistic[1:]) / 100


def keeping(figure: str, limit: float, values: Sequence[float]) -> int:
    """How many of `values` keep the limit."""
    sign = -1 if figure == "throughput" else 1
    return sum(sign * round(each, 12) <= sign * limit for each in values)


def _show(figure: str, value: float) -> str:
    if figure in ("cost", "throughput"):
        return f"${value:.3g}" if figure == "cost" else f"{value:.4g} tokens/s"
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"
