"""A run begins in one process, and takes further cores only where it can use them."""

import asyncio
import os
import signal
from dataclasses import replace
from urllib.parse import urlsplit

import psutil
import pytest

from pact_grid.coordinator import core_watch
from pact_grid.coordinator.core_watch import Reading, further_workers
from pact_grid.plan import survey
from tests.support.commands import workspace
from tests.support.grids import times_graded
from tests.support.model_server import question


@pytest.mark.parametrize(
    ("busy", "left", "start", "workers"),
    [(1.9, 650, 1, 3), (1.9, 650, 3, 1), (1.9, 150, 1, 0), (0.4, 650, 1, 0), (1.9, 10**6, 1, 8)],
)
def test_a_full_core_gets_as_many_further_workers_as_repay_their_start(busy, left, start, workers):
    hundred_a_second = Reading(100, 5, 40), Reading(102, 5 + busy, 240)

    assert further_workers(*hundred_a_second, left, start) == workers


def further_workers_of(server):
    """The processes besides this one that are connected to the server."""
    port = urlsplit(server.url).port
    callers = {each.pid for each in psutil.net_connections("tcp4") if each.raddr and each.raddr.port == port}
    return callers - {os.getpid(), None}


@pytest.fixture
def full_core(monkeypatch):
    """Every run's core seems full, with one to spare."""
    monkeypatch.setattr(core_watch, "further_workers", lambda *_: 1)
    monkeypatch.setattr(core_watch, "_FEWEST_TRIALS", 1)
    host = replace(survey.probe_host(), cpus=2)
    monkeypatch.setattr(survey, "probe_host", lambda: host)


def test_a_further_worker_shares_the_trials_and_the_limits_and_its_death_loses_none(
    full_core, tmp_path, serve, command
):
    under_way, most, killed = 0, 0, []

    async def answer(request):
        nonlocal under_way, most
        under_way += 1
        most = max(most, under_way) if not killed else most
        for pid in () if killed else further_workers_of(server):
            killed.append(pid)
            os.kill(pid, signal.SIGKILL)
        await asyncio.sleep(0 if killed else 0.2)
        under_way -= 1
        return question(request)

    server = serve(answer)
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 4}}}, 600)

    ran = command("grid", "run", "--gate", "--json")

    assert (ran.code, ran.json["cells"][0]["passed"], len(killed), most) == (0, 600, 1, 4)
    assert list(times_graded(tmp_path).values()) == [1] * 600
    assert "a worker died" in ran.err


@pytest.mark.parametrize(
    ("flags", "text", "is_watched"),
    [((), "a", True), (("--ray", "off"), "a", False), (("--workers", "1"), "a", False), ((), "a " * 10_000, False)],
    ids=["by default", "without Ray", "one worker", "long cases"],
)
def test_where_a_run_may_take_further_workers(
    flags, text, is_watched, full_core, monkeypatch, tmp_path, serve, command
):
    looks = []
    monkeypatch.setattr(core_watch, "further_workers", lambda *seen: looks.append(seen) or 0)
    server = serve(lambda request: asyncio.sleep(0.1, question(request)))
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 1}}}, 6)
    rows = "".join(f"{text}{number},{text}{number}\n" for number in range(6))
    next(tmp_path.glob("evals/*/cases.csv")).write_text(f"input,expected\n{rows}")

    assert (command("grid", "run", "--gate", *flags).code, bool(looks)) == (0, is_watched)
