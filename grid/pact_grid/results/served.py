"""Which models the hosted servers of one run named in their replies."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pact_grid.protocol.plan import Binding, Cell, Plan
from pact_grid.runlog.records import ModelCall, ProbeFinding, ProbeRecord


@dataclass
class ServedNames:
    """What one server called its model."""

    seen: set[str | None] = field(default_factory=set)
    """Empty text stands for a reply that named none, and None for a log that kept no names."""
    reuse: ProbeFinding | None = None
    """What a probe found before answers were reused."""
    _first: str | None = None
    _since_another: int = 0
    _since_first: int = 0

    @property
    def models(self) -> list[str]:
        return sorted(filter(None, self.seen))

    @property
    def was_replaced(self) -> bool:
        """Whether the first model gave way for good, where a router would keep coming back to it."""
        return self._since_first > 1 and 2 * self._since_first > self._since_another

    def add(self, call: ModelCall) -> None:
        self.seen.add(name := call.served)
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

    def add_calls(self, calls: list[ModelCall]) -> None:
        for call in calls:
            if call.error is None and call.model in self._names:
                self._names[call.model].add(call)

    def add_probe(self, record: ProbeRecord) -> None:
        self._names[record.model].reuse = record.found

    def called(self) -> Iterator[tuple[Binding, set[str | None]]]:
        return ((self._hosted[model], names.seen) for model, names in self._names.items() if names.seen)

    def doubts(self, cell: Cell) -> Iterator[str]:
        """Why the cell's marks may not be about one model."""
        for name in dict.fromkeys((*cell.answering, *self._plan.suites[cell.suite].judges.values())):
            binding = self._plan.bindings[name]
            if binding.is_hosted and not binding.revision and (names := self._names[binding.model]).was_replaced:
                cause = f"the server of `{binding.model}` changed its model during the run ({', '.join(names.models)})"
                yield f"{cause}; run again, or if it is a router, give it a `revision`"

    def warnings(self) -> Iterator[str]:
        for model, names in self._names.items():
            if len(names.models) > 1:
                yield f"the replies of `{model}` came from several models: {', '.join(names.models)}"
            if names.reuse == "changed":
                now = f"; it now names {', '.join(names.models)}" if names.models else ""
                yield f"the server of `{model}` was not found to serve the model that gave its earlier replies{now}"
            elif names.reuse == "unknown":
                yield f"replies of `{model}` were reused, and its server could not be asked what it serves now"
            elif names.reuse and None in names.seen:
                yield f"replies of `{model}` were reused from a run that did not record which model gave them"
