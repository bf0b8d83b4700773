"""The state of a running trial, and of each agent in it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import orjson

from pact.harness.compiled_strategy import CompiledStrategy
from pact.harness.events import (
    AskApproval,
    CallTool,
    Decided,
    Ending,
    Found,
    Message,
    OpaqueParts,
    Passage,
    Replied,
    Request,
    Search,
    ToolReturned,
    ToolUse,
    Violation,
)
from pact.harness.fibers import Fibers, Walk
from pact.harness.memory import NoteStore
from pact.harness.neighbours import Neighbours
from pact.harness.policy_checks import Arguments, SentCall, violation
from pact.harness.replies import arguments_in, respelled
from pact.harness.tool_results import NOT_APPROVED
from pact.ir.expressions import parse_expression, parse_template
from pact.ir.functions import as_text
from pact.ir.policy import Policy
from pact.ir.resources import Guardrail, Hook, Point

_NO = ("", "false", "no", "0", "null")


class TrialEnded(Exception):
    """Ends the whole trial, from any depth."""

    def __init__(self, reason: Ending, text: str = "", broken: Violation | None = None, cause: str = "") -> None:
        self.reason, self.text, self.violation, self.cause = reason, text, broken, cause


class GuardrailStop(Exception):
    """A guardrail has stopped a text. Its argument is the guardrail's `say`, if it has one."""


@dataclass(slots=True)
class TrialContext:
    """What all the agents of a trial share."""

    repeat: int
    variables: Mapping[str, str] | None = None
    system: tuple[str, ...] = ()
    """The case's own system messages."""
    logged: frozenset[str] = frozenset()
    """The ids of the calls in the case's `turns`. Those are history, and never among the `uses`."""
    fibers: Fibers = field(default_factory=Fibers)
    uses: list[ToolUse] = field(default_factory=list)
    escapes: list[ToolUse] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls_seen: bool = True
    app_tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    sent: list[SentCall] = field(default_factory=list)
    """The calls that a policy has let through."""
    numbers: Iterator[int] = field(default_factory=count)
    """For answers, and for attempts at them."""
    attempts: dict[int, tuple[int | None, int | None]] = field(default_factory=dict)
    """The answer and the attempt of each call that one of several attempts made, by its place in `uses`."""
    flags: dict[str, None] = field(default_factory=dict)
    case_tools: frozenset[str] = frozenset()
    """The names of the case's own tools, which no shortlist takes away."""
    notes: NoteStore = field(default_factory=NoteStore)
    approvals: list[str] = field(default_factory=list)
    """The name of each that was asked for."""
    unrun: dict[int, Violation] = field(default_factory=dict)
    """Calls that break a policy as the model wrote them, by their place in `uses`, until the loop takes them up."""
    opaque: dict[int, tuple[Message, tuple[OpaqueParts, ...]]] = field(default_factory=dict)
    """What came with each reply, by the `id` of its message. It lies apart, since checks and judges read messages."""
    confidences: list[float | None] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)

    def reached(self, stage: int, confidence: float | None = None) -> None:
        """Notes a stage of a cascade, as `Answer.confidences` gives it."""
        self.confidences += [None] * (stage + 1 - len(self.confidences))
        known = (each for each in (self.confidences[stage], confidence) if each is not None)
        self.confidences[stage] = min(known, default=None)

    def parts_for(self, messages: Iterable[Message]) -> tuple[OpaqueParts, ...]:
        """The opaque parts that came with these very messages, and not with equal ones of another branch."""
        return tuple(parts for each in messages if id(each) in self.opaque for parts in self.opaque[id(each)][1])

    def distinct_uses(self) -> tuple[ToolUse, ...]:
        """`uses`, less each call that only repeats one of another attempt at the same answer."""
        made: Counter[tuple[object, ...]] = Counter()
        first: dict[tuple[object, ...], int] = {}
        for number, (answer, attempt) in self.attempts.items():
            call = answer, self.uses[number].name, json.dumps(self.uses[number].arguments, sort_keys=True)
            made[attempt, *call] += 1
            first.setdefault((made[attempt, *call], *call), number)
        repeats = self.attempts.keys() - first.values()
        return tuple(use for number, use in enumerate(self.uses) if number not in repeats)


class AgentContext:
    """Applies one agent's budgets, policies, guardrails, hooks and approvals, and those of the teams above it."""

    def __init__(self, trial: TrialContext, compiled: CompiledStrategy, parent: "AgentContext | None") -> None:
        self.trial, self.compiled = trial, compiled
        self.node = ""
        self.attempt: tuple[int | None, int | None] = None, None
        """As in `CallTool`: the answer that this agent is one attempt at, and that attempt."""
        strategy, budget = compiled.strategy, compiled.strategy.budget
        self._budget, self._start, self._tokens, self._cost = budget, trial.fibers.now, 0, 0.0
        self._budgeted: list[AgentContext] = parent._budgeted if parent else []
        self._watching: list[AgentContext] = parent._watching if parent else []
        self._policies: tuple[Policy, ...] = (*strategy.policies, *(parent._policies if parent else ()))
        if budget.tokens or budget.time or budget.cost:
            self._budgeted = [self, *self._budgeted]
        if strategy.guardrails or strategy.hooks:
            self._watching = [self, *self._watching]

    @property
    def metered(self) -> bool:
        return any(context._budget.tokens or context._budget.cost for context in self._budgeted)

    def step(self) -> dict[str, Any]:
        """The fields of the step that is asked for next."""
        fibers = self.trial.fibers
        left = [each._start + time - fibers.now for each in self._budgeted if (time := each._budget.time)]
        within = min(left) if left else None
        return {"id": fibers.steps, "by": self.compiled.path, "node": self.node, "at": fibers.now, "within": within}

    def take(self, step: Request) -> Walk[Any]:
        event = yield step
        for context in self._budgeted:
            if isinstance(event, Replied):
                context._tokens += event.tokens
                context._cost += event.cost
            budget = context._budget
            if budget.tokens and context._tokens > budget.tokens:
                raise self._over_budget("token_budget", event)
            if budget.cost and round(context._cost, 12) > budget.cost:
                raise self._over_budget("cost_budget", event)
            if budget.time and self.trial.fibers.now - context._start > budget.time:
                raise self._over_budget("time_budget", event)
        return event

    def _over_budget(self, reason: Ending, event: Any) -> TrialEnded:
        """The ending for a budget that is passed. The last reply's calls never run, yet count against a policy."""
        for call in event.reply.tool_calls if self._policies and isinstance(event, Replied) else ():
            arguments = arguments_in(call.arguments)
            if broken := self._violation(call.name, call.arguments if arguments is None else arguments):
                return TrialEnded("policy_violation", broken=broken)
        return TrialEnded(reason)

    def retrieve(self, question: str) -> Walk[list[str]]:
        """The passages that its retrievers find for a user's message, as the model is shown them."""
        passages: list[Passage] = []
        for name, retriever in self.compiled.strategy.retrievers.items():
            if index := self.compiled.indexes.get(name):
                passages += index.find(question)
            else:
                found: Found = yield from self.take(Search(retriever, question, **self.step()))
                passages += map(Passage._make, found.passages)
        self.trial.passages += passages
        return [each.shown() for each in passages]

    def pick(self, question: str) -> Walk[Neighbours]:
        """The examples that are nearest to a user's message."""
        assert self.compiled.strategy.picking
        found: Found = yield from self.take(Search(self.compiled.strategy.picking, question, **self.step()))
        if found.near_copy:
            self.trial.flags["near-copy"] = None
        return Neighbours.of(found)

    def approve(self, name: str, question: str) -> Walk[bool]:
        asked = self.trial.approvals
        step = AskApproval(name, question, len(asked), asked.count(name), **self.step())
        asked.append(name)
        decision: Decided = yield from self.take(step)
        if decision.missing:
            self.trial.flags["no-approval"] = None
        return decision.approved

    def made(self, use: ToolUse, written: str | None = None) -> None:
        """Records a call, with the text of its arguments. One that no loop ever runs still counts against a policy."""
        arguments = written if use.arguments is None else use.arguments
        if self._policies and (broken := self._violation(use.name, arguments)):
            self.trial.unrun[len(self.trial.uses)] = broken
        if self.attempt[1] is not None and self.compiled.strategy.tool_rules > 1:
            self.trial.attempts[len(self.trial.uses)] = self.attempt
        self.trial.uses.append(use)

    def require_allowed(self, name: str, arguments: dict[str, Any] | None) -> None:
        if self._policies and (broken := self._violation(name, arguments)):
            raise TrialEnded("policy_violation", broken=broken)

    def _violation(self, name: str, arguments: Arguments) -> Violation | None:
        """The rule that a call breaks. Reading a skill or a note breaks none, since it sends nothing anywhere."""
        tool = self.compiled.tools.get(name)
        is_inner = tool and name not in self.compiled.strategy.functions
        earlier = self.trial.sent if self.compiled.strategy.tool_rules > 1 else None
        return None if is_inner else violation(self._policies, name, arguments, tool and tool["parameters"], earlier)

    def call(self, name: str, arguments: dict[str, Any], required: bool = False) -> Walk[ToolReturned]:
        step = CallTool(name.rpartition("/")[2], arguments, required, *self.attempt, **self.step())
        if self._policies and not required:
            self.trial.sent.append((step.name, arguments))
        returned: ToolReturned = yield from self.take(step)
        if returned.source == "missing":
            self.trial.flags["no-canned-result"] = None
        return returned

    def escape(self, name: str, arguments: dict[str, Any]) -> Walk[ToolReturned]:
        """Runs the call of a graph's `ref` node."""
        self.require_allowed(name, arguments)
        returned = yield from self.call(name, arguments)
        self.trial.escapes.append(ToolUse(name, arguments, returned.text, returned.failed))
        return returned

    def use(self, number: int) -> Walk[ToolUse]:
        """Runs a call that the model made, which is in the trial's `uses`."""
        use = self.trial.uses[number]
        # No hook or guardrail sees arguments that cannot be read.
        if use.arguments is None and number in self.trial.unrun:
            raise TrialEnded("policy_violation", broken=self.trial.unrun[number])
        try:
            returned = yield from self._guarded(use.name, use.arguments)
        except GuardrailStop as stop:
            returned = ToolReturned(stop.args[0] or "this is not allowed", True)
        self.trial.unrun.pop(number, None)
        self.trial.uses[number] = use = use._replace(result=returned.text, failed=returned.failed)
        return use

    def _guarded(self, name: str, arguments: dict[str, Any] | None) -> Walk[ToolReturned]:
        if self._watching and arguments is not None:
            text = respelled(arguments)
            for context in self._watching:
                text = yield from context.watch("tool_call", text, name, arguments_in(text))
            arguments = arguments_in(text)
        self.require_allowed(name, arguments)
        if own := self.compiled.own_result(name, arguments):
            return own
        assert arguments is not None
        strategy = self.compiled.strategy
        if name in strategy.gated and not (yield from self.approve(name, f"{name}({respelled(arguments)})")):
            return ToolReturned(NOT_APPROVED, True)
        noted = self.trial.notes.use(strategy.memory, name, arguments)
        returned = (yield from self.call(name, arguments)) if noted is None else ToolReturned(noted)
        for context in self._watching:
            text = yield from context.watch("tool_result", returned.text, name, arguments)
            returned = ToolReturned(text, returned.failed)
        return returned

    def watch(
        self, point: Point, text: str, tool: str | None = None, arguments: Any = None, question: str | None = None
    ) -> Walk[str]:
        """Runs the hooks and then the guardrails at `point`, each in order of name. Raises `GuardrailStop`."""
        strategy, scope = (
            self.compiled.strategy,
            {"text": text, "tool": tool, "arguments": arguments, "input": question},
        )
        for hook in strategy.hooks.values():
            if hook.at == point and parse_expression(hook.when or "true").evaluate(scope):
                result = yield from self._result(hook, scope)
                if hook.replace is not None:
                    scope["text"] = text = parse_template(hook.replace).evaluate(scope | {"result": result})
                    scope["arguments"] = arguments_in(text) if point == "tool_call" else arguments
        for guardrail in strategy.guardrails.values():
            if guardrail.at == point:
                result = yield from self._result(guardrail, scope)
                condition = guardrail.when and parse_expression(guardrail.when)
                if condition.evaluate(scope | {"result": result}) if condition else _is_yes(result):
                    self.trial.flags["blocked"] = None
                    raise GuardrailStop(guardrail.say)
        return text

    def _result(self, watcher: Hook | Guardrail, scope: dict[str, Any]) -> Walk[Any]:
        if not watcher.ref:
            return None
        arguments = {name: parse_expression(each).evaluate(scope) for name, each in watcher.arguments.items()}
        return value_in((yield from self.call(watcher.ref, arguments or {"text": scope["text"]}, required=True)).text)


def value_in(text: str) -> Any:
    """The JSON that a text is, or else the text."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


def _is_yes(result: Any) -> bool:
    return bool(result) and as_text(result).strip().lower() not in _NO
