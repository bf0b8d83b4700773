"""Approvals, and runs that are killed in the middle of a tool call."""

import os
import signal

import pytest

from tests.support.commands import finish, forked_pact, pact, start, wait_until, workspace, write
from tests.support.grids import records, resume, run, workers_of
from tests.support.model_server import failure, question
from tests.support.scripts import answers, tool_results
from tests.support.travel import BOOKED, TOOLS, calls, travel


@pytest.fixture
def agency(tmp_path, serve, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(cases=({"input": "Go.", "expected": BOOKED},), hang=False, script=travel, **tool):
        server = serve(script)
        workspace(tmp_path, server.url, list(cases), {"tools": {"book": {"ref": "tools.py:book", **tool}}})
        write(tmp_path, {"tools.py": TOOLS} | ({"hang": ""} if hang else {}))
        return server

    return make


def killed_in_the_second_call(root, *arguments):
    process = start(root, *arguments, program=[forked_pact()])
    wait_until(lambda: "hotel" in calls(root))
    # An idempotent call does not wait for the log.
    wait_until(lambda: any(b"hotel" in log.read_bytes() for log in root.glob(".pact/**/run.jsonl")))
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    (root / "hang").unlink()


def test_a_run_pauses_for_each_approval_and_goes_on_in_another_process(tmp_path, agency, command):
    server = agency(approval=True)

    first = pact(tmp_path, "run", "bot", "Go.")
    assert (first.code, calls(tmp_path)) == (3, [])
    assert 'waiting for approval: book({"what": "flight"})' in first.err
    assert command("run", "--resume", "--repeat").code == 2
    second = command("run", "--resume", "--approve", "--json").json
    assert (second["waiting"]["question"], calls(tmp_path)) == ('book({"what": "hotel"})', ["flight"])
    last = command("run", "--resume", second["run"], "--deny", "--json").json

    assert (last["output"], last["model_calls"]) == ("flight booked, Error: a person refused this call", 3)
    assert (calls(tmp_path), len(server.requests)) == (["flight"], 3)
    assert "[no-runs]" in command("run", "--resume").err


def test_an_approval_node_pauses_before_any_call_and_the_run_can_be_cancelled(asked, command):
    nodes = {"ask": {"approval": "Answer {{ input }}?", "next": [{"to": "do", "when": "ask.approved"}]}, "do": {}}

    paused, server = asked(question, "this", {"loop": {"start": "ask", "nodes": nodes}})
    ended = command("run", "--resume", "--cancel", "--json").json

    assert (paused["waiting"]["question"], ended["ended"], server.requests) == ("Answer this?", "cancelled", [])


def test_in_an_eval_the_case_gives_the_approvals_and_silence_is_an_error(tmp_path, agency):
    refused = "Error: a person refused this call"
    given = {
        "Yes": BOOKED,
        "yes, no": f"flight booked, {refused}",
        '{"book": ["no", "yes"]}': f"{refused}, hotel booked",
    }
    given[""] = f"{refused}, {refused}"
    agency([{"input": "Go.", "expected": v, "approvals": k} for k, v in given.items()], approval=True, read_only=True)

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.failed, cell.errors) == (3, 0, 1)
    assert "`approvals` do not answer `book`" in cell.error_causes[0]


def test_an_approval_for_a_misspelt_tool_is_refused(tmp_path, agency, command):
    agency([{"input": "Go.", "expected": "x", "approvals": '{"bok": "yes"}'}], approval=True, read_only=True)

    assert "did you mean `book`" in command("grid", "run").err


def test_an_idempotent_call_that_was_killed_is_made_again_and_nothing_else_is(tmp_path, agency, command):
    server = agency(hang=True, idempotent=True)
    killed_in_the_second_call(tmp_path, "grid", "run", "--allow-tool", "book")

    report = command("grid", "resume", "--json").json

    assert (answers(tmp_path), calls(tmp_path)) == ([BOOKED], ["flight", "hotel", "hotel"])
    assert len(server.requests) == report["model_calls"] == 3


def test_any_other_call_is_made_again_only_when_the_user_says_so(tmp_path, agency, command):
    server = agency(hang=True)
    killed_in_the_second_call(tmp_path, "grid", "run", "--allow-tool", "book")

    for _ in range(2):
        doubtful = command("grid", "resume", "--json")
        assert (doubtful.code, doubtful.cell["verdict"], calls(tmp_path)) == (3, "UNDECIDED", ["flight", "hotel"])
        assert "--repeat-tool book" in doubtful.cell["error_causes"][0]
    assert command("grid", "resume", "--repeat-tool", "bok").code == 2
    report = command("grid", "resume", "--repeat-tool", "book", "--json").json

    assert (answers(tmp_path), calls(tmp_path)) == ([BOOKED], ["flight", "hotel", "hotel"])
    assert len(server.requests) == report["model_calls"] == 3
    assert report["cells"][0]["input_tokens"] == 30


def test_a_person_can_give_the_result_of_a_call_in_doubt(tmp_path, agency, command):
    agency(hang=True)
    killed_in_the_second_call(tmp_path, "run", "bot", "Go.")

    assert 'may or may not have taken effect: book({"what": "hotel"})' in command("run", "--resume").err
    assert command("run", "--resume", "--result", "hotel booked").out == f"{BOOKED}\n"
    assert calls(tmp_path) == ["flight", "hotel"]


def test_a_worker_that_dies_in_a_call_is_replaced_without_repeating_it(tmp_path, agency):
    agency(hang=True)
    process = start(tmp_path, "grid", "run", "--allow-tool", "book", "--ray", "local", "--json")
    wait_until(lambda: "hotel" in calls(tmp_path))
    for worker in workers_of(process.pid):
        worker.kill()

    assert "outcome is unknown" in finish(process).cell["error_causes"][0]
    assert calls(tmp_path) == ["flight", "hotel"]


def test_a_trial_whose_model_failed_goes_on_from_its_last_result(tmp_path, agency):
    down = [True]
    agency(
        script=lambda request: failure(400) if down and tool_results(request)[1:] else travel(request), read_only=True
    )
    assert run(tmp_path).cells[0].errors == 1
    down.clear()

    assert (resume(tmp_path).cells[0].verdict, calls(tmp_path)) == ("PASS", ["flight", "hotel"])


def test_a_quick_trial_with_no_live_tool_is_logged_once(tmp_path, agency):
    agency(canned="done")

    run(tmp_path)

    assert (len(records(tmp_path)), records(tmp_path, "steps")) == (1, [])
