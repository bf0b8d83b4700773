"""The energy that this machine's processors and NVIDIA GPUs use, by their own counters."""

import time
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

from pact_hardware.gpus import gpu_energy


class EnergyMeter:
    """Counts joules over time. Call `sample` every few seconds: a processor's counter wraps within minutes."""

    def __init__(self, on_gpu: bool, powercap: Path = Path("/sys/class/powercap")) -> None:
        self._on_gpu = on_gpu
        self._ranges: dict[Path, int] = {}
        # AMD's are named for Intel too. Most systems let only root read them.
        for zone in powercap.glob("intel-rapl:*"):
            with suppress(OSError, ValueError):
                if (zone / "name").read_text().startswith(("package", "dram")) and (zone / "energy_uj").read_text():
                    self._ranges[zone / "energy_uj"] = int((zone / "max_energy_range_uj").read_text())
        self._last: dict[Path, int] = {}
        self._microjoules = 0
        self._times: list[float] = []
        self._joules: list[float] = []
        self.sample()

    def sample(self) -> None:
        for file, wraps_at in self._ranges.items():
            now = int(file.read_text())
            self._microjoules += (now - self._last.get(file, now)) % wraps_at
            self._last[file] = now
        if (self._ranges or self._on_gpu) and (gpus := gpu_energy() if self._on_gpu else 0) is not None:
            self._times.append(time.time())
            self._joules.append(self._microjoules / 1e6 + gpus)

    def between(self, start: float, end: float) -> float | None:
        """Joules between two of `time.time()`'s moments. None where the device that serves has no counter."""
        if not self._times or start < self._times[0] or end > self._times[-1]:
            return None
        return self._at(end) - self._at(start)

    def _at(self, moment: float) -> float:
        if not (after := bisect_left(self._times, moment)):
            return self._joules[0]
        (early, late), (low, high) = self._times[after - 1 : after + 1], self._joules[after - 1 : after + 1]
        return low + (high - low) * (moment - early) / (late - early)
