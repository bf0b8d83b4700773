"""Runs one agent's graph for one trial. A member has an interpreter of its own, with only what its node gives it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pact.harness.cascade import asking_for_logprobs, breaks_contract, confidence_of, is_unsure
from pact.harness.compiled_strategy import CompiledStrategy
from pact.harness.context import AgentContext, GuardrailStop, TrialContext, TrialEnded, value_in
from pact.harness.events import CallModel, CodeRan, Message, Replied, Reply, RunCode, ToolCall, ToolUse, Turn
from pact.harness.fibers import Walk
from pact.harness.neighbours import Neighbours
from pact.harness.reasoning import split_reply
from pact.harness.replies import arguments_in, conform, correction, ids_in, respelled, with_own_ids
from pact.harness.thread import Thread
from pact.ir.expressions import Scope, parse_expression, parse_template
from pact.ir.functions import as_list, as_text
from pact.ir.graph import END, SELF, Node
from pact.ir.learning import Example
from pact.ir.media import text_in
from pact.ir.settings import Settings

NodeOutput = dict[str, Any]
"""What a node leaves for expressions to read."""


class TurnOptions(NamedTuple):
    """What the nodes above ask of a turn or a member."""

    settings: tuple[Settings, ...] = ()
    output: dict[str, Any] | None = None
    tools: bool = True
    branch: int = 0
    """Differs between branches, so that a seed does not make their samples the same."""


class GraphInterpreter:
    """Walks an agent's graph node by node, and yields each step that it needs performed."""

    def __init__(
        self, trial: TrialContext, compiled: CompiledStrategy, parent: AgentContext | None, options: TurnOptions
    ) -> None:
        self.context = AgentContext(trial, compiled, parent)
        self.thread = Thread()
        self.said: list[Message] = []
        """The user's messages, and this agent's answers."""
        self.finish = "stop"
        self._trial, self._compiled, self._strategy, self._options = trial, compiled, compiled.strategy, options
        self._output = compiled.strategy.output or options.output
        self._offer = compiled.offer
        """This and `_output` are cut down for each input by a shortlist."""
        self._opening: tuple[Message, ...] = ()
        self._passages: Sequence[str] = ()
        self._picked = Neighbours()
        self._stage = 0
        """Of its cascade. Each answer begins at the first, and stays with the stage that it is handed on to."""
        self._is_trusted = False
        """Whether a reply of that stage has been taken for this answer. Only its first is weighed."""
        self._steps = 0
        self._answer = 0

    @property
    def ends_its_thread(self) -> bool:
        """Whether its last answer, if it gave one, is the model's last turn. If not, the thread was only its work."""
        last = self.thread.messages[-1:]
        return not (last and self.said[-1]["role"] == "assistant") or (
            last[0]["role"] == "assistant" and self.said[-1]["content"] in last[0]["content"]
        )

    def answer(self, messages: Sequence[Message]) -> Walk[str]:
        """Answers messages that end with the user's, or with a logged call's result. Raises `TrialEnded`."""
        if not self.ends_its_thread:
            self.thread = Thread(self.said)
        self.thread.close(self._trial.uses)
        self.thread.ids |= self._trial.logged
        watched = self._strategy.guardrails or self._strategy.hooks
        try:
            messages = (yield from self._guard_input(messages)) if watched else messages
            self.said += messages
            self.thread.messages += messages
            question = _question_in(messages)
            self._answer = next(self._trial.numbers)
            self._passages = (yield from self.context.retrieve(question)) if self._strategy.retrievers else ()
            if self._strategy.picking:
                self._picked = yield from self.context.pick(question)
            self._steps = 0
            self._enter(0)
            text = yield from self._respond(question)
            if watched:
                text = yield from self.context.watch("output", text, question=question)
                if (output := self._strategy.output or self._options.output) and conform(text, output)[1]:
                    raise TrialEnded("invalid_output", text)
        except GuardrailStop as stop:
            if (text := stop.args[0]) is None:
                raise TrialEnded("blocked") from None
            if self._strategy.output and not self._compiled.path and conform(text, self._strategy.output)[1]:
                raise TrialEnded("invalid_output", text) from None
        if self.said and self.said[-1]["role"] != "assistant":
            self.said.append({"role": "assistant", "content": text})
        return text

    def _enter(self, stage: int) -> None:
        """Sets up what a stage is shown. A shortlist is for the agent's own model, and not for one that it names."""
        trial, picking = self._trial, self._strategy.picking
        picked = self._picked.first(picking.shown) if picking else self._picked
        self._stage, self._is_trusted = stage, False
        self._output, self._offer = self._strategy.output or self._options.output, self._compiled.offer
        if picking and picking.shortlist and not self._named_model():
            self._shortlist(picked, picking.shortlists_labels)
        if self._strategy.escalate:
            trial.reached(stage)
        shown = self._passages, trial.system, trial.variables, picked.examples
        self._opening = self._compiled.opening(self._output, *shown)

    def _named_model(self) -> str | None:
        return self._strategy.escalate[self._stage - 1].to if self._stage else None

    def _shortlist(self, picked: Neighbours, of_labels: bool) -> None:
        if of_labels:
            self._output = picked.shortlisted(self._output)
        else:
            kept = picked.tools() | self._trial.case_tools if picked.examples else self._strategy.functions.keys()
            dropped = self._strategy.functions.keys() - kept
            self._offer = tuple(tool for tool in self._compiled.offer if tool["name"] not in dropped)

    def _respond(self, question: str) -> Walk[str]:
        if (picking := self._strategy.picking) and picking.answer:
            if example := self._sure_example(picking.answer, question):
                return (yield from self._by_example(example))
            if not self._strategy.escalate:
                raise TrialEnded("node_failed", cause=self._picked.why_no_answer())
            self._enter(1)
        scope = {**self._compiled.scope, "tools": self._offer, "input": question}
        return (yield from self._conclude((yield from self._walk(scope))))

    def _sure_example(self, how: str, question: str) -> Example | None:
        """The example that answers. None if there is none, or if a cascade hands the input on."""
        if not (answer := self._picked.answer(how, question)):
            self._trial.reached(0, 0)
            return None
        (example, margin), later = answer, self._strategy.escalate
        calls = [(call.name, call.arguments) for call in example.tool_calls]
        is_broken = breaks_contract(example.output, "stop", calls, self._offer, self._output)
        self._trial.reached(0, 0 if is_broken else margin)
        return None if later and (is_broken or is_unsure(margin, later[0].below)) else example

    def _by_example(self, example: Example) -> Walk[str]:
        """Gives an example's answer as its own. Its calls are made as a model's would be.

        Where it has no words after them, their results are the answer.
        """
        said = example.output
        if made := tuple(ToolCall(call.name, respelled(call.arguments)) for call in example.tool_calls):
            calls = with_own_ids(made, self.thread.ids)
            uses = [ToolUse(call.name, arguments_in(call.arguments)) for call in calls]
            self.thread.replied("", calls, uses, len(self._trial.uses))
            for use, call in zip(uses, calls, strict=True):
                self.context.made(use, call.arguments)
            results = []
            for _, number in self.thread.open if self._strategy.runs_tools else ():
                results.append((yield from self.context.use(number)).result or "")
            self.thread.close(self._trial.uses)
            said = said or "\n".join(results)
        text, fault = conform(said, self._output) if self._output else (said, None)
        self.thread.replied(text, (), (), 0)
        if fault and self._strategy.output:
            raise TrialEnded("invalid_output", text)
        return text

    def _guard_input(self, messages: Sequence[Message]) -> Walk[list[Message]]:
        admitted = []
        for message in messages:
            if message["role"] == "user":
                content = message["content"]
                text = yield from self.context.watch("input", text_in(content))
                parts = [part for part in content if "text" not in part] if isinstance(content, list) else []
                message = {"role": "user", "content": [*parts, {"type": "text", "text": text}] if parts else text}
            admitted.append(message)
        return admitted

    def _walk(self, scope: dict[str, Any]) -> Walk[str]:
        graph, name, text = self._strategy.loop, self._strategy.loop.start, ""
        broken = False
        last: dict[str, Any] = {}
        unchanged: dict[str, int] = {}
        while name != END:
            node, kind = graph.nodes[name], self._compiled.kinds[name]
            self.context.node = name
            if node.each is None:
                self._count(1)
                result = yield from self._run_node(node, scope, self._options, alone=True)
            else:
                result = yield from self._branch(node, scope)
            if kind not in ("tools", "set", "approval"):
                text, broken = (
                    result["text"],
                    kind != "model" and result["failed"] and name not in self._compiled.handled,
                )
            scope[name] = result | {"visits": scope[name]["visits"] + 1 if name in last else 1}
            changes = {var: parse_expression(formula).evaluate(scope) for var, formula in node.set.items()}
            scope |= changes
            if last.get(name) != (result, changes):
                last[name] = result, changes
                unchanged.clear()
            unchanged[name] = unchanged.get(name, 0) + 1
            name = next((e.to for e in node.next if e.when is None or parse_expression(e.when).evaluate(scope)), END)
            if (most := self._strategy.budget.repeats) and unchanged.get(name, 0) >= most > 1:
                raise TrialEnded("cycle")
        if broken:
            raise TrialEnded("node_failed", text)
        return text if graph.output is None else str(parse_template(graph.output).evaluate(scope))

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._strategy.max_steps:
            raise TrialEnded("max_steps")

    def _branch(self, node: Node, scope: Scope) -> Walk[NodeOutput]:
        items, options = as_list(parse_expression(node.each or "").evaluate(scope)), self._options
        self._count(len(items) or 1)
        found: list[NodeOutput] = yield [
            self._run_node(
                node, {**scope, "item": item, "index": n}, options._replace(branch=options.branch * 1009 + n + 1)
            )
            for n, item in enumerate(items)
        ]
        texts, failed = [each["text"] for each in found], any(each.get("failed") for each in found)
        return {"text": "\n\n".join(texts), "texts": texts, "values": [e.get("value") for e in found], "failed": failed}

    def _run_node(self, node: Node, scope: Scope, options: TurnOptions, alone: bool = False) -> Walk[NodeOutput]:
        match self._compiled.kinds[self.context.node]:
            case "model":
                return (yield from self._model(node, scope, self._options_for(node, scope, options), alone))
            case "agent":
                return (yield from self._member(node, scope, self._options_for(node, scope, options)))
            case "tools":
                results = []
                for _, number in self.thread.open:
                    results.append((yield from self.context.use(number)))
                self.thread.close(self._trial.uses)
                return {"text": "\n".join(u.result or "" for u in results), "failed": any(u.failed for u in results)}
            case "ref":
                arguments = {name: parse_expression(each).evaluate(scope) for name, each in node.arguments.items()}
                returned = yield from self.context.escape((node.ref or "").rpartition("/")[2], arguments)
                return {"text": returned.text, "value": value_in(returned.text), "failed": returned.failed}
            case "code":
                return (yield from self._code(_render(node.code, scope), options))
            case "approval":
                return {"approved": (yield from self.context.approve(self.context.node, _render(node.approval, scope)))}
        return {}

    def _options_for(self, node: Node, scope: Scope, options: TurnOptions) -> TurnOptions:
        answers = parse_expression(node.answers).evaluate(scope) if isinstance(node.answers, str) else node.answers
        output = node.output or (self._output if answers or self._compiled.first_answers else None)
        if node.choices and (choices := as_list(parse_expression(node.choices).evaluate(scope))):
            output = {"type": "string", "enum": list(dict.fromkeys(map(as_text, choices)))}
        settings = (*options.settings, node.settings) if node.settings else options.settings
        return TurnOptions(settings, output, options.tools and node.tools, options.branch)

    def _view(self, context: str, alone: bool = False) -> Thread:
        if context != "thread":
            return Thread(self.said if context == "case" else ())
        self.thread.close(self._trial.uses)
        return self.thread if alone else Thread(self.thread.messages)

    def _model(self, node: Node, scope: Scope, options: TurnOptions, alone: bool) -> Walk[NodeOutput]:
        thread = self._view(node.context or "thread", alone)
        thread.say(_render(node.prompt, scope))
        if not thread.messages:
            thread.say(scope["input"])
        typed = bool(node.output or node.choices)
        # Only the thread has calls that a `tools` node can run.
        offered = options.tools and self._compiled.turns_have_tools and thread is self.thread and not typed
        text, uses = yield from self._turn(thread, options, self._offer if offered else ())
        fault = None
        if options.output and typed:
            text, fault = yield from self._corrected(thread, text, options)
        elif options.output and not (kept := conform(text, options.output))[1]:
            text = kept[0]
        result = {"text": text, "tool_calls": [use._asdict() for use in uses]}
        return result | {"value": None if fault else value_in(text), "failed": bool(fault)} if typed else result

    def _turn(
        self, thread: Thread, options: TurnOptions, tools: tuple[dict[str, Any], ...]
    ) -> Walk[tuple[str, list[ToolUse]]]:
        trial, settings = self._trial, self._compiled.settings
        for over in options.settings:
            settings = {name: value for name, value in settings.items() if name not in over.model_fields_set}
            settings |= over.decoding()
        if "seed" in settings:
            settings = settings | {"seed": (settings["seed"] + trial.repeat + 1009 * options.branch) % 2**31}
        turn, reply = yield from self._ask(thread, settings, tools, options.output)
        trial.calls_seen &= reply.calls_seen
        if inner := reply.delegated:
            thread.messages += inner.messages
            thread.ids |= ids_in(inner.messages)
            trial.uses += inner.uses
            trial.flags |= dict.fromkeys(inner.flags)
            trial.app_tools |= {tool["name"]: tool for tool in inner.tools}
            if inner.violation:
                raise TrialEnded("policy_violation", broken=inner.violation)
            if "max-steps" in inner.flags:
                raise TrialEnded("max_steps")
        (reasoning, text), self.finish = split_reply(reply.text, turn.messages), reply.finish
        trial.reasoning += filter(None, (reply.reasoning, reasoning))
        calls = with_own_ids(reply.tool_calls, self.thread.ids)
        uses = [ToolUse(call.name, arguments_in(call.arguments)) for call in calls]
        thread.replied(text, calls, uses, len(trial.uses))
        if reply.opaque:
            trial.opaque[id(thread.messages[-1])] = thread.messages[-1], reply.opaque
        for use, call in zip(uses, calls, strict=True):
            self.context.made(use, call.arguments)
        return text, uses

    def _ask(
        self, thread: Thread, settings: dict[str, Any], tools: tuple[dict[str, Any], ...], output: dict[str, Any] | None
    ) -> Walk[tuple[Turn, Reply]]:
        """Asks each stage in turn until one's reply is taken. Another's leaves no trace, and its calls never run."""
        trial, later, node = self._trial, self._strategy.escalate, self.context.node
        opaque = trial.parts_for(thread.messages) if trial.opaque else ()
        is_answer = output is self._output
        while True:
            stage, is_first = self._stage, not self._is_trusted
            may_hand_on = stage < len(later)
            below = later[stage].below if may_hand_on and is_first else None
            asked = settings if below is None else asking_for_logprobs(settings)
            # A constraint would forbid a tool call. There it waits for a correction.
            turn = Turn((*self._opening, *thread.messages), asked, tools, None if tools else output)
            model, metered = self._named_model() or self._strategy.model, self.context.metered
            step = CallModel(turn, model, metered, opaque, below is not None, may_hand_on, **self.context.step())
            replied: Replied = yield from self.context.take(step)
            if not may_hand_on:
                return turn, replied.reply
            schema = output or (self._output if self._compiled.is_tool_loop else None)
            is_broken, confidence = _weighed(replied.reply, turn, schema)
            if below is not None:
                trial.reached(stage, confidence)
            if not (is_broken or is_unsure(confidence, below)):
                self._is_trusted |= stage == self._stage
                return turn, replied.reply
            trial.dropped.append(step.id)
            if stage == self._stage:  # Another branch may have handed on already.
                self._enter(stage + 1)
            self.context.node, tools, output = node, tools and self._offer, self._output if is_answer else output

    def _corrected(self, thread: Thread, text: str, options: TurnOptions) -> Walk[tuple[str, str | None]]:
        """The text as `options.output` wants it, or else its fault, once the model has been asked often enough."""
        assert options.output
        text, fault = conform(text, options.output)
        for _ in range(self._strategy.output_retries):
            if not fault:
                break
            thread.close(self._trial.uses)
            thread.say(correction(fault))
            text, fault = conform((yield from self._turn(thread, options, ()))[0], options.output)
        return text, fault

    def _awaits_answer(self, thread: Thread) -> bool:
        """Whether a thread ends with a user's message, or with the logged result that this agent was given last."""
        return thread.messages[-1]["role"] == "user" or thread.messages[-1] is self.said[-1]

    def _conclude(self, text: str) -> Walk[str]:
        if self._output:
            if self._awaits_answer(self.thread):
                self.thread.replied(text, (), (), 0)
            text, fault = yield from self._corrected(self.thread, text, self._options._replace(output=self._output))
            # A member that was only lent the schema leaves the last word on it to the team.
            if fault and self._strategy.output:
                text, fault = conform(text, self._strategy.output)  # It may be off a shortlist, and yet allowed.
                if fault:
                    raise TrialEnded("invalid_output", text)
        return text

    def _member(self, node: Node, scope: Scope, options: TurnOptions) -> Walk[NodeOutput]:
        if (compiled := self._compiled.member(_render(node.agent, scope).strip())) is None:
            return {"text": "", "failed": True}
        thread = self._view(node.context or ("case" if node.prompt is None else "none"))
        thread.say(_render(node.prompt, scope))
        if not thread.messages or not self._awaits_answer(thread):
            thread.say(scope["input"])
        member = GraphInterpreter(self._trial, compiled, self.context, options)
        if node.agent == SELF and node.answers:
            member.context.attempt = self._answer, next(self._trial.numbers)
        member.thread.ids |= ids_in(thread.messages)
        text = yield from member.answer(thread.messages)
        self.finish = member.finish
        return {"text": text, "value": value_in(text), "failed": False}

    def _code(self, code: str, options: TurnOptions) -> Walk[NodeOutput]:
        limits, uses, results = self._strategy.sandbox, self._trial.uses, list[tuple[str, bool]]()
        assert limits
        functions = self._offer if options.tools else ()
        while True:
            step = RunCode(
                code, functions, tuple(results), limits.time, limits.memory, limits.characters, **self.context.step()
            )
            ran: CodeRan = yield from self.context.take(step)
            if ran.call is None:
                return {"text": ran.text, "value": value_in(ran.text), "failed": ran.failed}
            self._count(1)
            self.context.made(ToolUse(ran.call["name"], ran.call["arguments"]))
            use = yield from self.context.use(len(uses) - 1)
            results.append((use.result or "", use.failed))


def _weighed(reply: Reply, turn: Turn, schema: dict[str, Any] | None) -> tuple[bool, float]:
    """Whether a reply breaks the contract, and its confidence."""
    reasoning, text = split_reply(reply.text, turn.messages)
    calls = [(call.name, arguments_in(call.arguments)) for call in reply.tool_calls]
    if breaks_contract(text, reply.finish, calls, turn.tools, schema):
        return True, 0
    tokens = [(each.token, each.logprob) for each in reply.logprobs]
    return False, confidence_of(tokens, text if reasoning or reply.reasoning else "")


def _question_in(messages: Sequence[Message]) -> str:
    for message in reversed(messages):
        if message["role"] == "user":
            return text_in(message["content"])
    return ""


def _render(template: str | None, scope: Scope) -> str:
    return str(parse_template(template).evaluate(scope)) if template else ""
