import asyncio
import random
import time

import pytest

from pact.errors import PactError
from pact_grid.coordinator import limits
from pact_grid.store.sql import query
from tests.support.commands import workspace
from tests.support.grids import number, results, resume, run, store_of, times_graded, two_in_three
from tests.support.model_server import completion, failure, question


def limited(server, **limits):
    return {"m": {"endpoint": server.url, "limits": limits}}


@pytest.mark.parametrize(("concurrency", "workers"), [(5, 3), (2, 4), (12, 1)])
def test_concurrency_is_reached_and_never_passed_across_workers(tmp_path, serve, concurrency, workers):
    async def script(request):
        for _ in range(200 if len(server.requests) <= concurrency else 0):
            await asyncio.sleep(0.05 * (server.most_in_flight < concurrency))
        return await asyncio.sleep(0.02, question(request))

    server = serve(script)

    report = run(workspace(tmp_path, limited(server, concurrency=concurrency), cases=60), workers=workers)

    assert (report.cells[0].passed, server.most_in_flight) == (60, concurrency)


@pytest.mark.parametrize(("limit", "most"), [({"requests_per_minute": 10}, 10), ({"tokens_per_minute": 8000}, 16)])
def test_a_rate_holds_across_workers(tmp_path, serve, monkeypatch, limit, most):
    monkeypatch.setattr(limits, "WINDOW", 1.0)
    server = serve(lambda request: completion(question(request), usage=(100, 400)))
    workspace(tmp_path, limited(server, **limit), cases=3 * most + 1)
    started = time.monotonic()

    assert run(tmp_path, workers=3).cells[0].passed == 3 * most + 1
    # A request may reach the server late, but never early.
    assert all(at - started >= count // most for count, at in enumerate(server.times))


def test_a_request_too_big_for_the_token_limit_is_an_error_not_a_wait(tmp_path, serve):
    cell = run(workspace(tmp_path, limited(serve(), tokens_per_minute=100), cases=2)).cells[0]

    assert cell.errors == 2
    assert "over 100 a minute" in cell.error_causes[0]


def test_retry_after_is_obeyed(tmp_path, serve):
    server = serve(lambda request: failure(429, Retry_After=2) if len(server.requests) == 1 else question(request))

    report = run(workspace(tmp_path, limited(server, concurrency=1, retries=0), cases=5))

    assert (report.cells[0].passed, report.model_calls) == (5, 6)
    assert server.times[1] - server.times[0] >= 2


def test_concurrency_falls_to_what_the_server_takes(tmp_path, serve):
    def script(request):
        return failure(429, Retry_After=0.05) if server.in_flight > 4 else asyncio.sleep(0.02, question(request))

    server = serve(script)

    report = run(workspace(tmp_path, limited(server, concurrency=64, retries=0), cases=150), workers=3)

    # At a fixed 64, each round of 4 answers would bring 60 refusals: over 2,000 in all.
    assert report.cells[0].passed == 150
    assert 150 < len(server.requests) < 450


def test_a_worker_left_without_slots_by_429s_does_not_hang_early_stopping(tmp_path, serve):
    def script(request):
        now = time.monotonic()
        return failure(429, Retry_After=0.3) if now - server.times[0] < 2 else two_in_three(request)

    server = serve(script)
    suite = {"min_score": 0.66, "confidence": 0.95}

    report = run(workspace(tmp_path, limited(server, concurrency=32), cases=90, suite=suite), workers=16)

    assert (report.finished, report.cells[0].passed) == (True, 60)


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: failure(429, "You exceeded your current quota", "insufficient_quota"),
        lambda: failure(429, Retry_After=86400),
        lambda: failure(402),
    ],
)
def test_an_exhausted_quota_stops_at_once_and_is_resumed(tmp_path, serve, refusal):
    server = serve(lambda request: refusal() if len(server.requests) > 20 else question(request))
    workspace(tmp_path, limited(server, concurrency=4) | {"other": serve().url}, cases=100)

    report = run(tmp_path, workers=2)

    assert len(server.requests) <= 20 + 2 * 4
    assert "quota" in report.stopped
    assert [(cell.verdict, cell.passed, cell.failed) for cell in report.cells] == [
        ("UNDECIDED", 20, 0),
        ("PASS", 100, 0),
    ]
    server.script, asked = question, len(server.requests)
    assert (resume(tmp_path).cells[0].passed, len(server.requests) - asked) == (100, 80)


@pytest.mark.parametrize("calls", [0, 1, 37])
def test_max_calls_is_used_up_and_never_passed_with_retries_counted(tmp_path, serve, impatient, calls):
    server = serve(lambda request: failure(500) if len(server.requests) % 5 == 0 else question(request))
    workspace(tmp_path, {"a": server.url, "b": {"endpoint": server.url, "name": "b"}}, cases=40)

    report = run(tmp_path, workers=3, max_calls=calls)

    assert report.model_calls == len(server.requests) == calls
    assert report.stopped == f"out of budget: --max-calls {calls}"
    server.script = question
    assert [cell.passed for cell in resume(tmp_path).cells] == [40, 40]
    assert set(times_graded(tmp_path).values()) == {1}


def test_a_budget_that_is_just_enough_finishes(tmp_path, serve):
    assert run(workspace(tmp_path, serve().url), workers=2, max_calls=10).finished


def test_max_cost_is_never_passed(tmp_path, serve):
    server = serve(lambda request: completion(question(request), usage=(10, 100)))
    model = {"endpoint": server.url, "cost": {"input": 0, "output": 100}}
    workspace(tmp_path, {"m": model}, cases=100, agent={"settings": {"max_tokens": 500}})

    report = run(tmp_path, workers=3, max_cost=0.305)

    # An answer costs one cent and may cost five, so the last that is safe to ask for is the 26th.
    assert (len(server.requests), report.spent_usd) == (26, pytest.approx(0.26))
    assert report.stopped == "out of budget: --max-cost 0.305"


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": -500}])
def test_an_answer_with_no_sound_usage_counts_at_its_most(tmp_path, serve, usage):
    server = serve(lambda request: completion(question(request)) | {"usage": usage})
    model = {"endpoint": server.url, "cost": {"input": 0, "output": 100}}

    report = run(workspace(tmp_path, {"m": model}, agent={"settings": {"max_tokens": 500}}), max_cost=0.16)

    assert (len(server.requests), report.spent_usd) == (3, None)


def test_max_cost_needs_a_price(tmp_path, serve):
    with pytest.raises(PactError, match="`m` has no price"):
        run(workspace(tmp_path, serve().url), max_cost=1)

    assert not (tmp_path / ".pact").exists()


@pytest.mark.parametrize(("bar", "verdict"), [(0.4, "PASS"), (0.9, "FAIL")])
def test_early_stopping_saves_calls_and_ignores_the_order_of_arrival(tmp_path, serve, bar, verdict):
    delays = [
        lambda request: 0.0 if number(request) % 3 else 0.1,
        lambda request: 0.1 if number(request) % 3 else 0.0,
        lambda request: random.Random(number(request)).random() / 10,
    ]
    server, reports = serve(), []
    workspace(tmp_path, server.url, cases=1000, suite={"min_score": bar, "confidence": 0.95})
    for workers, delay in enumerate(delays, 1):
        server.script = lambda request, delay=delay: asyncio.sleep(delay(request), two_in_three(request))
        reports.append(run(tmp_path, fresh=True, workers=workers))

    rerun = run(tmp_path)

    cell = rerun.cells[0]
    assert (cell.verdict, cell.proven, cell.stopped_early, rerun.finished) == (verdict, True, True, True)
    assert all(report.model_calls < 250 for report in reports)
    assert rerun.model_calls == 1
    assert [results(report) for report in reports] == [results(rerun)] * 3


def judged(root, model, judge, cases, **limits):
    """A workspace in which `model` answers and `judge` grades."""
    suite = {"checks": [{"metric": "rubric", "criteria": "It repeats the input.", "judge": "judge"}]}
    models = {name: {"endpoint": each.url, "limits": limits} for name, each in (("m", model), ("judge", judge))}
    return workspace(root, models, cases, suite=suite, matrix={"models": ["m"]})


def test_workers_that_share_one_slot_of_a_model_and_one_of_its_judge_finish(tmp_path, serve):
    model, judge = serve(), serve(lambda _: asyncio.sleep(0.005, '{"meets": true}'))

    report = run(judged(tmp_path, model, judge, 40, concurrency=1), workers=2)

    assert (report.cells[0].passed, model.most_in_flight, judge.most_in_flight) == (40, 1, 1)


def test_a_budget_covers_judges_and_a_resume_pays_for_no_answer_twice(tmp_path, serve):
    model, judge = serve(), serve(lambda _: '{"meets": true}')

    stopped = run(judged(tmp_path, model, judge, 20), max_calls=15)
    assert len(model.requests) + len(judge.requests) == stopped.model_calls == 15
    report = resume(tmp_path, max_calls=26)

    assert (report.cells[0].passed, report.model_calls, len(model.requests)) == (20, 40 + 1, 20 + 1)
    assert query(store_of(tmp_path), "SELECT count(*) AS n FROM trials").to_pylist() == [{"n": 20}]
