"""Puts a trial's steps in the log while it is still under way."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from pact.harness.events import Result, ToolReturned, TrialError, event_data
from pact_grid.runlog.attempts import Attempt
from pact_grid.runlog.records import OpenCall, OpenCalls, Role
from pact_grid.runlog.unfinished import TrialProgress, steps_entry

SAVE_AFTER = 2.0
"""Seconds of work that a trial with no live tool may lose. Quick trials are logged only once, at their end."""
UNKNOWN_OUTCOME = "unknown-outcome"

Save = Callable[[bytes], Awaitable[None]]
"""Sends an entry to the log. What it gives need not be awaited, and is done once the entry is on disk."""


class StepJournal:
    """Logs one attempt's events before each live call, and now and then, so that a resume can go on from them."""

    def __init__(self, attempt: Attempt, earlier: TrialProgress | None, save: Save | None) -> None:
        """Without `save`, nothing is kept before the attempt's own entry."""
        self._attempt, self._save = attempt, save
        self._doubtful = dict(earlier.begun) if earlier else {}
        self._begun = dict(self._doubtful)
        if earlier:
            answered = {event["id"] for event in earlier.events}
            attempt.events = list(earlier.events)
            attempt.calls = [call for call in earlier.calls if call.step in answered]
            attempt.reusable &= all(event.get("source") not in ("live", "given") for event in earlier.events)
        self._events, self._calls, self._saved = len(attempt.events), len(attempt.calls), time.monotonic()

    def start_again(self, made: OpenCalls) -> None:
        """Forgets the trial's events, as its tools have lost their state. `made` are its calls that had effects.

        Raises `TrialError` until the user lets those be made again.
        """
        self._attempt.events, self._events = [], 0
        self._begun |= made
        if self._save:
            self._save(self._entry())
        for name in (call.name for call in self._begun.values()):
            cause = f"its tools lost their state when the trial broke off, and it has called `{name}`"
            fix = f"if it is safe to start again, resume with `--repeat-tool {name}`"
            raise TrialError(UNKNOWN_OUTCOME, f"{cause}; {fix}")
        self._attempt.calls, self._calls = [], 0

    def record(self, event: Result) -> None:
        self._attempt.events.append(event_data(event))
        if self._begun.pop(str(event.id), None) or (isinstance(event, ToolReturned) and event.source == "live"):
            self.flush()

    def before_step(self) -> None:
        if time.monotonic() - self._saved > SAVE_AFTER:
            self.flush()

    async def before_live_call(self, step: int, name: str, arguments: dict[str, Any], idempotent: bool) -> None:
        """Returns when the call may go out. Raises `TrialError` where it may already have."""
        if idempotent:
            self.flush()
            return
        if earlier := self._doubtful.get(str(step)):
            cause = f"the tool `{earlier.name}` was called before, and its outcome is unknown"
            raise TrialError(UNKNOWN_OUTCOME, f"{cause}; if it is safe, resume with `--repeat-tool {earlier.name}`")
        self._begun[str(step)] = OpenCall(name, arguments)
        if self._save:
            await self._save(self._entry())

    def flush(self) -> None:
        if self._save and len(self._attempt.events) > self._events:
            self._save(self._entry())

    def _entry(self) -> bytes:
        attempt, first = self._attempt, self._events
        calls = [call for call in attempt.calls[self._calls :] if call.error is None and call.role is not Role.JUDGE]
        self._events, self._calls, self._saved = len(attempt.events), len(attempt.calls), time.monotonic()
        return steps_entry(attempt.cell, attempt.trial, first, attempt.events[first:], calls, self._begun)
