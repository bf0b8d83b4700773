"""Counts the bytes that the hub's client downloads, in place of its own bars, which only a terminal would show."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

from pact.ir.quantities import show_peak
from pact_grid.protocol.pace import Pace


def metered_bar(tell: Callable[[str], None]) -> Any:
    """A `tqdm_class` for the client. It draws nothing, and tells how far all its bars of bytes have come together."""
    bars: list[Any] = []
    pace, lock = Pace(), Lock()

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]
            self.counts_bytes = options.get("unit") == "B"
            if self.counts_bytes:
                bars.append(self)

        def update(self, n: float | None = 1) -> None:
            with lock:
                self.n += n or 0
                done, total = sum(bar.n for bar in bars), sum(bar.total or 0 for bar in bars)
                if self.counts_bytes and total:
                    tell(f"downloading: {int(100 * done / total)}% of {show_peak(total)}{pace.time_left(done, total)}")

    return Bar
