"""`steps` entries: how far a trial has come, so that it can go on from there in another process."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from pact.errors import refusal, suggestion
from pact_grid.runlog.chain import encode

OpenCalls = dict[str, dict[str, Any]]
"""By its step's id, the `name` and `arguments` of each call that was let go, is not idempotent, and has no result."""


def steps_entry(
    cell: int, trial: int, first: int, events: list[dict[str, Any]], calls: list[Any], begun: OpenCalls
) -> bytes:
    """`events` and `calls` are those that are new. `first` is how many events came before them."""
    record = {"type": "steps", "cell": cell, "trial": trial, "first": first, "calls": calls}
    return encode(record, {"events": events, "begun": begun})


@dataclass
class TrialProgress:
    events: list[dict[str, Any]] = field(default_factory=list)
    calls: list[Any] = field(default_factory=list)
    begun: OpenCalls = field(default_factory=dict)


class UnfinishedTrials(dict[tuple[int, int], TrialProgress]):
    """By cell and trial."""

    def add_steps(self, record: dict[str, Any], body: dict[str, Any]) -> None:
        known = self.setdefault((record["cell"], record["trial"]), TrialProgress())
        known.events[record["first"] :] = body["events"]
        known.calls += record["calls"]
        known.begun = body["begun"]

    def add_attempt(self, record: dict[str, Any]) -> None:
        key = record["cell"], record["trial"]
        if record["status"] != "error":
            self.pop(key, None)
        elif record["calls"] and (known := self.get(key)):
            # That attempt has counted them as made.
            known.calls = [call | {"reused": True} for call in known.calls]

    def repeating(self, tools: Collection[str]) -> Iterator[bytes]:
        """Entries that let the calls of `tools` be made again."""
        doubtful = {call["name"] for known in self.values() for call in known.begun.values()}
        for name in sorted(set(tools) - doubtful):
            fix = suggestion(name, doubtful) if doubtful else "leave the flag out"
            raise refusal("--repeat-tool", f"no call of `{name}` has an unknown outcome", "unknown-tool", fix)
        for (cell, trial), known in self.items():
            if (left := {step: call for step, call in known.begun.items() if call["name"] not in tools}) != known.begun:
                yield steps_entry(cell, trial, len(known.events), [], [], left)
