"""Plays a test vector's replies to an adapter, and holds what it asked against what `reference` asks."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import orjson

from pact.evals.cases import Case
from pact.evals.check import CheckResult, quoted
from pact.harness.events import Answer, CallModel, TrialError
from pact.harness.replies import wire_call
from pact.harness.thread import result_text
from pact_adapters.conformance import GOLDEN
from pact_adapters.reference import chat_request
from pact_grid.protocol.plan import REFERENCE
from pact_grid.runlog.attempts import Attempt
from pact_grid.runlog.records import ModelCall
from pact_grid.runlog.unfinished import TrialProgress
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.port import TapPort
from pact_grid.tap.server import TapServer
from pact_grid.workers.adapter_pool import AdapterPool
from pact_grid.workers.effect_handler import CellContext, EffectHandler, started
from pact_grid.workers.journal import StepJournal
from pact_grid.workers.vector_faults import ChatRequestBody, added_instructions, answer_faults, request_faults

VECTOR = "vector"


@dataclass
class _ScriptedReplies:
    """A vector's replies. Each step takes the next when it begins, so branches get theirs whichever is faster."""

    replies: list[Any]
    taken: int = 0
    requests: dict[int, ChatRequestBody] = field(default_factory=dict)
    hang_at: int | None = None
    hanging: asyncio.Event = field(default_factory=asyncio.Event)
    killed: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self) -> int:
        self.taken += 1
        return self.taken - 1


class _PlaybackPort(TapPort):
    """A port that gives scripted replies, and calls no model. A reply's `seconds` are only written down."""

    price = None

    def __init__(self, server: TapServer, script: _ScriptedReplies, calls: list[ModelCall]) -> None:
        super().__init__(cast(ModelClient, None), server, calls, lambda: True)
        self._script, self._reserved = script, [script.take()]

    async def complete(self, request: ChatRequestBody) -> dict[str, Any]:
        script = self._script
        request = orjson.loads(orjson.dumps(self.prepare(request) if self.prepare else request))
        script.requests[number := self._reserved.pop() if self._reserved else script.take()] = request
        if number >= len(script.replies):
            raise TrialError("adapter", "it called the model again after the final answer")
        if number == script.hang_at:
            script.hanging.set()
            await script.killed.wait()
            raise TrialError("stopped", "it was killed")
        reply: dict[str, Any] = {"text": each} if isinstance(each := script.replies[number], str) else each
        if self.within is not None and reply.get("seconds", 0) > self.within:
            raise TrialError("time_budget", "the trial's time is up")
        used: dict[str, Any] = {"seconds": reply.get("seconds", 0), "input_tokens": 1, "output_tokens": 1}
        self.calls.append(ModelCall(model="", request=str(number), tries=0, cost_usd=0, **used))
        response = _response(reply, number + 1)
        return self.observe(response) if self.observe else response


def _response(reply: dict[str, Any], number: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.get("text")}
    if calls := reply.get("calls"):
        message["tool_calls"] = [wire_call(f"call_{number}_{n}", *call) for n, call in enumerate(calls)]
    choice = {"index": 0, "message": message, "finish_reason": reply.get("finish", "tool_calls" if calls else "stop")}
    return {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}


@dataclass(frozen=True)
class _Played:
    """One play of a vector, with the requests that were sent."""

    attempt: Attempt
    answer: Answer
    requests: list[ChatRequestBody]


class _VectorPlayer:
    """Plays one vector through one cell's adapter."""

    def __init__(self, context: CellContext, case: Case, server: TapServer) -> None:
        self._context, self._case, self._server = context, case, server
        self.vector: dict[str, Any] = case.fields[VECTOR]
        # A setting that is declared degraded is held against its own vector only.
        self.excused = set(context.cell.degraded) - {context.cell.variant}

    async def play(
        self, attempt: Attempt, script: _ScriptedReplies | None = None, earlier: TrialProgress | None = None
    ) -> _Played:
        script = script or _ScriptedReplies(self.vector["replies"])
        journal = StepJournal(attempt, earlier, None)
        handler = EffectHandler(
            self._context, self._case, attempt, journal, lambda _, c: _PlaybackPort(self._server, script, c)
        )
        answer = await handler.answer(started(self._case, 0))
        return _Played(attempt, answer, [script.requests[number] for number in sorted(script.requests)])

    async def killed_at(self, number: int, whole: _Played) -> list[str]:
        """What goes wrong if it is cancelled inside that call, and the rest runs from the events, as after a crash."""
        first, script = Attempt(0, 0, ""), _ScriptedReplies(self.vector["replies"], hang_at=number)
        playing, hanging = asyncio.create_task(self.play(first, script)), asyncio.create_task(script.hanging.wait())
        await asyncio.wait([playing, hanging], return_when=asyncio.FIRST_COMPLETED)
        for task in (playing, hanging):
            task.cancel()
        script.killed.set()
        await asyncio.gather(playing, hanging, return_exceptions=True)
        earlier = TrialProgress(orjson.loads(orjson.dumps(first.events)), first.calls)
        # A crash takes the adapter with it, and whatever that remembers of the conversation.
        adapters = AdapterPool(GOLDEN)
        anew = _VectorPlayer(replace(self._context, adapters=adapters), self._case, self._server)
        try:
            rest = await anew.play(Attempt(0, 0, ""), _ScriptedReplies(self.vector["replies"], taken=number), earlier)
        finally:
            await adapters.close()
        faults = list(request_faults(whole.requests[number:], rest.requests, (), self.excused))
        faults += answer_faults(whole.answer, rest.answer)
        return [f"killed in call {number + 1} and resumed, {fault}" for fault in faults]

    def trace_faults(self, played: _Played) -> Iterator[str]:
        """Where the requests that a trace rebuilds from the events are not those that were sent."""
        past = self._context.replayed(started(self._case, 0), played.attempt.events)
        steps = [step for step in past.steps if isinstance(step, CallModel)]
        made = {call.step: played.requests[int(call.request)] for call in played.attempt.calls}
        if len(played.attempt.calls) != len(steps) or made.keys() != {step.id for step in steps}:
            yield f"its {len(played.attempt.calls)} calls are not one for each of the trace's {len(steps)} steps"
            return
        shown = orjson.loads(orjson.dumps([chat_request(step.turn) for step in steps]))
        for fault in request_faults(shown, [made[step.id] for step in steps], (), self.excused):
            yield f"the trace is not what was sent: {fault}"


async def play_vector(context: CellContext, case: Case, attempt: Attempt, server: TapServer) -> Attempt:
    """Grades a vector by playing it through `reference`, and then through the cell's adapter."""
    cell, player = context.cell, _VectorPlayer(context, case, server)
    plain = replace(context, cell=cell.model_copy(update={"adapter": REFERENCE}))
    reference, own = await _VectorPlayer(plain, case, server).play(Attempt(0, 0, "")), await player.play(attempt)
    attempt.answer, vector, faults = own.answer, player.vector, []
    if (reference.answer.text, reference.answer.ended) != (case.expected, vector["ended"]):
        said = f"{quoted(reference.answer.text)} ({reference.answer.ended})"
        faults.append(f"`reference` answered {said}, and the vector says {quoted(case.expected)} ({vector['ended']})")
    if len(reference.requests) != len(vector["replies"]):
        faults.append(f"`reference` took {len(reference.requests)} of the vector's {len(vector['replies'])} replies")
    if vector["seconds"] not in (None, own.answer.seconds):
        faults.append(f"its time came to {own.answer.seconds:g} s, not {vector['seconds']:g}")
    refusals = (context.reducer.compiled.own_result(use.name, use.arguments) for use in reference.answer.tool_uses)
    own_errors = {result_text(each.text, True) for each in refusals if each and each.failed}
    faults += request_faults(reference.requests, own.requests, own_errors, player.excused)
    faults += answer_faults(reference.answer, own.answer)
    # An addition fails no vector, as L2 weighs it. Where the lattice declares one, its vector shows what is added.
    if cell.suite == "instructions" and "instructions" in cell.degraded:
        faults += added_instructions(reference.requests, own.requests)
    if vector["drill"] == "trace":
        faults += player.trace_faults(own)
    for number in range(len(own.requests)) if vector["drill"] == "kill" else ():
        faults += await player.killed_at(number, own)
    attempt.checks = [CheckResult("conformance", not faults, float(not faults), "; ".join(dict.fromkeys(faults)))]
    return attempt
