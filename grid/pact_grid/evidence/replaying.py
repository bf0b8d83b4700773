"""Works a run out again from its events. It calls no model and no tool, and runs no code that the run names."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, cast

import msgspec

from pact.digests import digest, digest_bytes
from pact.evals.cases import Case, case_from, content_digest
from pact.evals.check import Check, JudgedCheck, build_check
from pact.evals.grading import grade
from pact.evals.json_checks import JsonField
from pact.evals.judge import Judge
from pact.evals.mark_layout import planned_marks
from pact.evals.python_check import Python
from pact.evals.state_check import with_expected_state
from pact.evals.steps_check import OfSteps
from pact.harness.adapter import ModelPort
from pact.harness.drivers import Replay, replay
from pact.harness.events import (
    Answer,
    AskApproval,
    CallModel,
    CallTool,
    CallUser,
    Cancelled,
    Found,
    Search,
    ToolReturned,
    TrialError,
    event_from,
)
from pact.harness.passages import are_passages_of
from pact.harness.reducer import HARNESS_VERSION, Reducer
from pact.ir.resources import Retriever
from pact.ir.strategy import below
from pact.loader.example_pools import are_examples_of, pool_digest
from pact.references import reference_file
from pact_adapters.reference import chat_request
from pact_grid.evidence import corrections
from pact_grid.evidence.code_digests import check_digest, family_of, is_all_ours
from pact_grid.evidence.findings import SealFinding, disagreement
from pact_grid.protocol.axes import with_precision
from pact_grid.protocol.plan import REFERENCE, Cell, CellKind, SuitePlan, checks_digest
from pact_grid.protocol.text import clipped
from pact_grid.results.history import History
from pact_grid.runlog.attempts import Attempt, picked_calls
from pact_grid.runlog.records import AttemptRecord, CheckMark, ModelCall, Role
from pact_grid.tap.emulation import lower
from pact_grid.tap.upstream import request_digest
from pact_grid.tools.toolbox import bound_tool, known_result
from pact_grid.workers.effect_handler import decision_in, started
from pact_grid.workers.missing_results import deciding, made_calls

MOST_FINDINGS = 20
_OF_THE_ANSWER = ("ended", "flags", "seconds", "violation", "confidences")
_OF_THE_GRADE = ("status", "checks", "dimensions", "fields")


@dataclass(frozen=True)
class PinnedCode:
    """The reader's folder, and the digests of the files in it that the reader lets a `python` check run."""

    root: Path
    pinned: Collection[str] = ()


@dataclass
class Audit:
    """Replays one run with today's code, and gathers where that disagrees with its log."""

    history: History
    path: str
    code: PinnedCode
    sealed_checks: Mapping[str, str]
    """The digest of each kind of check, as the seal states it."""
    findings: list[SealFinding] = field(default_factory=list)
    replayed: int = 0
    _checks: dict[str, list[Check] | None] = field(default_factory=dict)
    _reducers: dict[str, Reducer] = field(default_factory=dict)
    _other_code: set[str] = field(default_factory=set)
    """The suites whose checks here are not, to the letter, those that graded them."""
    _excused: set[tuple[str, ...]] = field(default_factory=set)

    async def run(self, reached: Callable[[int], None]) -> None:
        history, plan = self.history, self.history.plan
        if plan.harness_version != HARNESS_VERSION or any(cell.kind == CellKind.VECTORS for cell in plan.cells):
            cause = f"it was run by version {plan.harness_version} of the harness, and this is {HARNESS_VERSION}"
            cause = cause if plan.harness_version != HARNESS_VERSION else "test vectors need their framework to play"
            self.findings.append(SealFinding(self.path, cause, "unverifiable"))
            history.fold()
            return
        for key, strategy in plan.strategies.items():
            if digest(strategy.behaviour()) != key:
                self._fail(1, "a strategy is not the one that its cells name")
        if any(pool_digest(lines) != key for key, lines in plan.pools.items()):
            self._fail(1, "a pool of examples is not the one that its strategies name")
        if any(plan.strategies[c.strategy].has_policy > c.has_policy for c in plan.cells if c.kind != CellKind.GIVEN):
            self._fail(1, "a cell leaves out its strategy's policy")
        for record in history.attempts():
            reached(history.length)
            if len(self.findings) < MOST_FINDINGS:
                try:
                    fault = await self._fault(record)
                except Exception as error:
                    fault = f"it cannot be replayed ({type(error).__name__}: {clipped(str(error), 200)})"
                if fault:
                    self._fail(history.length, f"{self._named(record)}: {fault}")
        for name in (name for cell in history.cells if plan.rules == 1 for name in cell.failing_tools()):
            self._note(1, f"every call of the tool `{name}` failed", (str(corrections.BROKEN_TOOL),))
        for line in history.doubled[:MOST_FINDINGS]:
            self._fail(line, "this trial already has its answer")
        for name, suite in plan.suites.items():
            if fault := next(self._faults_of_cases(name, suite), None):
                self._fail(2, fault)

    def _fail(self, line: int, cause: str) -> None:
        self.findings.append(SealFinding(f"{self.path}:{line}", cause))

    def _named(self, record: AttemptRecord) -> str:
        cell = self.history.plan.cells[record.cell]
        return f"trial {record.trial} of {cell.agent}/{cell.variant} on {with_precision(cell.model, cell.precision)}"

    def _faults_of_cases(self, name: str, suite: SuitePlan) -> Iterator[str]:
        cases, checks = self.history.cases(name), self._checks_of(name) or ()
        if (cases.digest, len(cases)) != (suite.cases_digest, suite.cases):
            yield f"the cases of `{name}` are not those that were planned"
        if (cases.model_labelled, cases.labellers) != (suite.model_labelled, suite.labellers):
            yield f"the plan misstates who labelled the cases of `{name}`"
        planned = planned_marks(checks or [build_check(use) for use in suite.checks])
        if suite.marks != planned and (suite.marks or any(mark.min_score for mark in planned)):
            yield f"the plan misstates the ids or bars of the checks of `{name}`"
        for case in cases.scored_cases():
            # The key decides a case's place in the order, and so what an early stop sees.
            if not case.key.startswith(f"{content_digest(case.input, case.fields)}-"):
                yield f"the case `{case.id}` of `{name}` is not the one that its key names"
            for check in checks:
                if objection := check.objection(case):
                    cause = f"the case `{case.id}` of `{name}` cannot be graded: {objection.cause}"
                    if not self._excuse(2, cause, name, [check]):
                        yield cause

    async def _fault(self, record: AttemptRecord) -> str | None:
        plan, body = self.history.plan, record.body
        cell = plan.cells[record.cell]
        suite = plan.suites[cell.suite]
        position, repeat = divmod(record.trial, suite.repeats)
        case = case_from(self.history.cases(cell.suite)[position])
        if record.cell < 0 or record.trial < 0 or record.case != case.key:
            return "it is of another case than its number says"
        case = with_expected_state(case, plan.references.get(cell.references or "", {}))
        if record.status == "error" and body.output is None:
            return None
        if cell.strategy not in self._reducers:
            self._reducers[cell.strategy] = Reducer(plan.strategies[cell.strategy])
        reducer = self._reducers[cell.strategy]
        past = replay(reducer, started(case, repeat), map(event_from, body.events))
        if fault := self._fault_of_answer(cell, case, past, record):
            if excuses := corrections.of_replies(past, plan.rules):
                self._note(self.history.length, f"{self._named(record)}: {fault}", excuses)
            return None if excuses else fault
        assert past.answer
        again = Attempt(0, 0, "", past.answer)
        if record.status == "error" or (checks := self._checks_of(cell.suite)) is None:
            return None
        if plan.rules == 1:
            calls = made_calls(past, reducer.compiled, plan.toolsets.get(cell.toolset or "", {}), case)
            lacking = [call for call in calls if call.source in ("missing", "unapproved")]
            later = [*corrections.of_first_edition(past)]
            if await deciding(lacking, checks, case, past.answer, cell.has_policy):
                later.append(corrections.MISSING_RESULT)
            for each in later:
                self._note(self.history.length, f"{self._named(record)} would have no such mark today", (str(each),))
        rulings = _RecordedJudge(body.rulings)
        try:
            again.checks = await grade(checks, case, past.answer, lambda check: rulings.judges(check, suite))
        except TrialError as error:
            fault = f"the replay gives it no mark ({error})"
        else:
            surplus = "it has a judge's reply that no check asks for" if rulings.left else None
            # The first release did not log which checks it passed over.
            compared = _OF_THE_GRADE if plan.rules == 1 else (*_OF_THE_GRADE, "passed_over")
            fault = _difference(again, record, compared) or surplus
            if not fault and plan.rules > 1 and [*again.record().body.causes] != [*body.causes]:
                fault = "the causes of its failure are not those that the replay gives"
        if fault and (record.status == "passed") == (not record.failed_checks()):
            disputed = await _disputed(checks, case, past.answer, record.checks)
            if self._excuse(self.history.length, f"{self._named(record)}: {fault}", cell.suite, disputed):
                return None
        return fault

    def _fault_of_answer(self, cell: Cell, case: Case, past: Replay, record: AttemptRecord) -> str | None:
        all_asked_for = len(past.events) == len(record.body.events) and max(past.events, default=-1) < len(past.steps)
        if past.answer is None or not all_asked_for:
            return "its events do not lead to one answer"
        if fault := next(self._faults_of_steps(cell, case, past, record.calls), None):
            return fault
        self.replayed += 1
        if (past.answer.text, picked_calls(past.answer, record.body.events)) != (
            record.body.output,
            record.body.picked_calls,
        ):
            return "its answer is not the one that its events give"
        return _difference(Attempt(0, 0, "", past.answer), record, _OF_THE_ANSWER)

    def _excuse(self, line: int, cause: str, suite: str, disputed: Sequence[Check]) -> bool:
        """Whether each of these checks has changed since the run. If so, the first such finding is kept."""
        each = [self._changes(suite, check.metric) for check in disputed]
        excuses = tuple(dict.fromkeys(change for changes in each for change in changes)) if all(each) else ()
        if excuses:
            self._note(line, cause, excuses)
        return bool(excuses)

    def _note(self, line: int, cause: str, excuses: tuple[str, ...]) -> None:
        if excuses not in self._excused:
            self._excused.add(excuses)
            self.findings.append(disagreement(f"{self.path}:{line}", cause, excuses))

    def _changes(self, suite: str, metric: str) -> list[str]:
        changes, family = corrections.of_check(metric, self.history.plan.rules), family_of(metric)
        if not is_all_ours(metric) and (
            suite in self._other_code or check_digest(metric) != self.sealed_checks.get(family)
        ):
            changes.append(f"the check `{family}` is other code here")
        return changes

    def _faults_of_steps(self, cell: Cell, case: Case, past: Replay, calls: list[ModelCall]) -> Iterator[str]:
        plan = self.history.plan
        sent = {call.request for call in calls if call.role is Role.AGENT}
        for number, event in past.events.items():
            if isinstance(event, Cancelled):
                continue
            step = past.steps[number]
            if isinstance(step, CallModel) and cell.adapter == REFERENCE:
                binding = plan.bindings[cell.others[step.model] if step.model else cell.binding]
                if request_digest(lower(chat_request(step.turn), binding, step.opaque)) not in sent:
                    yield f"step {number} did not send the request that the strategy gives"
            elif isinstance(step, CallTool) and isinstance(event, ToolReturned):
                bound = bound_tool(plan.toolsets.get(cell.toolset or "", {}), below(step.by, step.name))
                known = known_result(bound, step, case)
                gave = (event.text, event.failed, event.source) if event.source in ("canned", "missing") else None
                if gave != (known and (known.text, known.failed, known.source)):
                    yield f"`{step.name}` did not give its canned result in step {number}"
            elif isinstance(step, CallUser):
                asked = request_digest(lower(chat_request(step.turn), plan.bindings[cell.user or ""], ()))
                if not any(call.role is Role.USER and call.request == asked for call in calls):
                    yield f"step {number} did not ask the user's model what the case's script gives"
            elif isinstance(step, Search) and isinstance(event, Found):
                if isinstance(step.source, Retriever):
                    if not are_passages_of(step.source, event.passages):
                        yield f"step {number} found what its retriever cannot give"
                elif not are_examples_of(plan.pools[step.source.pool], event.examples, step.source.nearest):
                    yield f"step {number} picked examples that its pool cannot give"
            elif isinstance(step, AskApproval) and not plan.attended and event != decision_in(case, step):
                yield f"the approval in step {number} is not the case's"

    def _checks_of(self, name: str) -> list[Check] | None:
        """A suite's checks, or None where they cannot be run here as they were there."""
        if name not in self._checks:
            suite = self.history.plan.suites[name]
            checks = [build_check(use) for use in suite.checks]
            cause = next(filter(None, map(self._why_not_run, checks)), None)
            if not cause and self._saw_state(name, checks):
                cause = "a `python` check may have read the state that its trial's tools left, which no log holds"
            if not cause and checks_digest(checks, self.code.root) != suite.checks_digest:
                self._other_code.add(name)
            if cause:
                self.findings.append(SealFinding(self.path, f"`{name}` was not graded again: {cause}", "unverifiable"))
            self._checks[name] = None if cause else checks
        return self._checks[name]

    def _saw_state(self, suite: str, checks: Sequence[Check]) -> bool:
        """A cell whose checks can see its tools' modules is planned as one whose answers cannot be reused."""
        plan = self.history.plan
        cells = (cell for cell in plan.cells if cell.suite == suite and not cell.reusable)
        tools = (bound for cell in cells for bound in plan.toolsets.get(cell.toolset or "", {}).values())
        has_functions = any(bound.live and bound.tool.ref and not bound.is_method for bound in tools)
        return has_functions and any(isinstance(check, Python) for check in checks)

    def _why_not_run(self, check: Check) -> str | None:
        if isinstance(check, OfSteps):
            inner = (each for checks in check.inner().values() for each in checks)
            return next(filter(None, map(self._why_not_run, inner)), None)
        if type(check).prepare in (Check.prepare, JsonField.prepare):
            return None
        root, pinned, is_python = self.code.root, self.code.pinned, isinstance(check, Python)
        file = reference_file(root, check.ref) if isinstance(check, Python) else None
        # The function must be that file's own too, and not one that it imports.
        if file and file.is_file() and digest_bytes(file.read_bytes()) in pinned and check.prepare(root) in pinned:
            return None
        fix = "; read your own copy of its file, and pin that file's digest under `checks`" if is_python else ""
        return f"`{check.metric}` runs the workspace's code{fix}"


def _difference(again: Attempt, record: AttemptRecord, names: Sequence[str]) -> str | None:
    ours = again.record()
    for name in names:
        if (said := getattr(record, name)) != (found := getattr(ours, name)):
            # An empty tuple is a key that the record does not have.
            said, found = (msgspec.json.encode(None if each == () else each).decode() for each in (said, found))
            return f"the log has `{name}` as {clipped(said, 120)}, and the replay gives {clipped(found, 120)}"
    return None


async def _disputed(checks: Sequence[Check], case: Case, answer: Answer, recorded: Sequence[CheckMark]) -> list[Check]:
    """The deterministic checks whose marks differ from the recorded ones; if none does, the judged checks."""
    plain, disputed = [check for check in checks if not isinstance(check, JudgedCheck)], []
    for position, check in enumerate(plain, answer.ended != "answered"):
        try:
            result = (await grade([check], case, answer))[-1]
        except TrialError:
            disputed.append(check)
        else:
            if recorded[position : position + 1] != [CheckMark(result.metric, result.passed, result.score)]:
                disputed.append(check)
    return disputed or [check for check in checks if isinstance(check, JudgedCheck)]


class _RecordedJudge:
    """A port that answers each question to a judge with the next reply on record."""

    def __init__(self, recorded: Sequence[Sequence[str | None]]) -> None:
        self.left = list(reversed(recorded))

    def judges(self, check: JudgedCheck, suite: SuitePlan) -> list[Judge]:
        return [Judge(name, cast(ModelPort, self), suite.judge_settings, suite.judge_retries) for name in check.judge]

    async def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        if not self.left:
            raise TrialError("judge", "a judge's reply is missing")
        text, finish = self.left.pop()
        return {"choices": [{"message": {"content": text}, "finish_reason": finish}]}


def audit(
    log: Traversable,
    path: str,
    code: PinnedCode,
    sealed_checks: Mapping[str, str],
    reached: Callable[[int], None] = lambda _: None,
) -> Audit:
    """Replays a run. `reached` is told the number of each entry of the log that is replayed."""
    asyncio.run((found := Audit(History(log), path, code, sealed_checks)).run(reached))
    return found
