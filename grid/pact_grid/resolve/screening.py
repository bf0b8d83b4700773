"""Plans each candidate, rules out those that cannot be locked, and puts the rest in the order of preference."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from pact.errors import Diagnostic, PactError
from pact.evals.cases import CaseSet, CaseSetBuilder
from pact.ir.quantities import show_size
from pact.ir.strategy_builder import variant_of
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact_catalog.hosted import described
from pact_grid.coordinator.execution import check_budget
from pact_grid.engines.weights import Weights
from pact_grid.measure.records import Measurement
from pact_grid.plan.matrix import Candidate
from pact_grid.plan.planner import Suites
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.resolve import estimates
from pact_grid.resolve.pool import NOT_ON_DISK, may_download
from pact_grid.resolve.result import CandidateName, Exclusion, ResolveRequest
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries
from pact_grid.store.levels import Entrant

_OF_ONE_MODEL = {
    "missing-key",
    "model-unreachable",
    "no-room",
    "no-engine",
    "wrong-format",
    "wrong-precision",
    "unknown-cost",
}
"""Faults that leave the other candidates standing."""
_ORDERS = {
    "cost": ("cost", "memory", "seconds"),
    "memory": ("memory", "cost", "seconds"),
    "latency": ("seconds", "memory", "cost"),
    "score": ("cost", "memory", "seconds"),
}


@dataclass(frozen=True)
class PlannedCandidate:
    """A candidate that can be tried, with its plan and the estimates that rank it."""

    candidate: Candidate
    planned: PlannedRun
    cost: float
    memory: float
    seconds: float
    """These three are estimates for one trial, and infinite where unknown."""
    complexity: tuple[int, int, float]
    """Its calls, tools and input tokens, which break ties."""
    measurement: Measurement | None
    """The measurement that shows it to fit on the contract's platform, where that is not the one it runs on here."""

    @property
    def key(self) -> CandidateKey:
        return CandidateKey.of(self.planned.plan.cells[0])

    def entrant(self, weight: float = 1) -> Entrant:
        return Entrant.of(self.planned.plan, self.planned.plan.cells, self.planned.cases, weight)


@dataclass
class Shortlist:
    """The candidates to try, in order, and those that planning ruled out."""

    ranked: list[PlannedCandidate] = field(default_factory=list)
    excluded: list[Exclusion] = field(default_factory=list)
    faults: list[Diagnostic] = field(default_factory=list)
    unreachable: int = 0
    """How many of `excluded` those faults account for."""


@dataclass(frozen=True)
class CandidateScreen:
    """Plans and ranks candidates, and calls no model."""

    loaded: LoadedWorkspace
    series: RunSeries
    request: ResolveRequest
    measurements: Sequence[Measurement]
    of_steps: bool = False
    """Whether the candidates are for an app's steps, which are held only to a `min_score` that is written."""

    def suites(self, agent: str) -> Suites:
        by_suite = suite_settings_for(
            self.loaded, agent, self.request.profile, self.of_steps or bool(self.request.baseline)
        )
        return {name: (settings, self.loaded.cases[name]) for name, settings in by_suite.items()}

    def plan(self, candidates: Sequence[Candidate]) -> PlannedRun:
        """Plans each on its contract's suites. A cell that a device's measurement vouches for has no limit here."""
        pairs = [(each, suite) for each in candidates for suite in self.suites(each.agent) or [""]]
        suites = {name: suite for each in candidates for name, suite in self.suites(each.agent).items()}
        planned = self.series.plan(self.loaded, pairs, suites or {"": _no_suite()})
        plan = planned.plan
        unlimited = {"hardware_limit": None}
        cells = (c.model_copy(update=unlimited) if self._device_measurement(plan, c) else c for c in plan.cells)
        return replace(planned, plan=plan.model_copy(update={"cells": tuple(cells)}))

    def shortlist(self, candidates: Sequence[Candidate]) -> Shortlist:
        """Ranks candidates by nothing that an eval finds, which the correction for many candidates relies on."""
        found = Shortlist()
        for asked in candidates:
            candidate = asked
            try:
                planned = self.plan([asked])
                candidate = replace(asked, precision=planned.plan.cells[0].precision)
                check_budget(planned.plan, self.series.options.budget)
                reasons = tuple(dict.fromkeys(self._objections(candidate, planned.plan)))
            except PactError as error:
                if any(fault.rule not in _OF_ONE_MODEL for fault in error.diagnostics):
                    raise
                found.faults += error.diagnostics
                found.unreachable += 1
                reasons = tuple(f"{fault.cause}; {fault.fix}" for fault in error.diagnostics)
            if reasons:
                found.excluded.append(Exclusion(**CandidateName.names_of(candidate), reasons=reasons))
            else:
                found.ranked.append(self._estimated(candidate, planned))
        order = _ORDERS[self.request.prefer]
        found.ranked.sort(key=lambda each: ([getattr(each, name) for name in order], each.complexity))
        return found

    def is_learned(self, candidate: Candidate) -> bool:
        return bool(campaigns_of(self.loaded, candidate))

    def _estimated(self, candidate: Candidate, planned: PlannedRun) -> PlannedCandidate:
        plan, loaded = planned.plan, self.loaded
        cell, measured = plan.cells[0], self._measured(plan, plan.cells[0])
        cost = memory = seconds = math.inf
        if not candidate.remote:
            model, latest = described(loaded.catalog[candidate.model]), measured[-1] if measured else None
            cost = estimates.cost_per_trial(loaded, candidate, model, latest)
            seconds = estimates.seconds_per_trial(loaded, candidate, model, latest)
            # One measure for all: a measured peak has the runtime in it, and would lose to any bare size.
            own = {candidate.model: cell.precision} if candidate.strategy.needs_model else {}
            memory = sum(self._bytes(*each) for each in (dict.fromkeys(candidate.escalates_to) | own).items())
        complexity = candidate.strategy.usual_calls(), len(candidate.tools), estimates.input_tokens(loaded, candidate)
        on_device = self._device_measurement(plan, cell)
        return PlannedCandidate(candidate, planned, cost, memory, seconds, complexity, on_device)

    def _bytes(self, name: str, precision: str | None) -> float:
        weights, parameters = self._weights(name), described(self.loaded.catalog[name]).parameters
        return weights.least_bytes(precision) if weights else 2 * (parameters or math.inf)

    def _objections(self, candidate: Candidate, plan: Plan) -> Iterator[str]:
        cell, contract = plan.cells[0], self.loaded.workspace.agents[candidate.agent].contract
        for each in plan.cells:
            yield from each.unsupported
            if each.degraded and not self.request.allow_loss:
                yield f"it degrades {', '.join(f'`{name}`' for name in each.degraded)}; `--allow-loss` accepts that"
        if not (launch := plan.bindings[cell.binding].launch) or not (weights := self._weights(candidate.model)):
            return
        if not weights.on_disk and not may_download(self.loaded, candidate.model, self.series.selection, self.request):
            yield NOT_ON_DISK
        limit, least = contract.hardware, weights.least_bytes(launch.precision)
        if limit and least > limit:
            yield f"contract.hardware: its weights alone take {show_size(least)}, and {show_size(limit)} is allowed"
        context, concurrency = self._load(plan, cell)
        lighter = [m for m in self._measured(plan, cell) if m.context <= context and m.concurrency <= concurrency]
        for latest in lighter[-1:]:
            yield from estimates.measured_misses(self.loaded, contract.slo, latest)
            killed_at = latest.ceiling_bytes if latest.fits is False and latest.peak_bytes is None else None
            if limit and (held := latest.peak_bytes or (killed_at or 0) + 1) > limit:
                took = f"{'' if latest.peak_bytes else 'over '}{show_size(held)} on {latest.platform}"
                yield f"contract.hardware: it was measured at {took}, and {show_size(limit)} is allowed"

    def _weights(self, model: str) -> Weights | None:
        nodes = self.series.environment.nodes
        found = [each.weights for node in nodes if (each := node.models.get(model)) and each.weights]
        return max(found, key=lambda weights: weights.on_disk, default=None)

    def _measured(self, plan: Plan, cell: Cell) -> list[Measurement]:
        """The cell's measurements on the contract's platform, or on any if it names none. Oldest first."""
        platform = self.loaded.workspace.agents[cell.agent].contract.platform
        return [each for each in self.measurements if each.describes(plan, cell) and platform in (None, each.platform)]

    def _load(self, plan: Plan, cell: Cell) -> tuple[int, int]:
        """The context and the concurrency at which the contract must hold."""
        launch, slo = plan.bindings[cell.binding].launch, self.loaded.workspace.agents[cell.agent].contract.slo
        served = launch.settings.get("context", 0) if launch else 0
        return served, slo.concurrency or self.loaded.profile.slo_concurrency or 1

    def _device_measurement(self, plan: Plan, cell: Cell) -> Measurement | None:
        contract = self.loaded.workspace.agents[cell.agent].contract
        if not (cell.elsewhere and contract.hardware):
            return None
        context, concurrency = self._load(plan, cell)
        loaded = (m for m in self._measured(plan, cell) if m.context >= (contract.context or context))
        latest = next((m for m in reversed(list(loaded)) if m.concurrency >= concurrency), None)
        claims = latest and latest.evidence != "not-claimed" and latest.peak_bytes
        return latest if claims and claims <= contract.hardware else None


def campaigns_of(loaded: LoadedWorkspace, candidate: Candidate) -> list[str]:
    """Those that learned its variant, or the variants of its steps."""
    steps = candidate.strategy.app.steps.values() if candidate.strategy.app else ()
    named = [(candidate.agent, candidate.variant), *((step.agent, step.variant) for step in steps if step.variant)]
    return [learned.campaign for each in named if (learned := variant_of(loaded.workspace, *each).learned)]


def suite_settings_for(
    loaded: LoadedWorkspace, agent: str, profile: str | None, against_baseline: bool
) -> dict[str, SuiteSettings]:
    """The settings of an agent's suites. Against a baseline, an unset `min_score` is 0, and not the built-in 100%."""
    profiles = (loaded.workspace.profiles.get(name or "") for name in ("default", profile))
    defaults, by_suite = [each.suite for each in profiles if each], {}
    for name in loaded.workspace.agents[agent].contract.evals:
        settings, suite = loaded.suite_settings(name), loaded.workspace.evals[name]
        if against_baseline and all(each.min_score is None for each in (suite, *defaults)):
            settings = settings.model_copy(update={"min_score": 0.0, "confidence": None})
        by_suite[name] = settings
    return by_suite


def _no_suite() -> tuple[SuiteSettings, CaseSet]:
    """A stand-in, so that an agent without evals can be planned. It is never run."""
    cases = CaseSetBuilder()
    cases.add("(no case)")
    return SuiteSettings(), cases.finish()
