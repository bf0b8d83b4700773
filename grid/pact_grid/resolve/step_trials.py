"""Tries the options of a program's steps, and the whole program, as ordinary runs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from pact.errors import PactError
from pact.evals.cases import Case, all_scored
from pact.evals.steps_check import CALLS
from pact.ir.model import Cost
from pact.ir.precision import askable
from pact.steps.requests import CapturedCall
from pact_catalog.hosted import described
from pact_grid.protocol.stops import Stopped
from pact_grid.protocol.text import counted
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.resolve.combinations import Combination, Failures, Option, Practice
from pact_grid.resolve.estimates import input_tokens
from pact_grid.resolve.evaluation import CandidateEvaluator
from pact_grid.resolve.program_pool import ProgramStep, program_candidate
from pact_grid.resolve.result import CandidateName, CandidateResult, Exclusion, StepBinding
from pact_grid.resolve.screening import PlannedCandidate
from pact_grid.resolve.search import TriedCandidate
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.store.store import new_run_id
from pact_grid.workspaces import without_limits

_MOST_PRACTICE = 400
_NOMINAL_PRICE = Cost(input=1000, output=1000)
"""Ranks a captured model that has no price: above any that has one."""
_SERVED, _HOSTED = (0.0, 0.01), (0.5, 0.9)
"""Where other models without a price rank, as shares of the captured one's."""

Request = tuple[Case, Sequence[CapturedCall]]


@dataclass
class OptionRecord:
    """What an option has shown on its step's cases."""

    entry: PlannedCandidate
    agreed: dict[str, bool] = field(default_factory=dict)
    """By the id of each case that it has answered."""
    calls: list[list[ModelCall]] = field(default_factory=list)
    """Those of each practice case."""
    error: str | None = None
    in_error: set[str] = field(default_factory=set)
    """The cases of `agreed` that had a trial in error."""
    result: CandidateResult | None = None
    """On the step's own test."""

    @property
    def binding(self) -> StepBinding:
        candidate = self.entry.candidate
        model = candidate.model if candidate.strategy.needs_model else None
        return StepBinding(variant=candidate.variant, model=model, precision=askable(candidate.precision))

    @property
    def agreement(self) -> float | None:
        return fmean(self.agreed.values()) if self.agreed else None


class RunTrials:
    """The `StepTrials` of one app. `options` has each step's candidates, from the one expected to be cheapest."""

    def __init__(
        self,
        agent: str,
        steps: Sequence[ProgramStep],
        options: Sequence[Sequence[PlannedCandidate]],
        evaluator: CandidateEvaluator,
    ) -> None:
        self._agent, self._steps, self._evaluator = agent, steps, evaluator
        self._screen, self._loaded = evaluator.screen, evaluator.screen.loaded
        self.records = [[OptionRecord(entry) for entry in each] for each in options]
        self.tried: dict[Combination, TriedCandidate] = {}
        self.excluded: list[Exclusion] = []
        self.suite = self._loaded.workspace.agents[agent].contract.evals[0]
        cases = self._loaded.cases[self.suite]
        self.test_requests = [*map(_request, cases.scored_cases())]
        others = (case for case in cases.every_case() if case.split not in ("", "test"))
        # By key, which is a shuffle. A request with no `calls` cannot be told from the test's in the steps' suites.
        captured = sorted((case for case in others if CALLS in case.fields), key=lambda case: case.key)
        self.practice_requests = [*map(_request, captured[:_MOST_PRACTICE])]
        self._cases = [
            {case.id: case for case in self._loaded.cases[step.suite].every_case()} if step.suite else {}
            for step in steps
        ]
        self._of_steps = CandidateEvaluator(evaluator.screen, evaluator.store, evaluator.budget)
        """The baseline and the controls are the app's alone."""

    def record(self, option: Option) -> OptionRecord:
        return self.records[option.step][option.number]

    def practise(self, option: Option, requests: int) -> Practice:
        step, record, chosen = self._steps[option.step], self.record(option), self.practice_requests[:requests]
        keys = {call.key for _, calls in chosen for call in calls if call.step == step.name}
        if new := [
            self._cases[option.step][key] for key in (keys & self._cases[option.step].keys()) - {*record.agreed}
        ]:
            trials = self._run_part(step, record.entry, new)
            record.calls += [trial.record.calls_by(Role.AGENT) for trial in trials if trial.status != "error"]
            _take(record, trials)
            agreed = f"{sum(record.agreed.values()):,} of {counted(len(record.agreed), 'call')}"
            errors = f", with {len(record.in_error):,} in error" if record.in_error else ""
            self._evaluator.budget.say(f"{step.name}: {record.binding.label} agrees on {agreed}{errors}")
        is_judged = any(suite.judges for suite in record.entry.planned.plan.suites.values())
        return Practice(requests, _failures(chosen, step, record), self._saving(option), is_judged)

    def test(self, option: Option) -> Failures | None:
        record, step = self.record(option), self._steps[option.step]
        (level,) = self._of_steps.levels([record.entry.entrant()])
        record.result, stop = self._of_steps.evaluate(record.entry, level)
        if stop and stop.reason.ends_command:
            raise Stopped(stop)
        _take(record, (each for each in self.trials_of(record.result) if each.cell.suite == step.suite))
        return _failures(self.test_requests, step, record) if record.result.verdict == "PASS" else None

    def run_program(self, combination: Combination, level: float) -> tuple[bool, Failures]:
        bindings = {self._steps[option.step].name: self.record(option).binding for option in combination}
        candidate = program_candidate(self._loaded, self._agent, bindings)
        try:
            shortlist = self._screen.shortlist([candidate])
        except PactError as error:
            self.excluded.append(Exclusion(**CandidateName.names_of(candidate), reasons=(error.diagnostics[0].cause,)))
            return False, 0
        self.excluded += shortlist.excluded
        if not shortlist.ranked:
            return False, 0
        again = ", and again to compare what it prints, so trials may wait for many runs"
        is_judged = any(suite.judges for suite in shortlist.ranked[0].planned.plan.suites.values())
        self._evaluator.budget.say(f"{self._agent}: running the program{again if is_judged else ''}")
        result, stop = self._evaluator.evaluate(entry := shortlist.ranked[0], level)
        self.tried[combination] = TriedCandidate(entry, result)
        if stop and stop.reason.ends_command and not result.proven:
            raise Stopped(stop)
        trials = [each for each in self.trials_of(result) if each.cell.suite == self.suite]
        failed = {each.case.key for each in trials if each.status != "passed"}
        return result.proven, _bits(case.key in failed for case, _ in self.test_requests)

    def trials_of(self, result: CandidateResult) -> list[PastTrial]:
        return [*PastRun(self._evaluator.store, result.run).trials()]

    def _run_part(self, step: ProgramStep, entry: PlannedCandidate, cases: Sequence[Case]) -> list[PastTrial]:
        """Runs some of a step's cases, in the store that searches have to themselves."""
        part, budget = all_scored(sorted(cases, key=lambda case: case.key)), self._evaluator.budget
        suite, once = step.suite or "", {"confidence": None, "repeats": 1}
        suites = {suite: (self._loaded.suite_settings(suite).model_copy(update=once), part)}
        planned = self._screen.series.plan(
            without_limits(self._loaded, [step.agent]), [(entry.candidate, suite)], suites
        )
        store = self._evaluator.store.searches()
        report = budget.run(self._screen.series, planned, store, new_run_id("practice"))
        if (stop := report.stop) and stop.reason.ends_command:
            raise Stopped(budget.limit.spent(stop.reason) if stop.reason.is_budget else stop)
        return [*PastRun(store, report.run).trials()]

    def _saving(self, option: Option) -> float:
        """For one request. It is in dollars only where all prices are known, and otherwise serves to rank."""
        step, record = self._steps[option.step], self.record(option)
        captured = [call for _, calls in self.practice_requests for call in calls if call.step == step.name]
        price = self.price_of(step.model) or _NOMINAL_PRICE
        usual = round(input_tokens(self._loaded, step.candidate))
        costs = [price.of(*call.tokens or (usual, len(call.answer) // 4 + 1)) for call in captured]
        before = fmean(costs) if costs else price.of(usual, 1)
        place = (option.number + 1) / len(self.records[option.step])

        def without_price(model: str) -> float:
            least, most = _SERVED if self._loaded.catalog[model].weights else _HOSTED
            return before if model == step.model else before * (least + place * (most - least))

        if record.calls:
            after = fmean(
                math.fsum(without_price(call.model) if call.cost_usd is None else call.cost_usd for call in calls)
                for calls in record.calls
            )
        else:
            after = before * place / 2
        # A step that practice has not met is rare, and may yet be worth moving.
        return (before - after) * max(len(captured), 1) / max(len(self.practice_requests), 1)

    def price_of(self, model: str) -> Cost | None:
        return described(self._loaded.catalog[model]).price()


def _request(case: Case) -> Request:
    return case, [*map(CapturedCall.of, case.fields.get(CALLS, ()))]


def _take(record: OptionRecord, trials: Iterable[PastTrial]) -> None:
    """A trial in error counts against the option, as it does in a proof."""
    found: dict[str, bool] = {}
    for trial in trials:
        found[trial.case.id] = found.get(trial.case.id, True) and trial.status == "passed"
        record.error = record.error or trial.record.body.error
        if trial.status == "error":
            record.in_error.add(trial.case.id)
    record.agreed |= found


def _failures(requests: Sequence[Request], step: ProgramStep, record: OptionRecord) -> Failures:
    agreed: Mapping[str, bool] = record.agreed
    return _bits(
        any(call.step == step.name and not agreed.get(call.key, True) for call in calls) for _, calls in requests
    )


def _bits(failed: Iterable[bool]) -> Failures:
    return sum(1 << at for at, has_failed in enumerate(failed) if has_failed)
