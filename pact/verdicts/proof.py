"""Evidence for a pass that still holds when it is the best of many: p-values, and the level that each must reach."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from pact.verdicts.intervals import log_evidence
from pact.verdicts.paired import ALPHA, binomial_at_most
from pact.verdicts.tally import Outcome, Tally

EMPTY_BASELINE = "the baseline passes no case, so no share of its score means anything"
_STAKES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0)
"""The shares of its wealth that each of the bettors in `_retention_p` puts at risk on every case."""


def levels(candidates: int, in_turn: bool = True, alpha: float = ALPHA) -> list[float]:
    """One for each candidate, in an order that was fixed before any was tried. They add up to `alpha`.

    So the chance that any which falls short reaches its level is at most `alpha`, however they are related.
    Where the search stops at the first proof, the earlier ones get more: the k-th in proportion to 1/k.
    """
    weights = [1 / place if in_turn else 1 for place in range(1, candidates + 1)]
    total = math.fsum(weights)
    return [alpha * weight / total for weight in weights]


def share_p(hits: int, trials: int, share: float) -> float:
    """The exact chance of so many hits or more, if their true share were no more than `share`."""
    if share <= 0 or share >= 1:
        return float(share >= 1)
    return min(binomial_at_most(trials - hits, trials, 1 - share), 1.0)


def score_p(tally: Tally) -> float:
    """Against a true pass rate below the bar. An open trial counts as failed."""
    if tally.min_score <= 0:
        return 0.0
    cases = tally.prefix if tally.confidence else tally.cases
    total = tally.outcomes[: cases * tally.repeats].count(Outcome.PASSED) / tally.repeats
    if total <= tally.min_score * cases:
        return 1.0
    if tally.confidence:
        return min(math.exp(-log_evidence(total, cases, tally.min_score)), 1.0)
    # With repeats a case is worth between 0 and 1, and Bentkus's inequality puts its tail within e of a coin's.
    return min(share_p(math.floor(total), cases, tally.min_score) * (math.e if tally.repeats > 1 else 1), 1.0)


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


def retention(ours: Tally, baseline: Tally, asked: float, level: float = ALPHA) -> Retention:
    """For two cells of one suite that did not stop early. The baseline must have no open trials."""
    repeats, starts = ours.repeats, range(0, len(baseline.outcomes), ours.repeats)
    pairs = Counter(
        (
            ours.outcomes.count(Outcome.PASSED, start, start + repeats) / repeats,
            baseline.outcomes.count(Outcome.PASSED, start, start + repeats) / repeats,
        )
        for start in starts
    )
    passed, theirs = ours.outcomes.count(Outcome.PASSED), baseline.outcomes.count(Outcome.PASSED)
    if not theirs:
        return Retention(0.0, None, 0.0, None, 1.0)
    needed, most = Fraction(str(asked)) * theirs, len(ours.outcomes) - ours.outcomes.count(Outcome.FAILED)
    met = True if passed >= needed else False if most < needed else None
    shown, refuted = 0.0, passed / theirs
    for _ in range(40 if passed else 0):
        middle = (shown + refuted) / 2
        shown, refuted = (middle, refuted) if _retention_p(pairs, middle) <= level else (shown, middle)
    return Retention(theirs / len(baseline.outcomes), passed / theirs, shown, met, _retention_p(pairs, asked))


def _retention_p(pairs: Mapping[tuple[float, float], int], share: float) -> float:
    """Against a true score of at most `share` of the baseline's.

    If that were so, staking on `ours / share - theirs`, case after case, would not pay on average. So by Markov's
    inequality the bettors' mean wealth, which starts at 1, ends above 1/p with a chance of at most p.
    """
    logs = []
    for stake in _STAKES:
        gains = [(1 + stake * (ours / share - theirs), count) for (ours, theirs), count in pairs.items()]
        if all(gain > 0 for gain, _ in gains):
            logs.append(math.fsum(count * math.log(gain) for gain, count in gains))
    richest = max(logs)
    mean = richest + math.log(math.fsum(math.exp(each - richest) for each in logs) / len(_STAKES))
    return math.exp(-max(mean, 0))
