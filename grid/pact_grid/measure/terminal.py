"""Measurements as text for a terminal."""

from collections.abc import Sequence

from rich.text import Text

from pact.ir.quantities import show_peak, show_size
from pact_grid.measure.records import Measurement
from pact_grid.protocol.axes import precision_in
from pact_grid.protocol.text import counted, span
from pact_grid.report.terminal import stacked, styled, table


def show_measurements(found: Sequence[Measurement]) -> Text:
    """Each cell's memory and speed, as text for a terminal."""
    varying = [name for name in ("agent", "adapter", "suite") if len({getattr(each, name) for each in found}) > 1]
    rows = [{name: getattr(each, name) for name in varying} | _row(each) for each in found]
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    body = ([row[name] for name in names] for row in rows)
    title = styled(f"Measured on {found[0].platform}, {found[0].host.get('cpu', {}).get('model', '')}", "bold")
    return stacked([title, Text(), *table([names, *body])])


def _row(found: Measurement) -> dict[str, str]:
    limit = show_size(found.limit_bytes or 0)
    interval = f" ({span(found.interval)})" if found.interval else ""
    return {
        "variant": found.variant,
        "model": found.model,
        "precision": found.precision or precision_in(found.engine_settings) or "",
        "engine": found.engine,
        "score": "" if found.score is None else f"{found.score:.1%}{interval}",
        "load": f"{found.concurrency} × {counted(found.longest_request, 'token')}" if found.peak_bytes else "",
        "peak memory": f"{show_peak(found.peak_bytes)}  {found.hardware_class or ''}" if found.peak_bytes else "–",
        "of it on GPUs": show_peak(found.peak_gpu_bytes) if found.peak_gpu_bytes else "",
        "limit": {True: f"fits {limit}", False: f"does not fit {limit}", None: ""}[found.fits],
        "evidence": found.evidence,
        "start": _figure(found.load_seconds, "{:.1f} s"),
        "first token": _figure(found.first_token_seconds, "{:.2f} s"),
        "tokens/s": _figure(found.tokens_per_second, "{:.1f}"),
        "energy": _figure(found.energy_joules, "{:,.0f} J"),
        "": "; ".join(found.notes),
    }


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)
