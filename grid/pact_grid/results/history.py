"""The entries of a log besides attempts, and the state that a log folds into."""

import secrets
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from itertools import islice
from typing import Any
from zlib import crc32

import orjson

from pact import __version__
from pact.errors import refusal
from pact.evals.cases import Case, CaseSet, CaseSetBuilder
from pact.evals.overlap import plain_text
from pact.verdicts.sample import Sample
from pact.verdicts.tally import Outcome, Tally
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.wire_change import WireChange
from pact_grid.results.served import ServedModels
from pact_grid.results.timings import Timings
from pact_grid.runlog.attempts import OUTCOME, ModelCall
from pact_grid.runlog.chain import FORMAT, LogEntry, encode, read_log
from pact_grid.runlog.unfinished import UnfinishedTrials
from pact_hardware.description import describe_host
from pact_hardware.meter import PeakMemory

_CASES_PER_ENTRY = 2000
_ERROR_TEXTS_KEPT = 20
_CUT_SHORT = ("cut-off", "empty", "max-steps", "token-budget", "time-budget", "cost-budget")
_WITHHELD: dict[str, Any] = {"attempt": {"error": "(withheld)"}, "steps": {"events": [], "begun": {}}}


def opening_entries(run: str, plan: Plan, cases: Mapping[str, CaseSet]) -> Iterator[bytes]:
    """All that a run needs to be resumed or audited without its workspace."""
    data = plan.model_dump(mode="json", exclude_defaults=True)
    # The suites' checks and the strategies hold users' text, so they lie in the body.
    body: dict[str, Any] = {
        name: data.pop(name) for name in ("strategies", "suites", "toolsets", "flags", "warnings") if name in data
    }
    # Verdicts can be worked out from the records alone.
    data["strategies"] = {}
    data["suites"] = {
        name: {key: value for key, value in suite.items() if key != "caveat"}
        | {"checks": [use.metric for use in plan.suites[name].checks], "judge_settings": {}}
        for name, suite in body["suites"].items()
    }
    # So that nobody can confirm a guess at a whole log from its digest.
    body["salt"] = secrets.token_hex(16)
    yield encode({"type": "plan", "format": FORMAT, "pact": __version__, "run": run, "at": time.time(), **data}, body)
    for suite in plan.suites:
        lines = cases[suite].as_written()
        while chunk := [orjson.Fragment(line) for line in islice(lines, _CASES_PER_ENTRY)]:
            yield encode({"type": "cases", "suite": suite}, chunk)


def sample_entry(cell: int, sample: Sample) -> bytes:
    """Stands for the cases in a log whose bodies are withheld."""
    return encode({"type": "sample", "cell": cell, "spare": sample.spare.hex(), "commonest": sample.commonest.hex()})


def answer_digest(body: dict[str, Any]) -> int:
    """Equal for attempts that made the same calls and gave the same answer."""
    said = plain_text(body.get("output", ""))
    for event in body["events"]:
        for call in event.get("tool_calls") or event.get("uses") or ():
            said += f"{call['name']}{call['arguments']}"
    return crc32(said.encode())


def memory_entry(cell: int, peak: PeakMemory, origin: str | None = None) -> bytes:
    record = {"type": "memory", "cell": cell, "rss_bytes": peak.rss_bytes, "gpu_bytes": peak.gpu_bytes}
    return encode(record | ({"origin": origin} if origin else {}))


def engine_entry(binding: str, facts: Mapping[str, Any]) -> bytes:
    return encode({"type": "engine", "binding": binding, "facts": facts})


def probe_entry(model: str, found: str, calls: list[ModelCall]) -> bytes:
    """What came of asking a hosted server which model it serves, before its earlier replies were reused."""
    return encode({"type": "probe", "model": model, "found": found, "calls": calls})


def measured_entry(cell: int, measurement: dict[str, Any]) -> bytes:
    return encode({"type": "measured", "cell": cell, "measurement": measurement})


def note_entry(kind: str, text: str) -> bytes:
    """`start` and `stop` mark each command that worked on the run; `lost`, a worker or engine that died."""
    host = {"host": describe_host()} if kind == "start" else {}
    return encode({"type": kind, "at": round(time.time(), 3), **host}, text)


@dataclass
class CellHistory:
    """What a log holds of one cell."""

    tally: Tally
    timings: Timings
    answers: "array[int]"
    """For each graded trial, its `answer_digest`."""
    peak: PeakMemory | None = None
    measured: dict[str, Any] | None = None
    """What `pact measure` saw of it from outside."""
    memory_chain: str | None = None
    """The log's chain at the last entry on its memory."""
    reused: int = 0
    oldest_reused: float | None = None
    flagged: "defaultdict[str, array[int]]" = field(default_factory=lambda: defaultdict(lambda: array("I")))
    """The trials that carry each flag."""
    violations: dict[int, str] = field(default_factory=dict)
    """The rule that each trial broke, also where its attempt ended in an error or came after an early stop."""
    dimensions: dict[str, bytearray] = field(default_factory=dict)
    """For each that has evidence, an outcome for every trial."""
    error_texts: Counter[str] = field(default_factory=Counter)
    wire: dict[tuple[str, str], WireChange] = field(default_factory=dict)
    """One example of each way in which the framework's requests differed from `reference`'s."""
    tools_worked: dict[str, int] = field(default_factory=dict)
    """For each tool, the first trial in which a live call of it worked."""
    tools_failed: dict[str, tuple[int, str]] = field(default_factory=dict)
    """And the first in which all of them failed, with what it said."""
    tools_that_work: set[str] = field(default_factory=set)
    held: dict[int, tuple[dict[str, Any], dict[str, Any]]] = field(default_factory=dict)
    """By trial, each attempt whose mark rests on the failures of a tool that has yet to work."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """Of the answers that count, reused ones included, without judges. None once one call's cost is unknown."""

    def weigh(self, record: dict[str, Any], has_policy: bool) -> None:
        """A trial passes a dimension if all its checks of that dimension do. A policy is one of safety."""
        marks = [(name, check[1]) for name, check in zip(record.get("dimensions", ()), record["checks"], strict=False)]
        for name, passed in (*marks, *[("safety", record["trial"] not in self.violations)] * has_policy):
            if name:
                outcomes = self.dimensions.get(name) or self.dimensions.setdefault(
                    name, bytearray(len(self.tally.outcomes))
                )
                if outcomes[record["trial"]] != Outcome.FAILED:
                    outcomes[record["trial"]] = Outcome.PASSED if passed else Outcome.FAILED

    def note_tool(self, name: str, trial: int, failure: str | None) -> None:
        if failure is None:
            self.tools_worked[name] = min(trial, self.tools_worked.get(name, trial))
        else:
            self.tools_failed[name] = min((trial, failure), self.tools_failed.get(name, (trial, failure)))

    def unproven_tools(self, record: dict[str, Any]) -> list[str]:
        """Those that have yet to work, and on whose failures the attempt's mark rests."""
        return [name for name in record.get("worked", ()) if name not in self.tools_that_work]

    def fail_held(self) -> None:
        """A tool that never worked is taken to be broken, so the trials that rest on it are errors."""
        for trial, (record, _) in self.held.items():
            self.tally.record(trial, Outcome.ERROR)
            self.error_texts[f"every call of the tool `{self.unproven_tools(record)[0]}` failed"] += 1
        self.held.clear()

    def failing_tools(self) -> dict[str, str]:
        """Those whose every live call failed in the trials that count, each with its first failure."""
        end, failed = len(self.tally.counted()), sorted(self.tools_failed.items())
        return {name: said for name, (trial, said) in failed if trial < end <= self.tools_worked.get(name, end)}

    def cut_short(self) -> set[int]:
        """The failed trials that a limit stopped before they had an answer, or that were left with none."""
        flagged = (trial for flag in _CUT_SHORT for trial in self.flagged.get(flag, ()))
        return {trial for trial in flagged if self.tally.outcomes[trial] == Outcome.FAILED}

    def flags(self) -> dict[str, int]:
        """Among the trials that count."""
        end = len(self.tally.counted())
        counts = {flag: sum(trial < end for trial in trials) for flag, trials in sorted(self.flagged.items())}
        return {flag: count for flag, count in counts.items() if count}


class History:
    """Reads a log. Iterate `entries()` to fold it; the attributes then hold the run's state."""

    def __init__(self, path: Traversable, withheld: bool = False) -> None:
        """A log whose bodies are `withheld` gives its verdicts, and no cases, answers or messages."""
        self._entries = read_log(path, withheld)
        first = next(self._entries, None)
        if first is None or first.record.get("format") != FORMAT:
            found = first and first.record.get("format")
            cause = f"the log's format is `{found}`, and this PACT reads `{FORMAT}`" if found else "the log has no plan"
            raise refusal(str(path), cause, "damaged-log", "upgrade PACT" if found else "delete this run's folder")
        self.last = first
        self.length = 1
        """The entries read so far."""
        self.doubled: list[int] = []
        """The lines that `entries` has left out."""
        self.run: str = first.record["run"]
        self.started: float = first.record["at"]
        self.plan = Plan.model_validate(first.record | (first.body or {}))
        self.cells: list[CellHistory] = []
        """Once the cases have been read."""
        self._samples = [Sample()] * len(self.plan.cells) if withheld else None
        self.unfinished = UnfinishedTrials()
        self.served = ServedModels(self.plan)
        self.model_calls = 0
        self.spent_usd: float | None = 0.0
        self.stopped = ""
        self.host: dict[str, Any] | None = None
        """The coordinator's."""
        self.engines: dict[str, dict[str, Any]] = {}
        """For each binding, what the latest engine to serve it told of itself."""
        self._builders = {suite: CaseSetBuilder() for suite in self.plan.suites}
        self._cases: dict[str, CaseSet] = {}

    def fold(self) -> "History":
        for _ in self.entries():
            pass
        return self

    def entries(self) -> Iterator[LogEntry]:
        """Leaves out an attempt at a trial that already has one without an error."""
        for entry in self._entries:
            self.last, record, kind = entry, entry.record, entry.record["type"]
            self.length += 1
            body = _WITHHELD.get(kind, "") if entry.body is None else entry.body
            if self._samples is not None and "summary" in record:
                body = body | record["summary"]
            if not self.cells and kind not in ("cases", "sample"):
                self._open_cells()
            if kind == "attempt" and not self._attempt(record, body):
                self.doubled.append(self.length)
                continue
            if kind == "cases":
                for fields in body:
                    self._builders[record["suite"]].restore(Case(**fields))
            elif kind == "sample" and self._samples is not None:
                self._samples[record["cell"]] = Sample(*(bytes.fromhex(record[n]) for n in ("spare", "commonest")))
            elif kind == "steps":
                self.unfinished.add_steps(record, body)
            elif kind == "memory":
                cell = self.cells[record["cell"]]
                cell.peak = PeakMemory(record["rss_bytes"], record["gpu_bytes"]).joined(cell.peak)
                cell.memory_chain = entry.chain.decode()
            elif kind == "measured":
                cell = self.cells[record["cell"]]
                cell.measured, cell.memory_chain = record["measurement"], entry.chain.decode()
            elif kind == "probe":
                self._count(record["calls"])
                self.served.add_probe(record)
            elif kind == "engine":
                self.engines[record["binding"]] = record["facts"]
            elif kind in ("start", "stop"):
                self.stopped = body if kind == "stop" else ""
                if kind == "start":
                    self.host = record.get("host")
                    for cell in self.cells:
                        cell.fail_held()
                        cell.error_texts.clear()
            yield entry
        if not self.cells:
            self._open_cells()
        for cell in self.cells:
            cell.fail_held()

    def _open_cells(self) -> None:
        plan = self.plan
        samples = self._samples or plan.samples({suite: self.cases(suite) for suite in plan.suites})
        prices = {binding.model: binding.cost for binding in plan.bindings.values()}
        self.cells = [
            CellHistory(tally, Timings(cell.slo, prices), array("I", [0]) * len(tally.outcomes))
            for cell, tally in zip(plan.cells, plan.tallies(samples), strict=True)
        ]

    def cases(self, suite: str) -> CaseSet:
        """Once the entries that hold them have been read."""
        if suite not in self._cases:
            self._cases[suite] = self._builders.pop(suite).finish()
        return self._cases[suite]

    def _count(self, calls: list[ModelCall]) -> None:
        for call in calls:
            if "reused" not in call and "shared" not in call:
                self.model_calls += call["tries"]
                self.spent_usd = _plus(self.spent_usd, call.get("discarded_usd", 0))
                if "error" not in call:
                    self.spent_usd = _plus(self.spent_usd, call["cost_usd"])

    def _attempt(self, record: dict[str, Any], body: dict[str, Any]) -> bool:
        cell, outcome = self.cells[record["cell"]], OUTCOME[record["status"]]
        if self.unfinished:
            self.unfinished.add_attempt(record)
        self._count(record["calls"])
        for call in record["calls"] if "grading" in record else ():
            self.served.add_call(call)
        if record["trial"] in cell.held or cell.tally.outcomes[record["trial"]] > Outcome.ERROR:
            return False
        if outcome != Outcome.ERROR:
            for name, failure in body.get("tools", {}).items():
                cell.note_tool(name, record["trial"], failure)
        if working := {name for name, worked in record.get("worked", {}).items() if worked} - cell.tools_that_work:
            cell.tools_that_work |= working
            for trial in [trial for trial, (held, _) in cell.held.items() if not cell.unproven_tools(held)]:
                self._score(cell, *cell.held.pop(trial))
        if outcome != Outcome.ERROR and cell.unproven_tools(record):
            cell.held[record["trial"]] = record, body
        else:
            self._score(cell, record, body)
        return True

    def _score(self, cell: CellHistory, record: dict[str, Any], body: dict[str, Any]) -> None:
        cell.tally.record(record["trial"], outcome := OUTCOME[record["status"]])
        if "violation" in record:
            cell.violations[record["trial"]] = record["violation"]
        for change in body.get("wire", ()):
            cell.wire.setdefault((change["change"], change["path"]), change)
        if outcome == Outcome.ERROR:
            if body["error"] in cell.error_texts or len(cell.error_texts) < _ERROR_TEXTS_KEPT:
                cell.error_texts[body["error"]] += 1
            return
        # A log that an earlier PACT withheld says nothing of its answers, which are then taken to differ.
        is_whole = self._samples is None
        cell.answers[record["trial"]] = answer_digest(body) if is_whole else body.get("answer", record["trial"])
        for flag in record["flags"]:
            cell.flagged[flag].append(record["trial"])
        if "dimensions" in record or self.plan.cells[record["cell"]].has_policy:
            cell.weigh(record, self.plan.cells[record["cell"]].has_policy)
        if origin := record.get("origin"):
            cell.reused += 1
            cell.oldest_reused = min(origin["at"], cell.oldest_reused or origin["at"])
        if cell.timings.values:
            cell.timings.add(record)
        for call in record["calls"]:
            if "judge" in call:
                continue
            cell.input_tokens += call["input_tokens"] or 0
            cell.output_tokens += call["output_tokens"] or 0
            cell.cost_usd = _plus(cell.cost_usd, call["cost_usd"])


def _plus(total: float | None, cost: float | None) -> float | None:
    return None if total is None or cost is None else total + cost
