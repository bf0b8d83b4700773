"""How often a judge errs, and what that leaves of a score that rests on its marks."""

from dataclasses import dataclass

from pact.verdicts.intervals import ALPHA, Interval
from pact.verdicts.p_values import share_at_most


@dataclass(frozen=True)
class JudgeError:
    """What `pact check --judge` found on labelled answers."""

    good: int
    """Answers labelled `pass`."""
    wrong_fails: int
    bad: int
    wrong_passes: int

    def __post_init__(self) -> None:
        if not (0 <= self.wrong_fails <= self.good and 0 <= self.wrong_passes <= self.bad):
            raise ValueError("the counts do not add up")

    def __str__(self) -> str:
        passed = f"passed {self.wrong_passes:,} of {self.bad:,} bad answers"
        return f"its judge {passed} and failed {self.wrong_fails:,} of {self.good:,} good ones"

    def most_wrong_passes(self, level: float) -> float:
        """An upper bound, at `level`, on the share of bad answers that it passes."""
        return share_at_most(self.wrong_passes, self.bad, level)

    def most_wrong_fails(self, level: float) -> float:
        return share_at_most(self.wrong_fails, self.good, level)

    def widened(self, interval: Interval) -> Interval:
        """The true pass rates that could give marks within `interval`. The judge's errors never narrow it."""
        lenient, harsh = self.most_wrong_passes(ALPHA / 2), self.most_wrong_fails(ALPHA / 2)
        low, high = interval
        least = (low - lenient) / (1 - lenient) if low > lenient else 0.0
        most = high / (1 - harsh) if high < 1 - harsh else 1.0
        return least, most

    def explains(self, score: float, bar: float) -> bool:
        """Whether its errors, at their measured rates, are enough to have put `score` on its side of `bar`."""
        lenient, harsh = self.wrong_passes / (self.bad or 1), self.wrong_fails / (self.good or 1)
        at_the_bar = bar * (1 - harsh) + (1 - bar) * lenient
        return score >= at_the_bar if score < bar else bar > 0 and (score < at_the_bar or lenient + harsh >= 1)
