"""How a run tells of itself while it goes."""

from collections.abc import Sequence

from pact.verdicts.tally import Tally
from pact_grid.coordinator.limits import Budget
from pact_grid.plan.estimate import Estimate
from pact_grid.protocol.plan import Plan


class Progress:
    """Says nothing. Subclass it to show a run."""

    def planned(self, run: str, estimate: Estimate) -> None:
        """Before anything is spent."""

    def say(self, text: str) -> None:
        """Ray or an engine starts, something died, a model waits."""

    def tick(self, plan: Plan, tallies: Sequence[Tally]) -> None:
        """A few times a second, with one tally for each cell."""

    def budget_left(self, left: Budget) -> None:
        """Before calls are sent, and when they have ended, for whoever shares one budget among several runs."""
