"""Runs an app that has steps: each call of a bound step is answered by that step's agent, through the harness."""

import asyncio
import json
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from pact.evals.cases import Case
from pact.evals.check import Check
from pact.evals.grading import grade
from pact.evals.steps_check import CALLS, ServedCall, StepsAgree, with_captured
from pact.harness.events import Answer, CallModel, Delegated, Refused, Replied, Reply, TrialError
from pact.harness.reducer import Reducer
from pact.harness.replies import arguments_in, wire_call
from pact.steps.effects import effects_of
from pact.steps.linking import LinkedCall
from pact.steps.matching import Match, find_step
from pact.steps.printed import Rewording
from pact.steps.requests import CapturedCall, RequestTracker, call_key, hidden_values, with_replaced, with_unclaimed
from pact_adapters.reference import reply_in
from pact_grid.protocol.plan import REFERENCE, Plan
from pact_grid.runlog.attempts import Attempt
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.tap.port import TapPort
from pact_grid.workers.adapter_pool import with_defaults
from pact_grid.workers.app_replay import ReplayedAnswers
from pact_grid.workers.effect_handler import CellContext, EffectHandler
from pact_grid.workers.isolated_checks import IsolatedChecks
from pact_grid.workers.journal import StepJournal

Json = dict[str, Any]
Serve = Callable[[Json], Awaitable[Json | None]]
"""Gives a chat request's completion, or None where no binding is for it. Raises `TrialError`."""

program_in_use: ContextVar[Callable[[Serve], Awaitable[None]] | None] = ContextVar("program_in_use", default=None)
"""Set by `pact exec`, which runs the program itself. The trial then only serves its calls, until this returns."""

_FINISHES = {"cut-off": "length", "filtered": "content_filter"}
ENDS_THE_RUN = ("stopped", "down")
"""The kinds of `TrialError` after which no further call of the program can be served."""


@dataclass
class _Exchange:
    """One call that the program made of a step."""

    request: int | None
    key: str
    call: ServedCall
    goes_on: bool
    calls: list[ModelCall]
    hidden: dict[str, str]
    """What the placeholders in the captured call stand for."""
    fault: Refused | TrialError | None
    """Why the step's binding gave no answer. The program then got another, so that it could go on."""

    def as_captured(self) -> CapturedCall:
        return CapturedCall(self.call.step, self.key, "", self.call.answer, self.call.tool_calls)

    def linked(self) -> LinkedCall:
        return LinkedCall(
            self.call.step, [self.call.input, *self.call.variables.values()], self.call.answer, self.goes_on
        )


@dataclass
class _ProgramRun:
    """One run of the program, and the captured requests that it should go through."""

    scored: Sequence[str]
    """For each request the key of its case, or nothing where no trial waits for it."""
    requests: Sequence[Sequence[Json]]
    """The `calls` of each."""
    exchanges: list[_Exchange] = field(default_factory=list)
    hidden: defaultdict[int | None, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """For each request, what its placeholders stand for."""

    def __post_init__(self) -> None:
        self.tracker = RequestTracker([[*map(CapturedCall.of, calls)] for calls in self.requests])

    def captured(self, request: int) -> list[Json]:
        """A request's captured calls, as the program would get them."""
        return list(with_replaced(self.requests[request], self.hidden[request]))


class SteppedApp:
    """What the trials of one cell share: the steps' contexts, and a batch program's one run for each repeat."""

    def __init__(
        self, context: CellContext, plan: Plan, checks: Callable[[], Sequence[Check]], isolated: IsolatedChecks
    ) -> None:
        self._checks, self._isolated = checks, isolated
        strategy = context.reducer.compiled.strategy
        assert strategy.app
        self.app, self.bindings = strategy.app, plan.bindings
        self.templates = {each.name: each.step for each in strategy.members if each.step}
        self.models = {each.name: each.model for each in strategy.members}
        self.batch = plan.requests.get(context.cell.suite, ())
        self.runs: dict[int, asyncio.Future[Mapping[str, list[_Exchange]]]] = {}
        self.contexts: dict[str, CellContext] = {}
        """Of the bound steps."""
        cell = context.cell.model_copy(update={"adapter": REFERENCE})
        for member in (each for each in strategy.members if self.app.steps[each.name].is_bound):
            below = f"{member.name}/"
            tools = {key.removeprefix(below): tool for key, tool in context.tools.items() if key.startswith(below)}
            self.contexts[member.name] = replace(context, cell=cell, reducer=Reducer(member), tools=tools)

    async def may_agree(self, captured: Sequence[Json], served: Sequence[ServedCall]) -> bool:
        """Whether a request passes `steps_agree` if the program prints the same. If not, that need not be found out."""
        checks = [check for check in self._checks() if isinstance(check, StepsAgree)]
        said = tuple(message for call in served for message in call._replace(effect="").messages())
        case, answer = Case("", "", "", "", "", {CALLS: captured}), Answer("", conversation=said)
        with suppress(TrialError):  # The request's own trial meets the same fault.
            results = await grade(checks, case, answer, isolated=self._isolated.result)
            return bool(results) and all(result.passed for result in results)
        return False


@dataclass(slots=True, kw_only=True)
class StepsHandler(EffectHandler):
    """An `EffectHandler` whose one model turn is a run of the program."""

    app: SteppedApp
    _run: _ProgramRun = field(init=False)
    _replayed: ReplayedAnswers | None = field(default=None, init=False)

    async def _model(self, step: CallModel) -> Replied | Refused:
        if lend := program_in_use.get():
            await lend(self._serve)
            return Replied(Reply(""), id=step.id)
        if self.app.app.batch:
            exchanges = await self._own_in_batch(step)
            result: Replied | Refused = Replied(Reply(_redacted(exchanges)[-1].answer, calls_seen=False), id=step.id)
        else:
            self._run = _ProgramRun([self.case.key], [self.case.fields.get(CALLS, ())])
            try:
                result = await EffectHandler._model(self, step)
            finally:
                exchanges = self._run.exchanges
                self._note(step, [call for each in exchanges for call in each.calls])
            if isinstance(result, Replied) and CALLS in self.case.fields:
                await self._compare_output(step, result.reply.text, {0: exchanges})
        for fault in (each.fault for each in exchanges if each.fault):
            if isinstance(fault, TrialError):
                raise fault
            return replace(fault, id=step.id)
        if isinstance(result, Refused):
            return result
        seconds = round(result.seconds + sum(call.seconds for each in exchanges for call in each.calls), 6)
        served = _redacted(exchanges) if CALLS in self.case.fields else []
        said = tuple(message for call in served for message in call.messages())
        inner = (result.reply.delegated or Delegated((), ()))._replace(messages=said)
        return replace(result, reply=replace(result.reply, delegated=inner), seconds=seconds)

    async def _own_in_batch(self, step: CallModel) -> list[_Exchange]:
        """The calls of this trial's request. The first trial to come runs the program, and the others wait."""
        runs, repeat = self.app.runs, self.attempt.trial % self.context.suite.repeats
        if repeat not in runs:
            runs[repeat] = asyncio.ensure_future(self._run_batch(step))
            by_case = await runs[repeat]
        else:
            by_case = await asyncio.shield(runs[repeat])
        if not (exchanges := by_case.get(self.case.key)):
            cause = "the app did not make this request's first call"
            raise TrialError("app", f"{cause}; if its inputs or prompts have changed, run `pact capture` again")
        self._note(step, [call for each in exchanges for call in each.calls])
        return exchanges

    async def _run_batch(self, step: CallModel) -> dict[str, list[_Exchange]]:
        requests = [orjson.loads(calls) for _, calls in self.app.batch]
        run = self._run = _ProgramRun([key for key, _ in self.app.batch], requests)
        by_case: dict[str, list[_Exchange]] = {}
        try:
            if isinstance(result := await EffectHandler._model(self, step), Refused):
                raise TrialError("app", f"a request of the app's was refused: {result.cause}")
            numbers = with_unclaimed([each.request for each in run.exchanges], map(_Exchange.linked, run.exchanges))
            linked = defaultdict[str, list[_Exchange]](list)
            for number, exchange in zip(numbers, run.exchanges, strict=True):
                linked["" if number is None else run.scored[number]].append(exchange)
            scored = {number: linked[key] for number, key in enumerate(run.scored) if key and key in linked}
            await self._compare_output(step, result.reply.text, scored)
            by_case = linked
            return by_case
        finally:
            # What was spent on no trial's request is on the account of this one.
            spare = by_case.get("", ()) if by_case else run.exchanges
            self._note(step, [call for each in spare for call in each.calls if call.tries])

    async def _compare_output(self, step: CallModel, output: str, scored: Mapping[int, Sequence[_Exchange]]) -> None:
        """Notes on the calls of these requests what their new answers do to the program's `output`."""
        run, rewordings, failed = self._run, dict[int, dict[int, Rewording]](), list[int]()
        for number, own in scored.items():
            calls = [each.call for each in own]
            pairs = with_captured(calls, run.captured(number), self.app.templates)
            answers = {id(now): Rewording(before.get("answer", ""), now.answer) for before, now in pairs}
            new = {call: each for call, each in answers.items() if each.before != each.now}
            if not await self.app.may_agree(run.requests[number], _redacted(own)):
                failed.append(number)
            elif new:
                rewordings[number] = new
            else:
                for each in own:
                    each.call = each.call._replace(effect="")
        if not rewordings:
            return
        taken = {id(each) for number in rewordings for each in scored[number]}
        others = [each.as_captured() for each in run.exchanges if each.request is None and id(each) not in taken]

        async def replay(chosen: Collection[int]) -> str:
            requests = [
                [each.as_captured() for each in scored[number]]
                if number in chosen
                else [*map(CapturedCall.of, run.captured(number))]
                for number in range(len(run.requests))
            ]
            return await self._replay(step, ReplayedAnswers(requests, others), rewordings)

        reworded = {number: [*own.values()] for number, own in rewordings.items()}
        changes, excerpts = await effects_of(reworded, output, failed, replay)
        placeholders = {value: name for own in run.hidden.values() for name, value in own.items()} if changes else {}
        for number, own_rewordings in rewordings.items():
            effect = with_replaced(changes.get(number, ""), placeholders)
            for each in scored[number]:
                rewording = own_rewordings.get(id(each.call))
                each.call = each.call._replace(effect=effect, excerpts=excerpts.get(rewording, ()) if rewording else ())

    async def _replay(self, step: CallModel, answers: ReplayedAnswers, compared: Collection[int]) -> str:
        """What the program prints when it is given these answers."""
        self._replayed, context = answers, "when the app was run again, to compare what it prints"
        try:
            result = await EffectHandler._model(self, step)
        except TrialError as error:
            raise TrialError(error.kind, f"{context}: {error}") if error.kind == "app" else error from None
        finally:
            self._replayed = None
        assert isinstance(result, Replied)
        if not all(map(answers.was_asked, compared)):
            raise TrialError("app", f"{context}, it left out a request; switch off what it keeps between runs")
        return result.reply.text

    def _port(self, binding: str, calls: list[ModelCall], role: Role = Role.AGENT) -> TapPort:
        # What a further run of the program spends is a cost of grading.
        port = EffectHandler._port(self, binding, calls, Role.JUDGE if self._replayed else role)
        port.divert = (self._in_replay if self._replayed else self._in_eval) if role is Role.AGENT else None
        return port

    async def _in_replay(self, request: Json) -> Json | None:
        found = find_step(self.app.templates, request)
        call = self._replayed.answer(found[0], call_key(*found)) if found and self._replayed else None
        return _completion(call.answer, call.tool_calls, (), ()) if call else None

    async def _serve(self, request: Json) -> Json | None:
        """In real use. An app without steps is bound as a whole."""
        if not self.app.templates:
            return await self._as_sent(None, with_defaults(request, self.context.reducer.compiled.settings), [])
        if (found := find_step(self.app.templates, request)) is None or found[0] not in self.app.contexts:
            return None
        answer = await self._by_agent(*found, calls := list[ModelCall]())
        if refused := _refusal(found[0], answer):
            raise TrialError(refused.reason, refused.cause)
        return _completion(answer.text, _open_calls(answer), calls, answer.flags)

    async def _in_eval(self, request: Json) -> Json | None:
        """What was captured is not asked for again: not for a step that stays, nor for a request that is not scored."""
        if (found := find_step(self.app.templates, request)) is None:
            return None
        (name, match), run, calls = found, self._run, list[ModelCall]()
        number, captured = run.tracker.claim(key := call_key(name, match))
        is_scored = not self.app.app.batch or (bool(run.scored[number]) if number is not None else not captured)
        hidden = hidden_values(captured, match) if captured else {}
        run.hidden[number].update(hidden)
        response: Json | None = None
        fault: Refused | TrialError | None = None
        try:
            if is_scored and name in self.app.contexts:
                answer = await self._by_agent(name, match, calls)
                if not (fault := _refusal(name, answer)):
                    response = _completion(answer.text, _open_calls(answer), calls, answer.flags)
            elif is_scored and not (captured and captured.key == key and self._stands_for(name, captured, calls)):
                response = await self._as_sent(name, request, calls)
        except TrialError as error:
            self.attempt.calls += calls if (is_last := error.kind in ENDS_THE_RUN or not captured) else ()
            if is_last:
                raise
            fault = error
        if response is None and captured:
            text, made = with_replaced([captured.answer, captured.tool_calls], run.hidden[number])
            response = _completion(text, made, calls, ())
        elif response is None:
            response = await self._as_sent(None, request, calls)
        reply = reply_in(response)
        made = [{"name": each.name, "arguments": arguments_in(each.arguments)} for each in reply.tool_calls]
        call = ServedCall(name, match.input, match.variables, reply.text, made)
        run.exchanges.append(_Exchange(number, key, call, bool(match.turns), calls, hidden, fault))
        return response

    def _stands_for(self, name: str, captured: CapturedCall, calls: list[ModelCall]) -> bool:
        """Whether a captured call is one of the step's model. If so, it counts in the cell's cost, and is not spent."""
        binding = self.app.bindings[self._binding(name)]
        if captured.model != binding.model or self.context.cell.slo.is_timed:
            return False
        read, written = captured.tokens or (None, None)
        cost = binding.cost.of(*captured.tokens) if binding.cost and captured.tokens else None
        calls.append(ModelCall(binding.model, captured.key, 0, 0, read, written, cost, shared=True))
        return True

    def _binding(self, name: str | None) -> str:
        cell, model = self.context.cell, self.app.models.get(name or "")
        return cell.others[model] if model else cell.binding

    async def _as_sent(self, name: str | None, request: Json, calls: list[ModelCall]) -> Json:
        port = EffectHandler._port(self, self._binding(name), calls)
        port.settings_place = "the app's request"
        return await port.complete({field: value for field, value in request.items() if field != "model"})

    async def _by_agent(self, name: str, match: Match, calls: list[ModelCall]) -> Answer:
        attempt, case = Attempt(0, 0, "", calls=calls), Case("", "", match.input)
        journal = StepJournal(attempt, None, None)
        handler = EffectHandler(self.app.contexts[name], case, attempt, journal, self.port, self.session, self.embedder)
        return await handler.answer(replace(match.started(), repeat=self.attempt.trial % self.context.suite.repeats))


def _redacted(exchanges: Sequence[_Exchange]) -> list[ServedCall]:
    """A request's calls with the placeholders of the captured ones, to be compared with those and logged."""
    placeholders = {value: name for each in exchanges for name, value in each.hidden.items()}
    return [ServedCall(each.call.step, *with_replaced(each.call[1:], placeholders)) for each in exchanges]


def _open_calls(answer: Answer) -> list[Json]:
    """Those that the agent has not run, which are the program's to run."""
    return [{"name": use.name, "arguments": use.arguments} for use in answer.tool_uses if use.result is None]


def _refusal(step: str, answer: Answer) -> Refused | None:
    if answer.ended != "answered":
        return Refused(answer.ended, " ".join(filter(None, (f"in the step `{step}`", answer.refusal))))
    if any(call["arguments"] is None for call in _open_calls(answer)):
        return Refused("invalid_output", f"in the step `{step}`, a tool call's arguments are no JSON")
    return None


def _completion(
    text: str, tool_calls: Sequence[Mapping[str, Any]], calls: Sequence[ModelCall], flags: Sequence[str]
) -> Json:
    message: Json = {"role": "assistant", "content": text if text or not tool_calls else None}
    if tool_calls:
        message["tool_calls"] = [
            wire_call(f"call_{secrets.token_hex(12)}", each["name"], json.dumps(each["arguments"]))
            for each in tool_calls
        ]
    finish = next(filter(None, map(_FINISHES.get, flags)), "tool_calls" if tool_calls else "stop")
    own = [call for call in calls if call.role is Role.AGENT]
    read, written = sum(call.input_tokens or 0 for call in own), sum(call.output_tokens or 0 for call in own)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
