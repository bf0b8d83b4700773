"""Carries out the steps that one trial's reducer asks for."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from msgspec import structs

from pact.evals.cases import (
    APPROVALS,
    CASE_TOOLS,
    EARLIER_EVENTS,
    FIRST_STATE,
    GIVEN_OUTPUT,
    MEDIA,
    TURNS,
    USER_SCRIPT,
    VARIABLES,
    Case,
    only_question,
)
from pact.evals.check import quoted
from pact.evals.overlap import is_near_copy
from pact.harness.drivers import Replay, replay, run_live
from pact.harness.events import (
    Answer,
    AskApproval,
    CallModel,
    CallTool,
    CallUser,
    Cancelled,
    Decided,
    Found,
    ReadState,
    Refused,
    Replied,
    Reply,
    Request,
    Result,
    RunCode,
    Search,
    Started,
    StateRead,
    ToolReturned,
    TrialError,
    UserSaid,
    event_from,
)
from pact.harness.reducer import Reducer
from pact.harness.states import changes_between
from pact.harness.user_script import script_fault
from pact.ir.model import Cost
from pact.ir.strategy import below
from pact.ir.tool import Tool
from pact.steps.baseline import captured_reply
from pact_adapters.reference import chat_request, reply_in
from pact_grid.protocol.plan import BoundTool, Cell, CellKind, SuitePlan
from pact_grid.runlog.attempts import Attempt
from pact_grid.runlog.records import ModelCall, OpenCall, Role
from pact_grid.tap.embedder import EmbedderPort
from pact_grid.tap.port import TapPort
from pact_grid.tap.upstream import CaseRefused
from pact_grid.tools.sandbox import CodeSandbox
from pact_grid.tools.session import ToolSession
from pact_grid.tools.state import TrialState
from pact_grid.tools.toolbox import Toolbox, bound_tool, known_result
from pact_grid.workers.adapter_pool import AdapterPool
from pact_grid.workers.journal import StepJournal
from pact_grid.workers.missing_results import MadeCall, made_calls
from pact_grid.workers.side_effects import SideEffects
from pact_grid.workers.vector_search import VectorSearch


def started(case: Case, repeat: int) -> Started:
    fields = case.fields
    turns, media, tools = (tuple(fields.get(part, ())) for part in (TURNS, MEDIA, CASE_TOOLS))
    script, state = fields.get(USER_SCRIPT, ""), fields.get(FIRST_STATE)
    return Started(case.input, repeat, turns, media, fields.get(VARIABLES), tools, script, state)


@dataclass(frozen=True, slots=True)
class CellContext:
    """What all the trials of a cell are run with."""

    cell: Cell
    suite: SuitePlan
    reducer: Reducer
    tools: Mapping[str, BoundTool]
    attended: bool
    adapters: AdapterPool
    toolbox: Toolbox
    sandbox: CodeSandbox
    state: TrialState
    search: VectorSearch = field(default_factory=VectorSearch)

    def replayed(self, start: Started, events: Iterable[dict[str, Any]]) -> Replay:
        return replay(self.reducer, start, map(event_from, events))


@dataclass(slots=True)
class EffectHandler:
    """Runs one trial's reducer, and performs its calls of models, tools and code."""

    context: CellContext
    case: Case
    attempt: Attempt
    journal: StepJournal
    port: Callable[[str, list[ModelCall]], TapPort]
    """For a binding, with the list that gains its calls."""
    session: ToolSession | None = None
    embedder: Callable[[str, list[ModelCall]], EmbedderPort] | None = None
    _effects: SideEffects | None = field(default=None, init=False)
    _sent: Counter[str] | None = field(default=None, init=False)
    _conversation: str = field(default="", init=False)
    _halted: bool = field(default=False, init=False)

    async def answer(self, start: Started) -> Answer:
        """Runs the trial to its answer, from the events that the attempt already has."""
        past = self.context.replayed(start, (*self._earlier, *self.attempt.events))
        if past.events and (self._lost_state(past) or not await self._restored(past)):
            if self.session:
                self.session.drop_environment()
            await self._restored(past := self.context.replayed(start, self._earlier))
        for number, event in past.events.items():
            if isinstance(event, ToolReturned) and isinstance(step := past.steps[number], CallTool):
                self.attempt.note_result(below(step.by, step.name), event)
                if effects := self._effects_of(step):
                    effects.note(step, event)
        return await run_live(self.context.reducer, past, self._perform, self.journal.record, self._halt)

    @property
    def _earlier(self) -> Sequence[dict[str, Any]]:
        """The events of a conversation's earlier turns. Those are over, and never start again."""
        return list(self.case.fields.get(EARLIER_EVENTS, ()))

    def _own_calls(self, past: Replay) -> list[MadeCall]:
        """The calls that were made since the earlier turns."""
        context, over = self.context, {event["id"] for event in self._earlier}
        calls = made_calls(past, context.reducer.compiled, context.tools, self.case)
        return [call for call in calls if call.step not in over]

    def _lost_state(self, past: Replay) -> bool:
        """Whether the trial had to start again, as what is left of it needs the state that its tools had."""
        context = self.context
        if not context.state.tools or (past.answer and not context.state.checks):
            return False
        live = [call for call in self._own_calls(past) if call.source == "live"]
        if not any(call.key in context.state.tools for call in live):
            return False
        self._start_again(past)
        return True

    async def _restored(self, past: Replay) -> bool:
        """Makes the trial's calls of its environment again. If one now gives another result, the trial starts again."""
        context = self.context
        if past.answer or not context.state.environment:
            return True
        own = self._own_calls(past)
        for call in made_calls(past, context.reducer.compiled, context.tools, self.case):
            if call.source == "environment":
                step = CallTool(call.name, call.arguments)
                again = await context.toolbox.call(context.tools[call.key], step, self.case, _at_once, self.session)
                if (again.text, again.failed) != (call.result, call.failed) and call in own:
                    self._start_again(past)
                    return False
        return True

    def _start_again(self, past: Replay) -> None:
        context, calls = self.context, self._own_calls(past)
        acted = (call for call in calls if call.source == "live" and _has_effects(context.tools[call.key].tool))
        self.journal.start_again({str(call.step): OpenCall(call.name, call.arguments) for call in acted})

    def _effects_of(self, step: CallTool) -> SideEffects | None:
        """The trial's side effects, if this is a live call that has some, by one of several attempts at an answer."""
        if step.attempt is None:
            return None
        bound = bound_tool(self.context.tools, below(step.by, step.name))
        if not _has_effects(bound.tool) or known_result(bound, step, self.case):
            return None
        self._effects = self._effects or SideEffects()
        return self._effects

    def _halt(self) -> None:
        self._halted = True

    async def _perform(self, step: Request) -> Result:
        self.journal.before_step()
        try:
            match step:
                case CallModel():
                    return await self._model(step)
                case CallTool():
                    return await self._tool(step)
                case RunCode():
                    return await self.context.sandbox.run(step)
                case AskApproval():
                    return self._decision(step)
                case CallUser():
                    return await self._user(step)
                case Search():
                    return await self._search(step)
                case ReadState():
                    return await self._state(step)
        except TrialError as error:
            if error.kind != "time_budget":
                raise
            return Cancelled("time_budget", id=step.id, seconds=step.within or 0)

    async def _model(self, step: CallModel) -> Replied | Refused:
        context, cell, kind = self.context, self.context.cell, self.context.cell.kind
        calls: list[ModelCall] = []
        embedded: list[ModelCall] = []
        in_tools: list[float] = []
        if kind == CellKind.GIVEN:
            return Replied(Reply(self.case.fields.get(GIVEN_OUTPUT, "")), id=step.id)
        if cell.captured and (captured := captured_reply(self.case, cell.model)):
            return Replied(captured, id=step.id)

        async def call_tool(call: CallTool) -> ToolReturned:
            returned = await self._tool(replace(call, id=step.id))
            in_tools.append(returned.seconds)
            return returned

        port = self._port(cell.others[step.model] if step.model else cell.binding, calls)
        port.opaque, port.default_temperatures = step.opaque, cell.default_temperatures
        port.within = step.within
        if kind == CellKind.APP and cell.embedder:
            port.embeddings = self._embedder(step, embedded).answer
        if kind == CellKind.REMOTE:
            self._conversation = self._conversation or secrets.token_hex(16)
            port.prepare = lambda request: request | {"conversation": self._conversation}
        compiled = context.reducer.compiled.with_tools(self.case.fields.get(CASE_TOOLS, ()))
        try:
            reply = await context.adapters.take_turn(cell, compiled, step.turn, port, call_tool, self.attempt.wire)
        except CaseRefused as refusal:
            # In real use nothing is graded, and whoever asked is told why there is no answer.
            if (context.attended and not step.may_hand_on) or port.role is not Role.AGENT:
                raise
            # A server that is not ours can be given a longer context or another filter under the same name.
            self.attempt.reusable &= bool(port.client.binding.launch)
            if not step.may_hand_on:
                return Refused(refusal.reason, refusal.message, id=step.id)
            reply = Reply("", "length" if refusal.reason == "context_exceeded" else "content_filter")
        finally:
            self._note(step, embedded + calls)
        # An app keeps its own conversation, and is started anew for each turn.
        if len(port.opaque) > len(step.opaque) and kind != CellKind.APP:
            reply = replace(reply, opaque=port.opaque[len(step.opaque) :])
        if port.logprobs and kind != CellKind.APP:
            reply = replace(reply, logprobs=port.logprobs)
        if step.weighed and not reply.logprobs and (reply.text or reply.tool_calls):
            what = "a tool call" if reply.tool_calls else "its reply"
            cause = (
                f"`{port.client.binding.model}` gave no log probabilities for {what}, and `escalate.below` needs them"
            )
            raise TrialError("request", f"{cause}; take a server that gives them, or remove `below`")
        seconds = round(sum(call.seconds for call in embedded + calls) + sum(in_tools), 6)
        tokens, cost = _usage([c for c in calls if not c.error], port.price) if step.metered else (0, 0)
        return Replied(reply, tokens, cost, id=step.id, seconds=seconds)

    def _port(self, binding: str, calls: list[ModelCall], role: Role = Role.AGENT) -> TapPort:
        port = self.port(binding, calls)
        port.role, wanted = role, port.wanted
        port.wanted = lambda: not self._halted and wanted()
        if port.shared is not None:
            port.sent = self._sent = Counter() if self._sent is None else self._sent
        return port

    def _note(self, step: Request, calls: list[ModelCall]) -> None:
        self.attempt.calls += [structs.replace(call, step=step.id) for call in calls] if step.id else calls

    def _embedder(self, step: Request, calls: list[ModelCall]) -> EmbedderPort:
        cell = self.context.cell
        assert self.embedder and cell.embedder
        return replace(self.embedder(cell.embedder, calls), timed=cell.slo.is_timed or step.within is not None)

    async def _search(self, step: Search) -> Found:
        calls: list[ModelCall] = []
        try:
            # In an eval a case is never its own example, whatever a graph has made of its input.
            own = () if self.context.attended else (only_question(self.case) or self.case.input, step.question)
            found = await self.context.search.find(step, self._embedder(step, calls), own)
            near_copy = any(is_near_copy(text, each["input"]) for text in set(own) for each in found.examples)
            return replace(found, near_copy=near_copy)
        finally:
            self._note(step, calls)

    async def _user(self, step: CallUser) -> UserSaid:
        """The user is no part of the agent, so its requests pass no framework."""
        cell, calls = self.context.cell, list[ModelCall]()
        assert cell.user
        port = self._port(cell.user, calls, Role.USER)
        port.default_temperatures, port.settings_place = cell.user_temperatures, "the profile's `user_settings`"
        try:
            reply = reply_in(await port.complete(chat_request(step.turn)))
        except CaseRefused as refusal:
            raise TrialError("user", f"the simulated user's model refused the request: {refusal.message}") from None
        finally:
            self._note(step, calls)
        if fault := script_fault(reply, step.turn.messages, step.script):
            said = f": {quoted(' '.join(reply.text.split()), 120)}" if reply.text.strip() else ""
            raise TrialError("user", f"the simulated user {fault}{said}; name a stronger `models.user`")
        return UserSaid(reply.text, id=step.id)

    async def _state(self, step: ReadState) -> StateRead:
        assert self.session
        state = await self.context.toolbox.final_state(self.session, self.case)
        return StateRead(changes_between(self.case.fields.get(FIRST_STATE), state), id=step.id)

    async def _tool(self, step: CallTool) -> ToolReturned:
        bound = bound_tool(self.context.tools, name := below(step.by, step.name))

        async def before_live() -> None:
            if self._halted:
                raise TrialError("stopped", "another branch has ended the trial")
            if bound.is_method:
                return  # A resume makes its calls again, on a new environment.
            self.attempt.reusable &= bool(bound.tool.revision)
            await self.journal.before_live_call(step.id, step.name, step.arguments, not _has_effects(bound.tool))

        session = self.session if bound.is_method or name in self.context.state.tools else None
        call = partial(self.context.toolbox.call, bound, step, self.case, before_live, session)
        effects = self._effects_of(step)
        returned = await (effects.once(step, bound.tool, call) if effects else call())
        self.attempt.note_result(name, returned)
        if step.required and returned.failed:
            raise TrialError("tool", f"`{step.name}`, which a guardrail or hook needs, failed: {returned.text}"[:400])
        return replace(returned, id=step.id)

    def _decision(self, step: AskApproval) -> Decided:
        if self.context.attended:
            raise TrialError("paused", f"it waits for approval of {step.question}")
        return decision_in(self.case, step)


def decision_in(case: Case, step: AskApproval) -> Decided:
    answers, number = case.fields.get(APPROVALS), step.number
    if isinstance(answers, dict):
        answers, number = answers.get(step.name), step.occurrence
    if isinstance(answers, list):
        answers = answers[number] if number < len(answers) else None
    return Decided(bool(answers), answers is None, id=step.id)


async def _at_once() -> None:
    """For a call that need wait for nothing."""


def _has_effects(tool: Tool) -> bool:
    return not (tool.idempotent or tool.read_only)


def _usage(calls: list[ModelCall], price: Cost | None) -> tuple[int, float]:
    """Their tokens, and their cost with no cache: a mark must not depend on which requests came before."""
    if any(call.input_tokens is None for call in calls):
        raise TrialError("request", f"`{calls[0].model}` does not say how many tokens it used, and a budget needs that")
    tokens = sum(call.tokens for call in calls)
    return tokens, sum(price.of(call.input_tokens or 0, call.output_tokens or 0) for call in calls) if price else 0
