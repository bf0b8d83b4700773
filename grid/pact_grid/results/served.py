"""What the hosted servers of one run showed of the models that they served."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from pact_grid.protocol.plan import Binding, Cell, Plan
from pact_grid.runlog.records import AttemptRecord, ListedWeights, ListingRecord, ModelCall, ProbeFinding, ProbeRecord


@dataclass
class ServedFacts:
    """What tells the model that gave a run's replies from another behind the same name."""

    names: set[str | None] = field(default_factory=set)
    """Empty text stands for a reply that named none, and None for a log that kept no names."""
    fingerprints: set[str] = field(default_factory=set)
    weights: set[ListedWeights] = field(default_factory=set)
    oldest: float = math.inf
    """When the first of the replies was given."""

    def join(self, other: "ServedFacts") -> None:
        self.names |= other.names
        self.fingerprints |= other.fingerprints
        self.weights |= other.weights
        self.oldest = min(self.oldest, other.oldest)


@dataclass
class ServedNames:
    """What one server called its model."""

    facts: ServedFacts = field(default_factory=ServedFacts)
    reuse: ProbeFinding | None = None
    """What a probe found before answers were reused."""
    _first: str | None = None
    _since_another: int = 0
    _since_first: int = 0

    @property
    def models(self) -> list[str]:
        return sorted(filter(None, self.facts.names))

    @property
    def was_replaced(self) -> bool:
        """Whether the first model gave way for good, where a router would keep coming back to it."""
        return self._since_first > 1 and 2 * self._since_first > self._since_another

    def add(self, call: ModelCall, at: float) -> None:
        self.facts.names.add(name := call.served)
        if call.fingerprint:
            self.facts.fingerprints.add(call.fingerprint)
        if at < self.facts.oldest:
            self.facts.oldest = at
        if name and not call.reused:
            self._first = self._first or name
            self._since_another += bool(self._since_another or name != self._first)
            self._since_first = 0 if name == self._first else self._since_first + 1


class ServedModels:
    """What the server of each of a plan's hosted models called it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._hosted = {binding.model: binding for binding in plan.bindings.values() if binding.is_hosted}
        self._names = {model: ServedNames() for model in self._hosted}

    def add_attempt(self, record: AttemptRecord) -> None:
        for call in record.calls:
            if call.error is None and call.model in self._names:
                at = (call.at or record.origin.at) if call.reused and record.origin else record.at
                self._names[call.model].add(call, at)

    def add_listing(self, record: ListingRecord) -> None:
        self._names[record.model].facts.weights.add(record.weights)

    def add_probe(self, record: ProbeRecord) -> None:
        self._names[record.model].reuse = record.found

    def called(self) -> Iterator[tuple[Binding, ServedFacts]]:
        return ((self._hosted[model], each.facts) for model, each in self._names.items() if each.facts.names)

    def doubts(self, cell: Cell) -> Iterator[str]:
        """Why the cell's marks may not be about one model."""
        for name in dict.fromkeys((*cell.answering, *self._plan.suites[cell.suite].judges.values())):
            binding = self._plan.bindings[name]
            if binding.is_hosted and not binding.revision and (names := self._names[binding.model]).was_replaced:
                cause = f"the server of `{binding.model}` changed its model during the run ({', '.join(names.models)})"
                yield f"{cause}; run again, or if it is a router, give it a `revision`"
            elif binding.is_hosted and len(self._names[binding.model].facts.weights) > 1:
                yield f"the server of `{binding.model}` changed its weights during the run; run again"

    def warnings(self) -> Iterator[str]:
        for model, names in self._names.items():
            if len(names.models) > 1:
                yield f"the replies of `{model}` came from several models: {', '.join(names.models)}"
            if names.reuse == "changed":
                now = f"; it now names {', '.join(names.models)}" if names.models else ""
                yield f"the server of `{model}` was not found to serve the model that gave its earlier replies{now}"
            elif names.reuse == "expired":
                cause = f"replies of `{model}` were over a day old, and its server does not show which weights it has"
                yield f"{cause}, so it was asked again; to keep its replies, give it a `revision`"
            elif names.reuse == "unknown":
                yield f"replies of `{model}` were reused, and its server could not be asked what it serves now"
            elif names.reuse and None in names.facts.names:
                yield f"replies of `{model}` were reused from a run that did not record which model gave them"
