"""What repeats show beyond the score: whether any of k tries passes, and whether all of them do."""

from collections import Counter
from dataclasses import dataclass
from math import comb, fsum

from pact.verdicts.tally import Outcome, Tally

_TRIES = (*range(1, 11), 20, 50, 100)


@dataclass(frozen=True)
class RepeatStats:
    """A cell's pass@k and pass^k, by k, and how many of its cases are flaky."""

    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]
    flaky: int
    """The cases that both passed and failed."""


def over_repeats(tally: Tally) -> RepeatStats:
    """Unbiased estimates from the cases whose every repeat was graded: means over all ways to draw k repeats."""
    repeats, outcomes = tally.repeats, tally.counted() if tally.repeats > 1 else b""
    cases = [outcomes[start : start + repeats] for start in range(0, len(outcomes), repeats)]
    passes = Counter(case.count(Outcome.PASSED) for case in cases if min(case) > Outcome.ERROR)

    def all_of(k: int, counts: dict[int, int]) -> float:
        return fsum(comb(hits, k) / comb(repeats, k) * count for hits, count in counts.items()) / passes.total()

    # Where a cell stops on its answers, means over its cases are biased.
    tries = sorted({repeats, *(k for k in _TRIES if k < repeats)}) if passes and not tally.confidence else []
    misses = {repeats - hits: count for hits, count in passes.items()}
    return RepeatStats(
        {k: 1 - all_of(k, misses) for k in tries},
        {k: all_of(k, passes) for k in tries},
        sum(Outcome.PASSED in case and Outcome.FAILED in case for case in cases),
    )
