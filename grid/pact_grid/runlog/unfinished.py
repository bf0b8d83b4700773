"""How far each trial that is under way has come, as its `steps` records tell."""

from collections.abc import Collection, Iterator
from typing import Any, Self

import msgspec

from pact.errors import refusal, suggestion
from pact_grid.runlog.records import AttemptRecord, ModelCall, OpenCalls, StepsBody, StepsRecord, encode


def steps_entry(
    cell: int, trial: int, first: int, events: list[dict[str, Any]], calls: list[ModelCall], begun: OpenCalls
) -> bytes:
    """An entry with a trial's new `events` and `calls`. `first` is how many events came before them."""
    return encode(StepsRecord(cell, trial, first, calls, StepsBody(events, begun)))


class TrialProgress(msgspec.Struct):
    """All that one unfinished trial has done. It travels to a worker as JSON."""

    events: list[dict[str, Any]] = []
    calls: list[ModelCall] = []
    begun: OpenCalls = {}

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        return msgspec.json.decode(data, type=cls)


class UnfinishedTrials(dict[tuple[int, int], TrialProgress]):
    """The progress of each unfinished trial, by cell and trial."""

    def add_steps(self, record: StepsRecord) -> None:
        known = self.setdefault((record.cell, record.trial), TrialProgress())
        known.events[record.first :] = record.body.events
        known.calls += record.calls
        known.begun = record.body.begun

    def add_attempt(self, record: AttemptRecord) -> None:
        key = record.cell, record.trial
        if record.status != "error":
            self.pop(key, None)
        elif record.calls and (known := self.get(key)):
            # That attempt has counted them as made.
            known.calls = [msgspec.structs.replace(call, reused=True) for call in known.calls]

    def repeating(self, tools: Collection[str]) -> Iterator[bytes]:
        """Entries that let the calls of `tools` be made again."""
        doubtful = {call.name for known in self.values() for call in known.begun.values()}
        for name in sorted(set(tools) - doubtful):
            fix = suggestion(name, doubtful) if doubtful else "leave the flag out"
            raise refusal("--repeat-tool", f"no call of `{name}` has an unknown outcome", "unknown-tool", fix)
        for (cell, trial), known in self.items():
            if (left := {step: call for step, call in known.begun.items() if call.name not in tools}) != known.begun:
                yield steps_entry(cell, trial, len(known.events), [], [], left)
