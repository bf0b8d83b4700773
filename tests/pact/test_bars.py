"""Verdicts where checks have bars of their own."""

import random

import pytest
from scipy.stats import binom

from pact.verdicts.proof import score_p
from pact.verdicts.tally import Bar, Outcome, Tally
from pact.verdicts.verdict import judge

PASSED, FAILED, ERROR = Outcome.PASSED, Outcome.FAILED, Outcome.ERROR


def tally_of(rows, bars, min_score=0.0, cases=None, **settings):
    named = [Bar(place, f"f{place}", bar) for place, bar in enumerate(bars)]
    tally = Tally(cases or len(rows), 1, min_score, bars=named, **settings)
    for trial, row in enumerate(rows):
        if not tally.settled:
            tally.record(trial, FAILED if FAILED in row else PASSED, row)
    return tally


def failing(count, cases, width=1):
    return [[FAILED if n < count else PASSED] + [PASSED] * (width - 1) for n in range(cases)]


def test_a_missed_bar_fails_a_cell_that_reaches_its_score():
    found = judge(tally_of(failing(20, 200, 2), [0.99, 0.99], 0.5))
    assert (found.verdict, found.proven, found.score) == ("FAIL", True, 0.9)
    assert found.reasons == ("`f0` scores 90.0%, and needs 99%",)


def test_a_pass_is_proven_only_when_every_bar_is():
    few, many = (tally_of(failing(0, cases), [0.99], 0.5) for cases in (100, 500))
    found = judge(few)
    assert (found.verdict, found.proven) == ("PASS", False) and "`f0`" in found.doubts["bar"]
    assert score_p(few) == pytest.approx(0.99**100)
    assert judge(many).proven and judge(tally_of(failing(0, 100 + found.cases_to_prove), [0.99], 0.5)).proven


def test_a_check_without_a_mark_leaves_its_bar_open():
    assert judge(tally_of([[PASSED]] * 9 + [[ERROR]], [1.0])).verdict == "UNDECIDED"


def test_twenty_bars_share_the_chance_of_a_wrong_proven_fail():
    def chance(bars):
        """That some bar is proven missed, where every true rate is just at its bar."""
        least = next(n for n in range(21, 200) if judge(tally_of(failing(n, 200, bars), [0.9] * bars)).proven)
        return 1 - binom.cdf(least - 1, 200, 0.1) ** bars

    assert chance(1) <= 0.05 and 0.01 < chance(20) <= 0.05


def test_a_cell_does_not_pass_early_while_a_bar_is_open():
    rows = failing(0, 1000)
    alone, barred = (tally_of(rows, bars, 0.5, confidence=0.95) for bars in ([], [0.98]))
    assert alone.settled == barred.settled == "PASS" and judge(barred).proven
    assert alone.prefix < 20 and 0.98**barred.prefix < 0.05
    cut_short = judge(tally_of(rows[:50], [0.98], 0.5, cases=1000, confidence=0.95))
    assert (cut_short.verdict, cut_short.pending) == ("UNDECIDED", 950)


def test_a_cell_stops_at_a_bar_that_it_clearly_misses():
    tally = tally_of([[FAILED if n % 4 == 0 else PASSED] for n in range(1000)], [0.99], 0.5, confidence=0.95)
    found = judge(tally)
    assert tally.prefix < 30 and (found.verdict, found.proven, found.pending) == ("FAIL", True, 0)


def test_peeking_at_ten_bars_stops_wrongly_within_the_risk():
    draw, runs = random.Random(0), 100
    rows = ([[PASSED if draw.random() < 0.7 else FAILED for _ in range(10)] for _ in range(60)] for _ in range(runs))
    assert sum(tally_of(each, [0.7] * 10, confidence=0.7).settled == "FAIL" for each in rows) <= 0.3 * runs
