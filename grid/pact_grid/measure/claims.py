"""What may be claimed, from what was seen. A measurement that fell short in any way claims no peak."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pact.ir.quantities import show_size
from pact_grid.measure.load import SPARE_TOKENS
from pact_grid.measure.metrics import RunMetrics
from pact_grid.measure.monitor import ProcessUsage
from pact_grid.measure.planning import MeasuredCell
from pact_grid.measure.records import Evidence, Measurement
from pact_grid.protocol.text import counted
from pact_grid.results.report import CellReport
from pact_grid.results.report_builder import build_report
from pact_hardware.classes import hardware_class
from pact_hardware.description import describe_host
from pact_hardware.host import platform_name


def build_measurement(
    measured: MeasuredCell,
    usage: ProcessUsage,
    suite: RunMetrics,
    filling: RunMetrics | None,
    asked: int | None,
    no_ceiling: str | None,
) -> Measurement:
    """Sums up one cell's runs. `asked` is the ceiling that was asked for, and `no_ceiling` why it was not enforced."""
    history, peak = suite.history, usage.peak
    cell, result = history.plan.cells[0], build_report(history).cells[0]
    launch, served = history.plan.bindings[cell.binding].launch, history.engines.get(cell.binding, {})
    assert launch
    enforced, limit = None if no_ceiling else asked, asked or cell.hardware_limit
    shortfall = next(_shortfalls(measured, usage, suite, filling, result, enforced), None)
    held = None if shortfall else peak.total
    over = usage.hit_ceiling or bool(limit and (peak.total or peak.rss_bytes) > limit)
    evidence: Evidence = "measured-peak-rss" if held else "not-claimed"
    if usage.hit_ceiling or (enforced and held and not over):
        evidence = "enforced-hard-ceiling"
    host = served.get("host") or history.host or describe_host()
    load = max(each.load() for each in (suite, filling or suite))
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
        **result.model_dump(include={"agent", "variant", "model", "adapter", "suite", "cases", "quantization"}),
        key=measured.key,
        subject=measured.portable_key,
        engine=launch.engine,
        engine_version=launch.version,
        engine_settings=launch.settings,
        platform=platform_name(),
        host=host,
        context=launch.settings.get("context") or measured.context or 1,
        longest_request=max([0, *suite.lengths(), *(filling.lengths() if filling else ())]),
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
    measured: MeasuredCell,
    usage: ProcessUsage,
    suite: RunMetrics,
    filling: RunMetrics | None,
    result: CellReport,
    enforced: int | None,
) -> Iterator[str]:
    """Why the peak that was seen may be less than the cell needs."""
    if usage.hit_ceiling:
        yield f"the kernel killed it for want of memory, under a ceiling of {show_size(enforced or 0)}"
    if usage.failure:
        yield usage.failure
    if result.errors or result.pending:
        cause = "".join(f": {cause}" for cause in result.error_causes[:1])
        yield f"{counted(result.errors + result.pending, 'trial')} got no answer{cause}"
    if any(figures.losses for figures in (suite, filling) if figures):
        yield "the engine died on the way"
    if not suite.trials:
        yield "it never called the model"
    if measured.context:
        lengths = filling.lengths() if filling else []
        reached = min(lengths) if len(lengths) == measured.concurrency else 0
        if reached < 0.95 * measured.context - SPARE_TOKENS:
            yield f"requests reached {reached:,} of the {measured.context:,} tokens that were asked for"
    if usage.peak.total is None:
        yield "GPU memory could not be read"
