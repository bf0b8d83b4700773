"""The statistics, held to their bounds in seeded simulations."""

import random

import pytest
from scipy.stats import binomtest

from benchmarks.proofs import levels_after
from pact.verdicts.intervals import wilson
from pact.verdicts.levels import in_turn
from pact.verdicts.proof import retention, score_p
from pact.verdicts.tally import Outcome, Tally


def tally(passes, bar=0.0, repeats=1, confidence=None):
    found = Tally(len(passes) // repeats, repeats, bar, confidence)
    for trial, passed in enumerate(passes):
        found.record(trial, Outcome.ERROR if passed is None else Outcome.PASSED if passed else Outcome.FAILED)
    return found


def drawn(rng, rate, cases, repeats=1):
    """Every repeat of a case goes the same way, which is the most that a case can vary."""
    return [passed for _ in range(cases) for passed in [rng.random() < rate] * repeats]


def test_the_p_value_is_the_exact_binomial_with_errors_as_failures():
    expected = binomtest(76, 120, 0.55, alternative="greater").pvalue

    assert score_p(tally([True] * 76 + [False] * 44, 0.55)) == pytest.approx(expected)
    assert score_p(tally([True] * 76 + [None] * 44, 0.55)) == pytest.approx(expected)
    assert score_p(tally([True] * 500, 1.0)) == 1


@pytest.mark.parametrize(
    ("is_ordered", "repeats", "sequential"), [(True, 1, False), (False, 1, False), (True, 3, False), (True, 1, True)]
)
def test_ten_mediocre_candidates_yield_a_proof_at_most_one_time_in_twenty(is_ordered, repeats, sequential):
    rng, searches, proven, uncorrected = random.Random(7), 600, 0, 0
    for _ in range(searches):
        field = [
            (drawn(rng, 0.599, 100, repeats), level)
            for level in levels_after([in_turn(10) if is_ordered else [1] * 10])
        ]
        proven += any(
            score_p(tally(each, 0.6, repeats, 1 - level if sequential else None)) <= level for each, level in field
        )
        uncorrected += any(wilson(sum(each) / len(each), 100)[0] >= 0.6 for each, _ in field)

    assert proven / searches <= 0.05 < 0.12 < uncorrected / searches


def test_a_good_candidate_is_proven_even_as_the_last_of_two_hundred():
    rng, level = random.Random(7), levels_after([in_turn(200)])[-1]

    assert sum(score_p(tally(drawn(rng, 0.85, 120), 0.6)) <= level for _ in range(200)) >= 190


@pytest.mark.parametrize(
    ("base", "kept", "gained"), [(1.0, 0.95, 0), (0.8, 0.95, 0), (0.8, 0.85, 0.4), (0.5, 0.475, 0.475)]
)
def test_the_bound_on_the_share_retained_is_seldom_above_the_truth(base, kept, gained):
    """In each, the candidate truly has 95% of the baseline's score."""
    rng, found = random.Random(7), []
    for _ in range(300):
        theirs = drawn(rng, base, 150)
        ours = [rng.random() < (kept if passed else gained) for passed in theirs]
        found.append(retention(tally(ours), tally(theirs), 0.95))

    assert sum(each.at_least > 0.95 for each in found) == sum(each.p_value <= 0.05 for each in found) <= 15
    assert sum(each.met for each in found) > 100


def test_the_same_scores_prove_more_on_the_same_cases_than_on_others():
    theirs = [True] * 200 + [False] * 100

    alike, unlike = (retention(tally(ours), tally(theirs), 0.95) for ours in (theirs, theirs[::-1]))

    assert alike.share == unlike.share == 1 and unlike.at_least < 0.95 < alike.at_least < 1


def test_open_trials_or_a_baseline_of_nothing_decide_nothing():
    theirs = tally([True] * 20)

    assert [
        retention(tally([True] * 18 + last), theirs, 0.95).met for last in ([True, None], [None, False], [False] * 2)
    ] == [True, None, False]
    assert retention(theirs, tally([False] * 20), 0.95).met is None
