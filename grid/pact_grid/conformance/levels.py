"""From the logs of the two runs to each adapter's level."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pact.harness.adapter import NATIVE
from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import PairedComparison, compare, pooled
from pact.verdicts.tally import Outcome
from pact_adapters.conformance import probes
from pact_grid.conformance.result import AdapterResult, ProbeResult, RawResult
from pact_grid.protocol.conformance_levels import Level
from pact_grid.protocol.plan import REFERENCE, Cell
from pact_grid.protocol.wire_change import WireChange
from pact_grid.results.history import CellHistory, History
from pact_grid.results.report import Comparison, Report

_GOLDEN = "golden agents"
_Cells = dict[str, CellHistory]
_Pairs = dict[str, PairedComparison]


def after_vectors(loaded: Sequence[AdapterResult], history: History) -> list[AdapterResult]:
    """Gives each adapter L0 or L1, by the run of the test vectors. `history` has not been read yet."""
    faults: dict[int, list[str]] = {}
    for record in history.attempts():
        if record.status != "passed":
            reasons = record.body.reasons if record.body.error is None else [record.body.error]
            faults.setdefault(record.cell, []).extend(filter(None, reasons))
    results = []
    for adapter in loaded:
        own = [(n, cell) for n, cell in enumerate(history.plan.cells) if cell.adapter == adapter.adapter]
        found = [_probe(adapter, cell, history.cells[n], faults.get(n, ())) for n, cell in own]
        # What every adapter must do cannot be waived by its lattice.
        basic = (each for each in found if each.level == "L1")
        stops = [each for each in basic if each.contradicts or not (each.feature or each.behaves)]
        answered = any(max(history.cells[n].tally.outcomes, default=0) > Outcome.ERROR for n, _ in own)
        update = {
            "level": ("L0" if stops else "L1") if answered else None,
            "stopped_by": tuple(f"{each.feature or each.probe}: {each.faults[0]}" for each in stops),
            "probes": tuple(found),
            "wire": _changes(history.cells[n] for n, _ in own),
        }
        results.append(adapter.model_copy(update=update) if own else adapter)
    return results


def _probe(adapter: AdapterResult, cell: Cell, past: CellHistory, faults: Sequence[str]) -> ProbeResult:
    feature, level = probes()[cell.suite].feature, probes()[cell.suite].level
    claim = adapter.lattice.get(feature, "unsupported") if feature else "native"
    behaves = None if cell.unsupported else set(past.tally.outcomes) == {Outcome.PASSED}
    faults = cell.unsupported or tuple(dict.fromkeys(faults)) or (() if behaves else ("it was not run to its end",))
    return ProbeResult(probe=cell.suite, level=level, feature=feature, claim=claim, behaves=behaves, faults=faults)


def above_scores(adapter: AdapterResult, tested: Level) -> AdapterResult:
    """Raises an adapter at L2 to L3 or L4. Each needs all its vectors, whatever the lattice says."""
    for below, level in (("L2", "L3"), ("L3", "L4")):
        if adapter.level == below and level <= tested:
            stops = [each for each in adapter.probes if each.level == level and not each.behaves]
            causes = (f"{each.probe}: {each.faults[0]}" if each.behaves is False else each.faults[0] for each in stops)
            update = {"level": below if stops else level, "stopped_by": tuple(dict.fromkeys(causes))}
            adapter = adapter.model_copy(update=update)
    return adapter


def _changes(cells: Iterable[CellHistory], before: Sequence[WireChange] = ()) -> tuple[WireChange, ...]:
    found = (*before, *(change for cell in cells for change in cell.wire.values()))
    first = {(change["harmless"], change["path"], change["change"]): change for change in reversed(found)}
    return tuple(first[key] for key in sorted(first))


@dataclass(frozen=True)
class ScoredRun:
    """The run on a real model. The golden agents' cases are one sample; a user's agent is judged cell by cell."""

    history: History
    epsilon: float
    golden: bool

    def settle(self, adapter: AdapterResult) -> AdapterResult:
        """Raises an adapter at L1 to L2, if its scores match the reference's."""
        own = self._cells(adapter.adapter)
        reference, native = (self._pairs(own, self._cells(name)) for name in (REFERENCE, adapter.adapter + NATIVE))
        stops = list(self._stops(own, reference, native))
        update = {
            "level": "L1" if stops else "L2",
            "stopped_by": tuple(stops),
            "against_reference": tuple(Comparison.of(name, pair) for name, pair in reference.items()),
            "against_native": tuple(Comparison.of(name, pair) for name, pair in native.items()),
            "wire": _changes(own.values(), adapter.wire),
        }
        return adapter.model_copy(update=update)

    def _stops(self, own: _Cells, reference: _Pairs, native: _Pairs) -> Iterator[str]:
        seen = sorted({c["path"] for past in own.values() for c in past.wire.values() if not c["harmless"]})
        cause = f"; the model sees its changes to {', '.join(f'`{path}`' for path in seen)}" if seen else ""
        if open_trials := [past for past in own.values() if min(past.tally.outcomes) <= Outcome.ERROR]:
            yield f"some trials have no answer: {next(iter(open_trials[0].error_texts), 'the run was stopped')}"
        if not reference:
            yield "it can run none of the agents"
        for name, pair in reference.items():
            if not pair.is_equivalent(self.epsilon):
                apart = f"{pair.worse} of {pair.cases} cases worse and {pair.better} better than `reference`"
                yield f"{name}: not shown within {self.epsilon:g}, with {apart}{cause}"
        outcomes = b"".join(past.tally.outcomes for past in self._cells(REFERENCE).values())
        if seen and outcomes.count(Outcome.PASSED) <= 2 * self.epsilon * len(outcomes):
            yield f"the model passes too few cases under `reference` for a loss to show{cause}"
        for name, pair in native.items():
            if pair.is_worse(ALPHA / len(native)):
                yield f"{name}: the harness is worse than the framework's own agent, by {-pair.difference:.1%}"

    def _cells(self, adapter: str) -> _Cells:
        pairs = zip(self.history.plan.cells, self.history.cells, strict=True)
        return {
            f"{cell.agent} {cell.variant} × {cell.suite}": past
            for cell, past in pairs
            if cell.adapter == adapter and not cell.unsupported
        }

    def _pairs(self, own: _Cells, others: _Cells) -> _Pairs:
        pairs = {name: compare(past.tally, others[name].tally) for name, past in own.items() if name in others}
        return {_GOLDEN: pooled(pairs.values())} if self.golden and pairs else pairs


def against_raw(report: Report) -> Iterator[RawResult]:
    raw = {(cell.agent, cell.suite): cell for cell in report.cells if cell.raw}
    for cell in report.cells:
        if cell.adapter == REFERENCE and not cell.raw and (plain := raw.get((cell.agent, cell.suite))):
            names = cell.model_dump(include={"agent", "variant", "suite", "score"})
            yield RawResult(**names, raw_score=plain.score, worse=bool(cell.worse_than))
