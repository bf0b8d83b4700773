"""The plan. It is the first record of a run's log, and all that a worker knows besides its cases."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from pact.digests import digest
from pact.evals.cases import CaseSet
from pact.evals.check import Check, JudgedCheck
from pact.evals.mark_layout import PlannedMark, marks_by_metric
from pact.evals.overlap import sample_of
from pact.evals.value_index import ValueIndex
from pact.ir.contract import Slo
from pact.ir.families import Quirk
from pact.ir.model import Cost
from pact.ir.strategy import Strategy
from pact.ir.suite import CheckUse
from pact.ir.target import Remote
from pact.ir.tool import Canned, Tool
from pact.rules import RULES
from pact.verdicts.intervals import ALPHA
from pact.verdicts.judge_error import JudgeError
from pact.verdicts.sample import ProofSettings, Sample
from pact.verdicts.tally import Bar, Tally
from pact_grid.protocol.axes import REFERENCE as REFERENCE
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.controls import SuiteControls
from pact_grid.protocol.onnx_layout import OnnxLayout

USABLE_GPU_MEMORY = 0.9


class CellKind(Enum):
    """Where a cell's answers come from.

    A plan has no field for it. It holds the value in place of the adapter or the model that such a cell lacks.
    """

    MODEL = "model"
    """A model, through an adapter."""
    REMOTE = "remote"
    """A remote agent, which has its own model."""
    APP = "app"
    """A user's program, which calls the model through the tap."""
    GIVEN = "given"
    """The cases themselves, so that only judges are called."""
    VECTORS = "(test vectors)"
    """Scripted replies in place of a model, to test an adapter."""

    @property
    def is_external(self) -> bool:
        """Whether the agent's loop runs outside our harness."""
        return self in (CellKind.REMOTE, CellKind.APP)


_KINDS_BY_ADAPTER = {kind.value: kind for kind in (CellKind.REMOTE, CellKind.APP, CellKind.GIVEN)}
_KINDS_BY_MODEL = {CellKind.VECTORS.value: CellKind.VECTORS}


def cell_kind(*, model: str = "", adapter: str = "") -> CellKind:
    """Reads a cell's kind from the names that a plan, a report or a lock has for it."""
    return _KINDS_BY_ADAPTER.get(adapter) or _KINDS_BY_MODEL.get(model, CellKind.MODEL)


class FrozenModel(BaseModel):
    """An immutable model whose validator is built at its first use, to keep start-up short."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Launch(FrozenModel):
    """How an engine serves a model, and what one replica reserves."""

    engine: str
    version: str
    revision: str
    settings: dict[str, Any]
    precision: str | None = None
    prepared: bool = False
    """Whether the engine's prepare step makes what is served."""
    lora: str | None = Field(None, exclude=True)
    """The path of its LoRA, which is never logged. `settings` has that LoRA's digest."""
    weights_bytes: int = 0
    memory: int
    cpus: int
    gpus: float = 0
    gpu_memory: int | None = None
    """The size of the GPUs that `gpus` was worked out for."""
    replicas: int = 1
    node_labels: dict[str, str] = {}
    start_timeout: float
    borrows_cpus: bool = False
    """It runs on the cores of an engine that is idle meanwhile."""

    @property
    def reserved_cpus(self) -> int:
        return 0 if self.borrows_cpus else self.cpus


class Binding(FrozenModel):
    """A model as this run reaches it."""

    model: str
    weights: str | None = None
    """A repository, or only the last part of a folder's path."""
    launch: Launch | None = None
    embeds: bool = False
    """Whether it is asked for embeddings, and not for chat completions."""
    onnx: OnnxLayout | None = None
    """Of an embedder's weights, which each worker runs itself."""
    endpoint: str | None = None
    provider: str | None = None
    route: str | None = None
    """For a provider: the digest of the base URL, the region and whatever else says where its requests go."""
    remote: Remote | None = None
    name: str | None = None
    api_key_env: str | None = None
    revision: str | None = None
    cost: Cost | None = None
    emulated: tuple[str, ...] = ()
    """What the tap carries out itself: `stop`, `tools`."""
    tools_wording: Literal[1, 2] = 1
    """Which text offers tools in the prompt. A stored plan that does not say had the first."""
    refused: tuple[str, ...] = ()
    """Settings that the server would ignore."""
    constrains: Literal["objects", "anything", "grammar"] | None = None
    """Which answers the server can hold to a schema. `grammar` is anything, with a list of answers in GBNF."""
    may_constrain: bool = False
    """Whether nothing is known of that. A judge's schema is then tried, since a ruling can be read without it too."""
    extra: dict[str, Any] = {}
    """Further fields of every request: the catalogue's `extra_body`, and those that its engine needs."""
    quirks: tuple[Quirk, ...] = ()
    """What the catalogue says that its server refuses."""
    chat_template: str | None = None
    """Of weights whose template may open their reasoning, where the engine does not set that apart."""
    thinking_switch: str | None = None
    """The option of the weights' chat template that `reasoning_effort` sets."""
    context: int | None = None
    """The most tokens of prompt and answer that its engine holds."""
    default_context: bool = False
    """Whether that is a default of ours, short of the model's own."""
    default_cap: int | None = None
    """The `max_tokens` that a tier gives its requests, where the user wrote none."""
    longest_answer: int | None = None
    """In tokens, where its provider is known to have such a limit."""
    concurrency: int
    """Across all workers."""
    worker_concurrency: int
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    timeout: float
    retries: int
    probed: bool = False
    """Whether a long silence is checked by asking the server for its list of models."""

    @property
    def source(self) -> tuple[object, ...]:
        """What is equal for two ids of one model."""
        return self.weights, self.endpoint, self.provider, self.remote, self.name, *filter(None, [self.lora])

    @property
    def lora(self) -> str | None:
        """The digest of the LoRA that is served over its weights."""
        return self.launch.settings.get("lora") if self.launch else None

    def with_lora(self, path: str | None) -> "Binding":
        """With the path of its LoRA, which a log leaves out."""
        return self.model_copy(update={"launch": self.launch and self.launch.model_copy(update={"lora": path})})

    @property
    def is_hosted(self) -> bool:
        return bool(self.endpoint or self.provider)

    @property
    def server(self) -> str:
        """A digest that is equal for a hosted model in two runs, whatever its id."""
        return digest(self.identity())

    @property
    def maker(self) -> str:
        """A short digest of its `source`, which marks the opaque parts that only this model may be sent."""
        return sha256(repr(self.source).encode()).hexdigest()[:12]

    def can_constrain(self, schema: dict[str, Any]) -> bool:
        if schema.get("type") == "string" and "enum" not in schema:
            return False  # A server would put the text in JSON's quotes.
        return schema.get("type") == "object" if self.constrains == "objects" else bool(self.constrains)

    def identity(self) -> dict[str, Any]:
        """All of it that can change an answer."""
        served = self.launch and self.launch.model_dump(include={"engine", "version", "revision", "settings", "gpus"})
        if served and self.launch and self.launch.prepared:
            served["precision"] = self.launch.precision
        fields = {"weights", "endpoint", "provider", "name", "revision", "extra", "remote", "route"}
        fields |= {"emulated", "constrains", "quirks", "chat_template", "embeds", "onnx"}
        data = self.model_dump(mode="json", include=fields, exclude={"remote": {"limits"}}, exclude_defaults=True)
        return data | {"launch": served}


class BoundTool(FrozenModel):
    """One function that the model may call, and where its results come from."""

    entry: str
    """Its name under `tools`, which for an MCP server covers several functions."""
    tool: Tool
    live: bool = False
    recorded: tuple[Canned, ...] = ()
    code: str | None = None
    """The digest of a Python function's file."""
    timeout: float
    start_timeout: float | None = None
    characters: int | None = None
    """How much of a live result the model sees."""
    is_method: bool = False
    """Whether it is a method of the trial's environment, whose class is the tool's `ref`."""

    @property
    def source(self) -> Literal["live", "environment"]:
        """That of its results which are not canned."""
        return "environment" if self.is_method else "live"

    def identity(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"start_timeout"}, exclude_defaults=True)

    def recorded_for(self, arguments: Mapping[str, Any]) -> Canned | None:
        """The first recorded result of a call with these arguments."""
        place = self._recorded_arguments.first(arguments) if self.recorded else None
        return None if place is None else self.recorded[place]

    @cached_property
    def _recorded_arguments(self) -> ValueIndex:
        return ValueIndex([each.arguments for each in self.recorded])


def checks_digest(checks: Sequence[Check], root: Path) -> str:
    """A digest of the checks and their code. It readies each, which may run the workspace's code."""
    parts = [[check.model_dump(mode="json"), check.version, check.prepare(root)] for check in checks]
    asked_always = [n for n, check in enumerate(checks) if isinstance(check, JudgedCheck) and check.is_scored_alone]
    return digest([*parts, *asked_always])


class SuitePlan(FrozenModel):
    """A suite as this run grades it."""

    min_score: float
    confidence: float | None = None
    repeats: int
    checks: tuple[CheckUse, ...]
    checks_digest: str
    checks_key: str
    """Of the checks and their judges."""
    marks: tuple[PlannedMark, ...] = ()
    judges: dict[str, str] = {}
    """Each judge's binding."""
    judge_settings: dict[str, Any] = {}
    judge_retries: int = 0
    default_temperatures: tuple[float, ...] = ()
    """The judges', unless the user wrote it."""
    judge_error: JudgeError | None = None
    """As `pact check --judge` measured its judged checks."""
    model_labelled: int = 0
    labellers: tuple[str, ...] = ()
    cases: int
    cases_digest: str
    part_of: int | None = None
    """Where the run has only some of the suite's cases: how many the suite scores."""
    looks: tuple[str, ...] | None = None
    """For a suite whose split is locked: the earlier runs that scored its test."""
    seen_before: bool = False
    """Whether those had every cell of this run. It is then a look only if it asks a model anew."""
    caveat: str | None = None
    """What its author says that its verdicts do not show. It is part of no key."""

    @property
    def trials(self) -> int:
        return self.cases * self.repeats

    def all_marks(self) -> tuple[PlannedMark, ...]:
        """A mark for each check, in the suite's order, and then for each field."""
        return self.marks or marks_by_metric(use.metric for use in self.checks)

    def bars(self) -> tuple[Bar, ...]:
        """Those of its checks and fields."""
        marks = enumerate(self.marks)
        return tuple(Bar(place, mark.id, mark.min_score, mark.judged) for place, mark in marks if mark.min_score)


class Cell(FrozenModel):
    """One agent, variant, model, precision and adapter on one suite: the unit that gets a verdict."""

    agent: str
    variant: str
    model: str
    precision: str | None = None
    adapter: str
    adapter_version: str | None = None
    suite: str
    strategy: str
    """A key of the plan's `strategies`."""
    toolset: str | None = None
    """A key of the plan's `toolsets`. A member's tools are there as `PATH/NAME`."""
    binding: str
    """A key of the plan's `bindings`."""
    others: dict[str, str] = {}
    """The binding of each further model that its members name."""
    escalates_to: tuple[str, ...] = ()
    """The models that its cascades hand on to."""
    user: str | None = None
    """The binding of the model that plays the user."""
    embedder: str | None = None
    """The binding of the embedder, where it ranks passages or examples, or an app may call it."""
    references: str | None = None
    """A key of the plan's `references`."""
    passed_by_nothing: str | None = None
    """With an environment: in hex, a byte for each case in the shared order, 1 where an agent passes with no call."""
    trained: str | None = None
    """Likewise, 1 for each case that is in the `trained_on` of one of its models. None where no case is."""
    key: str
    """With a case's key and the repeat, it names a trial for reuse."""
    reusable: bool = True
    """False where its key does not cover all that decides its verdict, as for a remote agent with no revision."""
    raw: bool = False
    captured: bool = False
    """Whether it sends what a captured program sent, so that a case which holds its model's answer needs no call."""
    has_bound_steps: bool = False
    """Whether it is an app whose `model` only answers the steps that stay."""
    has_policy: bool = False
    baseline_bar: float | None = None
    """The score that keeps the share of a baseline that `resolve` asks for."""
    default_steps: bool = False
    """Whether it or a member may be stopped by a `max_steps` that the user did not write."""
    default_turns: bool = False
    """Whether its simulated user may be stopped by a `user_turns` that the user did not write."""
    user_temperatures: tuple[float, ...] = ()
    """The simulated user's, unless it is written."""
    default_temperatures: tuple[float, ...] = ()
    """Those that the user did not write, and that a request goes without where its server refuses them."""
    is_baseline: bool = False
    """Whether it runs only for `resolve` to compare others with."""
    level: float | None = None
    """Its part of the 5% chance of a wrong proof, which the store gave its candidate when that was first tried."""
    candidates: int | None = None
    """How many its agent has had on these cases, in this run and before it."""
    hardware_limit: int | None = None
    platform: str | None = None
    """The contract's."""
    elsewhere: str | None = None
    """That platform, if the model may be served on another. Memory and times are then only estimates."""
    slo: Slo = Field(default_factory=Slo)
    unsupported: tuple[str, ...] = ()
    emulated: tuple[str, ...] = ()
    degraded: tuple[str, ...] = ()

    @property
    def kind(self) -> CellKind:
        return cell_kind(model=self.model, adapter=self.adapter)

    @property
    def bindings(self) -> tuple[str, ...]:
        return self.binding, *self.others.values()

    @property
    def answering(self) -> tuple[str, ...]:
        """All the bindings that an answer takes: the agent's, the simulated user's and the embedder's."""
        return tuple(dict.fromkeys((*self.bindings, *filter(None, (self.user, self.embedder)))))


class AgentPlan(FrozenModel):
    """What a report needs of an agent besides its cells."""

    model: str | None = None
    """Its own, which it runs on today."""
    suites: tuple[str, ...] = ()
    """All that its contract names, whether or not this run has them."""
    volume: int | None = None


class Plan(FrozenModel):
    """All that a run will do: its cells, and the suites, models, strategies and tools that they refer to."""

    workspace: str | None
    workspace_digest: str
    harness_version: int
    rules: int = 1
    """The edition of the rules that its trials are graded by."""
    fresh: bool = False
    attended: bool = False
    """Whether a person gives the approvals, and not the cases."""
    cells: tuple[Cell, ...]
    suites: dict[str, SuitePlan]
    bindings: dict[str, Binding]
    strategies: dict[str, Strategy]
    toolsets: dict[str, dict[str, BoundTool]] = {}
    references: dict[str, dict[str, list[Any]]] = {}
    """For each environment and suite, the changes that each case's `reference_calls` make to its state."""
    pools: dict[str, tuple[str, ...]] = {}
    """The examples that strategies pick from, each as JSON, by their digest."""
    controls: dict[str, SuiteControls] = {}
    """For each suite that has training cases."""
    requests: dict[str, tuple[tuple[str, str], ...]] = {}
    """By suite, all that a batch program goes through: the key of each case that is scored, and its `calls` as JSON."""
    agents: dict[str, AgentPlan] = {}
    dimension_weights: dict[str, float] = {}
    flags: tuple[str, ...] = ()
    """Those that shaped the cells, other than by choosing among them."""
    warnings: tuple[str, ...] = ()
    root: Path | None = Field(None, exclude=True)
    """The workspace's folder, for tools and checks that run its code. It is never logged."""
    host_root: Path | None = Field(None, exclude=True)
    """Likewise for the host's tools."""

    def siblings(self) -> list[list[int]]:
        """The cells' numbers, grouped where they differ only in their adapter. A timed cell stands alone."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for number, cell in enumerate(self.cells):
            alone = cell.adapter if cell.slo.is_timed else ""
            alike = cell.binding, cell.strategy, cell.agent, cell.variant, cell.suite, alone
            groups.setdefault(alike, []).append(number)
        return list(groups.values())

    def caveats(self) -> dict[str, str]:
        """Each suite's `caveat`, for the suites that have one."""
        found = {}
        for name, suite in self.suites.items():
            # The first release logged a caveat only as a warning, and no other warning opens as that does.
            logged = (text.removeprefix(f"`{name}`: ") for text in self.warnings if text.startswith(f"`{name}`: "))
            if caveat := suite.caveat or next(logged, None):
                found[name] = caveat
        return found

    def samples(self, cases: Mapping[str, CaseSet]) -> list[Sample]:
        """For each cell, its cases as a sample."""
        plain = (
            sample_of(cases[c.suite], self.suites[c.suite].checks, self.strategies[c.strategy]) for c in self.cells
        )
        return [each.with_trained(bytes.fromhex(c.trained or "")) for each, c in zip(plain, self.cells, strict=True)]

    def tallies(self, samples: Sequence[Sample]) -> list[Tally]:
        """An empty tally for each cell."""
        return [self._tally(*each) for each in zip(self.cells, samples, self._levels(), strict=True)]

    def _levels(self) -> list[float]:
        """An agent's candidates share the 5%: equally, unless their own levels fit within it."""
        options: dict[str, dict[CandidateKey, float]] = defaultdict(dict)
        for cell in (each for each in self.cells if not each.unsupported):
            own, option = options[cell.agent], CandidateKey.of(cell)
            own[option] = max(cell.level or ALPHA, own.get(option, 0))
        crowded = {agent: len(own) for agent, own in options.items() if math.fsum(own.values()) > ALPHA * (1 + 1e-9)}
        return [min(cell.level or ALPHA, ALPHA / crowded.get(cell.agent, 1)) for cell in self.cells]

    def _tally(self, cell: Cell, sample: Sample, level: float) -> Tally:
        suite = self.suites[cell.suite]
        cases = 0 if cell.unsupported else suite.cases
        may_pass_early = not (cell.slo.limits() or cell.has_policy or cell.baseline_bar is not None)
        settings = ProofSettings(sample, level, suite.judge_error, candidates=cell.candidates)
        # A run of the first edition stopped on its plain marks, and is not left unfinished for that.
        stops_by = ProofSettings() if self.rules == 1 else settings
        rule = suite.min_score, suite.confidence, may_pass_early
        return Tally(cases, suite.repeats, *rule, settings, stops_by, suite.bars())


def are_planned_checks(plan: Plan, suite: str, checks: Sequence[Check], root: Path) -> bool:
    """Whether `checks`, with their code in `root`, are those that the suite was planned with. It readies each."""
    # Our own checks' part of the digest changes with the rules, and an older run must still be resumed.
    return checks_digest(checks, root) == plan.suites[suite].checks_digest or plan.rules != RULES
