"""Asks hosted servers which model they serve, as a run of one small trial each that is not kept."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pact.evals.cases import CaseSetBuilder
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, built_in_graph
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import INTERRUPTED, Options, execute
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.plan.needs import needs_of
from pact_grid.plan.reuse_check import ProbeOutcome
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import REFERENCE, Binding, Cell, Plan, SuitePlan, checks_digest
from pact_grid.runlog.chain import LogWriter, read_log
from pact_grid.runlog.records import AttemptRecord, ModelCall

_QUESTION = "Reply with the digit 1"
_TOKENS = 16
"""Some providers take no smaller cap."""


class Prober(Progress):
    """Probes for one run, out of that run's budget."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self.left = options.budget
        self.calls: dict[str, list[ModelCall]] = {}
        """By each model's id."""
        self.interrupted = False
        self._plan = plan
        self._options = replace(options, ray=options.ray if options.on_cluster else "off", workers=1)

    def budget_left(self, left: Budget) -> None:
        self.left = left

    def probe(self, bindings: Sequence[Binding], nodes: Sequence[NodeSurvey]) -> dict[str, ProbeOutcome]:
        """By each binding's `server`."""
        found = dict(self._ask(bindings, nodes, _TOKENS))
        # It may be only the cap that a server will not take.
        if refusing := [each for each in bindings if found[each.server].refused and self._took_no_request(each)]:
            found |= {server: now for server, now in self._ask(refusing, nodes, None) if now.name is not None}
        return found

    def _took_no_request(self, binding: Binding) -> bool:
        return not self.interrupted and self.calls[binding.model][-1].error == "request"

    def _ask(
        self, bindings: Sequence[Binding], nodes: Sequence[NodeSurvey], cap: int | None
    ) -> Iterator[tuple[str, ProbeOutcome]]:
        builder = CaseSetBuilder()
        builder.add(_QUESTION)
        plan, cases = self._plan_for(bindings, cap), {"": builder.finish()}
        tallies = plan.tallies(plan.samples(cases))
        with TemporaryDirectory() as scratch, closing(RunEnvironment(nodes)) as venue:
            with LogWriter(path := Path(scratch) / "run.jsonl") as log:
                ledger = RunRecorder(plan, cases, tallies, needs_of(plan, cases, tallies, None), log, None)
                self.interrupted |= execute(ledger, venue, {}, self._options, self, self.left) == INTERRUPTED
            made = {record.cell: record.calls for record, *_ in read_log(path) if isinstance(record, AttemptRecord)}
        for number, binding in enumerate(bindings):
            calls = made.get(number, [])
            self.calls.setdefault(binding.model, []).extend(calls)
            refused = any(call.error in ("request", "down") for call in calls)
            yield binding.server, ProbeOutcome(calls[-1].served if calls else None, refused)

    def _plan_for(self, bindings: Sequence[Binding], cap: int | None) -> Plan:
        checks = checks_digest((), Path())
        suite = SuitePlan(
            min_score=1, repeats=1, checks=(), checks_digest=checks, checks_key=checks, cases=1, cases_digest=""
        )
        cells, strategies = [], {}
        for binding in bindings:
            name, settings = binding.model, Settings(max_tokens=cap, stream=self._streams(binding))
            strategies[name] = Strategy(loop=built_in_graph("direct"), max_steps=1, settings=settings)
            names = dict.fromkeys(("agent", "variant", "model", "strategy", "binding", "key"), name)
            cells.append(Cell.model_validate(names | {"adapter": REFERENCE, "suite": ""}))
        once = {binding.model: binding.model_copy(update={"retries": 0}) for binding in bindings}
        parts = {"cells": tuple(cells), "suites": {"": suite}, "bindings": once, "strategies": strategies}
        return self._plan.model_copy(update=parts | {"toolsets": {}})

    def _streams(self, binding: Binding) -> bool:
        """As the run's own requests do, since a server may name its model in only one kind of reply."""
        plan = self._plan
        streams = [
            settings.get("stream")
            for cell in plan.cells
            for model, settings in plan.strategies[cell.strategy].decodings()
            if (model or cell.model) == binding.model
        ]
        return bool(streams) and all(streams)
