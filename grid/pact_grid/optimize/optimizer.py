"""The seam to optimisers, under the entry point group `pact.optimizers`. One is built with no arguments.

An optimiser proposes candidates by rolling them out. The campaign keeps every result, chooses the winner on
validation, and alone holds the test. A search must be a function of its `Task`, with `task.seed` as its only
randomness: a campaign is resumed by running it again over the recorded rollouts.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from pact.evals.cases import Case
from pact.harness.events import Message
from pact.ir.learning import Edit, RejectedCandidate
from pact.ir.profile import Profile
from pact.ir.strategy import Strategy


class OutOfBudget(BaseException):
    """The search is over, and the best so far is kept. It is no `Exception`, which libraries would score as 0."""


class Rollout(NamedTuple):
    """One candidate on one case: an ordinary trial of the grid."""

    case: Case
    passed: bool
    output: str
    feedback: str
    """The checks' written reasons."""
    flags: tuple[str, ...] = ()
    events: Sequence[Mapping[str, Any]] = ()
    """The model's replies and the tools' results, as in the log."""
    error: bool = False
    """It got no grade. It has not passed, and there is nothing to learn from it."""


class Task(Protocol):
    """One agent, one target model, and the part of a suite that may be searched on. Call it from one thread."""

    strategy: Strategy
    """The baseline, which `Edit()` leaves as it is."""
    tools: Sequence[str]
    """The names that `Edit.tools` may keep."""
    train: Sequence[Case]
    validation: Sequence[Case]
    """To score on. A candidate whose examples hold one of these is never the winner."""
    rejected: Sequence[RejectedCandidate]
    """From earlier campaigns, best first. None of them can win again."""
    seed: int
    profile: Profile
    """Its `search` bounds a search, besides the budget."""
    context: int
    """The target's, in tokens."""
    reflector_context: int | None
    """Null where there is no reflector."""

    @property
    def calls_left(self) -> int: ...

    @property
    def calls_per_rollout(self) -> float: ...

    def best(self) -> Edit:
        """The candidate that would win if the search ended now."""

    def score(self, edit: Edit) -> float:
        """On the validation cases that it has been rolled out on."""

    def portion(self, share: float) -> AbstractContextManager[None]:
        """Within it only that share of `calls_left` is left, and running out of it ends only the block."""

    def roll_out(self, batches: Sequence[tuple[Edit, Sequence[Case]]]) -> list[list[Rollout]]:
        """All at once. What was rolled out before costs nothing. Raises `OutOfBudget` if it cannot pay for all."""

    def reflect(self, conversations: Sequence[Sequence[Message]]) -> list[str | None]:
        """The reflector's replies, all at once: None for one that was cut off, empty or in error."""


class Optimizer(Protocol):
    reflects: bool | None
    """Whether it needs a reflector; None if it uses one where there is one."""

    def version(self) -> str:
        """Raises `NotInstalled`."""

    def search(self, task: Task, start: Edit) -> None:
        """Builds on `start`. Only a candidate that was rolled out on all of `task.validation` can win."""
