"""Whether a cell's trials keep the contract's SLOs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from pact.verdicts.intervals import wilson


@dataclass(frozen=True)
class SloResult:
    figure: str
    statistic: str
    limit: float
    value: float | None
    met: bool | None
    """None where trials without a measurement could decide it either way."""
    proven: bool
    """For a percentile: whether the 95% interval of the share that keeps the limit lies on the same side."""

    def __str__(self) -> str:
        side = "under" if self.figure == "throughput" else "over"
        name, limit = f"{self.figure} {self.statistic}", _show(self.figure, self.limit)
        if self.value is None or self.met is None:
            return f"{name} must keep {limit}, and was not measured on enough trials"
        return f"{name} is {_show(self.figure, self.value)}, {'within' if self.met else side} the limit of {limit}"


def judge_slo(figure: str, statistic: str, limit: float, values: Sequence[float], trials: int) -> SloResult:
    """`values` are of the measured ones among `trials`. A percentile is by nearest rank, from the best trial."""
    sign = -1 if figure == "throughput" else 1
    ranked, unmeasured = sorted(values, key=lambda value: sign * value), trials - len(values)
    if not ranked:
        return SloResult(figure, statistic, limit, None, None, False)
    if statistic == "mean":
        mean = math.fsum(ranked) / len(ranked)
        kept = bool(keeping(figure, limit, [mean]))
        return SloResult(figure, statistic, limit, mean, None if unmeasured else kept, not unmeasured)
    share = Fraction(1) if statistic == "worst" else Fraction(statistic[1:]) / 100
    value, needed = ranked[math.ceil(share * len(ranked)) - 1], math.ceil(share * trials)
    within = keeping(figure, limit, ranked)
    if within >= needed:
        return SloResult(figure, statistic, limit, value, True, wilson(within / trials, trials)[0] >= share)
    if within + unmeasured < needed:
        return SloResult(
            figure, statistic, limit, value, False, wilson((within + unmeasured) / trials, trials)[1] < share
        )
    return SloResult(figure, statistic, limit, value, None, False)


def keeping(figure: str, limit: float, values: Sequence[float]) -> int:
    """How many of `values` keep the limit."""
    sign = -1 if figure == "throughput" else 1
    return sum(sign * round(each, 12) <= sign * limit for each in values)


def _show(figure: str, value: float) -> str:
    if figure in ("cost", "throughput"):
        return f"${value:.3g}" if figure == "cost" else f"{value:.4g} tokens/s"
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"
