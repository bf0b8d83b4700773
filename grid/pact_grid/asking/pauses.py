"""What a run of one trial waits for a person to say, and what they say as an entry of its log."""

from dataclasses import dataclass
from typing import Literal

from pact.errors import refusal
from pact.evals.cases import EARLIER_EVENTS, case_from
from pact.harness.drivers import replay
from pact.harness.events import AskApproval, Cancelled, Decided, Result, ToolReturned, event_data, event_from
from pact.harness.reducer import Reducer
from pact.harness.replies import respelled
from pact_grid.results.history import History
from pact_grid.runlog.unfinished import TrialProgress, steps_entry
from pact_grid.workers.effect_handler import started

CHOICES = {"approval": ("approve", "deny", "cancel"), "unknown-outcome": ("repeat", "result", "cancel")}


@dataclass(frozen=True)
class Pause:
    """A question that a run waits for a person to answer."""

    kind: Literal["approval", "unknown-outcome"]
    question: str
    step: int


@dataclass(frozen=True)
class Decision:
    """What a person says to a run that has paused."""

    choice: str
    """One of `CHOICES`."""
    text: str = ""
    """For `result`: what the call gave, as far as the person knows."""


def pause_of(history: History) -> Pause | None:
    """The first thing that it waits for. `history` has been read."""
    known, (cell,) = history.unfinished.get((0, 0), TrialProgress()), history.plan.cells
    for step, call in known.begun.items():
        return Pause("unknown-outcome", f"{call.name}({respelled(call.arguments)})", int(step))
    case = case_from(history.cases(cell.suite)[0])
    events = map(event_from, (*case.fields.get(EARLIER_EVENTS, ()), *known.events))
    past = replay(Reducer(history.plan.strategies[cell.strategy]), started(case, 0), events)
    return next((Pause("approval", s.question, s.id) for s in past.open if isinstance(s, AskApproval)), None)


def decide(history: History, decision: Decision) -> bytes:
    known, pause, choice = history.unfinished.get((0, 0), TrialProgress()), pause_of(history), decision.choice
    allowed = CHOICES[pause.kind] if pause else ("cancel",)
    if choice not in allowed:
        fix = f"pass {' or '.join(f'`--{each}`' for each in allowed)}" if pause else "resume it with no such flag"
        raise refusal(f"--{choice}", "the run does not wait for that", "bad-flag", fix)
    step = pause.step if pause else -1
    events: dict[str, Result] = {
        "approve": Decided(True, id=step),
        "deny": Decided(False, id=step),
        "result": ToolReturned(decision.text, source="given", id=step),
        "cancel": Cancelled(id=step),
    }
    begun = {each: call for each, call in known.begun.items() if each != str(step)}
    return steps_entry(0, 0, len(known.events), [event_data(events[choice])] if choice in events else [], [], begun)
