"""Several workers on a real Ray: what they share holds, and nothing is lost when they die."""

import asyncio
import signal

import psutil
import pytest

from pact_grid.coordinator import limits
from pact_grid.coordinator import worker_session as post
from pact_grid.coordinator.progress import Progress
from tests.support.commands import workspace
from tests.support.grids import number, records, results, run, times_graded, two_in_three, workers_of
from tests.support.model_server import completion, failure, question
from tests.support.stand_in_engine import starts


@pytest.fixture
def address(cluster, monkeypatch):
    """The cluster's, for this process to join. It then keeps to loopback, even if it has imported Ray before."""
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    return cluster.address


def test_killed_workers_lose_and_double_nothing_and_concurrency_holds(address, tmp_path, serve):
    async def script(request):
        if len(server.requests) in (40, 120):
            for worker in workers_of()[:2]:
                worker.kill()
        return await asyncio.sleep(0.02, two_in_three(request))

    server = serve(two_in_three)
    calm = run(workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 12}}}, cases=300))
    server.script = script
    server.requests.clear()

    report = run(tmp_path, fresh=True, ray=address, workers=3)

    assert len(records(tmp_path, "lost")) >= 2
    assert results(report) == results(calm)
    assert list(times_graded(tmp_path).values()) == [1] * 300
    assert server.most_in_flight <= 12


def test_a_budget_holds_when_a_worker_is_killed_with_requests_under_way(address, tmp_path, serve):
    def script(request):
        if len(server.requests) == 10:
            for worker in workers_of():
                worker.kill()
        return asyncio.sleep(0.2, completion(question(request), usage=(0, 100)))

    server = serve(script)
    model = {"endpoint": server.url, "cost": {"input": 0, "output": 100}, "limits": {"concurrency": 8}}
    workspace(tmp_path, {"m": model}, cases=100, agent={"settings": {"max_tokens": 100}})

    report = run(tmp_path, ray=address, workers=2, max_calls=30, max_cost=0.305)

    assert records(tmp_path, "lost")
    assert 10 < report.model_calls < len(server.requests) <= 30
    assert "out of budget" in report.stopped


def test_a_case_that_crashes_or_freezes_its_worker_is_an_error_and_the_rest_finish(
    address, tmp_path, serve, monkeypatch
):
    def script(request):
        if number(request) != 7:
            return question(request)
        first = server.requests.count(request) == 1
        for worker in workers_of():
            worker.send_signal(signal.SIGSTOP if first else signal.SIGKILL)
        return asyncio.sleep(100)

    monkeypatch.setattr(post, "SILENT_AFTER", 5)
    server = serve(script)
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 4}}}, cases=30)

    cell = run(tmp_path, ray=address, workers=1).cells[0]

    assert (cell.passed, cell.errors) == (29, 1)
    assert "running alone when a worker" in cell.error_causes[0]


def test_a_rate_and_a_retry_after_hold_for_all_workers(address, tmp_path, serve, monkeypatch):
    monkeypatch.setattr(limits, "WINDOW", 1.0)
    server = serve(lambda request: failure(429, Retry_After=4) if len(server.requests) == 40 else question(request))
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"requests_per_minute": 20}}}, cases=120)

    report = run(tmp_path, ray=address, workers=3)

    # The rate alone would let 80 through in those four seconds; a few pass before the others hear of the 429.
    assert sum(at < server.times[39] + 4 for at in server.times[40:]) < 30
    assert server.times[-1] - server.times[0] > 7
    assert (report.cells[0].passed, report.model_calls) == (120, 121)


def test_an_engine_its_owner_and_its_worker_are_each_killed_and_nothing_is_lost(address, tmp_path, weights):
    model = weights({"gpus": 0}, delay=0.1)

    def engine():
        return psutil.Process(starts(model)[-1]["pid"])

    class Killing(Progress):
        def __init__(self):
            self.victims = [engine, lambda: engine().parent(), lambda: workers_of()[-1]]
            self.due = 10

        def tick(self, plan, tallies):
            done = sum(map(bool, tallies[0].outcomes))
            if self.victims and done >= self.due:
                self.victims.pop(0)().kill()
                self.due = done + 30

    workspace(tmp_path, {"m": model | {"limits": {"concurrency": 4}}}, cases=200)

    report = run(tmp_path, ray=address, progress=Killing())

    assert (report.finished, report.cells[0].passed, len(records(tmp_path, "lost"))) == (True, 200, 3)
    assert list(times_graded(tmp_path).values()) == [1] * 200
    assert len(starts(model)) == 3
