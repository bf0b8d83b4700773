"""How often the search over a program's steps finds the cheapest combination, and with how many calls."""

import math
from argparse import ArgumentParser
from collections.abc import Callable
from functools import reduce
from itertools import product
from operator import or_
from random import Random
from statistics import mean
from typing import NamedTuple

from benchmarks.measuring import Targets, print_table
from benchmarks.proofs import levels_after
from pact.verdicts.intervals import ALPHA
from pact.verdicts.levels import in_turn
from pact.verdicts.p_values import proves
from pact_grid.resolve.combinations import Combination, CombinationSearch, Failures, Option, Practice

STEPS = 4
PRICES = (0.01, 0.03, 0.1, 0.3)
"""Of the four smaller models, as shares of the captured one's. That is the fifth."""
REQUESTS = 300
"""To practise on, and as many to test."""
BAR = 0.9
EVERY_CALL = (len(PRICES) + 1) ** STEPS * REQUESTS * STEPS
"""Running the program with every combination, on the test requests alone."""

ErrorRate = Callable[[Random, int], float]
"""Draws how often a model disagrees on one step. It is given the model's number."""


def clear(draw: Random, model: int) -> float:
    """A model can do a step or cannot, and a dearer one more often can."""
    return draw.uniform(0, 0.008) if draw.random() < 0.2 * (model + 1) else draw.uniform(0.15, 0.5)


def graded(draw: Random, model: int) -> float:
    """Any rate, so that errors compound, and many combinations lie close to the bar."""
    return min(math.exp(draw.gauss(math.log(0.12) - 0.9 * model, 1)), 0.9)


def just_under(draw: Random, model: int) -> float:
    """Every option falls short by a hair, so any proof is wrong."""
    return 1 - BAR + 0.001


class ScriptedProgram:
    """A program whose scripted models each disagree on some requests. It counts their calls."""

    def __init__(self, seed: int, error_rate: ErrorRate) -> None:
        draw, self.calls = Random(seed), 0
        self._tokens = [draw.uniform(100, 2000) for _ in range(STEPS)]
        self._rates = {Option(*each): error_rate(draw, each[1]) for each in product(range(STEPS), range(len(PRICES)))}
        self._practice, self._test = (
            {
                option: sum(1 << at for at in range(REQUESTS) if draw.random() < rate)
                for option, rate in self._rates.items()
            }
            for _ in range(2)
        )
        self._practised = dict.fromkeys(self._rates, 0)

    def practise(self, option: Option, requests: int) -> Practice:
        self.calls += requests - self._practised[option]
        self._practised[option] = requests
        return Practice(requests, self._practice[option] & ((1 << requests) - 1), self.saving((option,)))

    def test(self, option: Option) -> Failures:
        self.calls += REQUESTS
        return self._test[option]

    def run_program(self, combination: Combination, level: float) -> tuple[bool, Failures]:
        self.calls += REQUESTS * STEPS
        failures = reduce(or_, map(self._test.__getitem__, combination))
        return proves(failures.bit_count(), REQUESTS, BAR, level), failures

    def saving(self, combination: Combination | None) -> float:
        return sum(self._tokens[step] * (1 - PRICES[model]) for step, model in combination or ())

    def truly_passes(self, combination: Combination | None) -> bool:
        return math.prod(1 - self._rates[option] for option in combination or ()) >= BAR

    def combinations(self) -> list[Combination]:
        """All that move a step, from the cheapest."""
        each = [[None, *(Option(step, model) for model in range(len(PRICES)))] for step in range(STEPS)]
        return sorted((tuple(filter(None, chosen)) for chosen in product(*each)), key=self.saving, reverse=True)[:-1]


class Outcome(NamedTuple):
    """What one search found."""

    is_wrong: bool
    is_cheapest: bool
    """Of those that truly pass, which no number of requests shows where one lies at the bar."""
    matches_trying_all: bool
    """It truly passes, and costs no more than the first that `resolve`'s rule proves when all are run."""
    share_of_calls: float


def search(seed: int, error_rate: ErrorRate) -> Outcome:
    program = ScriptedProgram(seed, error_rate)
    (searching := CombinationSearch(program, [len(PRICES)] * STEPS, BAR, REQUESTS, REQUESTS)).practise()
    searching.levels = dict(zip(searching.levels, levels_after([[*searching.levels.values()]]), strict=True))
    found = searching.prove()
    calls, every = program.calls, program.combinations()
    ranked = zip(every, levels_after([in_turn(len(every))]), strict=True)
    by_trying_all = next((each for each, level in ranked if program.run_program(each, level)[0]), None)
    is_right = program.truly_passes(found)
    matches = is_right and program.saving(found) >= program.saving(by_trying_all)
    return Outcome(not is_right, found == next(filter(program.truly_passes, every), None), matches, calls / EVERY_CALL)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    seeds = range(parser.parse_args().seeds)
    worlds = {rate.__name__: [search(seed, rate) for seed in seeds] for rate in (clear, graded, just_under)}
    means = {name: Outcome(*map(mean, zip(*found, strict=True))) for name, found in worlds.items()}
    header = "Models", "Wrong proofs", "The truly cheapest", "As cheap as trying all", "Calls, of trying all"
    print_table(header, ((name, *(f"{share:.1%}" for share in shares)) for name, shares in means.items()))
    targets, most = Targets(), max(each.share_of_calls for found in worlds.values() for each in found)
    targets.at_least("The truly cheapest, with clear models", means["clear"].is_cheapest, 0.95, "{:.1%}")
    targets.at_least("As cheap as trying all, with graded models", means["graded"].matches_trying_all, 0.95, "{:.1%}")
    targets.at_most("Calls, in the worst seed", most, 0.1, "{:.1%}")
    targets.at_most("Wrong proofs, in the worst row", max(each.is_wrong for each in means.values()), ALPHA, "{:.1%}")
    targets.conclude()


if __name__ == "__main__":
    main()
