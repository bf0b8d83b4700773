"""The search for the cheapest way to bind a program's steps. It is pure: `StepTrials` makes the calls.

Each option is tried alone, on the calls that were captured, and a request is taken to fail where any of its steps does.
So the calls grow with the sum of the steps' options, and not with their product.

The order of the combinations, and so each one's share of the 5%, is fixed by the practice requests. What the test
requests then show only lets combinations be skipped, which can make no proof wrong.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from heapq import nsmallest
from statistics import NormalDist
from typing import NamedTuple, Protocol

from pact.verdicts.intervals import ALPHA
from pact.verdicts.p_values import proves, share_p

_FIRST_ROUND = 16
_GROWTH = 3
_DROP_LEVEL = 0.005
"""The chance, in one round, of dropping an option that meets the bar."""
_LEAST_CHANCE = 0.02
_KEPT = 256
"""Of the combinations that fail equally many practice requests, so many of the cheapest are kept."""


class Option(NamedTuple):
    """One way to bind one step: the step's number, and the option's among its own."""

    step: int
    number: int


Combination = tuple[Option, ...]
"""The steps that move. All others stay."""
Failures = int
"""A bit for each request that fails."""


class Practice(NamedTuple):
    """How an option did on the first of the practice requests."""

    requests: int
    failures: Failures
    saving: float
    """For one request, against the step as it is."""
    rewords: bool = False
    """Whether a judge lets it answer in other words. Only a run of the program shows what those do to it."""


class StepTrials(Protocol):
    """What the search may ask for, from the cheapest to the dearest."""

    def practise(self, option: Option, requests: int) -> Practice:
        """Tries an option on the first so many practice requests. For none, its saving is an estimate."""

    def test(self, option: Option) -> Failures | None:
        """Tries an option on the test requests' captured calls. None if the step's own contract rules it out."""

    def run_program(self, combination: Combination, level: float) -> tuple[bool, Failures]:
        """Runs the whole program on the test requests, and says whether its pass is proven at `level`."""


@dataclass
class CombinationSearch:
    """Finds the cheapest combination that is proven on the whole program."""

    trials: StepTrials
    options: Sequence[int]
    """How many each step has. They are numbered from the one that is expected to be cheapest."""
    bar: float
    practice_requests: int
    test_requests: int
    alpha: float = ALPHA
    practised: dict[Option, Practice] = field(default_factory=dict)
    levels: dict[Combination, float] = field(default_factory=dict)
    """The combinations that practice has left, from the cheapest."""
    proven: dict[Combination, bool] = field(default_factory=dict)
    """Those that the program was run with."""
    _passing: set[Combination] = field(default_factory=set)
    _tested: dict[Option, Failures | None] = field(default_factory=dict)

    def practise(self) -> None:
        """Tries the options on the practice requests, and ranks the combinations."""
        ranked = self._ranked([list(self._survivors(step)) for step in range(len(self.options))])
        chances = [*map(cache(self._chance_of_proof), ranked.values())]
        # As for an agent's candidates, the k-th gets a share of 1/k; but here each counts by its chance.
        # Those that reword may all fail for one cause that practice cannot see, so the others are counted apart.
        weights, before = [], defaultdict[bool, float](float)
        for combination, chance in zip(ranked, chances, strict=True):
            rewords = any(self.practised[option].rewords for option in combination)
            weights.append(chance / (1 + before[rewords]))
            before[rewords] += chance
        total = math.fsum(weights)
        self.levels = {each: self.alpha * weight / total for each, weight in zip(ranked, weights, strict=True)}

    def prove(self) -> Combination | None:
        """The cheapest that is proven. If none can be, those that should pass are run until one does."""
        self._in_turn()
        for combination in self.levels:
            if self._passing or not self._may_run():
                break
            if self._foreseen(combination, self._passes) is not None:
                self._run(combination)
        return next((each for each in self.levels if self.proven.get(each)), None)

    def _survivors(self, step: int) -> Iterator[Option]:
        for option in (Option(step, number) for number in range(self.options[step])):
            if self._survives(option):
                yield option
                practice = self.practised[option]
                # No dearer option could be shown to be better.
                if not practice.failures and proves(0, practice.requests, self.bar, _DROP_LEVEL):
                    return

    def _survives(self, option: Option) -> bool:
        """Tries it on ever more practice requests, for as long as it may meet the bar and save something."""
        requests = _FIRST_ROUND
        while True:
            requests = min(requests, self.practice_requests)
            practice = self.practised[option] = self.trials.practise(option, requests)
            failed = practice.failures.bit_count()
            falls_short = bool(failed) and share_p(failed, requests, 1 - self.bar) <= _DROP_LEVEL
            if falls_short or failed > self._spare(self.practice_requests) or practice.saving <= 0:
                return False
            if requests == self.practice_requests:
                return True
            requests *= _GROWTH

    def _ranked(self, survivors: Sequence[Sequence[Option]]) -> dict[Combination, int]:
        """The combinations that meet the bar in practice, from the one that saves most, each with its failures."""
        found: list[tuple[float, Combination, Failures]] = [(0.0, (), 0)]
        for options in survivors:
            by_count = defaultdict(list)
            for cost, moved, failures in found:
                by_count[failures.bit_count()].append((cost, moved, failures))
                for option in options:
                    own = self.practised[option]
                    if (count := (both := failures | own.failures).bit_count()) <= self._spare(self.practice_requests):
                        by_count[count].append((cost - own.saving, (*moved, option), both))
            found = [each for alike in by_count.values() for each in _cheapest_and_single(alike)]
        return {moved: failures.bit_count() for _, moved, failures in sorted(found) if moved}

    def _chance_of_proof(self, failed: int) -> float:
        """Roughly, for a combination that has failed so many practice requests."""
        practice, test = self.practice_requests, self.test_requests
        if not (practice and test):
            return 1.0
        rate = (failed + 0.5) / (practice + 1)
        too_many = bisect_left(range(test), True, key=lambda each: not proves(each, test, self.bar, self.alpha / 4))
        foreseen = NormalDist(test * rate, math.sqrt(test * rate * (1 - rate) * (1 + test / practice)))
        return max(foreseen.cdf(too_many - 0.5), _LEAST_CHANCE)

    def _in_turn(self) -> None:
        is_surprised = False
        for combination, level in self.levels.items():

            def is_enough(failed: int, level: float = level) -> bool:
                return proves(failed, self.test_requests, self.bar, level)

            # Once the program has failed where its steps did not, each option first shows what it does to it alone.
            for option in combination if is_surprised else ():
                if self._may_run() and self._foreseen(combination, is_enough) is not None:
                    self._run((option,))
            if self.proven.get(combination) or not self._may_run():
                return
            if (foreseen := self._foreseen(combination, is_enough)) is not None:
                is_surprised |= self._run(combination).bit_count() > foreseen.bit_count()
                if self.proven[combination]:
                    return

    def _foreseen(self, combination: Combination, is_enough: Callable[[int], bool]) -> Failures | None:
        """The test requests that its options fail alone. None as soon as those are too many."""
        failures = 0
        for option in sorted(combination, key=lambda option: option not in self._tested):
            if not is_enough(failures.bit_count()):
                return None
            if option not in self._tested:
                self._tested[option] = self.trials.test(option)
            if (own := self._tested[option]) is None:
                return None
            failures |= own
        return failures if is_enough(failures.bit_count()) else None

    def _run(self, combination: Combination) -> Failures:
        if combination in self.proven:
            return 0
        self.proven[combination], failures = self.trials.run_program(combination, self.levels[combination])
        if self.proven[combination] or self._passes(failures.bit_count()):
            self._passing.add(combination)
        if len(combination) == 1:
            self._tested[combination[0]] = failures
        return failures

    def _may_run(self) -> bool:
        return len(self.proven) < 4 + 2 * len(self.options)

    def _passes(self, failed: int) -> bool:
        return failed <= self._spare(self.test_requests)

    def _spare(self, requests: int) -> int:
        """How many of so many requests may fail."""
        return int(requests * (1 - self.bar) + 1e-9)


def _cheapest_and_single(
    found: Sequence[tuple[float, Combination, Failures]],
) -> set[tuple[float, Combination, Failures]]:
    """Those that move one step are always kept, to fall back on."""
    return {*nsmallest(_KEPT, found), *(each for each in found if len(each[1]) <= 1)}
