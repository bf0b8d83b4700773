"""How candidates share the 5% chance of a wrong proof, however many commands they are tried in.

A candidate's level is fixed before its first trial and never changes, and all levels together stay under 5%. So by the
union bound, the chance that any candidate which falls short is ever proven is under 5%, however they are related.

That needs a reserve for candidates that are yet to come. To divide the whole 5% anew in each command would not do: ten
candidates that come one at a time would get 5%, 2.5%, 1.7% and so on, which is 15% in all.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from pact.verdicts.intervals import ALPHA

_MOST_STEPS = 4
"""Of one command, so that a large grid leaves as much for later candidates as a grid of four does."""


def in_turn(candidates: int) -> list[float]:
    """Weights for a search that stops at the first proof, in which the earlier candidates get more."""
    return [1 / place for place in range(1, candidates + 1)]


def _reserve(steps: int) -> float:
    """What is left of the 5%. A lone first candidate gets 3.3%, which the 95% interval seldom lets it use up anyway."""
    return ALPHA / (2 * steps + 1)


@dataclass
class Levels:
    """The levels that one agent's candidates have been given on one sample of cases."""

    given: dict[str, float] = field(default_factory=dict)
    candidates: int = 0
    """How many have been given one."""
    steps: int = 0
    """How far the reserve has been drawn down: one step for each new candidate of a command, up to four."""

    def admit(self, candidates: Iterable[tuple[str, float]]) -> None:
        """Gives each key that is new a level, in proportion to its weight. One that comes twice is paid for twice."""
        new = defaultdict[str, list[float]](list)
        for key, weight in candidates:
            if key not in self.given:
                new[key].append(weight)
        before, self.steps = self.steps, self.steps + min(sum(map(len, new.values())), _MOST_STEPS)
        share, total = _reserve(before) - _reserve(self.steps), math.fsum(map(math.fsum, new.values()))
        self.candidates += len(new)
        self.given |= {key: share * fmean(weights) / total for key, weights in new.items()}
