"""The entry that one attempt at a trial leaves in the log."""

import time
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import repeat
from typing import Any, NotRequired, TypedDict

import orjson

from pact.evals.cases import Case
from pact.evals.check import CheckResult
from pact.harness.events import Answer, ToolReturned, TrialError, Violation
from pact.verdicts.tally import Outcome
from pact_grid.protocol.plan import SuitePlan
from pact_grid.protocol.text import clipped
from pact_grid.protocol.wire_change import WireChange
from pact_grid.runlog.chain import encode

STATUS = {Outcome.PASSED: "passed", Outcome.FAILED: "failed", Outcome.ERROR: "error"}
OUTCOME = {status: outcome for outcome, status in STATUS.items()}
_FAILURE_LENGTH = 200


class ModelCall(TypedDict):
    """One model call, with all its tries."""

    model: str
    request: str
    """The digest of what went upstream. The reducer rebuilds the request itself from the events."""
    tries: int
    """Requests that reached the server."""
    seconds: float
    """Of the last try, without any wait for a slot."""
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    served: NotRequired[str]
    """For a hosted model: what the reply called it, or empty."""
    discarded_usd: NotRequired[float]
    """What its earlier tries cost, whose replies were cut off by a cap that was sent only to reserve for them."""
    first_token: NotRequired[float]
    decoding: NotRequired[float | None]
    """For a streamed call: the seconds to its first token, and from there to its last."""
    load: NotRequired[int]
    """How many of this worker's requests to the model were in flight with it, itself included, if more than one."""
    step: NotRequired[int]
    """The id of the step that made it, if that is not 0."""
    judge: NotRequired[bool]
    shared: NotRequired[bool]
    """Another adapter's trial sent the same request, and this one took its answer and its cost."""
    error: NotRequired[str]
    reused: NotRequired[bool]


def grading_key(suite: SuitePlan, case: Case) -> str:
    """Equal for two trials whose answers would be graded alike."""
    graded_by = [suite.checks_key, case.key, case.expected, case.fields]
    return sha256(orjson.dumps(graded_by, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]


def to_grade_again(line: bytes) -> bytes:
    """An attempt's line of the log, with a `grading` that is no suite's, so that only its answer is taken over."""
    return line.replace(b'"grading":"', b'"grading":"former ', 1)


@dataclass(slots=True)
class Attempt:
    cell: int
    trial: int
    case: str
    answer: Answer | None = None
    events: list[dict[str, Any]] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    grading: str = ""
    checks: list[CheckResult] = field(default_factory=list)
    rulings: list[tuple[str, str | None]] = field(default_factory=list)
    """Each reply of a judge and why it ended, in order, so that the grade can be worked out again without it."""
    error: TrialError | None = None
    wire: list[WireChange] = field(default_factory=list)
    tools: dict[str, str | None] = field(default_factory=dict)
    """For each tool that it called live: None if some call worked, and otherwise what the first one said."""
    worked: dict[str, bool] = field(default_factory=dict)
    """True for a tool of which a call worked; false where all failed, and the mark rests on that."""
    reusable: bool = True
    origin: dict[str, Any] | None = None
    """For a reused answer: the `run` that got it, and when (`at`)."""

    @property
    def outcome(self) -> Outcome:
        if self.error or self.answer is None:
            return Outcome.ERROR
        return Outcome.PASSED if all(check.passed for check in self.checks) else Outcome.FAILED

    def note_result(self, tool: str, returned: ToolReturned) -> None:
        if returned.source != "live":
            return
        if returned.failed:
            # It stays reusable: to ask again only where a call failed would give just the worse trials another chance.
            self.tools.setdefault(tool, clipped(" ".join(returned.text.split()), _FAILURE_LENGTH))
        else:
            self.tools[tool] = None

    def entry(self) -> bytes:
        return encode(*self.parts())

    def parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The record, and the body."""
        record: dict[str, Any] = {
            "type": "attempt",
            "cell": self.cell,
            "trial": self.trial,
            "case": self.case,
            "at": round(time.time(), 3),
            "status": STATUS[self.outcome],
            "calls": self.calls,
        }
        body: dict[str, Any] = {"events": self.events}
        if self.answer is not None:
            record |= {"ended": self.answer.ended, "flags": self.answer.flags, "grading": self.grading}
            record["seconds"] = self.answer.seconds
            record["checks"] = [(check.metric, check.passed, check.score) for check in self.checks]
            if any(check.dimension for check in self.checks):
                record["dimensions"] = [check.dimension for check in self.checks]
            if self.answer.violation:
                record["violation"] = self.answer.violation.rule
            body |= {"output": self.answer.text, "reasons": [check.reason for check in self.checks]}
        if self.error:
            record["error"], body["error"] = self.error.kind, self.error.message
        if self.rulings:
            body["rulings"] = self.rulings
        if self.wire:
            body["wire"] = self.wire
        if self.tools:
            body["tools"] = self.tools
        if self.worked:
            record["worked"] = dict(sorted(self.worked.items()))
        if not self.reusable:
            record["reusable"] = False
        if self.origin:
            record["origin"] = self.origin
        return record, body

    def take_over(self, run: str, record: dict[str, Any], body: dict[str, Any], grading: str) -> bool:
        """Takes an earlier attempt's events; and if it was graded by `grading`, its answer and grade, and says so."""
        graded = "error" not in record and record["grading"] == grading
        self.events, self.wire, self.tools = body["events"], body.get("wire", []), body.get("tools", {})
        self.calls = [call | {"reused": True} for call in record["calls"] if graded or "judge" not in call]
        self.worked = record.get("worked", {})
        self.origin = record.get("origin") or {"run": run, "at": record["at"]}
        if graded:
            broken = Violation(record["violation"]) if "violation" in record else None
            ending = record["ended"], tuple(record["flags"])
            self.answer = Answer(body["output"], *ending, seconds=record["seconds"], violation=broken)
            self.grading, self.rulings = grading, body.get("rulings", [])
            marks = zip(record["checks"], body["reasons"], record.get("dimensions") or repeat(None), strict=False)
            self.checks = [CheckResult(name, passed, score, why, of) for (name, passed, score), why, of in marks]
        return graded
