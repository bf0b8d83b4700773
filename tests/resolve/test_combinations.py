"""The search over a program's steps, on scripted models."""

from statistics import mean

import pytest

from benchmarks.steps import BAR, PRICES, REQUESTS, STEPS, ScriptedProgram, clear, graded, just_under, search
from pact_grid.resolve.combinations import CombinationSearch, Option, Practice


def test_it_finds_the_cheapest_passing_combination_with_few_calls():
    of_clear, of_graded = ([search(seed, rate) for seed in range(10)] for rate in (clear, graded))

    assert mean(each.is_cheapest for each in of_clear) >= 0.95
    assert mean(each.matches_trying_all for each in of_graded) >= 0.95
    assert max(each.share_of_calls for each in (*of_clear, *of_graded)) <= 0.1


def test_options_just_under_the_bar_are_seldom_proven():
    def is_proven(seed):
        searching = CombinationSearch(ScriptedProgram(seed, just_under), [len(PRICES)] * STEPS, BAR, REQUESTS, REQUESTS)
        searching.practise()
        return bool(searching.prove())

    assert mean(map(is_proven, range(60))) <= 0.05


def test_an_option_that_breaks_only_the_whole_program_is_found_out_and_left():
    class Breaks(ScriptedProgram):
        def run_program(self, combination, level):
            return (False, 2**REQUESTS - 1) if Option(2, 0) in combination else super().run_program(combination, level)

    program = Breaks(0, lambda draw, model: 0)
    searching = CombinationSearch(program, [len(PRICES)] * STEPS, BAR, REQUESTS, REQUESTS)
    searching.practise()

    assert searching.prove() == (Option(0, 0), Option(1, 0), Option(3, 0))


class BrokenByProse:
    """Both steps agree alone. The second saves more, but its other wording breaks the program."""

    def practise(self, option, requests):
        return Practice(requests, 0, 1 + option.step, rewords=option.step == 1)

    def test(self, option):
        return 0

    def run_program(self, combination, level):
        return (False, 2**14 - 1) if Option(1, 0) in combination else (level >= 0.9**40, 0)


@pytest.mark.parametrize(("alpha", "found"), [(0.043, (Option(0, 0),)), (0.01, None)])
def test_a_step_that_rewords_nothing_is_run_alone_where_prose_breaks_the_program(alpha, found):
    searching = CombinationSearch(BrokenByProse(), [1, 1], 0.9, 50, 40, alpha)
    searching.practise()

    assert searching.prove() == found and (Option(0, 0),) in searching.proven
    assert sum(searching.levels.values()) == pytest.approx(alpha)
