"""What the kernel knows of one process's memory."""

import os
import re
import sys
from typing import NamedTuple

import psutil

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
