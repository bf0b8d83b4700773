"""A hosted model's replies are reused only while the same model is behind its name."""

import pytest

from pact.errors import PactError
from tests.support.commands import workspace
from tests.support.grids import number, resume, run
from tests.support.model_server import completion, failure, question
from tests.support.scripts import streamed


def naming(name, answer=question):
    return lambda request: completion(answer(request)) | {"model": name(request) if callable(name) else name}


@pytest.mark.parametrize("entry", [{}, {"revision": "1"}])
def test_another_models_answers_are_asked_for_again_once(tmp_path, serve, entry):
    server = serve(naming("old"))
    assert run(workspace(tmp_path, {"m": {"endpoint": server.url} | entry}, cases=4)).cells[0].verdict == "PASS"
    server.script = naming("new", lambda _: "no idea")

    changed, again = run(tmp_path), run(tmp_path)

    assert (changed.cells[0].verdict, changed.cells[0].reused, changed.model_calls) == ("FAIL", 0, 5)
    assert "it now names new" in changed.warnings[0]
    assert (again.cells[0].verdict, again.cells[0].reused, again.model_calls, again.warnings) == ("FAIL", 4, 1, ())


def test_another_judge_grades_the_same_answers_again(tmp_path, serve):
    model, judge = serve(), serve(naming("kind", lambda _: '{"meets": true}'))
    suite = {"checks": [{"metric": "rubric", "criteria": "It repeats the input.", "judge": "j"}]}
    run(workspace(tmp_path, {"m": model.url, "j": judge.url}, 3, suite=suite, matrix={"models": ["m"]}))
    judge.script = naming("harsh", lambda _: '{"meets": false}')

    (cell,) = run(tmp_path).cells

    assert (cell.failed, len(model.requests), len(judge.requests)) == (3, 3 + 1, 3 + 1 + 3)


def test_another_model_behind_a_member_is_found(tmp_path, serve):
    editor = serve(naming("old"))
    team = {"pattern": "pipeline", "members": [{"name": "a"}, {"name": "b", "model": "e"}]}
    run(workspace(tmp_path, {"m": serve().url, "e": editor.url}, 3, team, matrix={"models": ["m"]}))
    editor.script = naming("new", lambda _: "no idea")

    assert run(tmp_path).cells[0].failed == 3


def test_a_server_that_has_dropped_the_model_gives_no_pass(tmp_path, serve):
    server = serve()
    run(workspace(tmp_path, server.url, cases=3))
    server.script = lambda _: failure(404, "no such model")

    (cell,) = run(tmp_path).cells

    assert (cell.verdict, cell.errors) == ("UNDECIDED", 3)


def test_a_server_that_refuses_only_the_probes_cap_is_asked_without_it(tmp_path, serve):
    server = serve(lambda request: failure(400) if "max_tokens" in request else question(request))
    run(workspace(tmp_path, server.url, cases=3))

    report = run(tmp_path)

    assert (report.cells[0].reused, report.model_calls, report.warnings) == (3, 2, ())


@pytest.mark.parametrize("budget", [{}, {"max_calls": 0}], ids=["it is off", "no call is allowed"])
def test_answers_that_cannot_be_checked_are_reused_and_the_report_says_so(tmp_path, serve, budget):
    server = serve()
    run(workspace(tmp_path, server.url, cases=3))
    if not budget:
        server.close()

    report = run(tmp_path, **budget)

    assert (report.cells[0].reused, report.model_calls, report.finished) == (3, 0, True)
    assert "could not be asked" in report.warnings[0]


def test_the_probe_is_paid_from_the_budget(tmp_path, serve):
    server = serve()
    run(workspace(tmp_path, server.url, cases=2))

    report = run(workspace(tmp_path, server.url, cases=9), max_calls=4)

    assert (len(server.requests), report.model_calls, report.stopped) == (2 + 4, 4, "out of budget: --max-calls 4")


def test_a_change_in_the_middle_of_a_run_gives_no_pass_and_nothing_to_reuse(tmp_path, serve):
    server = serve(naming(lambda _: "old" if len(server.requests) < 7 else "new"))

    mixed = run(workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 1}}}))
    again = run(tmp_path)

    assert mixed.cells[0].verdict == "UNDECIDED" and "changed its model" in mixed.cells[0].reasons[0]
    assert (again.cells[0].verdict, again.cells[0].reused) == ("PASS", 0)


@pytest.mark.parametrize(("entry", "reused"), [({}, 0), ({"revision": "1"}, 10)])
def test_a_router_gets_its_verdict_and_is_reused_only_with_a_revision(tmp_path, serve, entry, reused):
    server = serve(naming(lambda _: "ab"[len(server.requests) % 2]))
    first = run(workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 1}} | entry}))

    assert (first.cells[0].verdict, run(tmp_path).cells[0].reused) == ("PASS", reused)
    assert first.warnings == ("the replies of `m` came from several models: a, b",)


def test_resolve_probes_once_for_all_its_runs(tmp_path, serve, command):
    server = serve(lambda request: question(request) if number(request) % 2 else "no")
    workspace(tmp_path, server.url, agent={"variants": {name: {"instructions": name} for name in "abc"}})
    run(tmp_path)
    server.requests.clear()

    assert command("resolve", "--json").json["model_calls"] == len(server.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_providers_answers_belong_to_its_base_url_and_its_served_model(tmp_path, serve, monkeypatch, stream):
    def script(request):
        return streamed(question(request)) if request.get("stream") else question(request)

    first, second = serve(script), serve(script)
    monkeypatch.setenv("OPENAI_API_KEY", "scripted-key-0001")
    monkeypatch.setenv("OPENAI_BASE_URL", first.url)
    workspace(tmp_path, {"m": {"provider": "openai/gpt-4o-mini"}}, 2, {"settings": {"stream": stream}})
    run(tmp_path)
    monkeypatch.setenv("MISTRAL_API_BASE", second.url)
    assert run(tmp_path).cells[0].reused == 2
    assert b'"served":"scripted"' in next(tmp_path.glob(".pact/runs/*/run.jsonl")).read_bytes()

    monkeypatch.setenv("OPENAI_BASE_URL", second.url)
    assert run(tmp_path, max_calls=1).cells[0].reused == 0

    monkeypatch.setenv("OPENAI_BASE_URL", first.url)
    with pytest.raises(PactError, match="other-server"):
        resume(tmp_path)


@pytest.mark.parametrize("withheld", [[], ["--retention", "hash-only"]])
def test_a_run_with_a_probe_verifies(tmp_path, serve, command, withheld):
    run(workspace(tmp_path, serve().url, cases=2))
    again = run(tmp_path)
    command("keygen", "-o", "key")

    assert command("seal", again.run, "--key", "key", "-o", "run.zip", *withheld).code == 0

    found = command("verify", "run.zip", "--trust", "key.pub", "--json").json
    assert (found["integrity"], found["adoption"]) == ("ok", "unverifiable" if withheld else "trusted")
