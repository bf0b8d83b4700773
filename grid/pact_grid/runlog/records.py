"""The records of a run's log, `pact.log/v1`. No other module spells their keys.

A field's name is its key, and a field that has its default is left out. A record's `body` holds all of users' text. It
is written beside the record, which has only its digest, so that it can be withheld.

A reader passes over a type or a field that it does not know. A record of a known type and the wrong shape makes the log
damaged.
"""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from hashlib import sha256
from itertools import repeat
from typing import Any, Literal, Self, get_args

import msgspec
import orjson
from msgspec import Struct, field
from msgspec.structs import replace

from pact import __version__
from pact.evals.cases import CaseSet
from pact.evals.check import Cause, CheckResult
from pact.evals.mark_layout import without_names
from pact.ir.families import Quirk
from pact.verdicts.tally import Outcome
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.stops import INTERRUPTED, Stop, StopReason
from pact_grid.protocol.wire_change import WireChange
from pact_hardware.description import describe_host

FORMAT = "pact.log/v1"
PARTING = b',\t"body":'
"""What lies between a record and its body. JSON text cannot hold a bare tab."""

Number = int | float
"""Read as it was written: a 0 does not come back as 0.0."""
TrialStatus = Literal["passed", "failed", "error"]
STATUS: dict[Outcome, TrialStatus] = {Outcome.PASSED: "passed", Outcome.FAILED: "failed", Outcome.ERROR: "error"}
_OUTCOME = {status: outcome for outcome, status in STATUS.items()}
_CASE_BYTES_PER_RECORD = 2**20
_IN_PLAN_BODY: Sequence[str] = (
    "strategies",
    "suites",
    "toolsets",
    "references",
    "requests",
    "pools",
    "flags",
    "warnings",
)
"""The fields of a plan that hold users' text."""


class Role(StrEnum):
    """On whose behalf a model is called. All calls count against a budget; only the agent's in a cell's figures."""

    AGENT = "agent"
    JUDGE = "judge"
    USER = "user"
    EMBEDDER = "embedder"


class ModelCall(Struct, omit_defaults=True, gc=False):
    """One model call, with all its tries."""

    model: str
    request: str
    """The digest of what went upstream, before it was `adapted`. The reducer rebuilds the request from the events."""
    tries: int
    """Requests that reached the server."""
    seconds: Number
    """Of the last try, without any wait for a slot."""
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: Number | None
    _judge: bool = field(default=False, name="judge")
    _role: Role = field(default=Role.AGENT, name="role")
    load: int = 1
    """How many of this worker's requests to the model were in flight with it, itself included."""
    discarded_usd: Number = 0
    """What its earlier tries cost, whose replies were cut off by a cap that was sent only to reserve for them."""
    error: str | None = None
    served: str | None = None
    """For a hosted model: what the reply called it, or empty."""
    first_token: Number | None = None
    decoding: Number | None = None
    """For a streamed call: the seconds to its first token, and from there to its last."""
    shared: bool = False
    """Another adapter's trial sent the same request, and this one took its answer and its cost."""
    step: int = 0
    """The id of the step that made it."""
    reused: bool = False
    adapted: tuple[Quirk, ...] = ()
    """The quirks of its server that the request was respelled for."""
    logprob: Number | None = None
    """Where the request asks for log probabilities, and the server gives them: their sum over the reply."""
    fingerprint: str | None = None
    """For a hosted model: the reply's `system_fingerprint`, if it has one."""
    at: Number | None = None
    """When a reused call was made, if that was after its attempt's `origin`, as a later judge's is."""

    @classmethod
    def unsent(cls, model: str, request: str, role: Role) -> Self:
        """A call before its first try. A judge's is marked as every release has marked it."""
        is_judge = role is Role.JUDGE
        return cls(model, request, 0, 0, None, None, None, is_judge, Role.AGENT if is_judge else role)

    @property
    def role(self) -> Role:
        return Role.JUDGE if self._judge else self._role

    @property
    def tokens(self) -> int:
        """Read and written, as far as the server counted them."""
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def as_json(self) -> dict[str, Any]:
        """As `pact trace --json` shows it."""
        streamed = {} if self.first_token is None else {"decoding": self.decoding}
        return dict(msgspec.to_builtins(self)) | streamed


class CheckMark(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """One check's mark. Its reason may quote the answer, and so lies in the body."""

    metric: str
    passed: bool
    score: Number


class AnswerOrigin(Struct, gc=False):
    """The run that got a reused answer, and when."""

    run: str
    at: Number


class BodySummary(Struct):
    """What a verdict needs of an attempt's body that is withheld."""

    answer: int
    """Equal for equal answers within one log."""
    tools: dict[str, str | None] = {}


class OpenCall(Struct):
    """A tool call that was let go, is not idempotent, and has no result."""

    name: str
    arguments: Any


OpenCalls = dict[str, OpenCall]
"""By the id of each one's step."""


class AttemptBody(Struct, omit_defaults=True, frozen=True):
    """The text of an attempt. What a plug-in or a server gave is kept in whatever type it came."""

    events: list[dict[str, Any]]
    output: str | None = None
    reasons: Sequence[Any] = ()
    """For each mark."""
    error: str | None = None
    rulings: list[tuple[Any, Any]] = []
    """Each reply of a judge and why it ended, in order, so that the grade can be worked out again without it."""
    wire: list[WireChange] = []
    tools: dict[str, str | None] = {}
    """For each tool that it called live: None if some call worked, and otherwise what the first one said."""
    causes: Sequence[tuple[Cause, ...]] = ()
    """For each mark, if any has one."""
    picked_calls: int = 0
    """A checksum of its tool calls, where examples were picked and may have made them."""


class StepsBody(Struct, frozen=True):
    """A trial's new events, and all its calls whose outcome is unknown."""

    events: list[dict[str, Any]]
    begun: OpenCalls


class _Record(Struct, tag_field="type", omit_defaults=True, kw_only=True):
    """The base of all records. Each has a `body`, whose default is what it has where that is withheld."""

    digest: str = ""
    """The SHA-256 of the body's bytes. `encode` fills it in."""


class PlanRecord(_Record, tag="plan"):
    """The first record. The plan's fields are spread over it and its body; once read, `body` has them all."""

    format: str
    run: str
    at: Number
    body: Any = None

    def plan(self) -> Plan:
        return Plan.model_validate(self.body)


class CasesRecord(_Record, tag="cases"):
    """Some of a suite's cases, in their order."""

    suite: str
    body: Sequence[dict[str, Any]] = ()


class SampleRecord(_Record, tag="sample"):
    """Stands for a cell's cases in a log whose bodies are withheld: the fields of its `Sample`, in hex."""

    cell: int
    spare: str
    commonest: str
    body: Any = None


class AttemptRecord(_Record, tag="attempt"):
    """One attempt at a trial. The fields from `ended` to `violation` are there only if it has an answer."""

    cell: int
    trial: int
    case: str
    at: Number
    status: TrialStatus
    calls: list[ModelCall]
    ended: str | None = None
    flags: Sequence[str] = ()
    grading: str | None = None
    """The `grading_key` that its marks were given under, or empty if it got none."""
    seconds: Number | None = None
    checks: Sequence[CheckMark] = ()
    dimensions: Sequence[str | None] = ()
    """For each mark, if any has one."""
    fields: Sequence[str] = ()
    passed_over: Sequence[int] = ()
    """Likewise. `CheckResult` says what they are."""
    confidences: Sequence[Number | None] = ()
    """As in `Answer`: one for each stage that was reached, of which the last answered."""
    violation: str | None = None
    error: str | None = None
    """Its kind. The body has the message."""
    worked: dict[str, bool] = {}
    """True for a tool of which a call worked; false where all failed, and the mark rests on that."""
    reusable: bool = True
    origin: AnswerOrigin | None = None
    summary: BodySummary | None = None
    body: AttemptBody = AttemptBody([], error="(withheld)")

    @property
    def outcome(self) -> Outcome:
        return _OUTCOME[self.status]

    def calls_by(self, role: Role) -> list[ModelCall]:
        return [call for call in self.calls if call.role is role]

    def failed_checks(self) -> list[str]:
        return [mark.metric for mark in self.checks if not mark.passed]

    def check_results(self) -> list[CheckResult]:
        """Each mark with all that goes with it."""
        dimensions, causes = self.dimensions or repeat(None), self.body.causes or repeat(())
        further = dimensions, causes, self.fields or repeat(""), self.passed_over or repeat(0)
        marks = zip(self.checks, self.body.reasons, *further, strict=False)
        return [CheckResult(mark.metric, mark.passed, mark.score, *rest) for mark, *rest in marks]

    def feedback(self) -> str:
        """The marks' reasons, in one text."""
        return "; ".join(filter(None, self.body.reasons))


class StepsRecord(_Record, tag="steps"):
    """What is new in a trial that is under way, so that it can go on from there in another process."""

    cell: int
    trial: int
    first: int
    """How many events came before those in the body."""
    calls: list[ModelCall]
    body: StepsBody = StepsBody([], {})


class EngineRecord(_Record, tag="engine"):
    """An engine's start, with what it told of itself."""

    binding: str
    facts: dict[str, Any]
    body: Any = None


class MemoryRecord(_Record, tag="memory"):
    """A new peak of a cell's memory."""

    cell: int
    rss_bytes: int
    gpu_bytes: int | None
    origin: str | None = None
    """The run that measured it, if that is another."""
    body: Any = None


class MeasuredRecord(_Record, tag="measured"):
    """What `pact measure` saw of a cell from outside, as `pact.measurement/v1`."""

    cell: int
    measurement: dict[str, Any]
    body: Any = None


ProbeFinding = Literal["same", "changed", "expired", "unknown"]


class ProbeRecord(_Record, tag="probe"):
    """What came of asking a hosted server which model it serves, before its earlier replies were reused."""

    model: str
    found: ProbeFinding
    calls: list[ModelCall]
    body: Any = None


class ListedWeights(Struct, frozen=True):
    """A digest of what a server's list of models says of one model's weights."""

    digest: str
    is_exact: bool
    """Whether the list has a digest of the weights themselves, and not only their path or size."""


class ListingRecord(_Record, tag="listing"):
    """The weights that a hosted model had as a command began, or when the replies that it reuses were given."""

    model: str
    weights: ListedWeights
    body: Any = None


class StartRecord(_Record, tag="start"):
    """A command began to work on the run."""

    at: Number
    host: dict[str, Any] | None = None
    body: str = ""


class StopRecord(_Record, tag="stop"):
    """A command ended. If it stopped short, the body says why."""

    at: Number
    reason: StopReason | None = None
    body: str = ""

    @property
    def stop(self) -> Stop | None:
        """None if it did not stop short. Of a log that has no reasons, only an interrupt is still told apart."""
        if self.reason:
            return Stop(self.reason, self.body)
        if self.body == INTERRUPTED.text:
            return INTERRUPTED
        return Stop(StopReason.FAILURE, self.body) if self.body else None


class LostRecord(_Record, tag="lost"):
    """A worker or an engine died. The body says how."""

    at: Number
    body: str = ""


class UnknownRecord(_Record):
    """JSON that is none of the above: of a kind that a later release writes, or else malformed."""

    format: Any
    fault: str | None
    """What is malformed. None for a later kind, which readers pass over."""
    body: Any = None


_Known = (
    PlanRecord
    | CasesRecord
    | SampleRecord
    | AttemptRecord
    | StepsRecord
    | EngineRecord
    | MemoryRecord
    | MeasuredRecord
    | ProbeRecord
    | ListingRecord
    | StartRecord
    | StopRecord
    | LostRecord
)
LogRecord = _Known | UnknownRecord
_TAGS = [kind.__struct_config__.tag for kind in get_args(_Known)]
_BODIES = {
    kind: (msgspec.json.Decoder(each.type), each.default)
    for kind in get_args(_Known)
    for each in msgspec.structs.fields(kind)
    if each.name == "body"
}
_read = msgspec.json.Decoder(_Known).decode
# msgspec refuses the subclasses of `str` and `int` that a framework may hand over, and orjson takes them.
_write = msgspec.json.Encoder(enc_hook=lambda value: msgspec.Raw(orjson.dumps(value))).encode


def encode(record: LogRecord) -> bytes:
    """The record as an entry, ready to be chained. Workers do this, so that the one writer only hashes and appends."""
    content = _write(record.body)
    return _write(replace(record, body=msgspec.UNSET, digest=sha256(content).hexdigest())) + PARTING + content


def decode(entry: bytes, withheld: bool = False) -> LogRecord:
    """The reverse of `encode`. Raises ValueError where it is no JSON, or the body is not the one that was recorded."""
    head, _, content = entry.partition(PARTING)
    record: LogRecord
    try:
        record = _read(head)
        bodies, if_withheld = _BODIES[type(record)]
        record.body = if_withheld if content == b"null" else bodies.decode(content)
        if type(record) is PlanRecord:
            record.body = orjson.loads(head) | msgspec.convert(record.body or {}, dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        record = _unknown(head, content, str(error))
    if not (content == b"null" if withheld else sha256(content).hexdigest() == record.digest):
        raise ValueError("the body does not match its digest")
    return record


def _unknown(head: bytes, content: bytes, fault: str) -> UnknownRecord:
    data, body = orjson.loads(head), orjson.loads(content)
    if not isinstance(data, dict):
        raise ValueError("the record is no object")
    is_later_kind = isinstance(data.get("type"), str) and data["type"] not in _TAGS
    return UnknownRecord(data.get("format"), None if is_later_kind else fault, body, digest=data.get("digest", ""))


def now() -> float:
    """The time, as records hold it."""
    return round(time.time(), 3)


def start_entry() -> bytes:
    return encode(StartRecord(now(), describe_host()))


def stop_entry(stop: Stop | None) -> bytes:
    return encode(StopRecord(now(), stop.reason, stop.text) if stop else StopRecord(now()))


def opening_entries(run: str, plan: Plan, cases: Mapping[str, CaseSet]) -> Iterator[bytes]:
    """The plan and the cases: all that a run needs to be resumed or audited without its workspace."""
    data = plan.model_dump(mode="json", exclude_defaults=True)
    body = {name: data.pop(name) for name in _IN_PLAN_BODY if name in data}
    # Verdicts can be worked out from the records alone.
    data["strategies"] = {}
    data["suites"] = {
        name: {key: value for key, value in suite.items() if key != "caveat"}
        | {"checks": [use.metric for use in plan.suites[name].checks], "judge_settings": {}}
        | {"marks": without_names(plan.suites[name].marks)}
        for name, suite in body["suites"].items()
    }
    # So that nobody can confirm a guess at a whole log from its digest.
    body["salt"] = secrets.token_hex(16)
    header = {"type": "plan", "format": FORMAT, "pact": __version__, "run": run, "at": time.time()}
    yield _encode_json(header | data, body)
    for suite in plan.suites:
        chunk, size = [], 0
        for number, line in enumerate(cases[suite].as_written(), 1):
            chunk.append(orjson.Fragment(line))
            if (size := size + len(line)) >= _CASE_BYTES_PER_RECORD or number == cases[suite].total:
                yield _encode_json({"type": "cases", "suite": suite}, chunk)
                chunk, size = [], 0


def _encode_json(record: dict[str, Any], body: Any = None) -> bytes:
    content = orjson.dumps(body)
    return orjson.dumps(record | {"digest": sha256(content).hexdigest()}) + PARTING + content


def to_grade_again(line: bytes) -> bytes:
    """An attempt's line of the log, with a `grading` that is no suite's, so that only its answer is taken over."""
    return line.replace(b'"grading":"', b'"grading":"former ', 1)


_DIGESTS = {"digest", "case", "grading", "request", "key", "strategy", "toolset"}
_DIGESTS |= {"workspace_digest", "checks_digest", "checks_key", "cases_digest"}


def without_body(entry: bytes, summary: BodySummary | None = None) -> bytes:
    """The entry with no body, and no digest that could confirm a guess at one. An attempt's takes its `summary`.

    It edits the JSON as it was written, so that every release makes the same bytes of the same entry.
    """
    record = orjson.loads(entry.partition(PARTING)[0])
    if record["type"] == "plan":
        suites = {name: _blanked(suite) for name, suite in record["suites"].items()}
        record = _blanked(record) | {"cells": [*map(_blanked, record["cells"])], "suites": suites}
    elif record["type"] == "attempt":
        calls = [*map(_blanked, record["calls"])]
        record = _blanked(record) | {"at": 0, "calls": calls, "summary": msgspec.to_builtins(summary)}
    return _encode_json(record)


def _blanked(data: dict[str, Any]) -> dict[str, Any]:
    return {name: "" if name in _DIGESTS else value for name, value in data.items()}
