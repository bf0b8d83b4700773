"""Asks hosted servers which model they serve, as a run of one small trial each that is not kept."""

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pact.evals.cases import CaseSetBuilder
from pact.ir.resources import Retriever
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, built_in_graph
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import Options, execute
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.plan.reuse_check import ProbedServers, ProbeOutcome, ReuseCheck
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import REFERENCE, Binding, Cell, CellKind, Plan, SuitePlan, checks_digest
from pact_grid.protocol.stops import INTERRUPTED
from pact_grid.runlog.chain import LogWriter, read_log
from pact_grid.runlog.records import AttemptRecord, ListingRecord, ModelCall, ProbeRecord, encode

_QUESTION = "Reply with the digit 1"
_TOKENS = 16
"""Some providers take no smaller cap."""


Survey = Callable[[set[str]], AbstractContextManager[Sequence[NodeSurvey]]]
"""Gives the nodes that can reach these models."""


class Prober(Progress):
    """Makes sure, out of a run's budget, that the servers whose replies it would reuse have not changed."""

    def __init__(self, recorder: RunRecorder, servers: ProbedServers, options: Options, shown: Progress) -> None:
        self.left = options.budget
        self._shown = shown
        self.interrupted = False
        self._calls: dict[str, list[ModelCall]] = {}
        self._recorder = recorder
        self._servers = servers
        self._plan = recorder.plan
        self._options = replace(options, ray=options.ray if options.on_cluster else "off", workers=1)

    def budget_left(self, left: Budget) -> None:
        self.left = left
        self._shown.budget_left(left)

    def confirm(self, check: ReuseCheck, survey: Survey) -> None:
        """Probes each server that `check` relies on, works the needs out again if that changes them, and logs it."""
        known = self._servers.probed
        self._list_weights()
        while unprobed := [each for each in check.relied_on.values() if each.server not in known]:
            if self.interrupted:
                return
            with survey({each.model for each in unprobed}) as nodes:
                known |= self._probe(unprobed, nodes)
            if check.is_outdated():
                check = self._recorder.find_needs(self._servers)
        for model in dict.fromkeys((*check.relied_on, *self._calls)):
            probed = known[check.relied_on[model].server] if model in check.relied_on else ProbeOutcome("")
            found = check.refused.get(model, "unknown" if probed.name is None else "same")
            self._recorder.note(encode(ProbeRecord(model, found, self._calls.get(model, []))))
            if found == "changed":
                now = "refuses a request" if probed.refused else f"now has another model, as `{probed.name or model}`"
                self._shown.say(f"the server of `{model}` {now}, so what it replied before is asked for again")
            elif found == "expired":
                why = f"the replies of `{model}` are over a day old and it has no `revision`"
                self._shown.say(f"{why}, so it is asked again")
        self._log_weights(check)

    def _list_weights(self) -> None:
        """Reads the endpoints' lists of models, which costs nothing, so that a later run can tell new weights."""
        listed, hosted = self._servers.listed, self._plan.bindings.values()
        if self._plan.attended or self.left.max_calls == 0 or not any(map(any, self._recorder.needs)):
            return
        if unlisted := [each for each in hosted if each.endpoint and not each.embeds and each.server not in listed]:
            from pact_grid.tap.model_lists import listed_weights

            try:
                listed |= dict.fromkeys(each.server for each in unlisted) | asyncio.run(listed_weights(unlisted))
            except KeyboardInterrupt:
                self.interrupted = True

    def _log_weights(self, check: ReuseCheck) -> None:
        """Where a server lists none now, the reused replies keep those that they were given by."""
        if any(map(any, self._recorder.needs)):
            for model, binding in {each.model: each for each in self._plan.bindings.values() if each.endpoint}.items():
                now = self._servers.listed.get(binding.server)
                for weights in [now] if now else check.weights.get(model, ()):
                    self._recorder.note(encode(ListingRecord(model, weights)))

    def _probe(self, bindings: Sequence[Binding], nodes: Sequence[NodeSurvey]) -> dict[str, ProbeOutcome]:
        found = dict(self._ask(bindings, nodes, _TOKENS))
        # It may be only the cap that a server will not take.
        if refusing := [each for each in bindings if found[each.server].refused and self._took_no_request(each)]:
            found |= {server: now for server, now in self._ask(refusing, nodes, None) if now.name is not None}
        return found

    def _took_no_request(self, binding: Binding) -> bool:
        return not self.interrupted and self._calls[binding.model][-1].error == "request"

    def _ask(
        self, bindings: Sequence[Binding], nodes: Sequence[NodeSurvey], cap: int | None
    ) -> Iterator[tuple[str, ProbeOutcome]]:
        builder = CaseSetBuilder()
        builder.add(_QUESTION)
        plan, cases = self._plan_for(bindings, cap), {"": builder.finish()}
        with TemporaryDirectory() as scratch, closing(RunEnvironment(nodes)) as environment:
            with LogWriter(path := Path(scratch) / "run.jsonl") as log:
                recorder = RunRecorder(plan, cases, plan.tallies(plan.samples(cases)), log, None)
                recorder.find_needs(ProbedServers())
                self.interrupted |= execute(recorder, environment, {}, self._options, self, self.left) == INTERRUPTED
            made = {record.cell: record.calls for record, *_ in read_log(path) if isinstance(record, AttemptRecord)}
        for number, binding in enumerate(bindings):
            calls = [call for call in made.get(number, []) if not call.reused]
            self._calls.setdefault(binding.model, []).extend(calls)
            refused = any(call.error in ("request", "down") for call in calls)
            name, fingerprint = (calls[-1].served, calls[-1].fingerprint) if calls else (None, None)
            yield binding.server, ProbeOutcome(name, refused, fingerprint)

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
            names |= {"adapter": REFERENCE, "suite": ""}
            if binding.embeds:
                # It searches a text that no cache has, and takes the case's own answer, so that no chat model is asked.
                unseen = Retriever(documents=secrets.token_hex(), rank_by="embedder", top=1)
                strategies[name] = strategies[name].model_copy(update={"retrievers": {name: unseen}})
                names |= {"adapter": CellKind.GIVEN.value, "embedder": name}
            cells.append(Cell.model_validate(names))
        once = {binding.model: binding.model_copy(update={"retries": 0}) for binding in bindings}
        parts = {"cells": tuple(cells), "suites": {"": suite}, "bindings": once, "strategies": strategies}
        return self._plan.model_copy(update=parts | {"toolsets": {}})

    def _streams(self, binding: Binding) -> bool:
        """Whether the run's own requests stream, since a server may name its model in only one kind of reply."""
        plan = self._plan
        streams = [
            settings.get("stream")
            for cell in plan.cells
            for model, settings in plan.strategies[cell.strategy].decodings()
            if (model or cell.model) == binding.model
        ]
        return bool(streams) and all(streams)
