"""`pact trace`: one trial, step by step. Its requests are not in the log; replaying its events gives them again."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import orjson

from pact.errors import refusal
from pact.evals.cases import Case
from pact.harness import events
from pact.harness.adaptations import adapted
from pact.harness.drivers import Replay
from pact.harness.neighbours import answer_key
from pact.ir.strategy import Picking
from pact_adapters.reference import chat_request
from pact_grid.plan.matrix import Selection
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import Binding, CellKind
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.runlog.mark_rows import MarkRows
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.store.store import Store
from pact_grid.tap.emulation import lower

_INTEREST = ("failed", "error", "passed")
_OTHERS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class TraceStep:
    """What every step of a trial has: who took it, and when."""

    by: str
    """The path of the member that took it; empty for the agent itself."""
    node: str
    at: float
    """When it began, on the trial's clock."""
    seconds: float | None


@dataclass(frozen=True)
class ModelStep(TraceStep):
    """One turn of a model."""

    request: dict[str, Any]
    exact: bool
    """Whether its digest is that of what was sent. A framework or an app may have sent something else."""
    reply: dict[str, Any] | None
    calls: list[ModelCall]
    """With seconds, tokens and cost. Several where a framework or an app ran a loop of its own."""
    kind: str = "model"
    """Or `user`, for the model that plays the user."""


@dataclass(frozen=True)
class ToolStep(TraceStep):
    """One call of a tool, run of code, request for approval, or search by the embedder."""

    name: str
    arguments: dict[str, Any]
    result: str | None
    failed: bool
    source: str | None
    kind: str = "tool"
    """Or `code`, `approval` or `search`."""


@dataclass(frozen=True)
class Trace:
    """One trial, with its steps and its marks."""

    run: str
    agent: str
    variant: str
    model: str
    precision: str | None
    adapter: str
    suite: str
    case_id: str
    repeat: int
    status: str
    ended: float
    """In seconds since 1970."""
    input: str
    expected: str
    steps: list[ModelStep | ToolStep]
    output: str | None
    flags: list[str]
    checks: list[dict[str, Any]]
    judge_calls: list[ModelCall]
    error: str | None
    reused_from: str | None
    matching: dict[str, int]
    """How many trials fit the choice, by status."""
    other_cases: list[str]
    """The ids of a few more with this status."""
    confidences: Sequence[float | None] = ()
    """Of each stage of a cascade that was reached. The last one answered."""


def trace(
    store: Store,
    run: str | None = None,
    selection: Selection = Selection(),
    case: str | None = None,
    repeat: int | None = None,
    status: str | None = None,
) -> Trace:
    """Traces the first trial that failed, else erred, else passed. `case` is an id, its start, or input words."""
    past, counts = PastRun(store, run, selection), Counter[tuple[int, str]]()
    best: list[tuple[tuple[int, int, tuple[int, int]], PastTrial]] = []
    for trial in past.trials():
        fit = _fit(trial.case, case)
        if fit is not None and repeat in (None, trial.repeat) and status in (None, trial.status):
            counts[fit, trial.status] += 1
            best.append(((fit, _INTEREST.index(trial.status), trial.order), trial))
            best = sorted(best, key=lambda ranked: ranked[0])[: _OTHERS_NAMED + 1]
    if not best:
        fix = 'choose less narrowly; `pact sql "select case_id, status, input from trials"` lists them'
        raise refusal(f"run {past.run}", "it has no such trial", "no-trial", fix)
    rank, trial = best[0]
    record, body, cell = trial.record, trial.record.body, trial.cell
    bindings = {model: past.plan.bindings[cell.others.get(model or "", cell.binding)] for model in (None, *cell.others)}
    user = past.plan.bindings[cell.user] if cell.user else None
    others = (each.case.id for other, each in best if other[:2] == rank[:2] and each.case.id != trial.case.id)
    return Trace(
        run=past.run,
        **cell.model_dump(include=set(CELL_AXES)),
        case_id=trial.case.id,
        repeat=trial.repeat,
        status=trial.status,
        ended=record.at,
        input=trial.case.input,
        expected=trial.case.expected,
        steps=list(steps_of(trial.replayed(), record.calls, bindings, user)) if cell.kind != CellKind.GIVEN else [],
        output=body.output,
        flags=list(record.flags),
        checks=[
            {"id": name, "metric": c.metric, "passed": c.passed, "score": c.score, "reason": c.reason}
            for name, c in zip(MarkRows(past.plan.suites[cell.suite]).ids(record), record.check_results(), strict=False)
        ],
        judge_calls=record.calls_by(Role.JUDGE),
        error=body.error,
        reused_from=record.origin.run if record.origin else None,
        matching={name: counts[rank[0], name] for name in _INTEREST if counts[rank[0], name]},
        other_cases=list(dict.fromkeys(others)),
        confidences=list(record.confidences),
    )


def _fit(case: Case, wanted: str | None) -> int | None:
    """How closely `wanted` names the case, 0 being best. None if it does not."""
    if wanted is None:
        return 0
    ways = wanted == case.id, case.id.startswith(wanted), wanted.casefold() in case.input.casefold()
    return ways.index(True) if any(ways) else None


def steps_of(
    past: Replay, calls: Sequence[ModelCall], bindings: Mapping[str | None, Binding], user: Binding | None = None
) -> Iterator[ModelStep | ToolStep]:
    """A trial's steps, in the order in which they were asked for. `bindings` are by the model that a member names."""
    made: dict[int, list[ModelCall]] = {}
    for call in (call for call in calls if call.role in (Role.AGENT, Role.USER)):
        made.setdefault(call.step, []).append(call)
    for step in past.steps:
        event, own = past.events.get(step.id), made.get(step.id, [])
        where: dict[str, Any] = {"by": step.by, "node": step.node, "at": step.at, "seconds": event and event.seconds}
        match step, event:
            case events.CallModel(), _:
                reply = events.event_data(event) if isinstance(event, events.Replied) else None
                yield ModelStep(*_request(step, bindings[step.model], own), reply, own, **where)
            case events.CallUser(), _ if user:
                reply = {"text": event.text, "finish": "stop"} if isinstance(event, events.UserSaid) else None
                request = _request(events.CallModel(step.turn), user, own)
                yield ModelStep(*request, reply, own, "user", **where)
            case events.CallTool(), events.ToolReturned(text, failed, source):
                yield ToolStep(step.name, step.arguments, text, failed, source, **where)
            case events.CallTool(), _:
                yield ToolStep(step.name, step.arguments, None, True, None, **where)
            case events.Search(Picking()), events.Found() as found:
                near = zip(found.similarities, found.examples, strict=True)
                text = "\n".join(f"{cosine:.3f} {each['input']} → {answer_key(each)}" for cosine, each in near)
                yield ToolStep("examples", {"question": step.question}, text, False, "embedder", "search", **where)
            case events.Search(), events.Found(passages):
                text = "\n\n".join(events.Passage(*each).shown() for each in passages)
                yield ToolStep("documents", {"question": step.question}, text, False, "embedder", "search", **where)
            case events.AskApproval(), _:
                said = ("yes" if event.approved else "no") if isinstance(event, events.Decided) else None
                yield ToolStep(step.name, {"question": step.question}, said, False, None, "approval", **where)
            case events.RunCode(), events.CodeRan(text, failed, None):
                yield ToolStep("python", {"code": step.code}, text, failed, "sandbox", "code", **where)


def _request(step: events.CallModel, binding: Binding, calls: list[ModelCall]) -> tuple[dict[str, Any], bool]:
    """A request as the model saw it, with what the tap emulates written in, and whether it is the very one sent."""
    request = chat_request(step.turn)
    try:
        sent = {"messages": request["messages"]} if binding.remote else lower(request, binding, step.opaque)
    except events.TrialError:
        return request, False
    digest = sha256(orjson.dumps(sent, option=orjson.OPT_SORT_KEYS)).hexdigest()
    is_sent = bool(calls) and calls[0].request == digest
    return adapted(sent, calls[0].adapted if calls else (), [sent.get("temperature")])[0], is_sent
