"""What a campaign is asked, and what it answers: `pact.campaign/v1`."""

from typing import Literal, Self

from pydantic import Field

from pact_grid.protocol.plan import FrozenModel
from pact_grid.protocol.stops import StopReason
from pact_grid.results.report import CellReport, Comparison, ControlGain
from pact_grid.store.store import Store


def variant_file(agent: str, variant: str) -> str:
    """Where in the workspace a learned variant is written."""
    return f"agents/{agent}/variants/{variant}.yaml"


class OptimizeRequest(FrozenModel):
    """What a campaign is asked to do. What is left out is the workspace's only one, or the agent's own."""

    agent: str | None = None
    suite: str | None = None
    models: tuple[str, ...] = ()
    baseline: str | None = None
    """By default, the agent's variant that is best on validation."""
    optimizer: str = "auto"
    reflector: str | None = None
    escalate_to: str | None = None
    """A model to hand on to. The campaign then fits a cascade, and takes no `optimizer`."""
    budget: int | None = None
    """Every model call, the test's too. By default the profile's, as is `margin`."""
    max_cost: float | None = None
    margin: float | None = None
    seed: int = 0
    name: str | None = None
    """For the variant."""
    engine: str = "auto"
    precision: str | None = None
    """For the targets that we serve. The reflector and the judges keep their own."""
    profile: str | None = None
    allowed_tools: tuple[str, ...] = ()


class HoldoutScore(FrozenModel):
    """One variant's result on the held-out test."""

    score: float | None
    interval: tuple[float, float] | None
    passed: int
    trials: int
    verdict: str
    proven: bool | None = None
    escalated: float | None = None
    """These two are given for a cascade."""

    @classmethod
    def of(cls, cell: CellReport) -> Self:
        unasked = {"proven"} if cell.escalated is None else None
        return cls(**cell.model_dump(include=set(cls.model_fields), exclude=unasked))


class CascadeFit(FrozenModel):
    """A cascade's threshold, and what it gives on the training and validation cases that it was fitted on."""

    to: str
    below: float
    secured: bool
    """Whether the bar holds with 95% confidence. If not, `below` is the threshold with the highest score."""
    cases: int
    score: float
    escalated: float
    curve: tuple[tuple[float, float], ...]
    """The share handed on and the score, as the threshold rises."""


class ModelAlone(FrozenModel):
    """The best candidate in which the target model gives every answer, of those that had all of validation."""

    validation: float
    nearest: int | None = None
    """How many nearest examples it is shown, if any."""
    is_baseline: bool = False


class TargetOutcome(FrozenModel):
    """What a campaign found for one target model."""

    model: str
    precision: str | None = None
    """The one that was asked for, if any."""
    baseline: str
    accepted: bool
    variant: str | None = None
    reason: str
    candidates: int
    validation_before: float
    validation_after: float
    validation_by_examples: float | None = None
    """What the nearest examples score alone, in the best way that was tried."""
    model_alone: ModelAlone | None = None
    before: HoldoutScore | None = None
    after: HoldoutScore | None = None
    """On the test. Both are null if no candidate was worth it."""
    controls: dict[str, float] = {}
    """What needs no model scores on the test, such as the `nearest` example's answer."""
    controls_lacking: str | None = None
    """Why a control could not be scored."""
    asked: float | None = None
    """The share of the test on which the winner asked a language model."""
    over_control: ControlGain | None = None
    """What the winner scores over the better control, which may be nothing or less."""
    fit: CascadeFit | None = None
    comparison: Comparison | None = None
    test_run: str | None = None
    test_looks: int = 0
    """How many runs have scored this test since it was locked, this one included."""
    flags: tuple[str, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()
    """The best score on validation, after so many calls."""
    diff: str = ""


class Campaign(FrozenModel):
    """The result of `pact optimize`."""

    format: Literal["pact.campaign/v1"] = Field("pact.campaign/v1", alias="schema")
    campaign: str
    agent: str
    suite: str
    optimizer: str
    reflector: str | None
    split: str
    finished: bool
    stopped: str | None = None
    stop_reason: StopReason | None = Field(default=None, exclude=True)
    """No part of the format. A cluster's head sends it beside the other fields."""
    accepted: bool
    variant: str | None
    before: HoldoutScore | None
    after: HoldoutScore | None
    """These three are the first accepted target's, or else the first target's."""
    budget: int
    model_calls: int
    spent_usd: float
    warnings: tuple[str, ...]
    targets: tuple[TargetOutcome, ...]
    files: dict[str, str]
    """What it adds to the workspace, by path."""

    def keep_in(self, store: Store) -> None:
        store.attach((each.test_run for each in self.targets), "campaign", self.model_dump_json(by_alias=True))
