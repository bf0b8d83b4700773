"""`(state, event) → (state, effects)`, with no I/O and no clock."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pact.harness.compiled_strategy import CompiledStrategy
from pact.harness.context import TrialContext, TrialEnded
from pact.harness.events import (
    Answer,
    Cancelled,
    Effect,
    Event,
    Finish,
    Message,
    Passage,
    ReadState,
    Refused,
    Started,
    StateRead,
)
from pact.harness.fibers import Walk
from pact.harness.interpreter import GraphInterpreter, TurnOptions
from pact.harness.replies import ids_in
from pact.harness.simulated_user import UserSide
from pact.harness.states import changed
from pact.ir.media import with_media
from pact.ir.strategy import Strategy

HARNESS_VERSION = 1
"""Part of every trial's key. Raise it when the same events would give another request or answer."""

_FINISH_FLAGS = {"length": "cut-off", "content_filter": "filtered"}


class State(NamedTuple):
    """A trial's first `length` events. The machine that they were fed to is kept, so that the next costs one step."""

    machine: "_Machine | None" = None
    length: int = 0


class Reducer:
    """Turns each event of a trial into the effects that follow from it, for one strategy."""

    def __init__(self, strategy: Strategy) -> None:
        self.compiled = CompiledStrategy(strategy)

    def reduce(self, state: State, event: Event) -> tuple[State, tuple[Effect, ...]]:
        """The next state, and the effects. An old state may be used again: its events are then fed to a new machine."""
        machine, count = state
        if machine is None or len(machine.events) != count:
            machine, earlier = _Machine(self.compiled), machine.events[:count] if machine else []
            for each in earlier:
                machine.feed(each)
        return State(machine, count + 1), machine.feed(event)


class _Machine:
    """The running generators of one trial, and the events that they have been fed."""

    def __init__(self, compiled: CompiledStrategy) -> None:
        self.events: list[Event] = []
        self._compiled = compiled
        self._trial = TrialContext(0)
        self._interpreter = GraphInterpreter(self._trial, compiled, None, TurnOptions())
        self._over = False
        self._unfinished: Answer | None = None
        """The answer, while it waits for the state of the environment."""

    def feed(self, event: Event) -> tuple[Effect, ...]:
        self.events.append(event)
        fibers = self._trial.fibers
        try:
            if self._over:
                return self._with_state(event)
            if isinstance(event, Started):
                if event.tools:
                    self._trial.case_tools = frozenset(tool["name"] for tool in event.tools)
                    self._compiled = self._compiled.with_tools(event.tools)
                    self._interpreter = GraphInterpreter(self._trial, self._compiled, None, TurnOptions())
                self._trial.repeat, self._trial.variables = event.repeat, event.variables
                return tuple(fibers.start(self._converse(event)))
            if isinstance(event, Cancelled | Refused):
                fibers.now += event.seconds
                raise TrialEnded(event.reason)
            return tuple(fibers.resume(event))
        except TrialEnded as ending:
            self._over = True
            if not self._compiled.has_environment:
                return (Finish(self._answer(ending)),)
            self._unfinished = self._answer(ending)
            return (ReadState(id=fibers.steps, at=fibers.now),)

    def _with_state(self, event: Event) -> tuple[Effect, ...]:
        """Finishes once the state has been read. Other events come from branches that were under way."""
        start = self.events[0]
        if not (self._unfinished and isinstance(event, StateRead) and isinstance(start, Started)):
            return ()
        return (Finish(replace(self._unfinished, state=changed(start.state, event.changes))),)

    def _converse(self, start: Started) -> Walk[None]:
        rounds: Iterable[list[Message]]
        if start.turns:
            self._trial.system = tuple(turn["content"] for turn in start.turns if turn["role"] == "system")
            self._trial.logged = frozenset(ids_in(start.turns))
            rounds = _rounds(_messages_of(start))
        else:
            rounds = [[{"role": "user", "content": with_media(start.input, start.media)}]]
        if start.script:
            raise TrialEnded("answered", (yield from self._with_user(start, rounds if start.turns else ())))
        text = ""
        for messages in rounds:
            text = yield from self._interpreter.answer(messages)
        raise TrialEnded("answered", text)

    def _with_user(self, start: Started, rounds: Iterable[list[Message]]) -> Walk[str]:
        """Answers the case's turns, and then a simulated user. Gives all the replies, as the last is a farewell."""
        strategy, replies, media = self._compiled.strategy, [], () if start.turns else start.media
        assert strategy.user, "the plan gives a user to each strategy whose cases have a script"
        user = UserSide(self._trial, strategy.user, start.script, _messages_of(start) if start.turns else ())
        for messages in rounds:
            user.has_given(messages)
            replies.append((yield from self._interpreter.answer(messages)))
            user.hears(replies[-1])
        while said := (yield from user.speaks()):
            messages, media = [{"role": "user", "content": with_media(said, media)}], ()
            replies.append((yield from self._interpreter.answer(messages)))
            user.hears(replies[-1])
        return replies[-1] if strategy.output else "\n\n".join(filter(str.strip, replies))

    def _answer(self, ending: TrialEnded) -> Answer:
        trial, interpreter, flags = self._trial, self._interpreter, [*self._trial.flags]
        if ending.violation is None and trial.unrun:
            ending = TrialEnded("policy_violation", ending.text, next(iter(trial.unrun.values())))
        if ending.reason != "answered":
            flags.append(ending.reason.replace("_", "-"))
        silent = not (ending.text.strip() or interpreter.thread.open)
        if ending.reason in ("answered", "invalid_output") and (interpreter.finish in _FINISH_FLAGS or silent):
            flags.append(_FINISH_FLAGS.get(interpreter.finish, "empty"))
        retrieved = tuple(dict.fromkeys(trial.passages))
        whole = interpreter.thread.messages if interpreter.ends_its_thread else interpreter.said
        offered = self._compiled.all_tools | trial.app_tools
        return Answer(
            text=ending.text,
            ended=ending.reason,
            flags=tuple(dict.fromkeys(flags)),
            tool_uses=trial.distinct_uses() if trial.attempts else tuple(trial.uses),
            conversation=tuple(whole),
            tools=tuple(offered.values()),
            seconds=round(trial.fibers.now, 6),
            violation=ending.violation,
            reasoning=tuple(trial.reasoning),
            passages=tuple(dict.fromkeys(map(Passage.shown, retrieved))),
            retrieved=retrieved,
            searched=self._compiled.searches,
            escapes=tuple(trial.escapes),
            confidences=tuple(trial.confidences),
            dropped=tuple(trial.dropped),
            calls_seen=trial.calls_seen,
            refusal=last.cause if isinstance(last := self.events[-1], Refused) else ending.cause,
        )


def _messages_of(start: Started) -> list[Message]:
    """The case's messages but the system's, with its media in the user's last."""
    messages = [turn for turn in start.turns if turn["role"] != "system"]
    last = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=-1)
    messages[last] = {"role": "user", "content": with_media(messages[last]["content"], start.media)}
    return messages


def _rounds(messages: list[Message]) -> Iterator[list[Message]]:
    """The case's messages up to each one that the agent must answer."""
    start = 0
    for end in range(1, len(messages) + 1):
        if end == len(messages) or messages[end - 1]["role"] == messages[end]["role"] == "user":
            yield messages[start:end]
            start = end
