import subprocess
import sys
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import psutil
import pytest

from pact_hardware.ceiling import NoCeiling, ceiling, prove_ceilings_hold
from pact_hardware.cgroups import cgroup_of
from pact_hardware.classes import hardware_class
from pact_hardware.energy import EnergyMeter
from pact_hardware.host import probe_host
from pact_hardware.meter import PeakMemory
from tests.support.commands import wait_until, write

MIB, GIB = 2**20, 2**30


@pytest.mark.parametrize(
    ("peak", "name"),
    [(4 * GIB, "embedded-s"), (4 * GIB + 1, "embedded-m"), (64 * GIB, "embedded-l"), (64 * GIB + 1, None)],
)
def test_a_peak_gets_the_smallest_class_that_holds_it(peak, name):
    assert hardware_class(peak) == name


def process_in(root, version, groups):
    """A stand-in for `/proc/self`, in the cgroup `pod/job` of a tree that has these files."""
    kind = "cgroup cgroup rw,cpu,memory" if version == 1 else "cgroup2 cgroup2 rw"
    mounts = f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / {root}/cgroups rw shared:4 - {kind}\n"
    member = "4:cpu,memory:/pod/job\n0::/\n" if version == 1 else "0::/pod/job\n"
    write(root / "cgroups", groups)
    return write(root / "proc", {"cgroup": member, "mountinfo": mounts})


@pytest.mark.parametrize(
    ("version", "names", "cores"),
    [
        (2, ("max", "current", ""), {"pod/cpu.max": "50000 100000\n", "pod/job/memory.max": "max\n"}),
        (
            1,
            ("limit_in_bytes", "usage_in_bytes", "total_"),
            {"pod/cpu.cfs_quota_us": "5", "pod/cpu.cfs_period_us": "9"},
        ),
    ],
)
def test_a_containers_limits_count_and_its_page_cache_is_free(tmp_path, version, names, cores):
    limit, used, total = names
    stat = f"anon {30 * MIB}\n{total}active_file {20 * MIB}\n{total}inactive_file {40 * MIB}\n"
    files = {f"pod/memory.{limit}": f"{100 * MIB}\n", f"pod/memory.{used}": f"{90 * MIB}\n", "pod/memory.stat": stat}

    host = probe_host(process_in(tmp_path, version, files | cores))

    assert (host.cpus, host.available_memory) == (1, 70 * MIB)


def test_without_limits_the_page_cache_is_free_too(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(free=MIB, available=9 * GIB))

    host = probe_host(process_in(tmp_path, 2, {"pod/job/memory.max": "max\n", "pod/job/cpu.max": "max 100000\n"}))

    assert (host.available_memory, host.cpus) == (9 * GIB, probe_host(tmp_path / "absent").cpus)


def test_in_a_real_cgroup_full_of_page_cache_nearly_all_of_the_limit_is_available(tmp_path, ceilings):
    script = (
        "import os, sys; from pact_hardware.host import probe_host; sys.stdin.read(); file = open('big', 'wb', 0)\n"
        "for _ in range(20): file.write(b'x' * 2**23); os.fsync(file.fileno())\n"
        "print(probe_host().available_memory)"
    )
    with ceiling(128 * MIB) as group:
        command = group.around([sys.executable, "-c", script])
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, cwd=tmp_path) as process:
            group.confirm(process)
            available = int(process.communicate()[0])

    assert 70 * MIB < available < 128 * MIB


def test_a_ceiling_kills_only_what_passes_it_and_leaves_no_cgroup_or_process(ceilings):
    def ends(mib):
        script = f"import sys; sys.stdin.read(); held = b'x' * {mib} * 2**20"
        with ceiling(100 * MIB) as group:
            stray = subprocess.Popen(group.around(["sleep", "60"]))
            with subprocess.Popen(group.around([sys.executable, "-c", script]), stdin=PIPE) as process:
                group.confirm(stray)
                group.confirm(process)
                folder = cgroup_of("memory", Path(f"/proc/{process.pid}")).folder
            hit = group.was_hit()
        stray.terminate()
        stray.wait()
        wait_until(lambda: not folder.exists(), 10)
        return process.returncode, hit

    assert (ends(50), ends(150)) == ((0, False), (-9, True))


def test_a_cgroup_goes_even_when_its_maker_is_killed(ceilings):
    script = (
        "import subprocess; from pact_hardware.ceiling import ceiling\n"
        "with ceiling(2**27) as group:\n"
        "    group.confirm(child := subprocess.Popen(group.around(['sleep', '3'])))\n"
        "    print(child.pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=PIPE, stdout=PIPE) as maker:
        folder = cgroup_of("memory", Path(f"/proc/{int(maker.stdout.readline())}")).folder
        maker.kill()

    assert folder.name.startswith("pact-measure-")
    wait_until(lambda: not folder.exists(), 15)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_limit_that_is_only_written_down_is_not_taken_for_a_ceiling(tmp_path, monkeypatch):
    """Neither a folder that only looks like a cgroup, nor a `systemd-run` that limits nothing."""
    monkeypatch.setattr("pact_hardware.ceiling.JOIN_TIMEOUT", 0.3)
    monkeypatch.setattr("pact_hardware.ceiling.REMOVER_SCRIPT", "read _")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    v1, v2 = (process_in(tmp_path / str(n), n, {"pod/job/cgroup.subtree_control": ""}) for n in (1, 2))

    def refusal(process, systemd=None):
        if systemd:
            (write(tmp_path, {"bin/systemd-run": f"#!/bin/sh\n{systemd}\n"}) / "bin/systemd-run").chmod(0o755)
        with pytest.raises(NoCeiling) as error:
            prove_ceilings_hold(process)
        return str(error.value)

    assert "no memory cgroups" in refusal(tmp_path / "absent")
    assert "no process could be put in a cgroup" in refusal(v1)
    assert "no `systemd-run`" in refusal(v2)
    assert "no process could be put" in refusal(v2, 'until [ "$1" = -- ]; do shift; done; shift; exec "$@"')
    assert "(Failed to connect to bus)" in refusal(v2, "echo Failed to connect to bus >&2; exit 1")


def test_energy_adds_packages_over_a_wrap_and_is_unknown_without_a_counter(tmp_path, monkeypatch):
    def counters(now, *microjoules):
        monkeypatch.setattr("pact_hardware.energy.time", SimpleNamespace(time=lambda: now))
        for (zone, name), count in zip(
            {"0": "package-0", "0:0": "core", "1": "package-1"}.items(), microjoules, strict=True
        ):
            write(
                tmp_path / f"intel-rapl:{zone}",
                {"name": name, "energy_uj": str(count), "max_energy_range_uj": "10000000"},
            )

    counters(100, 9_000_000, 0, 0)
    meter, without = EnergyMeter(False, tmp_path), EnergyMeter(False, tmp_path / "absent")
    counters(110, 2_000_000, 7_000_000, 5_000_000)
    meter.sample()
    without.sample()

    assert (meter.between(100, 110), meter.between(105, 110), without.between(100, 110)) == (8, 4, None)


def test_memory_on_a_gpu_that_cannot_be_read_leaves_no_total():
    assert PeakMemory(5, None).joined(PeakMemory(7, 3)) == PeakMemory(7, None)
    assert (PeakMemory(5, None).total, PeakMemory(5, 3).total) == (None, 8)
