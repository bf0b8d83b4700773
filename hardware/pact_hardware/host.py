"""The cores and memory that this process may really use."""

import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pact_hardware.cgroups import SELF, cgroup_of, counters
from pact_hardware.gpus import Gpu, visible_gpus


@dataclass(frozen=True)
class HostResources:
    """The cores, memory and GPUs that this process may use."""

    cpus: int
    available_memory: int
    """Free memory and the page cache, within the container's limit."""
    gpus: tuple[Gpu, ...]


def platform_name() -> str:
    """Such as `linux-x86_64`, `linux-aarch64` or `darwin-arm64`: `uname -s` and `uname -m`, in lower case."""
    return f"{platform.system()}-{platform.machine()}".lower()


def probe_host(process: Path = SELF) -> HostResources:
    """Reads what this process may use. `process` is the folder of `/proc` that says which cgroups limit us."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = psutil.virtual_memory().available
    return HostResources(min([cpus, *_cpu_limits(process)]), min([memory, *_memory_left(process)]), visible_gpus())


def _cpu_limits(process: Path) -> Iterator[int]:
    if cgroup := cgroup_of("cpu", process):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if cgroup.version == 1 else ("cpu.max",)
        for folder in cgroup.lineage():
            # An absent file, or `max` or -1 in it, means that there is no limit.
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _memory_left(process: Path) -> Iterator[int]:
    if cgroup := cgroup_of("memory", process):
        names = ("limit_in_bytes", "usage_in_bytes") if cgroup.version == 1 else ("max", "current")
        total = "total_" if cgroup.version == 1 else ""
        for folder in cgroup.lineage():
            with suppress(OSError, ValueError):
                limit, used = (int((folder / f"memory.{name}").read_text()) for name in names)
                statistics = counters(folder / "memory.stat")
                yield limit - used + sum(statistics.get(f"{total}{age}_file", 0) for age in ("active", "inactive"))
