"""Faults that need real processes: an embedded Ray, its workers and engines, and the `pact` command itself."""

import asyncio
import ipaddress
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.commands import ROOT, finish, pact, start, wait_until, workspace
from tests.support.grids import (
    is_running,
    records,
    resume,
    run,
    times_graded,
    two_in_three,
)
from tests.support.model_server import question
from tests.support.stand_in_engine import starts


def ray_folder(processes):
    (session,) = {part for each in processes for part in each.cmdline() if part.startswith("--session_dir=")}
    return Path(session.partition("=")[2]).parents[1]


def addresses(processes):
    connections = [each for process in processes for each in process.net_connections("inet")]
    found = {ipaddress.ip_address(end.ip) for each in connections for end in (each.laddr, each.raddr) if end}
    return {getattr(address, "ipv4_mapped", None) or address for address in found}


@pytest.mark.parametrize("how", ["kill -9", "Ctrl-C"])
def test_a_run_that_is_ended_leaves_nothing_behind_and_is_resumed(tmp_path, serve, weights, how):
    model = weights(delay=0.05)
    server = serve(lambda request: asyncio.sleep(0 if len(server.requests) <= 30 else 300, two_in_three(request)))
    workspace(tmp_path, {"served": model | {"limits": {"concurrency": 1}}, "hosted": server.url}, cases=60)
    command = start(tmp_path, "grid", "run", "--json", "--workers", 2)
    wait_until(lambda: (cells := [each["cell"] for each in records(tmp_path)]).count(1) == 30 and 0 in cells)
    family = psutil.Process(command.pid).children(recursive=True)
    assert starts(model)[0]["pid"] in {process.pid for process in family}
    folder, reached = ray_folder(family), addresses([psutil.Process(command.pid), *family])

    command.kill() if how == "kill -9" else os.killpg(command.pid, signal.SIGINT)

    ended = finish(command)
    wait_until(lambda: not any(map(is_running, family)) and not folder.exists(), seconds=45)
    assert reached and all(address.is_loopback for address in reached)
    if how == "Ctrl-C":
        assert (ended.code, ended.json["stopped"], ended.json["cells"][1]["trials"]) == (3, "interrupted", 30)
    server.script, asked = two_in_three, len(server.requests)
    report = resume(tmp_path)
    assert [(cell.passed, cell.failed) for cell in report.cells] == [(60, 0), (40, 20)]
    assert list(times_graded(tmp_path).values()) == [1] * 120
    assert len(server.requests) - asked == 30


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_a_run_that_is_ended_while_ray_starts_leaves_no_process(tmp_path, serve, sent, code):
    workspace(tmp_path, serve(lambda _: asyncio.sleep(300)).url)
    command = start(tmp_path, "grid", "run", "--ray", "local")
    own = psutil.Process(command.pid)
    wait_until(lambda: len(own.children(recursive=True)) >= len(own.children()) + 2 > 4)
    time.sleep(1)
    family = own.children(recursive=True)

    command.send_signal(sent)

    assert finish(command).code == code
    wait_until(lambda: not any(map(is_running, family)), seconds=45)


def test_more_interrupts_start_no_ray_and_leave_a_hosts_own_as_it_was(tmp_path, serve, weights):
    hosted = serve(lambda request: asyncio.sleep(0 if len(hosted.requests) == 1 else 300, question(request)))
    workspace(tmp_path, {"hosted": hosted.url, "served": weights(delay=60)})
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    env |= {"PYTHONPATH": str(ROOT), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    program = [sys.executable, "-m", "tests.grid.impatient_host"]

    ended = subprocess.run(program, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=240)

    assert ended.stdout, ended.stderr
    assert json.loads(ended.stdout) == {
        "starts": 0,
        "connected": False,
        "listening": ["127.0.0.1"],
        "left": 0,
        "same_home": True,
        "its_own_ray_is_as_it_was": True,
    }
    assert "Traceback" not in ended.stderr


def test_a_rerun_starts_neither_ray_nor_an_engine(tmp_path, weights):
    model = weights()
    first = run(workspace(tmp_path, {"m": model}))

    again = pact(tmp_path, "grid", "run", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {line.rpartition("|")[2].strip() for line in again.err.splitlines()}
    assert {name.partition(".")[0] for name in imported} & {"pact_grid", "ray"} == {"pact_grid"}
    assert (again.code, again.json["model_calls"], len(starts(model))) == (0, 0, 1)
    assert again.cell["peak_rss_bytes"] == first.cells[0].peak_rss_bytes


def test_a_ray_that_does_not_start_leaves_the_run_unfinished_and_no_process(tmp_path, serve, command, monkeypatch):
    before, started = set(psutil.Process().children(recursive=True)), []

    def time_out(*_):
        started.extend(set(psutil.Process().children(recursive=True)) - before)
        raise Exception("The current node timed out during startup.")

    server = serve(question)
    workspace(tmp_path, {"m": {"endpoint": server.url}}, 30)
    with monkeypatch.context() as patch:
        patch.setattr("ray._private.services.get_node", time_out)
        failed = command("grid", "run", "--ray", "local", "--gate")

    assert failed.code == 3
    assert failed.out.count("the embedded Ray did not start: The current node timed out during startup; fix:") == 1
    assert len(started) > 2 and not list(filter(is_running, started))

    resumed = command("grid", "resume", "--gate", "--max-calls", 30)
    assert resumed.code == 0
    assert list(times_graded(tmp_path).values()) == [1] * 30 and len(server.requests) == 30
