"""What a resolution is asked, and what it finds."""

from statistics import fmean
from typing import Any, Literal

from pydantic import Field

from pact.ir.agent import BASE
from pact.ir.precision import Precision
from pact.ir.strategy import Strategy
from pact.verdicts.proof import Retention
from pact.verdicts.verdict import Verdict
from pact_grid.optimize.result import Campaign
from pact_grid.plan.matrix import Candidate
from pact_grid.protocol.axes import CandidateKey, with_precision
from pact_grid.protocol.plan import FrozenModel


class ResolveRequest(FrozenModel):
    """What `pact resolve` is asked: the order of preference, the baseline, and what it may accept."""

    prefer: Literal["cost", "memory", "latency", "score"] = "cost"
    where: str | None = None
    """A predicate, on top of each contract's."""
    strict: bool = False
    baseline: str | None = None
    """A model, of whose score a candidate must keep the share `retain`."""
    baseline_variant: str | None = None
    retain: float | None = None
    optimize: bool = False
    campaign_budget: int | None = None
    """By default the profile's, as is `retain`."""
    recommend: bool = True
    """Whether other models are tried when the named one fails."""
    allow_download: bool = False
    allow_providers: tuple[str, ...] = ()
    allow_unverified: bool = False
    allow_unproven: bool = False
    allow_loss: bool = False
    accept_learned: bool = False
    profile: str | None = None
    """The one that the workspace was loaded with."""


class StepBinding(FrozenModel):
    """What answers one step of an app."""

    variant: str
    model: str | None = None
    """None for a variant that needs no language model."""
    precision: Precision | None = None

    @property
    def label(self) -> str:
        return f"{self.variant} on {with_precision(self.model, self.precision)}" if self.model else self.variant


def bound_steps(strategy: Strategy) -> dict[str, StepBinding]:
    steps = strategy.app.steps if strategy.app else {}
    return {
        name: StepBinding(variant=step.variant or BASE, model=step.model, precision=step.precision)
        for name, step in steps.items()
        if step.is_bound
    }


class CandidateName(FrozenModel):
    """The variant, model, precision and adapter that make up a candidate."""

    variant: str
    model: str
    precision: str | None = None
    adapter: str
    other_models: tuple[str, ...] = ()
    """Those that a team's members run on besides `model`."""
    steps: dict[str, StepBinding] = {}
    """Those of an app's steps that are bound. The rest go where they went before."""

    @staticmethod
    def names_of(candidate: Candidate) -> dict[str, Any]:
        others = {"other_models": tuple(candidate.other_models), "steps": bound_steps(candidate.strategy)}
        return CandidateKey.of(candidate)._asdict() | others

    @property
    def label(self) -> str:
        if self.steps:
            return ", ".join(f"{name}: {binding.label}" for name, binding in self.steps.items())
        models = " and ".join((with_precision(self.model, self.precision), *self.other_models))
        return CandidateKey(self.variant, models, None, self.adapter).label


class Exclusion(CandidateName):
    """A candidate that was ruled out before any eval."""

    reasons: tuple[str, ...]


class SuiteResult(FrozenModel):
    """One candidate's result on one suite."""

    suite: str
    verdict: Verdict
    score: float | None
    interval: tuple[float, float] | None
    min_score: float
    model_labelled: int = 0
    """With any, the score is agreement with a model, and not accuracy."""
    cases: int
    errors: int
    p_value: float
    """The largest of those for the score, each percentile of the SLO, and the share of the baseline."""
    retained: Retention | None = None
    failing: tuple[str, ...] = ()
    """Each metric that keeps it from a PASS, with its figure; or what keeps a PASS from being proof."""


class CandidateResult(CandidateName):
    """One candidate, tried on every suite of the contract."""

    verdict: Verdict
    proven: bool
    """Whether a PASS holds at `level`, which is this candidate's part of the 5%."""
    level: float
    candidates: int = 1
    """How many share the 5% on these cases, those of earlier commands included."""
    score: float | None
    """The mean over the suites, with open trials as failed. None if nothing was graded."""
    suites: tuple[SuiteResult, ...]
    run: str
    finished: bool
    peak_bytes: int | None = None
    measurement: str | None = None
    """The run of `pact measure` on the contract's platform that `peak_bytes` is from."""

    @property
    def standing(self) -> str:
        """Its verdict and its score on the trials that were graded, for a line of progress."""
        scores = [suite.score for suite in self.suites if suite.score is not None]
        said = f"{self.verdict} {fmean(scores):.1%}" if scores else self.verdict
        return said if self.finished else f"{said}, with trials still open"


class Baseline(FrozenModel):
    """The model whose score a candidate must keep a share of, with its own scores."""

    model: str
    precision: str | None = None
    variant: str
    optimised: bool
    retain: float
    scores: dict[str, float]
    """By suite, with its trials that were cut short taken as passes."""
    cut_short: int = 0
    """Its trials that failed on a limit such as `max_tokens`, or with an empty answer."""
    run: str
    digest: str
    """Of its strategy and model."""

    def __str__(self) -> str:
        scores = ", ".join(f"{score:.1%} on {suite}" for suite, score in self.scores.items())
        kind = "optimised" if self.optimised else "not optimised"
        asked = f"{self.retain * 100:g}% of that is asked"
        if self.cut_short:
            scores += f" (its {self.cut_short:,} trials that were cut off or empty count as passes; raise its limits)"
        at = f" at {self.precision}" if self.precision else ""
        return f"the baseline is {self.variant} on {self.model}{at} ({kind}), with {scores}; {asked}"


class StepOutcome(FrozenModel):
    """What the search found for one step of an app."""

    step: str
    captured_model: str
    moved: bool = False
    why: str | None = None
    """Why it stays."""
    tried: int = 0
    best: StepBinding | None = None
    """What it moves to; else the option that came closest."""
    agreement: float | None = None
    """The share of the `cases` that it was tried on in which `best` agrees with the captured model.

    It is null where all of them are in error.
    """
    cases: int = 0
    run: str | None = None
    """Of `best` on the step's own suite."""
    engine: str | None = None
    engine_version: str | None = None
    weights_revision: str | None = None
    learned: str | None = None
    """The campaign."""


class ProgramOutcome(FrozenModel):
    """An app's steps, and 1,000 of its requests as captured and as bound. What is unknown is null."""

    steps: tuple[StepOutcome, ...]
    usd_per_1000_before: float | None = None
    usd_per_1000_after: float | None = None
    captured_model_calls_before: float | None = None
    captured_model_calls_after: float | None = None
    uncounted: tuple[str, ...] = ()
    """The models that we serve and that have no price, which the cost leaves out."""
    unseen: tuple[str, ...] = ()
    """The places in the program's source that call a model past PACT. The costs and the counts leave those out."""


class AgentResolution(FrozenModel):
    """What a resolution found for one agent."""

    agent: str
    chosen: CandidateName | None = None
    """What is to be locked."""
    best: CandidateResult | None = None
    """The one that was chosen; else the highest-scoring."""
    recommended: CandidateResult | None = None
    """A pass that cannot be locked as things stand: of another model than the named one, or of a learned variant."""
    tried: int = 0
    hearings: tuple[CandidateResult, ...] = ()
    """The result of each candidate that was tried, in order."""
    others: tuple[CandidateResult, ...] = ()
    """Those that were tried only for a recommendation."""
    untried: int = 0
    excluded: tuple[Exclusion, ...] = ()
    baseline: Baseline | None = None
    program: ProgramOutcome | None = None
    """For an app that has steps."""
    failing: tuple[str, ...] = ()
    """Of `best`, where nothing was chosen."""
    notes: tuple[str, ...] = ()
    stopped: str | None = None
    """Why the search is not finished."""


class Resolution(FrozenModel):
    """The result of `pact resolve`: `pact.resolution/v1`."""

    format: Literal["pact.resolution/v1"] = Field(default="pact.resolution/v1", alias="schema")
    agents: tuple[AgentResolution, ...]
    model_calls: int
    spent_usd: float | None
    warnings: tuple[str, ...] = ()
    summary: str | None = None
    """The run that puts the candidates side by side."""
    campaigns: tuple[Campaign, ...] = ()
    """Those that `--optimize` finished."""

    @property
    def runs(self) -> list[str]:
        tried = (each.run for f in self.agents for each in (f.baseline, *f.hearings, *f.others) if each)
        return [*tried, *filter(None, [self.summary])]

    @property
    def finished(self) -> bool:
        return not any(finding.stopped for finding in self.agents if not finding.chosen)
