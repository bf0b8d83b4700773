import asyncio
import socket

import pytest
from aiohttp import web

from pact_grid.report.terminal import show_report
from pact_grid.store.sql import query
from pact_grid.tap import endpoint
from tests.support.commands import workspace
from tests.support.grids import log_of, number, resume, run, store_of, times_graded
from tests.support.model_server import completion, failure, question

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture
def port():
    """A socket of ours, which refuses connections until it is told to listen."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("refuses", "cannot connect"), ("500", "HTTP 500"), ("silent", "answers nothing"), ("401", "HTTP 401")],
)
def test_an_endpoint_that_is_down_is_undecided_and_the_others_finish(tmp_path, serve, port, monkeypatch, fault, cause):
    monkeypatch.setattr(endpoint, "PROBE_TIMEOUT", 0.5)
    url = serve(lambda _: failure(int(fault))).url if fault.isdigit() else f"http://127.0.0.1:{port.getsockname()[1]}"
    if fault == "silent":
        port.listen(128)
    workspace(tmp_path, {"down": url, "up": {"endpoint": serve().url, "limits": {"timeout": "100s"}}}, cases=200)

    report = run(tmp_path)

    down, up = report.cells
    assert (down.verdict, down.score, down.errors, down.failed) == ("UNDECIDED", None, 200, 0)
    assert cause in down.error_causes[0]
    assert (up.verdict, up.passed, report.finished) == ("PASS", 200, False)


def test_a_server_that_only_fails_is_not_asked_for_every_case(tmp_path, serve):
    server = serve(lambda _: failure(500))
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 2}}}, cases=5000)

    assert run(tmp_path).cells[0].errors == 5000
    assert len(server.requests) < 2000


def test_a_server_whose_every_request_times_out_is_down_before_their_retries_are_spent(tmp_path, serve):
    server = serve(lambda _: asyncio.sleep(100))
    limits = {"timeout": "1s", "retries": 20, "concurrency": 4}

    cell = run(workspace(tmp_path, {"m": {"endpoint": server.url, "limits": limits}}, cases=50)).cells[0]

    assert (cell.errors, len(server.requests) <= 12) == (50, True)
    assert "limits.timeout" in cell.error_causes[0]


def test_a_slow_server_that_is_alive_is_waited_for(tmp_path, serve):
    server = serve(lambda request: asyncio.sleep(2.5, question(request)))

    assert run(workspace(tmp_path, server.url, cases=3)).cells[0].passed == 3


def test_a_passing_failure_is_retried_and_counted_as_a_call(tmp_path, serve):
    server = serve(lambda request: failure(503) if server.requests.count(request) < 3 else question(request))

    report = run(workspace(tmp_path, server.url, cases=4))

    assert (report.cells[0].passed, report.model_calls, len(server.requests)) == (4, 12, 12)


@pytest.mark.parametrize(
    ("wrong", "errors", "verdict", "score"),
    [(0, 2, "PASS", 1.0), (0, 3, "UNDECIDED", 1.0), (1, 2, "UNDECIDED", 7 / 8), (3, 2, "FAIL", 5 / 8)],
)
def test_errors_are_outside_the_score_and_undecided_if_they_could_flip_it(
    tmp_path, serve, wrong, errors, verdict, score
):
    def script(request):
        return failure(500) if number(request) < errors else "no" if number(request) > 9 - wrong else question(request)

    report = run(workspace(tmp_path, {"m": {"endpoint": serve(script).url, "limits": {"retries": 0}}}))

    cell = report.cells[0]
    assert (cell.verdict, cell.score, cell.errors, cell.failed) == (verdict, score, errors, wrong)
    assert not report.finished


def test_a_resume_asks_only_the_trials_in_error(tmp_path, serve):
    server = serve(lambda request: failure(400) if number(request) < 3 else question(request))
    run(workspace(tmp_path, server.url))
    server.script = question

    report = resume(tmp_path)

    assert sorted(map(number, server.requests[10:])) == [0, 1, 2]
    assert (report.finished, report.model_calls, report.cells[0].error_causes) == (True, 13, ())
    assert list(times_graded(tmp_path).values()) == [1] * 10
    rows = query(store_of(tmp_path), "SELECT status, count(*) AS n FROM trials GROUP BY ALL").to_pylist()
    assert rows == [{"status": "passed", "n": 10}]


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.Response(text="<html>Welcome</html>"),
        lambda: {"error": {"message": "overloaded"}},
        lambda: {"choices": []},
        lambda: completion({"text": "case 0"}),
        lambda: completion("case 0", finish="abort"),
    ],
)
def test_a_response_that_is_no_answer_is_an_error(tmp_path, serve, reply):
    cell = run(workspace(tmp_path, serve(lambda _: reply()).url, cases=1)).cells[0]

    assert (cell.verdict, cell.errors) == ("UNDECIDED", 1)


def test_a_redirect_is_not_followed(tmp_path, serve):
    elsewhere = serve()
    server = serve(lambda _: failure(307, Location=f"{elsewhere.url}/chat/completions"))

    assert run(workspace(tmp_path, server.url)).cells[0].errors == 10
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("reply", "flag", "words"),
    [
        (completion(None), "empty", "empty"),
        (completion(""), "empty", "empty"),
        (completion("ca", finish="length"), "cut-off", "cut off at a token limit"),
    ],
)
def test_an_empty_or_cut_off_answer_is_graded_and_flagged(tmp_path, serve, reply, flag, words):
    report = run(workspace(tmp_path, serve(lambda _: reply).url, cases=3))

    cell = report.cells[0]
    assert (cell.verdict, cell.failed, cell.errors, cell.flags) == ("FAIL", 3, 0, {flag: 3})
    assert f"most answers {words}" in show_report(report).plain


@pytest.mark.parametrize(
    "reply",
    [
        lambda thought, answer: completion(f"<think>{thought}</think>\n{answer}"),
        lambda thought, answer: completion(answer, reasoning_content=thought),
        lambda thought, answer: completion(answer, reasoning=thought),
    ],
)
def test_reasoning_is_recorded_and_only_the_answer_graded(tmp_path, serve, reply):
    server = serve(lambda request: reply("perhaps case 0", "case 1"))

    run(workspace(tmp_path, server.url, cases=2, suite={"checks": ["contains"]}))

    rows = query(store_of(tmp_path), "SELECT status, output FROM trials ORDER BY input").to_pylist()
    assert rows == [{"status": "failed", "output": "case 1"}, {"status": "passed", "output": "case 1"}]
    assert "perhaps case 0" in log_of(tmp_path).read_text()


def test_a_key_is_sent_and_is_in_no_file_even_when_errors_quote_it(tmp_path, serve, monkeypatch):
    key = "sk-planted-4f9a1c77e2b05d3866aa"
    monkeypatch.setenv("PLANTED", key)

    def script(request):
        # The key lies across every point at which a long message might be cut.
        quoted = "x" * (number(request) // 3 * 10) + f" {key} is wrong"
        return [failure(400, quoted), {"detail": quoted}, question(request)][number(request) % 3]

    server = serve(script)
    model = {"endpoint": server.url, "api_key_env": "PLANTED", "limits": {"retries": 0}}

    report = run(workspace(tmp_path, {"m": model}, cases=120))

    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {key}"}
    assert (report.cells[0].passed, report.cells[0].errors) == (40, 80)
    assert "[secret] is wrong" in log_of(tmp_path).read_text()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and key[:8].encode() in path.read_bytes()]
    assert key[:8] not in str(query(store_of(tmp_path), "FROM trials").to_pylist())


def test_a_provider_is_called_through_litellm_and_only_the_tap_retries(tmp_path, serve, monkeypatch):
    def script(request):
        first = server.requests.count(request) == 1
        faults = {0: failure(400), 1: first and failure(500), 2: first and failure(429, Retry_After=0.1)}
        faults[3] = web.json_response(completion("half a pair: \ud83d"))
        return question(request) if (fault := faults.get(number(request), False)) is False else fault

    server = serve(script)
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", server.url)
    monkeypatch.setenv("PLANTED", "sk-planted")
    model = {"provider": "hosted_vllm/scripted", "api_key_env": "PLANTED", "cost": {"input": 1, "output": 5}}

    report = run(workspace(tmp_path, {"m": model | {"limits": {"retries": 1}}}))

    cell = report.cells[0]
    assert (cell.passed, cell.errors, cell.cost_usd) == (8, 2, pytest.approx(8 * 20e-6))
    assert report.model_calls == len(server.requests) == 13
    assert (server.requests[0]["model"], server.headers[0]["Authorization"]) == ("scripted", "Bearer sk-planted")
