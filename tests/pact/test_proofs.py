"""`proven` is wrong at most 5% of the time, in seeded simulations of all that can mislead it."""

from random import Random

import pytest
from scipy import stats

from benchmarks.proofs import BAR, JUST_UNDER, ROWS, Hazards, is_any_proven, levels_after
from pact.verdicts.judge_error import JudgeError
from pact.verdicts.levels import in_turn
from pact.verdicts.p_values import binomial_at_most, share_at_most
from pact.verdicts.proof import retention
from pact.verdicts.sample import COPY, ProofSettings, Sample
from pact.verdicts.slo import judge_slo
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import judge


def marked(marks, bar=BAR, confidence=None, **settings):
    tally = Tally(len(marks), 1, bar, confidence, settings=ProofSettings(**settings))
    for trial, passed in enumerate(marks):
        if not tally.settled:
            tally.record(trial, Outcome.PASSED if passed else Outcome.FAILED)
    return tally


@pytest.mark.parametrize(
    "row", ["Each input 5 times", "Ten candidates", "A judge that only passes 10% of bad answers", "All together"]
)
def test_a_candidate_just_under_the_bar_is_seldom_proven_and_would_often_be_on_its_plain_marks(row):
    rng, hazards = Random(17), ROWS[row]

    wrong = sum(
        is_any_proven(rng, JUST_UNDER, hazards, levels_after([in_turn(hazards.candidates)])) for _ in range(100)
    )
    on_plain_marks = sum(is_any_proven(rng, JUST_UNDER, hazards, None) for _ in range(100))

    assert wrong <= 5 < 10 < on_plain_marks


def test_candidates_that_come_one_per_command_are_seldom_proven_and_would_often_be_if_each_shared_anew():
    rng, hazards = Random(17), Hazards(candidates=10)
    kept, shared_anew = levels_after([[1]] * 10), [0.05 / so_far for so_far in range(1, 11)]

    wrong, control = (
        sum(is_any_proven(rng, JUST_UNDER, hazards, each) for _ in range(500)) for each in (kept, shared_anew)
    )

    assert wrong <= 25 < control


def test_the_levels_stay_under_five_percent_whatever_the_commands_bring():
    rng = Random(17)
    for _ in range(20):
        commands = [[rng.random() for _ in range(rng.choice([0, 1, 1, 2, 30]))] for _ in range(rng.randrange(1, 100))]
        levels, earlier = levels_after(commands), levels_after(commands[: len(commands) // 2])

        assert sum(levels) < 0.05 and all(levels) and levels[: len(earlier)] == earlier


def test_a_good_candidate_is_still_proven_under_them_all():
    rng, hazards = Random(17), Hazards(inputs=300, copies=3, early=True, lenient=0.1)

    assert sum(is_any_proven(rng, 0.97, hazards, levels_after([in_turn(10)])) for _ in range(40)) >= 38


@pytest.mark.parametrize("bar", [0.1, 0.2, 0.5, 0.8, 0.95, 0.99])
@pytest.mark.parametrize("cases", [1, 2, 5, 10, 30, 80])
def test_a_cell_at_the_bar_is_proven_either_way_at_most_one_time_in_twenty(bar, cases):
    chances = {"PASS": 0, "FAIL": 0}
    for right in range(cases + 1):
        found = judge(marked([True] * right + [False] * (cases - right), bar))
        chances[found.verdict] += found.proven * stats.binom.pmf(right, cases, bar)

    assert max(chances.values()) <= 0.05 + 1e-12


def test_a_pass_that_rests_on_copies_of_an_easy_input_is_undecided():
    found = judge(marked([True] * 95 + [False] * 5, sample=Sample(bytes([0] + [COPY] * 94 + [0] * 5))))

    assert (found.verdict, found.independent_cases) == ("UNDECIDED", 6)
    assert found.reasons == (
        "94 of its 100 cases repeat an earlier input, and without those it is no PASS; add cases in other words",
    )


def test_a_cell_that_may_stop_early_goes_on_until_it_is_proven_among_its_rivals():
    alone, among_ten = (judge(marked([True] * 100, confidence=0.95, level=level)) for level in (0.05, 0.005))

    # The evidence of n passes in a row is 1 / ((n + 1) 0.8^n).
    assert (alone.cases, alone.proven, among_ten.cases, among_ten.proven) == (29, True, 41, True)


@pytest.mark.parametrize(
    ("right", "error", "verdict", "proven"),
    [
        (200, JudgeError(50, 0, 50, 0), "PASS", True),
        (176, None, "PASS", True),
        (176, JudgeError(50, 0, 50, 8), "PASS", False),
        (164, JudgeError(50, 0, 50, 10), "UNDECIDED", False),
        (200, JudgeError(50, 0, 50, 50), "UNDECIDED", False),
        (200, JudgeError(50, 0, 0, 0), "PASS", False),
        (140, JudgeError(50, 10, 50, 0), "UNDECIDED", False),
        (140, JudgeError(50, 3, 50, 0), "FAIL", False),
        (60, JudgeError(50, 3, 50, 0), "FAIL", True),
    ],
)
def test_a_judges_measured_errors_widen_the_interval_and_can_undo_a_verdict(right, error, verdict, proven):
    marks = [True] * right + [False] * (200 - right)

    found, (low, high) = judge(marked(marks, judge_error=error)), judge(marked(marks)).interval

    assert (found.verdict, found.proven) == (verdict, proven)
    assert found.interval[0] <= low and high <= found.interval[1] and (found.interval[0] < low) == bool(error)


def test_a_judge_that_passes_everything_shows_no_share_of_a_baseline():
    sound, blind = (marked([True] * 300, 0, judge_error=JudgeError(80, 0, 80, wrong)) for wrong in (0, 80))

    assert retention(sound, sound, 0.9).p_value < 0.05 and retention(blind, blind, 0.9).p_value == 1


def test_a_baselines_unfinished_trials_may_all_have_been_passes():
    ours, theirs = marked([True] * 40 + [False] * 60, 0), marked([True] * 10 + [False] * 90, 0)

    assert retention(ours, theirs, 0.95).met is True
    assert (kept := retention(ours, theirs, 0.95, range(10, 100))).met is None and kept.share == 0.4


@pytest.mark.parametrize("figure", ["e2e", "throughput"])
@pytest.mark.parametrize("trials", [1, 3, 30, 200])
def test_a_skewed_mean_at_its_limit_is_seldom_proven_either_way(figure, trials):
    rng = Random(3)
    samples = ([8.2 if rng.random() < 0.1 else 0.2 for _ in range(trials)] for _ in range(200))

    found = [judge_slo(figure, "mean", 1, values, trials) for values in samples]

    assert max(sum(each.proven and each.met == met for each in found) for met in (True, False)) <= 10


def test_a_mean_that_is_clear_of_its_limit_is_proven_by_cases_and_not_by_repeats():
    def proven(value, trials, cases=None):
        return judge_slo("e2e", "mean", 1, [value] * trials, trials, cases).proven

    assert (proven(0.1, 60), proven(5, 5)) == (True, True)
    assert (proven(0.001, 1), proven(1000, 1), proven(0.1, 60, 2)) == (False, False, False)
    assert [judge_slo("e2e", "p90", 1, [0.1] * 100, 100, cases).proven for cases in (100, 5)] == [True, False]


@pytest.mark.parametrize(("count", "trials", "rate"), [(0, 5, 0.3), (70, 100, 0.8), (799_000, 10**6, 0.8)])
def test_the_binomial_tail_and_its_bound_are_scipys(count, trials, rate):
    assert binomial_at_most(count, trials, rate) == pytest.approx(stats.binom.cdf(count, trials, rate))
    if trials < 1000:
        assert share_at_most(count, trials, 0.025) == pytest.approx(stats.beta.ppf(0.975, count + 1, trials - count))
