"""Starts a cell's fresh process, and watches it from outside, where no ceiling can kill the meter."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from pact_grid.isolation.privacy import NO_TELEMETRY, scrub
from pact_grid.isolation.processes import kill_group, watched
from pact_hardware.ceiling import ceiling
from pact_hardware.energy import EnergyMeter
from pact_hardware.meter import MemoryMeter, PeakMemory

_LOOK_EVERY = 0.1


@dataclass(frozen=True)
class ProcessUsage:
    """The memory and energy that a measured process took, and how it ended."""

    peak: PeakMemory
    energy: EnergyMeter
    hit_ceiling: bool = False
    failure: str | None = None


def watch(order: dict[str, Any], limit: int | None, on_gpu: bool, say: Callable[[str], None]) -> ProcessUsage:
    """Runs `measure.child` on `order` until it and its cgroup are gone. Raises `NoCeiling` before anything has run."""
    command = watched([sys.executable, "-P", "-m", "pact_grid.measure.child"])
    with ExitStack() as stack:
        group = stack.enter_context(ceiling(limit)) if limit else None
        output = stack.enter_context(tempfile.TemporaryFile())
        lines = stack.enter_context(tempfile.NamedTemporaryFile("r", encoding="utf-8"))
        process = subprocess.Popen(
            group.around(command) if group else command,
            env={**os.environ, **NO_TELEMETRY, "HF_HUB_OFFLINE": "1"},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        stack.callback(process.wait)
        stack.callback(kill_group, process.pid)  # Its engine, in a group of its own, goes with it.
        meter, energy = MemoryMeter(process.pid, on_gpu), EnergyMeter(on_gpu)
        stack.callback(meter.stop)
        if group:
            group.confirm(process)
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as orders:
            orders.write(json.dumps(order | {"lines": lines.name}).encode())
        while not (ended := meter.reap(wait=False)):
            # The coordinator would start a killed engine again and again.
            if group and group.was_hit():
                return ProcessUsage(meter.read(), energy, hit_ceiling=True)
            time.sleep(_LOOK_EVERY)
            for line in lines.read().splitlines():
                say(line)
            energy.sample()
        energy.sample()
        process.returncode, peak = ended
        output.seek(0)
        last_line = scrub(output.read().decode(errors="replace").strip().rpartition("\n")[2])[:300]
        failure = f"its process ended with {process.returncode}: {last_line}".removesuffix(": ")
        return ProcessUsage(peak, energy, bool(group and group.was_hit()), failure if process.returncode else None)
