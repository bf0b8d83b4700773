"""Finds a PASS that a constant answer would have earned too, and which so says nothing of the model."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from pact.verdicts.intervals import ALPHA
from pact.verdicts.p_values import share_p
from pact.verdicts.tally import Outcome, Tally

_PASSES_READ = 1000
"""The order of cases is a shuffle, so an answer that is common enough to meet a bar is the commonest among these."""


def is_no_better_than_a_label(tally: Tally, bar: float) -> bool:
    """Whether always giving the commonest label meets `bar`, and the cell is not shown to know better.

    It does if it beats that answer, or if it also meets the bar, and beats a coin, on the cases with other labels.
    """
    label = tally.settings.sample.commonest
    if not is_no_better_than(tally, label, bar):
        return False
    others, better, _ = _against(tally, label)
    return not (better >= bar * others and 2 * better > others)


def is_no_better_than(tally: Tally, control: bytes, bar: float) -> bool:
    """Whether a control meets `bar`, and the cell is not shown to beat it. It has a 1 for each case that it passes."""
    if not (control and 0 < bar <= control.count(1) / len(control)):
        return False
    _, better, worse = _against(tally, control)
    return not _is_gain(better, worse, tally.repeats)


def _against(tally: Tally, control: bytes) -> tuple[int, int, int]:
    """The trials that a control fails, how many of those the cell passes, and how many of the others it does not."""
    sample = tally.settings.sample
    others = better = worse = 0
    for trial, outcome in enumerate(tally.counted()):
        if sample.is_spare(position := trial // tally.repeats):
            continue
        if control[position]:
            worse += outcome != Outcome.PASSED
        else:
            others += 1
            better += outcome == Outcome.PASSED
    return others, better, worse


def sufficient_answer(tally: Tally, answers: Sequence[int], bar: float) -> int | None:
    """An answer whose own passes meet `bar`, unless the cell's other answers are shown to do better than it could.

    `answers` has a digest of each trial's answer.
    """
    outcomes = tally.counted()
    passing = (answer for answer, outcome in zip(answers, outcomes, strict=False) if outcome == Outcome.PASSED)
    commonest = Counter(islice(passing, _PASSES_READ)).most_common(1)
    if not commonest or len(outcomes) == tally.repeats or not 0 < bar <= answers.count(commonest[0][0]) / len(outcomes):
        return None
    constant, earned, better, worse = commonest[0][0], 0, 0, 0
    for trial, outcome in enumerate(outcomes):
        if answers[trial] == constant:
            earned += outcome == Outcome.PASSED
        elif not tally.settings.sample.is_spare(trial // tally.repeats):
            better += outcome == Outcome.PASSED
            worse += outcome != Outcome.PASSED
    return constant if earned / len(outcomes) >= bar and not _is_gain(better, worse, tally.repeats) else None


def _is_gain(better: int, worse: int, repeats: int) -> bool:
    """By the one-sided sign test, on cases."""
    won, lost = better // repeats, math.ceil(worse / repeats)
    return share_p(won, won + lost, 0.5) <= ALPHA
