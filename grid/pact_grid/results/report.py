"""The Portability Report as data: `pact.report/v1`."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from pact.evals.check import CauseKind
from pact.ir.families import Quirk
from pact.verdicts.judge_error import JudgeError
from pact.verdicts.paired import PairedComparison
from pact.verdicts.slo import SloResult
from pact.verdicts.verdict import Doubt, Verdict
from pact_grid.protocol.axes import CandidateKey, precision_in
from pact_grid.protocol.plan import FrozenModel
from pact_grid.protocol.stops import Stop, StopReason
from pact_grid.protocol.wire_change import WireChange


class Comparison(FrozenModel):
    """A cell's score against another's, pair by pair, on the cases that both graded."""

    name: str
    cases: int
    better: int
    worse: int
    difference: float
    p_value: float

    @classmethod
    def of(cls, name: str, pair: PairedComparison) -> Self:
        return cls(name=name, **asdict(pair), p_value=pair.p_value)


class ControlGain(Comparison):
    """What a cell scores over a control, which may be nothing or less."""

    interval: tuple[float, float] | None = None
    """The 95% interval of `difference`. Null where the cases were chosen, or the cell could stop early."""


class CheckScore(FrozenModel):
    """The share of a cell's cases that pass one check, or have one field right."""

    id: str
    kind: Literal["check", "field"]
    score: float | None
    interval: tuple[float, float] | None
    cases: int
    """Those that it marked. A judge with no `id` or bar sees only the answers that pass otherwise."""
    failed: int
    """In trials."""
    min_score: float | None
    verdict: Verdict | None
    """On its own bar, if it has one."""


class Slice(FrozenModel):
    """A cell's score on the cases that have one value in a column."""

    value: str | None
    """Empty where the column is. Null for the rarest values together, where there are too many to list."""
    score: float | None
    interval: tuple[float, float] | None
    cases: int
    """Those that were graded."""
    against: Comparison | None = None
    """With the baseline, on these cases. Null in the baseline itself."""
    loses: bool = False
    """Whether it is worse than the baseline beyond noise, allowing for all slices and cells that were compared."""


class FailureCause(FrozenModel):
    """One way in which a cell's tool calls were wrong, and in how many trials. A trial may fail in several."""

    cause: CauseKind
    tool: str | None
    argument: str | None
    trials: int


class CellReport(FrozenModel):
    """One cell's verdict, with its score, what it cost, and all that bears on it."""

    agent: str
    variant: str
    model: str
    precision: str | None = None
    """That we serve its weights at, asked for or not."""
    adapter: str
    suite: str
    verdict: Verdict
    score: float | None = None
    interval: tuple[float, float] | None = None
    proven: bool = False
    """For a PASS, even as the best of all the variants, models and adapters that the agent has had on these cases."""
    level: float | None = None
    """Its share of the 5% chance of a wrong proven PASS."""
    candidates: int | None = None
    """How many share that 5%, those of earlier runs included."""
    doubts: dict[Doubt, str] = {}
    """Why it is not proven, where the plain interval of its marks would prove it."""
    cases_to_prove: int | None = None
    independent_cases: int | None = None
    """The suite's cases that neither repeat an input nor are shown to the model. Null if that is all of them."""
    judge_error: JudgeError | None = None
    measures: Literal["accuracy", "agreement"] = "accuracy"
    """`agreement` where some cases' `expected` came from a model, and no person has reviewed it."""
    model_labelled: int = 0
    test_looks: int = 0
    """Where the split is locked: how many runs have scored this test, this one included."""
    min_score: float
    confidence: float | None
    checks: tuple[CheckScore, ...] = ()
    """Each check in the suite's order, and then each field."""
    slices: tuple[Slice, ...] = ()
    """By the report's `by`, the commonest value first."""
    weighted_score: float | None = None
    dimensions: dict[str, float | None] = {}
    """The pass rate on each, or null where it was not measured."""
    violations: int = 0
    """Trials that broke a policy."""
    stopped_early: bool = False
    part_of: int | None = None
    """Where only some of the suite's cases were chosen: how many it has. Such a cell is never a PASS, or proven."""
    cases: int = 0
    trials: int = 0
    """Those that count: `passed`, `failed` and `errors` together."""
    passed: int = 0
    failed: int = 0
    errors: int = 0
    pending: int = 0
    pass_at_k: dict[int, float] = {}
    pass_hat_k: dict[int, float] = {}
    """With repeats: the chance that any of k tries at a case passes, and that all k do."""
    flaky: int = 0
    reasons: tuple[str, ...] = ()
    """Why the verdict is not simply the score's."""
    slo: tuple[SloResult, ...] = ()
    slo_concurrency: int | None = None
    judges: tuple[str, ...] = ()
    other_models: tuple[str, ...] = ()
    """Those that its members, or the stages of its cascade, run on besides `model`. Cost and memory include them."""
    escalates_to: tuple[str, ...] = ()
    escalated: float | None = None
    """For a cascade: the models that it hands on to, and the share of its trials that left the first stage."""
    user: str | None = None
    """The model that plays the user. Its calls are in none of the cell's figures, only in the run's."""
    controls: dict[str, float] = {}
    """What scores on the suite with no language model.

    `constant` is the training cases' commonest answer, `nearest` that of the one nearest to each input, and `nothing`
    an agent that leaves its environment alone.
    """
    controls_lacking: str | None = None
    """Why a suite that has training cases lacks one or both of their controls."""
    over_control: ControlGain | None = None
    """Against the better of those two."""
    flags: dict[str, int] = {}
    failing_tools: dict[str, str] | None = None
    """The tools whose every live call failed, each with its first failure. Null, as in older seals, for none."""
    failure_causes: tuple[FailureCause, ...] = ()
    """The commonest first."""
    error_causes: tuple[str, ...] = ()
    emulated: tuple[str, ...] = ()
    degraded: tuple[str, ...] = ()
    adapted: dict[str, tuple[Quirk, ...]] = {}
    """For each model, judges too, the quirks of its server that requests were respelled for."""
    wire: tuple[WireChange, ...] = ()
    """What the framework added to, dropped from or changed in the requests."""
    raw: bool = False
    """Whether it is the raw model: one call with the agent's instructions, and no framework."""
    worse_than: tuple[Comparison, ...] = ()
    """The `raw` model, or the framework's own agent, where it is shown to score less than that."""
    reused: int = 0
    oldest_reused: datetime | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    cost_per_trial_usd: float | None = None
    engine: str | None = None
    engine_version: str | None = None
    engine_settings: dict[str, Any] | None = None
    weights_revision: str | None = None
    quantization: str | None = None
    peak_rss_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    hardware_class: str | None = None
    trials_per_second: float | None = None
    tokens_per_second: float | None = None
    """Of a model that we serve: trials, and output tokens, for each second that an engine spent on this cell."""

    @property
    def served_precision(self) -> str | None:
        """`precision`; or for a run of the first release, what its engine's settings show of that."""
        return self.precision or precision_in(self.engine_settings or {})

    @property
    def label(self) -> str:
        return CandidateKey.of(self).label

    @property
    def peak_bytes(self) -> int:
        """In main and GPU memory, as far as they were read: 0 where neither was."""
        return (self.peak_rss_bytes or 0) + (self.peak_gpu_bytes or 0)


class Option(FrozenModel):
    """A variant, model, precision and adapter, over all of an agent's suites."""

    variant: str
    model: str
    precision: str | None = None
    adapter: str
    cells: tuple[int, ...]
    """Places in the report's `cells`."""
    passes: bool
    proven: bool
    """Even as the best of all the agent's options on these cases."""
    score: float | None
    cost_per_request_usd: float | None
    peak_bytes: int | None

    @property
    def label(self) -> str:
        return CandidateKey.of(self).label


class Recommendation(FrozenModel):
    """What to ship for one agent, and what it runs on today."""

    agent: str
    sentence: str
    chosen: Option | None
    today: Option | None
    """The agent as written, on its own model, if the run has that."""
    volume: int | None


class Report(FrozenModel):
    """What one run came to: each cell's verdict, and what to ship."""

    format: Literal["pact.report/v1"] = Field(alias="schema")
    run: str
    rules: int = 1
    """The edition of the rules that gave its verdicts."""
    workspace: str | None
    workspace_digest: str
    started: datetime
    finished: bool
    """Whether nothing is left for `grid resume` to do."""
    stopped: str | None
    """Why the last command left it unfinished."""
    stop_reason: StopReason | None = Field(default=None, exclude=True)
    """The kind of that stop, in a report that comes straight from running. It is no part of the JSON."""
    model_calls: int
    """Requests that this run really sent, retries included."""
    spent_usd: float | None
    warnings: tuple[str, ...] = ()
    recommendations: tuple[Recommendation, ...] = ()
    fewest_models: dict[str, tuple[str, ...]] = {}
    """That serve every agent that has a pass, each with the agents that it serves."""
    by: str | None = None
    """The column of the cases that the cells' `slices` are by."""
    cells: tuple[CellReport, ...]

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2)

    @property
    def stop(self) -> Stop | None:
        """`stopped` with its reason."""
        return Stop(self.stop_reason or StopReason.FAILURE, self.stopped) if self.stopped else None

    @property
    def passes_gate(self) -> bool:
        return {cell.verdict for cell in self.cells} == {"PASS"}
