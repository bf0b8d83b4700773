"""One attempt at a trial, as a worker builds it up for the log."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from operator import attrgetter
from typing import Any, cast
from zlib import crc32

import orjson
from msgspec.structs import replace

from pact.evals.cases import Case
from pact.evals.check import CheckResult
from pact.harness.events import Answer, Ending, ToolReturned, TrialError, Violation
from pact.ir.model import Cost
from pact.verdicts.tally import Outcome
from pact_grid.protocol.plan import SuitePlan
from pact_grid.protocol.text import clipped
from pact_grid.protocol.wire_change import WireChange
from pact_grid.runlog.records import (
    STATUS,
    AnswerOrigin,
    AttemptBody,
    AttemptRecord,
    CheckMark,
    ModelCall,
    Role,
    encode,
    now,
)

_FAILURE_LENGTH = 200


def grading_key(suite: SuitePlan, case: Case) -> str:
    """A digest that is equal for two trials whose answers would be graded alike."""
    graded_by = [suite.checks_key, case.key, case.expected, case.fields]
    return sha256(orjson.dumps(graded_by, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]


def picked_calls(answer: Answer, events: Sequence[Mapping[str, Any]]) -> int:
    """A checksum of an answer's tool calls if examples were picked for it, whose own calls are in no event."""
    if not (answer.tool_uses and any(event.get("examples") for event in events)):
        return 0
    return crc32(json.dumps([(use.name, use.arguments) for use in answer.tool_uses], sort_keys=True).encode())


@dataclass(slots=True)
class Attempt:
    """An attempt that is under way. `AttemptRecord` and `AttemptBody` say what its fields mean."""

    cell: int
    trial: int
    case: str
    answer: Answer | None = None
    events: list[dict[str, Any]] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    grading: str = ""
    checks: list[CheckResult] = field(default_factory=list)
    rulings: list[tuple[str, str | None]] = field(default_factory=list)
    error: TrialError | None = None
    wire: list[WireChange] = field(default_factory=list)
    tools: dict[str, str | None] = field(default_factory=dict)
    worked: dict[str, bool] = field(default_factory=dict)
    picked_calls: int = 0
    reusable: bool = True
    origin: AnswerOrigin | None = None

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
        return encode(self.record())

    def record(self) -> AttemptRecord:
        record = AttemptRecord(self.cell, self.trial, self.case, now(), STATUS[self.outcome], self.calls)
        record.reusable, record.origin = self.reusable, self.origin
        if self.worked:
            record.worked = dict(sorted(self.worked.items()))
        output = message = None
        reasons: Sequence[str] = ()
        if answer := self.answer:
            record.ended, record.flags, record.seconds = answer.ended, list(answer.flags), answer.seconds
            record.grading = self.grading
            self.picked_calls = self.picked_calls or picked_calls(answer, self.events)
            if answer.confidences:
                record.confidences = list(answer.confidences)
            record.checks = [CheckMark(check.metric, check.passed, check.score) for check in self.checks]
            record.dimensions = self._if_any_has("dimension")
            record.fields = self._if_any_has("fields")
            record.passed_over = self._if_any_has("passed_over")
            record.violation = answer.violation.rule if answer.violation else None
            output, reasons = answer.text, [check.reason for check in self.checks]
        if self.error:
            record.error, message = self.error.kind, self.error.message
        of_calls = self.wire, self.tools, self._if_any_has("causes"), self.picked_calls
        record.body = AttemptBody(self.events, output, reasons, message, self.rulings, *of_calls)
        return record

    def _if_any_has(self, name: str) -> Sequence[Any]:
        """That field of every check's result, or nothing if it is empty in all."""
        values = list(map(attrgetter(name), self.checks))
        return values if any(values) else ()

    def take_over(self, run: str, earlier: AttemptRecord, grading: str, prices: Mapping[str, Cost | None]) -> bool:
        """Takes an earlier attempt's events; and if it was graded by `grading`, its answer and grade, and says so."""
        body, graded = earlier.body, earlier.error is None and earlier.grading == grading
        self.events, self.wire, self.tools, self.worked = body.events, body.wire, body.tools, earlier.worked
        at = earlier.at if earlier.origin else None
        kept = (call for call in earlier.calls if graded or call.role is not Role.JUDGE)
        self.calls = [replace(call, reused=True, at=call.at if call.reused else at) for call in kept]
        for call in self.calls:
            if call.role is Role.AGENT and call.model in prices:
                call.cost_usd = _cost_at(prices[call.model], call)
        self.origin = earlier.origin or AnswerOrigin(run, earlier.at)
        if graded:
            broken = None if earlier.violation is None else Violation(earlier.violation)
            ending = cast(Ending, earlier.ended), tuple(earlier.flags)
            seconds, sure = earlier.seconds or 0, tuple(earlier.confidences)
            self.answer = Answer(body.output or "", *ending, seconds=seconds, violation=broken, confidences=sure)
            self.grading, self.rulings, self.checks = grading, body.rulings, earlier.check_results()
            self.picked_calls = body.picked_calls
        return graded


def _cost_at(price: Cost | None, call: ModelCall) -> float | None:
    """What an earlier call costs at today's price.

    The log does not say how much of a prompt was cached, so a recorded cost stands where the cache could explain it.
    """
    if price is None:
        return None
    if call.input_tokens is None:
        return None if call.cost_usd else call.cost_usd
    read, written = call.input_tokens, call.output_tokens or 0
    costs = price.of(read, written), price.of(read, written, cached=read), price.of(read, written, stored=read)
    return call.cost_usd if call.cost_usd is not None and min(costs) <= call.cost_usd <= max(costs) else costs[0]
