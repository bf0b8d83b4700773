"""The `Task` that optimisers are given. Each of its rounds is an ordinary run, and it holds no test case."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pact.digests import digest, hex_of
from pact.errors import PactError, suggestion
from pact.evals.cases import TURNS, Case, CaseSet, all_scored, content_digest
from pact.harness.events import Message
from pact.ir.contract import Contract
from pact.ir.learning import Edit, NearestExamples, RejectedCandidate
from pact.ir.strategy import Strategy, built_in_graph, built_in_names
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.plugins import plugin_fault
from pact_grid.coordinator.limits import Budget
from pact_grid.optimize.budget import CampaignBudget
from pact_grid.optimize.edits import name_of
from pact_grid.optimize.optimizer import OutOfBudget, Rollout
from pact_grid.optimize.setup import CampaignSetup
from pact_grid.optimize.splits import folded
from pact_grid.plan.judges import judges_of
from pact_grid.plan.matrix import Candidate
from pact_grid.plan.planner import Suites
from pact_grid.protocol.plan import REFERENCE, Binding, Plan
from pact_grid.protocol.stops import Stop, Stopped, StopReason
from pact_grid.protocol.text import counted
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.runlog.mark_rows import MarkRows
from pact_grid.runlog.records import Role
from pact_grid.workspaces import with_agent, without_limits

_SLACK = 1.25
"""A trial of several calls may take more on the test than it did in the search."""
_RETRIES = 0.02
_Cells = Sequence[tuple[Candidate, str]]


@dataclass
class CandidateRecord:
    """All that is known of one candidate."""

    edit: Edit
    rollouts: dict[str, Rollout] = field(default_factory=dict)
    calls: int = 0
    cost: float = 0
    is_ranked: bool = False
    """Whether it has been set against the leader, which happens once it has had all of validation."""

    def passes(self, cases: Sequence[Case]) -> list[bool]:
        return [self.rollouts[case.key].passed for case in cases if case.key in self.rollouts]

    def standing(self, cases: Sequence[Case]) -> str:
        """Its score on those that were graded, and how many are in error, for a line of progress."""
        tried = [self.rollouts[case.key] for case in cases if case.key in self.rollouts]
        graded = [rollout.passed for rollout in tried if not rollout.error]
        score = f"{sum(graded) / len(graded):.0%}" if graded else "no score"
        return score if len(graded) == len(tried) else f"{score} ({len(tried) - len(graded):,} in error)"


class SearchTask:
    """The `Task` for one target model. It keeps every candidate's rollouts, and the calls that the test will need."""

    def __init__(
        self, setup: CampaignSetup, model: str, budget: CampaignBudget, reflector: str | None, seed: int
    ) -> None:
        self._setup, self._model, self._budget, self._reflector = setup, model, budget, reflector
        self._loaded = without_limits(setup.loaded, [setup.agent])
        """Only the test judges SLOs and memory."""
        self._settings = setup.settings.model_copy(update={"confidence": None, "repeats": 1})
        self._test_trials = setup.split.test_cases * (setup.settings.repeats or 1)
        # Each target has an equal part of the budget, and leaves theirs to the targets after it.
        targets, max_cost = len(setup.models), setup.request.max_cost
        self._max_calls, self._max_cost = setup.budget // targets, None if max_cost is None else max_cost / targets
        self._later_targets = targets - setup.models.index(model) - 1
        self._records: dict[tuple[str, str], CandidateRecord] = {}
        self._leader: CandidateRecord
        self._asked: Counter[str] = Counter()
        self._until = math.inf
        self._cost = 0.0
        self._embedder_calls = 0
        """Those that a new input takes, which is none where the embedder runs in this process."""
        self.warnings: dict[str, None] = {}
        self.fault: str | None = None
        """Why the latest candidate that got no grade at all got none."""
        self.calls = 0
        """What the search's trials took, whether they were made now or reused: its path must not depend on which."""
        self.curve: list[tuple[int, float]] = []
        self.train, self.validation, self.seed = setup.split.train, setup.split.validation, seed
        self.profile, self.margin = setup.loaded.profile, setup.margin
        self.rejected: Sequence[RejectedCandidate] = ()
        self.reflector_context = self._context(self._reflection_cell(), self._for_reflector()) if reflector else None

    def begin_from(self, variants: Sequence[str]) -> None:
        """Takes as the baseline the one of `variants` that is best on validation."""
        self.baseline = variants[0]
        self._read_baseline()
        if len(variants) > 1:
            self._roll_out([(name, Edit(), self.validation) for name in variants])
            self.baseline = max(variants, key=lambda name: sum(self._record(name, Edit()).passes(self.validation)))
            self._read_baseline()
        self.roll_out([(Edit(), self.validation)])

    @property
    def calls_left(self) -> int:
        calls, cost = self._test_needs(self._leader)
        left = min(self._max_calls - calls, self._until) - self.calls
        if self._max_cost is not None and self._cost:
            left = min(left, (self._max_cost - cost - self._cost) / (self._cost / self.calls))
        return max(int(left), 0)

    @property
    def calls_per_rollout(self) -> float:
        return max(self._calls_each(self._leader), 1)

    @property
    def may_gain(self) -> bool:
        score = self.score(self.best())
        # A lead of one case is no more than its own noise, so no race is won by it.
        has_room = 1 - score >= self.margin and round((1 - score) * len(self.validation)) > 1
        return score < 1 and (has_room or score < (self._settings.min_score or 0))

    def calls_for(self, edit: Edit) -> float:
        return self._calls_ahead(self._record(self.baseline, edit), self.strategy_of(edit))

    def strategy_of(self, edit: Edit) -> Strategy:
        return self._candidate(edit).strategy

    def can_pick(self, member: str = "") -> bool:
        if not (self._setup.optimizer.picks and self.profile.default("search.nearest")):
            return False
        try:
            plan = self._plan(self._candidate(Edit().for_member(member, examples=NearestExamples(nearest=1))))
        except PactError as error:
            if (fault := error.diagnostics[0]).rule != "no-examples":
                self.warnings[f"the nearest examples were not tried: {fault.cause}; {fault.fix}"] = None
            return False
        self._embedder_calls = sum(each.embeds and not each.onnx for each in plan.bindings.values())
        return True

    def candidates(self) -> list[Edit]:
        return [record.edit for record in self.records() if record.rollouts]

    def passes(self, edit: Edit) -> dict[str, bool]:
        return {key: rollout.passed for key, rollout in self._record(self.baseline, edit).rollouts.items()}

    @contextmanager
    def portion(self, share: float) -> Iterator[None]:
        before, self._until = self._until, self.calls + share * self.calls_left
        try:
            yield
        except OutOfBudget:
            pass
        finally:
            self._until = before

    def records(self) -> list[CandidateRecord]:
        """The records of the baseline's candidates, itself first."""
        return [record for (baseline, _), record in self._records.items() if baseline == self.baseline]

    def best(self) -> Edit:
        return self._leader.edit

    def choose(self, edit: Edit) -> None:
        record = self._record(self.baseline, edit)
        if edit == Edit() or (record.is_ranked and self._can_win(record)):
            self._leader = record

    def _rank(self, record: CandidateRecord) -> None:
        """Makes it the leader if it is better. Of equals the first stays: a search goes from small changes to large."""
        if not record.is_ranked and len(passes := record.passes(self.validation)) == len(self.validation):
            record.is_ranked = True
            if sum(passes) > sum(self._leader.passes(self.validation)) and self._can_win(record):
                self._leader = record

    def _can_win(self, record: CandidateRecord) -> bool:
        shown = {folded(example.input) for _, each in record.edit.walk() for example in each.fixed_examples}
        return (
            all(name_of(each.edit) != name_of(record.edit) for each in self.rejected)
            and shown.isdisjoint(folded(case.input) for case in self.validation)
            and self._can_afford_test(record)
        )

    def score(self, edit: Edit) -> float:
        passes = self._record(self.baseline, edit).passes(self.validation)
        return sum(passes) / (len(passes) or 1)

    def roll_out(self, batches: Sequence[tuple[Edit, Sequence[Case]]]) -> list[list[Rollout]]:
        self._require_sound(batches)
        self._roll_out([(self.baseline, edit, cases) for edit, cases in batches])
        for edit, _ in batches:
            self._rank(self._record(self.baseline, edit))
        # A fit rolls out thresholds that are no candidates.
        is_search = not self._setup.request.escalate_to
        if is_search and (score := self.score(self.best())) > (self.curve[-1][1] if self.curve else -1):
            self.curve.append((self.calls, score))
            standing = self._record(self.baseline, self.best()).standing(self.validation)
            who = answerer(self.strategy_of(self.best()), self._model)
            self._budget.say(f"{who}: {standing} on validation, after {self.calls:,} calls")
        return [[self._record(self.baseline, edit).rollouts[case.key] for case in cases] for edit, cases in batches]

    def reflect(self, conversations: Sequence[Sequence[Message]]) -> list[str | None]:
        if not conversations:
            return []
        if len(conversations) > self.calls_left:
            raise OutOfBudget
        cases = []
        for messages in conversations:
            text, fields = messages[-1]["content"], {TURNS: list(messages)}
            self._asked[content := content_digest(text, fields)] += 1
            cases.append(Case(key := f"{content}-{self._asked[content]}", key, text, fields=fields))
        suites = {"": (SuiteSettings(), _case_set(cases))}
        trials = self._run(self._for_reflector(), [(self._reflection_cell(), "")], suites, "reflecting")
        sound = {t.case.key: t.record.body.output for t in trials if t.status != "error" and not t.record.flags}
        return [sound.get(case.key) for case in cases]

    def _require_sound(self, batches: Any) -> None:
        """Refuses what an optimiser may not roll out, as the fault of its plug-in."""

        def fault(cause: str, fix: str) -> PactError:
            return plugin_fault("optimizers", self._setup.request.optimizer, f"`roll_out` was given {cause}", fix)

        keys, paths = {case.key for case in (*self.train, *self.validation)}, dict(self.strategy.walk())
        loops = {*built_in_names("loops"), *self._loaded.workspace.loops}
        for batch in batches if isinstance(batches, Sequence) else [None]:
            if not (isinstance(batch, tuple | list) and len(batch) == 2 and isinstance(batch[1], Sequence)):
                raise fault("what is no list of pairs", "call `task.roll_out([(edit, task.validation)])`")
            edit, cases = batch
            if not isinstance(edit, Edit):
                raise fault(f"a `{type(edit).__name__}` for an `Edit`", 'make one, as by `start.but(instructions="…")`')
            if not all(isinstance(case, Case) and case.key in keys for case in cases):
                raise fault("a case that is not the task's", "take cases from `task.train` and `task.validation`")
            for path, each in edit.walk():
                if path not in paths:
                    raise fault(f"an edit of the unknown member `{path}`", "take its path from `task.strategy.walk()`")
                if isinstance(each.loop, str) and each.loop not in loops:
                    raise fault(f"an edit with the unknown loop `{each.loop}`", suggestion(each.loop, loops))
                if isinstance(each.examples, NearestExamples) and not (
                    self._setup.optimizer.picks or self.strategy.picks
                ):
                    raise fault("`NearestExamples`, and no embedder was looked for", "set `picks = True` in its class")

    def _roll_out(self, batches: Sequence[tuple[str, Edit, Sequence[Case]]]) -> None:
        allowed = {case.key: case for case in (*self.train, *self.validation)}
        records, candidates, missing = {}, {}, defaultdict[str, dict[str, Case]](dict)
        for baseline, edit, cases in batches:
            record, name = self._record(baseline, edit), f"{baseline}+{name_of(edit)}"
            if new := {case.key: allowed[case.key] for case in cases if case.key not in record.rollouts}:
                records[name], candidates[name] = record, self._setup.candidate(self._model, baseline, edit, name)
                missing[name] |= new
        if not missing:
            return
        needed = (len(missing[name]) * self._calls_ahead(records[name], candidates[name].strategy) for name in missing)
        if sum(needed) > self.calls_left:
            raise OutOfBudget
        suite_of = {name: hex_of(digest(sorted(cases)), 8) for name, cases in missing.items()}
        cells = [(candidates[name], suite_of[name]) for name in missing]
        suites = {suite_of[name]: (self._settings, _case_set(cases.values())) for name, cases in missing.items()}
        for trial in self._run(self._loaded, cells, suites, f"trying {counted(len(cells), 'candidate')}"):
            record, (calls, cost) = records[trial.cell.variant], _taken(trial)
            record.rollouts[trial.case.key] = _rollout(allowed[trial.case.key], trial)
            record.calls, record.cost = record.calls + calls, record.cost + cost
        for name, asked in missing.items():
            # Only a cell that is unsupported leaves any.
            for key in asked.keys() - records[name].rollouts.keys():
                records[name].rollouts[key] = Rollout(asked[key], False, "", "", error=True)

    def _run(self, loaded: LoadedWorkspace, cells: _Cells, suites: Suites, doing: str) -> list[PastTrial]:
        budget, (calls, cost) = self._budget, self._test_needs(self._leader)
        planned = budget.series.plan(loaded, cells, suites)
        budget.say_spent(doing)
        later = self._later_targets
        reserve = Budget(calls + later * self._max_calls, cost + later * (self._max_cost or 0))
        report = budget.run_plan(planned, budget.searches, reserve)
        if report.stop and report.stop.reason.is_budget:
            raise OutOfBudget
        trials = sorted(PastRun(budget.searches, report.run).trials(), key=lambda trial: trial.order)
        if cause := report.stopped or next((t.record.body.error for t in trials if t.record.error == "down"), None):
            raise Stopped(report.stop or Stop(StopReason.FAILURE, cause))
        for cell in (each for each in report.cells if each.score is None):
            self.fault = next(iter((*cell.error_causes, *cell.reasons)), self.fault)
        self.calls += sum(_taken(trial)[0] for trial in trials)
        self._cost += sum(_taken(trial)[1] for trial in trials)
        return trials

    def _test_needs(self, winner: CandidateRecord) -> tuple[int, float]:
        """The calls and cost to keep for the baseline and `winner`."""
        pair = self._record(self.baseline, Edit()), winner
        calls = sum(test_calls(self._test_trials, self._calls_each(record)) for record in pair)
        calls += self._test_trials * self._embedder_calls
        return calls, self._test_trials * _SLACK * sum(record.cost / (len(record.rollouts) or 1) for record in pair)

    def _calls_each(self, record: CandidateRecord) -> float:
        if record.rollouts and (record.calls or record.edit != Edit()):
            return record.calls / len(record.rollouts)
        return calls_per_trial(self.strategy, self._settings)

    def _calls_ahead(self, record: CandidateRecord, strategy: Strategy) -> float:
        """The calls that its next rollout is likely to take."""
        if not strategy.needs_model and not strategy.escalate:
            return len(judges_of(self._settings))
        return self._calls_each(record) if record.calls else self.calls_per_rollout

    def _can_afford_test(self, record: CandidateRecord) -> bool:
        calls, cost = self._test_needs(record)
        return calls <= self._max_calls - self.calls and cost <= (self._max_cost or math.inf) - self._cost

    def _record(self, baseline: str, edit: Edit) -> CandidateRecord:
        return self._records.setdefault((baseline, name_of(edit)), CandidateRecord(edit))

    def _read_baseline(self) -> None:
        candidate = self._candidate(Edit())
        self._leader = self._record(self.baseline, Edit())
        (self.strategy,) = self._plan(candidate).strategies.values()
        # A baseline that answers by example has the embedder in the target's place.
        self.context = self._context(self._candidate(Edit(examples=())))
        self.tools: Sequence[str] = list(candidate.toolsets[""].offered)

    def _candidate(self, edit: Edit) -> Candidate:
        return self._setup.candidate(self._model, self.baseline, edit, self.baseline + "+")

    def _plan(self, candidate: Candidate, loaded: LoadedWorkspace | None = None) -> Plan:
        suites = {"": (SuiteSettings(), _case_set(self.train))}
        return self._budget.series.plan(loaded or self._loaded, [(candidate, "")], suites).plan

    def _context(self, candidate: Candidate, loaded: LoadedWorkspace | None = None) -> int:
        plan = self._plan(candidate, loaded)
        return _context_of(plan.bindings[plan.cells[0].binding], self._loaded)

    def _for_reflector(self) -> LoadedWorkspace:
        return with_agent(self._loaded, self._setup.agent, contract=Contract())

    def _reflection_cell(self) -> Candidate:
        assert self._reflector, "this optimiser said that it needs no reflector"
        strategy = Strategy(loop=built_in_graph("direct"), max_steps=1, settings=self.profile.reflector_settings)
        names, ours = (self._setup.agent, "reflection"), self.profile.default_temperatures("reflector_settings")
        return Candidate(*names, self._reflector, REFERENCE, strategy, default_temperatures=ours)


def answerer(strategy: Strategy, model: str) -> str:
    """What gives a strategy's answers, for a line of progress."""
    if not strategy.answers_by_example:
        return model
    return f"the nearest examples, {'then' if strategy.needs_model else 'without'} {model}"


def calls_per_trial(strategy: Strategy, settings: SuiteSettings) -> float:
    """A guess at the model calls of one trial, for use until some have run."""
    return max(strategy.usual_calls(), 1 + strategy.runs_tools) + len(judges_of(settings))


def test_calls(trials: int, each: float) -> int:
    """The calls to set aside for so many trials of the test, at `each` a trial."""
    return math.ceil(trials * (each * _SLACK if each > 1 else 1 + _RETRIES))


def _context_of(binding: Binding, loaded: LoadedWorkspace) -> int:
    served = binding.launch.settings.get("context") if binding.launch else None
    return served or loaded.catalog[binding.model].context or loaded.profile.default("search.assumed_context")


def _case_set(cases: Iterable[Case]) -> CaseSet:
    return all_scored(sorted(cases, key=lambda case: case.key))


def _taken(trial: PastTrial) -> tuple[int, float]:
    calls = trial.record.calls
    made = sum(call.role is not Role.EMBEDDER or bool(call.tries and not call.reused) for call in calls)
    return made, sum(call.cost_usd or 0 for call in calls)


def _feedback(trial: PastTrial) -> str:
    """The checks' reasons, each with the id of its check if the suite gives one."""
    record, suite = trial.record, trial.plan.suites[trial.cell.suite]
    reasons = []
    for place, result in zip(MarkRows(suite).places(record), record.check_results(), strict=False):
        is_named = place is not None and suite.checks[place].data().get("id") == suite.all_marks()[place].id
        name = [suite.all_marks()[place].id] if place is not None and is_named else []
        if reason := result.reason or ("it failed" if name and not result.passed else ""):
            reasons.append(": ".join([*name, reason]))
    return "; ".join(reasons)


def _rollout(case: Case, trial: PastTrial) -> Rollout:
    record, body = trial.record, trial.record.body
    passed, is_error = record.status == "passed", body.error is not None
    said = body.output or "", _feedback(trial), tuple(record.flags), body.events
    return Rollout(case, passed, *said, is_error, tuple(record.confidences))
