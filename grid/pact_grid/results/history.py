"""The state that a run's log folds into."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import Any, TypeVar, get_args
from zlib import crc32

from pact.errors import refusal
from pact.evals.cases import Case, CaseSet, CaseSetBuilder
from pact.evals.check import Cause
from pact.evals.overlap import plain_text
from pact.harness.events import Refusal
from pact.ir.families import Quirk
from pact.verdicts.sample import Sample
from pact.verdicts.tally import Outcome, Tally
from pact_grid.protocol.stops import Stop
from pact_grid.protocol.wire_change import WireChange
from pact_grid.results.served import ServedModels
from pact_grid.results.timings import Timings
from pact_grid.runlog import records
from pact_grid.runlog.chain import LogEntry, damaged_log, read_log
from pact_grid.runlog.mark_rows import MarkRows
from pact_grid.runlog.records import FORMAT, AttemptRecord, ModelCall, Role
from pact_grid.runlog.unfinished import UnfinishedTrials
from pact_hardware.meter import PeakMemory

_Key = TypeVar("_Key")
_ERROR_TEXTS_KEPT = 20
_REFUSALS = get_args(Refusal)
_CUT_SHORT = ("cut-off", "empty", "max-steps", "token-budget", "time-budget", "cost-budget")

_LONGEST_LABEL = 2000
"""A longer answer is compared to the letter, since folding its case and spaces takes time."""


def answer_digest(body: records.AttemptBody) -> int:
    """A checksum that is equal for attempts that made the same calls and gave the same answer."""
    said = plain_text(output) if len(output := body.output or "") <= _LONGEST_LABEL else output
    for event in body.events:
        for call in event.get("tool_calls") or event.get("uses") or ():
            said += f"{call['name']}{call['arguments']}"
    return crc32(said.encode(), body.picked_calls)


@dataclass
class CellHistory:
    """What a log holds of one cell."""

    tally: Tally
    timings: Timings
    answers: "array[int]"
    """For each graded trial, its `answer_digest`."""
    rows: MarkRows
    marks: bytearray = field(init=False)
    """For each trial in turn, its row of marks."""
    peak: PeakMemory | None = None
    measured: dict[str, Any] | None = None
    """What `pact measure` saw of it from outside."""
    memory_chain: str | None = None
    """The log's chain at the last entry on its memory."""
    reused: int = 0
    oldest_reused: float | None = None
    has_new_results: bool = False
    """Whether any trial was answered, or graded by a judge, in this run itself."""
    flagged: "defaultdict[str, array[int]]" = field(default_factory=lambda: defaultdict(lambda: array("I")))
    """The trials that carry each flag."""
    causes: "defaultdict[Cause, array[int]]" = field(default_factory=lambda: defaultdict(lambda: array("I")))
    """The trials that failed for each cause."""
    handed_on: "array[int]" = field(default_factory=lambda: array("I"))
    """The trials that went beyond the first stage of a cascade."""
    violations: dict[int, str] = field(default_factory=dict)
    """The rule that each trial broke, also where its attempt ended in an error or came after an early stop."""
    dimensions: dict[str, bytearray] = field(default_factory=dict)
    """For each that has evidence, an outcome for every trial."""
    error_texts: Counter[str] = field(default_factory=Counter)
    wire: dict[tuple[str, str], WireChange] = field(default_factory=dict)
    """One example of each way in which the framework's requests differed from `reference`'s."""
    adapted: set[tuple[str, Role, Quirk]] = field(default_factory=set)
    """Each quirk that a request was respelled for, with the model and the role that it was called in."""
    tools_worked: dict[str, int] = field(default_factory=dict)
    """For each tool, the first trial in which a live call of it worked."""
    tools_failed: dict[str, tuple[int, str]] = field(default_factory=dict)
    """And the first in which all of them failed, with what it said."""
    tools_that_work: set[str] = field(default_factory=set)
    held: dict[int, AttemptRecord] = field(default_factory=dict)
    """By trial, each attempt whose mark rests on the failures of a tool that has yet to work."""
    input_tokens: int = 0
    output_tokens: int = 0
    engine_seconds: float = 0.0
    """The time of the agent's calls, each shared equally among the requests that were in flight with it."""
    cost_usd: float | None = 0.0
    """Of the answers that count, reused ones included, without judges. None once one call's cost is unknown."""

    def __post_init__(self) -> None:
        self.marks = bytearray(self.rows.width * len(self.tally.outcomes))

    def add_attempt(self, record: AttemptRecord) -> list[AttemptRecord]:
        """Notes how the attempt's tools fared. Gives the attempts that can be scored now, and holds back the rest."""
        is_graded, ready = record.status != "error", []
        for name, failure in (record.summary or record.body).tools.items() if is_graded else ():
            self._note_tool(name, record.trial, failure)
        if working := {name for name, worked in record.worked.items() if worked} - self.tools_that_work:
            self.tools_that_work |= working
            ready = [self.held.pop(trial) for trial, held in [*self.held.items()] if not self._unproven_tools(held)]
        if is_graded and self._unproven_tools(record):
            self.held[record.trial] = record
            return ready
        return [*ready, record]

    def score(self, record: AttemptRecord, has_policy: bool, withheld: bool) -> None:
        """Counts the attempt as its trial's."""
        trial, body = record.trial, record.body
        row = self.rows.row(record)
        self.tally.record(trial, record.outcome, row)
        self.marks[trial * len(row) : (trial + 1) * len(row)] = row
        if record.violation is not None:
            self.violations[trial] = record.violation
        for change in body.wire:
            self.wire.setdefault((change["change"], change["path"]), change)
        for call in record.calls:
            if call.adapted:
                self.adapted.update((call.model, call.role, quirk) for quirk in call.adapted)
        if record.status == "error":
            if body.error in self.error_texts or len(self.error_texts) < _ERROR_TEXTS_KEPT:
                self.error_texts[body.error or ""] += 1
            return
        if not withheld:
            self.answers[trial] = answer_digest(body)
        else:
            # A log that an earlier PACT withheld says nothing of its answers, which are then taken to differ.
            self.answers[trial] = record.summary.answer if record.summary else trial
        for flag in record.flags:
            self.flagged[flag].append(trial)
        if len(record.confidences) > 1:
            self.handed_on.append(trial)
        if body.causes:
            for cause in {cause for causes in body.causes for cause in causes}:
                self.causes[cause].append(trial)
        for dimension, mark in zip(record.dimensions, record.checks, strict=False):
            if dimension:
                self._weigh(dimension, trial, mark.passed)
        if has_policy:
            self._weigh("safety", trial, trial not in self.violations)
        if not self.has_new_results:
            self.has_new_results = not (record.origin and all(call.reused for call in record.calls))
        if origin := record.origin:
            self.reused += 1
            self.oldest_reused = min(origin.at, self.oldest_reused or origin.at)
        calls = record.calls_by(Role.AGENT)
        if self.timings.values:
            # A refusal comes at once, and is no sample of an answer's time or cost.
            if record.ended in _REFUSALS:
                self.timings.add([], record.seconds or 0)
            else:
                self.timings.add(calls, record.seconds or 0, next(iter(record.calls_by(Role.EMBEDDER)), None))
        for call in calls:
            self.engine_seconds += call.seconds / call.load
            self.input_tokens += call.input_tokens or 0
            self.output_tokens += call.output_tokens or 0
            self.cost_usd = _plus(self.cost_usd, call.cost_usd)

    def _weigh(self, dimension: str, trial: int, passed: bool) -> None:
        """A trial passes a dimension if all its checks of that dimension do."""
        if dimension not in self.dimensions:
            self.dimensions[dimension] = bytearray(len(self.tally.outcomes))
        if self.dimensions[dimension][trial] != Outcome.FAILED:
            self.dimensions[dimension][trial] = Outcome.PASSED if passed else Outcome.FAILED

    def _note_tool(self, name: str, trial: int, failure: str | None) -> None:
        if failure is None:
            self.tools_worked[name] = min(trial, self.tools_worked.get(name, trial))
        else:
            self.tools_failed[name] = min((trial, failure), self.tools_failed.get(name, (trial, failure)))

    def _unproven_tools(self, record: AttemptRecord) -> list[str]:
        """The tools that have yet to work, and on whose failures the attempt's mark rests."""
        return [name for name in record.worked if name not in self.tools_that_work]

    def fail_held(self) -> None:
        """A tool that never worked is taken to be broken, so the trials that rest on it are errors."""
        for trial, record in self.held.items():
            self.tally.record(trial, Outcome.ERROR)
            fix = "mend it; or if its refusals are right, add a case in which it works, or can them with `error: true`"
            self.error_texts[f"every call of the tool `{self._unproven_tools(record)[0]}` failed; {fix}"] += 1
        self.held.clear()

    def failing_tools(self) -> dict[str, str]:
        """The tools whose every live call failed in the trials that count, each with its first failure."""
        end, failed = len(self.tally.counted()), sorted(self.tools_failed.items())
        return {name: said for name, (trial, said) in failed if trial < end <= self.tools_worked.get(name, end)}

    def cut_short(self) -> set[int]:
        """The failed trials that a limit stopped before they had an answer, or that were left with none."""
        flagged = (trial for flag in _CUT_SHORT for trial in self.flagged.get(flag, ()))
        return {trial for trial in flagged if self.tally.outcomes[trial] == Outcome.FAILED}

    def flags(self) -> dict[str, int]:
        """How many of the trials that count carry each flag."""
        return dict(sorted(self._counts(self.flagged).items()))

    def escalated(self) -> float | None:
        """The share of the graded trials that count which were handed on."""
        counted = self.tally.counted()
        graded = counted.count(Outcome.PASSED) + counted.count(Outcome.FAILED)
        return sum(trial < len(counted) for trial in self.handed_on) / graded if graded else None

    def failure_causes(self) -> list[tuple[Cause, int]]:
        """How many of the trials that count failed for each cause, the commonest first."""
        return sorted(self._counts(self.causes).items(), key=lambda each: (-each[1], *map(str, each[0])))

    def _counts(self, trials_by: "Mapping[_Key, array[int]]") -> dict[_Key, int]:
        end = len(self.tally.counted())
        return {key: count for key, trials in trials_by.items() if (count := sum(trial < end for trial in trials))}


class History:
    """Reads a log. Iterate `entries()` to fold it; the attributes then hold the run's state."""

    def __init__(self, path: Traversable, withheld: bool = False, cases: Mapping[str, CaseSet] = {}) -> None:
        """A log whose bodies are `withheld` gives its verdicts, and no cases, answers or messages.

        `cases` are those that the log was written from, if they are still at hand. They are then not built again.
        """
        self._path, self._withheld, self._entries = path, withheld, read_log(path, withheld)
        first = next(self._entries, None)
        found = getattr(first and first.record, "format", None)
        if found and found != FORMAT:
            cause = f"the log's format is `{found}`, and this PACT reads `{FORMAT}`"
            raise refusal(str(path), cause, "damaged-log", "upgrade PACT")
        if not (found and first and isinstance(first.record, records.PlanRecord)):
            raise refusal(str(path), "the log has no plan", "damaged-log", "delete this run's folder")
        self.last = first
        self.length = 1
        """The entries read so far."""
        self.doubled: list[int] = []
        """The lines that `entries` has left out."""
        self.run, self.started, self.plan = first.record.run, first.record.at, first.record.plan()
        self.cells: list[CellHistory] = []
        """Once the cases have been read."""
        self._samples = [Sample()] * len(self.plan.cells)
        self.unfinished = UnfinishedTrials()
        self.served = ServedModels(self.plan)
        self.model_calls = 0
        self.spent_usd: float | None = 0.0
        self.stop: Stop | None = None
        """Why the last command stopped short, if it did."""
        self.host: dict[str, Any] | None = None
        """The coordinator's."""
        self.engines: dict[str, dict[str, Any]] = {}
        """For each binding, what the latest engine to serve it told of itself."""
        self._builders = {suite: CaseSetBuilder() for suite in (() if cases else self.plan.suites)}
        self._cases = dict(cases)
        self._has_cases = bool(cases)

    def fold(self) -> "History":
        for _ in self.entries():
            pass
        return self

    def attempts(self) -> Iterator[AttemptRecord]:
        """Folds the log, and gives only its attempts."""
        return (entry.record for entry in self.entries() if isinstance(entry.record, AttemptRecord))

    def entries(self) -> Iterator[LogEntry]:
        """Folds the log, entry by entry. Leaves out an attempt at a trial that already has one without an error."""
        for entry in self._entries:
            self.last, record = entry, entry.record
            self.length += 1
            if not self.cells and not isinstance(record, records.CasesRecord | records.SampleRecord):
                self._open_cells()
            if not isinstance(record, AttemptRecord):
                self._add(record, entry.chain.decode())
            elif not self._add_attempt(record):
                self.doubled.append(self.length)
                continue
            yield entry
        if not self.cells:
            self._open_cells()
        for cell in self.cells:
            cell.fail_held()

    def _add(self, record: records.LogRecord, chain: str) -> None:
        match record:
            case records.CasesRecord() if not self._has_cases:
                for fields in record.body:
                    self._builders[record.suite].restore(Case(**fields))
            case records.SampleRecord() if self._withheld:
                self._samples[record.cell] = Sample(bytes.fromhex(record.spare), bytes.fromhex(record.commonest))
            case records.StepsRecord():
                self.unfinished.add_steps(record)
            case records.MemoryRecord():
                cell = self.cells[record.cell]
                cell.peak, cell.memory_chain = PeakMemory(record.rss_bytes, record.gpu_bytes).joined(cell.peak), chain
            case records.MeasuredRecord():
                cell = self.cells[record.cell]
                cell.measured, cell.memory_chain = record.measurement, chain
            case records.ProbeRecord():
                self._count(record.calls)
                self.served.add_probe(record)
            case records.ListingRecord():
                self.served.add_listing(record)
            case records.EngineRecord():
                self.engines[record.binding] = record.facts
            case records.StartRecord():
                self.stop, self.host = None, record.host
                for cell in self.cells:
                    cell.fail_held()
                    cell.error_texts.clear()
            case records.StopRecord():
                self.stop = record.stop
            case records.UnknownRecord() if record.fault:
                raise damaged_log(self._path, self.length, f"this record is not what PACT writes ({record.fault})")

    def _open_cells(self) -> None:
        plan = self.plan
        samples = self._samples if self._withheld else plan.samples({suite: self.cases(suite) for suite in plan.suites})
        prices = {binding.model: binding.cost for binding in plan.bindings.values()}
        rows = {name: MarkRows(suite) for name, suite in plan.suites.items()}
        self.cells = [
            CellHistory(tally, Timings(cell.slo, prices), array("I", [0]) * len(tally.outcomes), rows[cell.suite])
            for cell, tally in zip(plan.cells, plan.tallies(samples), strict=True)
        ]
        for cell, past in zip(plan.cells, self.cells, strict=True):
            if cell.captured:
                past.cost_usd = None  # Its answers were paid for, by the program.

    def cases(self, suite: str) -> CaseSet:
        """A suite's cases, once the entries that hold them have been read."""
        if suite not in self._cases:
            self._cases[suite] = self._builders.pop(suite).finish()
        return self._cases[suite]

    def _count(self, calls: list[ModelCall]) -> None:
        for call in calls:
            if not (call.reused or call.shared):
                self.model_calls += call.tries
                self.spent_usd = _plus(self.spent_usd, call.discarded_usd)
                if call.error is None:
                    self.spent_usd = _plus(self.spent_usd, call.cost_usd)

    def _add_attempt(self, record: AttemptRecord) -> bool:
        """Folds an attempt in. Gives False if its trial already has an answer."""
        cell = self.cells[record.cell]
        if not self._withheld:
            record.summary = None  # It would stand in for the body, which alone is replayed.
        if self.unfinished:
            self.unfinished.add_attempt(record)
        self._count(record.calls)
        if record.grading is not None:
            self.served.add_attempt(record)
        if record.trial in cell.held or cell.tally.outcomes[record.trial] > Outcome.ERROR:
            return False
        for ready in cell.add_attempt(record):
            cell.score(ready, self.plan.cells[record.cell].has_policy, self._withheld)
        return True


def _plus(total: float | None, cost: float | None) -> float | None:
    return None if total is None or cost is None else total + cost
