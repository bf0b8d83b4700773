from random import Random

import pytest
from scipy import stats

from pact.verdicts.intervals import anytime, wilson
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import Requirement, judge

SIGNS = {"+": Outcome.PASSED, "-": Outcome.FAILED, "!": Outcome.ERROR}


def tally_of(outcomes, bar, repeats=1, **options):
    """`+` passed, `-` failed, `!` in error, `.` not run."""
    tally = Tally(len(outcomes) // repeats, repeats, bar, **options)
    for trial, sign in enumerate(outcomes):
        if sign in SIGNS:
            tally.record(trial, SIGNS[sign])
    return tally


@pytest.mark.parametrize(("right", "cases"), [(0, 1), (1, 1), (0, 120), (3, 120), (76, 120), (120, 120), (7, 10**6)])
def test_the_interval_is_wilsons(right, cases):
    reference = stats.binomtest(right, cases).proportion_ci(method="wilson")

    assert wilson(right / cases, cases) == pytest.approx(tuple(reference), abs=1e-12)


def test_the_anytime_interval_ends_where_the_evidence_is_twenty_to_one():
    for edge in anytime(0.7, 100, 0.95):
        assert stats.betabinom.pmf(70, 100, 1, 1) / stats.binom.pmf(70, 100, edge) == pytest.approx(20)


@pytest.mark.parametrize(
    ("outcomes", "bar", "verdict", "score", "proven"),
    [
        ("+" * 7 + "-" * 93, 0.07, "PASS", 0.07, False),
        ("+" * 59 + "-" * 41, 0.6, "FAIL", 0.59, False),
        ("+" * 90 + "-" * 10, 0.6, "PASS", 0.9, True),
        ("+" * 10 + "-" * 90, 0.6, "FAIL", 0.1, True),
        ("+" * 100, 1, "PASS", 1, False),
        ("+++++!!!!!", 0.6, "UNDECIDED", 1, False),
        ("++++++!!!!", 0.6, "PASS", 1, False),
        ("----!!!!!!", 0.6, "UNDECIDED", 0, False),
        ("-----!!!!!", 0.6, "FAIL", 0, False),
        ("+++++.....", 0.6, "UNDECIDED", 1, False),
        ("!!!", 0, "UNDECIDED", None, False),
    ],
)
def test_a_verdict_holds_whatever_the_open_trials_would_have_given(outcomes, bar, verdict, score, proven):
    found = judge(tally_of(outcomes, bar))

    assert (found.verdict, found.score, found.proven) == (verdict, score, proven)
    assert (found.failed, found.errors) == (outcomes.count("-"), outcomes.count("!"))


def test_repeats_never_enlarge_the_sample():
    once, often = judge(tally_of("+" * 8 + "-" * 2, 0.6)), judge(tally_of("+" * 400 + "-" * 100, 0.6, repeats=50))

    assert (often.cases, often.interval, often.proven) == (10, once.interval, False)
    assert judge(tally_of("+" * 150, 0.6, repeats=50, confidence=0.95)).verdict == "UNDECIDED"


def test_the_score_is_the_mean_over_graded_cases():
    found = judge(tally_of("+!!" + "+--" + "!!!", 0.5, repeats=3))

    assert (found.score, found.cases) == (pytest.approx(2 / 3), 2)


def test_an_unproven_verdict_says_how_many_more_cases_would_prove_it():
    more = judge(tally_of("+" * 76 + "-" * 44, 0.6)).cases_to_prove

    assert wilson(76 / 120, 120 + more - 1)[0] < 0.6 <= wilson(76 / 120, 120 + more)[0]


def test_the_first_attempt_without_an_error_counts():
    tally = Tally(1, 1, 1)

    taken = [tally.record(0, SIGNS[sign]) for sign in "!-+"]

    assert (taken, judge(tally).verdict) == ([True, True, False], "FAIL")


@pytest.mark.parametrize(
    ("outcomes", "met", "verdict"),
    [("+", True, "PASS"), ("+", False, "FAIL"), ("+", None, "UNDECIDED"), ("-", None, "FAIL")],
)
def test_the_rest_of_the_contract_must_be_met_too(outcomes, met, verdict):
    assert judge(tally_of(outcomes, 1), [Requirement(met, "memory")]).verdict == verdict


def stopped(random, rate, repeats=1, right_first=False, confidence=0.9):
    """A cell of 300 cases with a bar of 0.6. A case's repeats all agree, which is the hardest for the rule."""
    right = [random.random() < rate for _ in range(300)]
    tally = Tally(300, repeats, 0.6, confidence=confidence)
    for case in sorted(range(300), key=lambda case: right_first and not right[case]):
        for repeat in range(repeats):
            tally.record(case * repeats + repeat, Outcome.PASSED if right[case] else Outcome.FAILED)
        if tally.settled:
            break
    return tally


@pytest.mark.parametrize(
    ("rate", "options"),
    [(0.599, {}), (0.6, {}), (0.55, {}), (0.599, {"right_first": True}), (0.599, {"repeats": 3})],
)
def test_stopping_early_is_wrong_no_more_often_than_confidence_allows(rate, options):
    random = Random(1)

    found = [judge(stopped(random, rate, **options)) for _ in range(300)]

    assert sum(cell.verdict == ("FAIL" if rate >= 0.6 else "PASS") for cell in found) <= 30
    assert sum(not cell.interval[0] <= rate <= cell.interval[1] for cell in found) <= 30


@pytest.mark.parametrize(("rate", "verdict"), [(0.9, "PASS"), (0.2, "FAIL")])
def test_a_clear_cell_stops_soon_with_its_interval_on_the_verdicts_side(rate, verdict):
    random = Random(2)

    found = [judge(stopped(random, rate, confidence=0.95)) for _ in range(50)]

    assert {(cell.verdict, cell.proven) for cell in found} == {(verdict, True)}
    assert sum(cell.cases for cell in found) / 50 < 40
    assert not any(cell.interval[0] < 0.6 < cell.interval[1] for cell in found)


def test_a_verdict_at_a_lower_confidence_is_not_called_proven():
    found = judge(tally_of("+" * 100, 0.6, confidence=0.8))

    assert (found.verdict, found.proven, [*found.doubts]) == ("PASS", False, ["chance"])


def test_the_order_in_which_answers_arrive_changes_no_settled_result():
    assert judge(stopped(Random(3), 0.3, right_first=True)) == judge(stopped(Random(3), 0.3))


def test_a_run_cut_short_gets_no_interval_from_the_answers_that_came_first():
    found = judge(tally_of("+-" + ".+" * 50, 0.6, confidence=0.95))

    assert (found.verdict, found.interval) == ("UNDECIDED", anytime(0.5, 2, 0.95))


def test_errors_never_stop_a_cell_and_a_resumed_run_can_settle_it():
    tally = tally_of("!" * 50, 0.6, confidence=0.95)
    assert judge(tally).verdict == "UNDECIDED"

    tally.reopen_errors()
    for trial in range(50):
        tally.record(trial, Outcome.PASSED)

    assert (judge(tally).verdict, judge(tally).errors) == ("PASS", 0)


def test_a_cell_that_may_not_pass_early_runs_to_its_end_and_may_fail_early():
    options = {"confidence": 0.95, "may_pass_early": False}

    assert judge(tally_of("+" * 99 + ".", 0.6, **options)).verdict == "UNDECIDED"
    assert judge(tally_of("+" * 100, 0.6, **options)).verdict == "PASS"
    assert judge(tally_of("-" * 20 + "." * 80, 0.6, **options)).verdict == "FAIL"
