"""Seeded kills, outages and full disks, after which a run or campaign ends as an undisturbed one does."""

import asyncio
import os
import random
import resource
import secrets
import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import finish, start, wait_until, workspace
from tests.support.grids import is_running, results, times_graded, two_in_three, workers_of
from tests.support.model_server import failure

pytestmark = pytest.mark.soak
SEEDS = range(int(os.environ.get("PACT_SOAK_SEEDS", "10")))
CASES = 80
_MOST_COMMANDS = 8


class Saboteur:
    """A scripted model that, at some of its requests, does harm to the command that is calling it."""

    def __init__(self, script, chance, requests):
        harms = [self.kill_client, self.interrupt, self.kill_engine, self.kill_worker, self.go_down, self.fill_disk]
        self.planned = {at: chance.choice(harms) for at in chance.sample(range(1, requests), 3 if requests else 0)}
        self._script, self._count, self._down_until, self._tag = script, 0, 0, secrets.token_hex(8)

    def __call__(self, request):
        self._count += 1
        with suppress(psutil.Error, ProcessLookupError):
            self.planned.pop(self._count, lambda: None)()
        return failure(503) if time.monotonic() < self._down_until else asyncio.sleep(0.02, self._script(request))

    def to_the_end(self, root, first, again):
        """Runs `first`, and then `again` until it has ended well. No process of theirs is left."""
        for number in range(_MOST_COMMANDS):
            self._command = start(root, *(again if number else first), "--json", env={"PACT_SOAK_TAG": self._tag})
            if (ended := finish(self._command)).code == 0:
                wait_until(lambda: not self._processes(), seconds=45)
                return ended.json
        raise AssertionError(ended)

    def kill_client(self):
        self._command.kill()

    def interrupt(self):
        os.killpg(self._command.pid, signal.SIGINT)

    def kill_engine(self):
        for process in psutil.Process(self._command.pid).children(recursive=True):
            if "tests.support.stand_in_engine" in process.cmdline():
                process.kill()

    def kill_worker(self):
        for worker in workers_of(self._command.pid)[:1]:
            worker.kill()

    def go_down(self):
        self._down_until = time.monotonic() + 1

    def fill_disk(self):
        resource.prlimit(self._command.pid, resource.RLIMIT_FSIZE, (1, 1))

    def _processes(self):
        found = psutil.process_iter(["environ"])
        return [p for p in found if (p.info["environ"] or {}).get("PACT_SOAK_TAG") == self._tag and is_running(p)]


def a_run(root, serve, weights, chance, requests):
    server = serve(saboteur := Saboteur(two_in_three, chance, requests))
    hosted = {"endpoint": server.url, "limits": {"concurrency": 2}}
    workspace(root, {"served": weights(delay=0.03) | {"limits": {"concurrency": 2}}, "hosted": hosted}, CASES)
    ray = "--ray", "local" if requests and chance.random() < 0.3 else "off"
    report = saboteur.to_the_end(root, ("grid", "run", *ray), ("grid", "resume", *ray))
    assert list(times_graded(root).values()) == [1] * 2 * CASES
    return results(report)


def a_campaign(root, serve, weights, chance, requests):
    server = serve(saboteur := Saboteur(learns_from_examples, chance, requests))
    colours(root, {"m": {"endpoint": server.url, "limits": {"concurrency": 4}}})
    command = "optimize", "--optimizer", "random", "--budget", 2000
    campaign = saboteur.to_the_end(root, command, command)
    return campaign["accepted"], {
        path.name: path.read_text().partition("learned")[0] for path in root.glob("agents/bot/variants/*")
    }


@pytest.fixture(scope="module")
def undisturbed():
    return {}


@pytest.mark.parametrize("seed", SEEDS)
def test_faults_change_no_result_and_leave_no_process(tmp_path, serve, weights, undisturbed, seed):
    job = a_campaign if seed % 3 == 2 else a_run
    if job not in undisturbed:
        undisturbed[job] = job(tmp_path / "calm", serve, weights, random.Random(0), requests=0)

    assert job(tmp_path / "disturbed", serve, weights, random.Random(seed), CASES) == undisturbed[job]
