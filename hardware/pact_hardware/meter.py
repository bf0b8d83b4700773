"""The peak memory of a process tree, such as an engine's, plus the worker that drives it.

The kernel keeps a high-water mark for each process. Where one has risen since the last look, that is what the
process held in between, however briefly. A mark goes with its process, so the looks are frequent, and `reap`
has the kernel's word on those that came and went unseen.
"""

import os
import re
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from pact_hardware.gpus import gpu_memory_of

INTERVAL = 0.02
_SEARCH_EVERY = 0.25
"""For what is dear: the GPUs, and a search of all processes."""
_MOST_NEW_PIDS = 64
_YOUNG = 1.0
_SLACK = 1.02
"""A process may grow a little between the last look and its end."""
_STATUS = re.compile(
    rb"\nTgid:\s*(\d+).*?\nPPid:\s*(\d+).*?\nVmSize:\s*(\d+).*?\nVmHWM:\s*(\d+).*?\nVmRSS:\s*(\d+)", re.S
)


class ProcessMemory(NamedTuple):
    """One process's parent, and its memory in bytes."""

    parent: int
    mapped: int
    highest: int
    """The high-water mark of `resident`. A system that keeps none gives `resident`."""
    resident: int


def memory_of(pid: int) -> ProcessMemory | None:
    """Reads a process's memory. None for one that has ended, and for a thread."""
    try:
        if sys.platform != "linux":
            memory = (process := psutil.Process(pid)).memory_info()
            return ProcessMemory(process.ppid(), memory.vms, memory.rss, memory.rss)
        found = _STATUS.search(_read(f"/proc/{pid}/status"))
    except (OSError, psutil.Error):
        return None
    if not found or int(found[1]) != pid:
        return None
    return ProcessMemory(int(found[2]), *(int(kib) * 1024 for kib in found.groups()[2:]))


def newest_pid() -> int:
    """The id that Linux gave out last; elsewhere 0."""
    try:
        return int(_read("/proc/loadavg").split()[-1])
    except (OSError, ValueError, IndexError):
        return 0


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 65536)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class PeakMemory:
    """The most memory that was held at once, in RAM and on GPUs."""

    rss_bytes: int
    gpu_bytes: int | None
    """0 for an engine on CPUs; None where it is on a GPU whose memory could not be read."""

    @property
    def total(self) -> int | None:
        return None if self.gpu_bytes is None else self.rss_bytes + self.gpu_bytes

    def joined(self, other: "PeakMemory | None") -> "PeakMemory":
        if other is None:
            return self
        gpu = None if self.gpu_bytes is None or other.gpu_bytes is None else max(self.gpu_bytes, other.gpu_bytes)
        return PeakMemory(max(self.rss_bytes, other.rss_bytes), gpu)


def together(peaks: list[PeakMemory]) -> PeakMemory:
    """The peak of engines that are loaded side by side. Each counts their one worker, so this errs high."""
    gpus = [peak.gpu_bytes for peak in peaks if peak.gpu_bytes is not None]
    return PeakMemory(sum(peak.rss_bytes for peak in peaks), sum(gpus) if len(gpus) == len(peaks) else None)


class MemoryMeter:
    """Samples the memory of a process tree, on a thread of its own, from when it is made until `stop`."""

    def __init__(self, root: int, on_gpu: bool, interval: float = INTERVAL) -> None:
        self._root = root
        self._on_gpu = on_gpu
        self._born = {root: time.monotonic()}
        self._marks: dict[int, int] = {}
        self._worker: int | None = None
        self._rss = self._loading = self._largest = 0
        self._gpu: int | None = None if on_gpu else 0
        self._newest, self._searched = newest_pid(), 0.0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, args=(interval,), daemon=True, name="meter").start()

    def count_worker(self, pid: int) -> None:
        """Adds a worker on this machine. What the engine took while loading counts in every later reading."""
        self._sample()
        with self._lock:
            if marks := memory_of(pid):
                if self._worker is None:
                    self._loading = self._rss + marks.resident
                # What it held before it came here does not count.
                self._worker, self._marks[pid] = pid, marks.highest

    def read(self) -> PeakMemory:
        """The peak since the last reading."""
        self._sample()
        with self._lock:
            peak, self._rss = PeakMemory(max(self._rss, self._loading), self._gpu), 0
        return peak

    def reap(self, wait: bool = True) -> tuple[int, PeakMemory] | None:
        """For a root that is our child: its exit code and the last reading, or None while it runs.

        The kernel then tells the highest mark of any descendant that was waited for. If no process was seen to
        reach it, it is added whole, which errs high.
        """
        ended, status, usage = os.wait4(self._root, 0 if wait else os.WNOHANG)
        if not ended:
            return None
        self.stop()
        peak, highest = self.read(), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        # A child starts out with the mark of the process that made it.
        ours = memory_of(os.getpid())
        unseen = highest if highest > _SLACK * max(self._largest, ours.highest if ours else 0) else 0
        return os.waitstatus_to_exitcode(status), PeakMemory(peak.rss_bytes + unseen, peak.gpu_bytes)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self, interval: float) -> None:
        while not self._stopped.wait(interval):
            self._sample()

    def _sample(self) -> None:
        with self._lock:
            now = time.monotonic()
            self._find_children(now)
            pids = {*self._born, *filter(None, [self._worker])}
            seen = {pid: marks for pid in pids if (marks := memory_of(pid))}
            self._born = {pid: born for pid, born in self._born.items() if pid in seen}
            held = (
                marks.resident if marks.highest == self._marks.get(pid) else marks.highest
                for pid, marks in seen.items()
                if not self._is_copy(pid, seen, now)
            )
            self._rss = max(self._rss, sum(held))
            self._marks = {pid: marks.highest for pid, marks in seen.items()}
            self._largest = max([self._largest, *self._marks.values()])

    def _is_copy(self, pid: int, seen: dict[int, ProcessMemory], now: float) -> bool:
        """Whether it is a child between `fork` and `exec`, which shows all its parent's pages as its own."""
        parent = seen.get(seen[pid].parent)
        return parent is not None and parent.mapped == seen[pid].mapped and now - self._born.get(pid, 0) < _YOUNG

    def _find_children(self, now: float) -> None:
        """Notes new descendants. Ids are given out in order, so mostly only the new ones need a look."""
        last, self._newest = self._newest, newest_pid()
        if now - self._searched < _SEARCH_EVERY and 0 <= self._newest - last <= _MOST_NEW_PIDS:
            # The one before, too: its process may not have been listed yet.
            for pid in range(last, self._newest + 1):
                if pid not in self._born and (marks := memory_of(pid)) and marks.parent in self._born:
                    self._born[pid] = now
            return
        self._searched = now
        with suppress(psutil.Error):
            for child in psutil.Process(self._root).children(recursive=True) if self._root in self._born else ():
                self._born.setdefault(child.pid, now)
        if self._on_gpu and (gpu := gpu_memory_of(self._born)) is not None:
            self._gpu = max(self._gpu or 0, gpu)
