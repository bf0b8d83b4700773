"""The reducer's event sources: a record, and after it the live world."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from pact.harness.events import Answer, Effect, Finish, Request, Result, Started
from pact.harness.reducer import Reducer, State

Perform = Callable[[Request], Awaitable[Result]]


@dataclass
class Replay:
    """Where a trial stands after its recorded events: the steps asked for, their results, and any answer."""

    state: State = field(default_factory=State)
    steps: list[Request] = field(default_factory=list)
    """By their ids."""
    events: dict[int, Result] = field(default_factory=dict)
    """By the ids of their steps."""
    answer: Answer | None = None

    @property
    def open(self) -> list[Request]:
        return [] if self.answer else [step for step in self.steps if step.id not in self.events]


def replay(reducer: Reducer, start: Started, events: Iterable[Result]) -> Replay:
    """All that the recorded events led to, with nothing performed."""
    past = Replay()
    for event in (start, *events):
        past.state, effects = reducer.reduce(past.state, event)
        if not isinstance(event, Started):
            past.events.setdefault(event.id, event)
        for effect in effects:
            if isinstance(effect, Finish):
                past.answer = effect.answer
            else:
                past.steps.append(effect)
    return past


async def run_live(
    reducer: Reducer, past: Replay, perform: Perform, record: Callable[[Result], None], halt: Callable[[], None]
) -> Answer:
    """Goes on from `past`, with all open steps at once. `record` is given each event before the reducer is.

    Once the trial has ended, or a step has raised, `halt` is called, no step starts, and those under way are awaited.
    """
    state, answer, pending = past.state, past.answer, past.open
    running: set[asyncio.Task[Result]] = set()
    ended: asyncio.Queue[asyncio.Task[Result]] | None = None
    failure: BaseException | None = None
    try:
        while running or (pending and not (answer or failure)):
            if len(pending) == 1 and not running:
                event, pending = await perform(pending[0]), []
            else:
                ended = ended or asyncio.Queue()
                for step in () if answer or failure else pending:
                    running.add(task := asyncio.ensure_future(perform(step)))
                    task.add_done_callback(ended.put_nowait)
                pending = []
                running.remove(task := await ended.get())
                if error := task.exception():
                    failure = failure or error
                    halt()
                    continue
                event = task.result()
            record(event)
            state, effects = reducer.reduce(state, event)
            if answer := answer or _answer_in(effects):
                halt()
            else:
                pending = [effect for effect in effects if not isinstance(effect, Finish)]
    finally:
        for task in running:
            task.cancel()
    if answer is None:
        assert failure
        raise failure
    return answer


def _answer_in(effects: tuple[Effect, ...]) -> Answer | None:
    return effects[0].answer if effects and isinstance(effects[0], Finish) else None
