"""Each child holds a known amount, beside which its interpreter's 8 MiB is small."""

import json
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from pact_hardware.meter import MemoryMeter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems keep no high-water mark")

MIB = 2**20
HELD = 400 * MIB
NEVER = 3600
PYTHON = [sys.executable, "-I", "-S", "-c"]
# The memory is there at once and gone at once, so that only those 50 ms show all of it.
SPIKE = (
    "import mmap, time\n"
    f"held = mmap.mmap(-1, {HELD}, mmap.MAP_PRIVATE | mmap.MAP_POPULATE); time.sleep(0.05); held.close()\n"
)


@contextmanager
def metered(command, **options):
    """Gives the meter, and a function that lets the child go on until it next prints a line."""
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0) as child:
        meter = MemoryMeter(child.pid, on_gpu=False, **options)
        try:
            yield meter, lambda: (child.stdin.write(b"\n"), child.stdout.readline())
        finally:
            meter.stop()


def test_a_spike_of_50_ms_is_read_though_nothing_looked_at_the_time():
    with metered([*PYTHON, f"input()\n{SPIKE}print(flush=True); input()"], interval=NEVER) as (meter, step):
        step()

        assert meter.read().total == pytest.approx(HELD, rel=0.05)
        assert meter.read().total < 20 * MIB
        step()


def test_a_spike_is_kept_when_the_grandchild_that_made_it_has_gone():
    with metered(["sh", "-c", 'read _; "$@"; echo; read _', "sh", *PYTHON, SPIKE]) as (meter, step):
        step()

        assert meter.read().total == pytest.approx(HELD, rel=0.05)
        assert meter.read().total < 20 * MIB


@pytest.mark.parametrize("interval", [NEVER, 0.02])
def test_a_grandchild_that_came_and_went_counts_once_whether_or_not_it_was_seen(interval):
    # From a small process: a child starts out with the mark of its maker, and pytest's may be the higher.
    script = (
        "import json, subprocess, sys; from pact_hardware.meter import MemoryMeter\n"
        f"child = subprocess.Popen(sys.argv[1:]); code, peak = MemoryMeter(child.pid, False, {interval}).reap()\n"
        "print(json.dumps([code, peak.total]))"
    )
    command = [sys.executable, "-c", script, "sh", "-c", '"$@"; exit 7', "sh", *PYTHON, SPIKE]

    assert json.loads(subprocess.check_output(command)) == [7, pytest.approx(HELD, rel=0.05)]


def test_spikes_of_two_processes_at_different_times_are_not_added():
    spiker = f"{SPIKE}print(flush=True); time.sleep(60)"
    script = (
        "import subprocess, sys; children = []\n"
        f"for _ in sys.stdin: children += [subprocess.Popen({[*PYTHON, spiker]})]\n"
        "for child in children: child.kill()"
    )
    with metered([*PYTHON, script]) as (meter, step):
        peaks = [(step(), meter.read().total)[1] for _ in range(2)]

    assert peaks == [pytest.approx(HELD, rel=0.1)] * 2


def test_a_copy_made_by_fork_does_not_double_its_parent():
    script = f"import os; held = b'x' * {HELD}; input()\nif os.fork(): os.wait()\nelse: print(flush=True); input()"
    with metered([*PYTHON, script], interval=NEVER) as (meter, step):
        step()

        assert meter.read().total == pytest.approx(HELD, rel=0.05)
        step()
