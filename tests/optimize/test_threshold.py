"""The fit of a cascade's threshold, and its guarantee."""

import pytest

from benchmarks.cascades import ROWS, RULES, Confident, simulate
from pact.verdicts.sample import ProofSettings
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import judge
from pact_grid.optimize.threshold import Observation, best_threshold, fit_threshold, passes_to_prove, thresholds

SEEN = [
    Observation(0.0, False, True),
    Observation(0.123, False, True),
    Observation(0.123, True, True),
    Observation(0.1299, True, False),
    Observation(0.99999, True, True),
    Observation(1.0, False, True),
]


def test_each_threshold_parts_the_cases_as_it_says_and_has_few_digits():
    found = list(thresholds(SEEN))

    assert [each.below for each in found] == [1, 0.9, 0.129, 0.1]
    for below, passed, escalated, _ in found:
        assert escalated == sum(each.confidence < below for each in SEEN)
        assert passed == sum(each.handed_on if each.confidence < below else each.kept for each in SEEN)
    assert best_threshold(SEEN) == (0.129, 5, 3, 6)


def test_a_confidence_that_is_almost_nothing_gets_a_threshold_too():
    assert [each.below for each in thresholds([Observation(3.5e-200, True, True)])] == [1, 3e-200]


def test_too_few_cases_secure_nothing():
    right = [Observation(0.5, True, True)]

    # 0.9 to the 28th is over 5%, and to the 29th it is under.
    assert fit_threshold(right * 28, 0.9, 154) is None
    assert fit_threshold(right * 29, 0.9, 154) == (0.5, 29, 0, 29)
    assert fit_threshold(right * 57, 0.9, 154, left_out=True) is None
    assert fit_threshold(right * 58, 0.9, 154, left_out=True)


@pytest.mark.parametrize(("bar", "cases", "level"), [(0.9, 154, 0.05), (0.9, 154, 0.005), (0.7, 40, 0.05)])
def test_the_passes_that_are_aimed_for_are_the_fewest_that_a_report_calls_proven(bar, cases, level):
    def is_proven(passes):
        tally = Tally(cases, 1, bar, None, False, ProofSettings(level=level))
        tally.outcomes[:] = bytes([Outcome.PASSED] * passes + [Outcome.FAILED] * (cases - passes))
        return judge(tally).proven

    needed = passes_to_prove(bar, cases, level)

    assert is_proven(needed) and not is_proven(needed - 1)


def test_where_every_threshold_is_just_under_the_bar_one_is_secured_at_most_one_time_in_twenty():
    world = Confident(100, 0.101, 0.101, 0.101)

    assert simulate(world, RULES["Bar only"], 200)[0] <= 0.05
    assert simulate(world, RULES["No bound"], 30)[0] > 0.5


def test_the_fit_keeps_the_bar_and_leaves_the_test_a_good_chance_of_a_proof():
    missed, proven, _ = simulate(ROWS["Confidence tells"], RULES["Fitted"], 40)

    assert missed <= 0.05 and proven >= 0.7
    assert simulate(ROWS["Confidence tells"], RULES["Bar only"], 20)[1] < 0.3
