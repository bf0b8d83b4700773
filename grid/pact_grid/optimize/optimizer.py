"""All that an optimiser needs. Subclass `Optimizer`, and name the class under the entry point group `pact.optimizers`.

An optimiser proposes candidates by rolling them out. The campaign keeps every result, chooses the winner on
validation, and alone holds the test. A search must be a function of its `Task`, with `task.seed` as its only
randomness: a campaign is resumed by running it again over the recorded rollouts.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from pact.evals.cases import Case
from pact.harness.adapter import NotInstalled
from pact.harness.events import Message
from pact.ir.learning import Edit, Example, NearestExamples, RejectedCandidate
from pact.ir.profile import Profile
from pact.ir.strategy import Strategy

__all__ = [
    "Case",
    "Edit",
    "Example",
    "Message",
    "NearestExamples",
    "NotInstalled",
    "Optimizer",
    "OutOfBudget",
    "Rollout",
    "Task",
]

BYTES_PER_TOKEN = 3
"""Fewer than is usual, so that what is said to fit does."""


class OutOfBudget(BaseException):
    """Ends a search, and the best so far is kept. It is no `Exception`, which libraries would score as 0."""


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
    confidences: Sequence[float | None] = ()
    """With `escalate` or `examples.answer`: one for each stage that was reached. None where it was not measured."""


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
    margin: float
    """The least gain on the test that is worth adopting."""
    profile: Profile
    """Its `search` bounds a search, besides the budget."""
    context: int
    """The target's, in tokens."""
    reflector_context: int | None
    """Null where there is no reflector."""

    @property
    def calls_left(self) -> int:
        """The model calls that the search may still make, with those for the test set aside."""

    @property
    def calls_per_rollout(self) -> float:
        """The model calls that one rollout of the best candidate takes, on average, and at least 1."""

    @property
    def may_gain(self) -> bool:
        """False once the best candidate reaches the bar and misses less of validation than the margin, or one case."""

    def calls_for(self, edit: Edit) -> float:
        """The model calls that one rollout of a candidate takes, on average. It is 0 where no model is asked."""

    def strategy_of(self, edit: Edit) -> Strategy:
        """The baseline with the edit over it, without the functions of its tools."""

    def can_pick(self, member: str = "") -> bool:
        """Whether the agent, or the member at that path, can be given `NearestExamples`."""

    def candidates(self) -> list[Edit]:
        """Those that were rolled out, in that order. The first is `Edit()`."""

    def passes(self, edit: Edit) -> Mapping[str, bool]:
        """Whether a candidate passed each case that it was rolled out on, by the case's key."""

    def best(self) -> Edit:
        """The candidate that would win if the search ended now."""

    def choose(self, edit: Edit) -> None:
        """Makes a candidate the best, whatever its score, if it can win. Only later ones can then overtake it."""

    def score(self, edit: Edit) -> float:
        """A candidate's share of passes, on the validation cases that it has been rolled out on."""

    def portion(self, share: float) -> AbstractContextManager[None]:
        """Limits a block to that share of `calls_left`. Running out of it ends only the block."""

    def roll_out(self, batches: Sequence[tuple[Edit, Sequence[Case]]]) -> list[list[Rollout]]:
        """Runs each edit on its cases, all at once. Repeats are free. Raises `OutOfBudget` if it cannot pay for all."""

    def reflect(self, conversations: Sequence[Sequence[Message]]) -> list[str | None]:
        """The reflector's replies, all at once: None for one that was cut off, empty or in error."""


class Optimizer(Protocol):
    """A way to search for a better variant. It is built with no arguments, and only `search` must be written."""

    reflects: bool | None = False
    """Whether it needs a reflector; None if it uses one where there is one."""
    picks: bool = False
    """Whether it tries `NearestExamples`. Only then is the embedder looked for."""

    def version(self) -> str:
        """Its own version, and its libraries'. Raises `NotInstalled` if one is missing."""
        return "1"

    def search(self, task: Task, start: Edit) -> None:
        """Rolls out edits of `start`, such as `start.but(instructions="Be brief.")`, and returns nothing.

        Only a candidate that was rolled out on all of `task.validation` can win.
        """


def tokens_in(*texts: str) -> int:
    """How much of a model's context some texts take, as far as that can be told without its tokenizer."""
    return sum(len(text.encode()) for text in texts) // BYTES_PER_TOKEN
