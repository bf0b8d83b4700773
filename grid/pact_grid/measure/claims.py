"""What may be claimed, from the runs' logs and the meters. A measurement that fell short claims no peak."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

from pact.ir.quantities import show_size
from pact_grid.measure.load import SPARE_TOKENS
from pact_grid.measure.monitor import ProcessUsage
from pact_grid.measure.planning import MeasuredCell
from pact_grid.measure.records import Evidence, Measurement
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.text import counted
from pact_grid.results.history import History
from pact_grid.results.report import CellReport
from pact_grid.results.report_builder import build_report
from pact_grid.runlog.records import AttemptRecord, LostRecord, ModelCall
from pact_hardware.classes import hardware_class
from pact_hardware.description import describe_host
from pact_hardware.host import platform_name


@dataclass(frozen=True)
class RunMetrics:
    """The calls of one run, to work its speed and load out from."""

    history: History
    trials: Sequence[AttemptRecord]
    """The records of those that called the model."""
    losses: int
    """How often the engine or the worker died."""

    @classmethod
    def of(cls, log: Path) -> "RunMetrics":
        history = History(log)
        records = [entry.record for entry in history.entries()]
        losses = sum(isinstance(record, LostRecord) for record in records)
        return cls(history, [each for each in records if isinstance(each, AttemptRecord) and each.calls], losses)

    def calls(self) -> list[ModelCall]:
        return [call for trial in self.trials for call in trial.calls if call.error is None]

    def lengths(self) -> list[int]:
        """The tokens of each trial's longest request, with its answer."""
        return [max(call.tokens for call in trial.calls) for trial in self.trials]

    def load(self) -> int:
        return max((call.load for call in self.calls()), default=0)

    def span(self) -> tuple[float, float]:
        """The times of the first request and of the last answer."""
        return min(trial.at - _seconds(trial) for trial in self.trials), max(trial.at for trial in self.trials)

    def speed(self) -> dict[str, float | None]:
        """The run's speed, under the names of a measurement's fields."""
        (start, end), calls = self.span(), self.calls()
        firsts = [first for trial in self.trials if (first := trial.calls[0].first_token) is not None]
        counted = all(call.output_tokens is not None for call in calls)
        decoded = [call for call in calls if counted and call.decoding]
        further = sum((call.output_tokens or 0) - 1 for call in decoded)
        decoding = sum(call.decoding or 0 for call in decoded)
        figures = {
            "first_token_seconds": median(firsts) if firsts else None,
            "trial_seconds": median(map(_seconds, self.trials)),
            "tokens_per_second": sum(call.output_tokens or 0 for call in calls) / (end - start) if counted else None,
            "decode_tokens_per_second": further / decoding if decoded else None,
            "trials_per_second": len(self.trials) / (end - start),
        }
        return {name: value and float(f"{value:.4g}") for name, value in figures.items()}


def _seconds(trial: AttemptRecord) -> float:
    return float(sum(call.seconds for call in trial.calls))


def build_measurement(
    measured: MeasuredCell, usage: ProcessUsage, runs: Sequence[RunMetrics], asked: int | None, no_ceiling: str | None
) -> Measurement:
    """Sums up one cell's `runs`: its suite's, and then the one that filled its context, if there was one.

    `asked` is the ceiling that was asked for, and `no_ceiling` why it was not enforced.
    """
    suite, history, peak = runs[0], runs[0].history, usage.peak
    cell, result = history.plan.cells[0], build_report(history).cells[0]
    launch, served = history.plan.bindings[cell.binding].launch, history.engines.get(cell.binding, {})
    assert launch
    enforced, limit = None if no_ceiling else asked, asked or cell.hardware_limit
    shortfall = next(_shortfalls(measured, usage, runs, result, enforced), None)
    held = None if shortfall else peak.total
    over = usage.hit_ceiling or bool(limit and (peak.total or peak.rss_bytes) > limit)
    evidence: Evidence = "measured-peak-rss" if held else "not-claimed"
    if usage.hit_ceiling or (enforced and held and not over):
        evidence = "enforced-hard-ceiling"
    host = served.get("host") or history.host or describe_host()
    load = max(run.load() for run in runs)
    notes = {
        shortfall: True,
        f"no ceiling was enforced: {no_ceiling}": no_ceiling,
        "it lived only because pages that were already in memory did not count against the ceiling": (
            enforced and over and not usage.hit_ceiling
        ),
        f"only {counted(load, 'request')} of {measured.concurrency} ran at once": held and load < measured.concurrency,
        "no score: a measurement runs no judge": measured.judged,
        "the network was within reach": held and host["environment"]["networkMode"] != "deny",
    }
    figures: dict[str, Any] = {}
    if not result.pending + result.errors and suite.trials:
        figures = suite.speed() | {"energy_joules": usage.energy.between(*suite.span())}
        figures |= {} if measured.judged else result.model_dump(include={"score", "interval"})
    return Measurement(
        schema="pact.measurement/v1",
        run=history.run,
        at=datetime.fromtimestamp(history.started, UTC),
        **result.model_dump(include={*CELL_AXES, "cases", "quantization"}),
        key=measured.key,
        subject=measured.portable_key,
        engine=launch.engine,
        engine_version=launch.version,
        engine_settings=launch.settings,
        platform=platform_name(),
        host=host,
        context=launch.settings.get("context") or measured.context or 1,
        longest_request=max((length for run in runs for length in run.lengths()), default=0),
        concurrency=min(load, measured.concurrency) if held and load else measured.concurrency,
        evidence=evidence,
        peak_bytes=held,
        peak_rss_bytes=peak.rss_bytes,
        peak_gpu_bytes=peak.gpu_bytes,
        hardware_class=hardware_class(held) if held else None,
        ceiling_bytes=enforced,
        limit_bytes=limit,
        fits=False if over else True if held and limit else None,
        load_seconds=served.get("load_seconds"),
        notes=tuple(note for note, holds in notes.items() if note and holds),
        **figures,
    )


def _shortfalls(
    measured: MeasuredCell, usage: ProcessUsage, runs: Sequence[RunMetrics], result: CellReport, enforced: int | None
) -> Iterator[str]:
    """Why the peak that was seen may be less than the cell needs."""
    if usage.hit_ceiling:
        yield f"the kernel killed it for want of memory, under a ceiling of {show_size(enforced or 0)}"
    if usage.failure:
        yield usage.failure
    if result.errors or result.pending:
        cause = "".join(f": {cause}" for cause in result.error_causes[:1])
        yield f"{counted(result.errors + result.pending, 'trial')} got no answer{cause}"
    if any(run.losses for run in runs):
        yield "the engine died on the way"
    if not runs[0].trials:
        yield "it never called the model"
    if measured.context:
        lengths = [length for filling in runs[1:] for length in filling.lengths()]
        reached = min(lengths) if len(lengths) == measured.concurrency else 0
        if reached < 0.95 * measured.context - SPARE_TOKENS:
            yield f"requests reached {reached:,} of the {measured.context:,} tokens that were asked for"
    if usage.peak.total is None:
        yield "GPU memory could not be read"
