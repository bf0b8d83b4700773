"""A hosted model's replies are reused only while the same model is behind its name."""

import time

import pytest

from pact.errors import PactError
from pact_grid import api
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace
from tests.support.grids import number, resume, run, store_of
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


def ollama(digest):
    return {
        "/v1/models": {"data": [{"id": "m:latest"}]},
        "/api/tags": {"models": [{"name": "m:latest", "digest": digest}]},
    }


def vllm(root):
    return {"/v1/models": {"data": [{"id": "m", "root": root, "created": time.time_ns()}]}}


def llama_cpp(size):
    return {"/v1/models": {"data": [{"id": "any.gguf", "owned_by": "llamacpp", "meta": {"size": size}}]}}


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by so many hours."""

    def move(hours):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + hours * 3600)

    return move


@pytest.mark.parametrize("pages", [ollama, vllm, llama_cpp])
def test_other_weights_in_the_servers_list_are_asked_again(tmp_path, serve, pages):
    (server := serve()).pages = pages("1")
    run(workspace(tmp_path, server.url, cases=4))
    server.pages = pages("1")
    same = run(tmp_path).cells[0]
    server.pages, server.script = pages("2"), lambda _: "no idea"

    changed, again = run(tmp_path).cells[0], run(tmp_path).cells[0]

    assert [(cell.verdict, cell.reused) for cell in (same, changed, again)] == [("PASS", 4), ("FAIL", 0), ("FAIL", 4)]


def test_a_rerun_that_asks_nothing_keeps_the_weights_of_its_answers(tmp_path, serve):
    (server := serve()).pages = ollama("1")
    run(workspace(tmp_path, server.url, cases=4))
    run(tmp_path, max_calls=0)

    assert run(tmp_path).cells[0].reused == 4


def test_a_resume_on_other_weights_gives_no_pass_and_nothing_to_reuse(tmp_path, serve):
    (server := serve()).pages = ollama("1")
    run(workspace(tmp_path, server.url), max_calls=9)
    server.pages = ollama("2")

    (mixed,) = resume(tmp_path).cells

    assert mixed.verdict == "UNDECIDED" and "changed its weights" in mixed.reasons[0]
    assert run(tmp_path).cells[0].reused == 0


@pytest.mark.parametrize(
    ("name", "entry", "reused"), [("m", {}, 0), ("m", {"revision": "1"}, 4), ("m-2025-04-14", {}, 4)]
)
def test_another_fingerprint_is_asked_again_unless_the_weights_are_pinned(tmp_path, serve, name, entry, reused):
    server = serve(lambda request: naming(name)(request) | {"system_fingerprint": server.fingerprint})
    server.fingerprint = "old"
    run(workspace(tmp_path, {"m": {"endpoint": server.url} | entry}, cases=4))
    same, server.fingerprint = run(tmp_path), "new"

    assert (same.cells[0].reused, run(tmp_path).cells[0].reused) == (4, reused)


def test_answers_that_nothing_vouches_for_last_a_day_however_often_they_are_reused(tmp_path, serve, wait):
    server = serve()
    run(workspace(tmp_path, server.url, cases=4))
    wait(23)
    young = run(tmp_path)
    wait(2)
    server.script = lambda _: "no idea"
    offline, planned = run(tmp_path, max_calls=0), api.plan_grid(open_workspace(tmp_path), store_of(tmp_path))

    old = run(tmp_path)

    assert (young.cells[0].reused, offline.cells[0].reused, planned.cells[0].reused) == (4, 4, 0)
    assert (old.cells[0].verdict, old.cells[0].reused) == ("FAIL", 0) and "give it a `revision`" in old.warnings[0]


@pytest.mark.parametrize(
    ("name", "entry", "pages", "reused"),
    [
        ("m", {"revision": "1"}, {}, 4),
        ("claude-haiku-4-5-20251001", {}, {}, 4),
        ("mistral-large-2411", {}, {}, 4),
        ("m", {}, ollama("1"), 4),
        ("m", {}, vllm("1"), 0),
        ("llama3-70b-8192", {}, {}, 0),
    ],
)
def test_only_a_revision_a_date_or_a_digest_keeps_them_longer(tmp_path, serve, wait, name, entry, pages, reused):
    (server := serve(naming(name))).pages = pages
    run(workspace(tmp_path, {"m": {"endpoint": server.url} | entry}, cases=4))
    wait(1000)

    assert run(tmp_path).cells[0].reused == reused


def test_a_judges_new_rulings_on_old_answers_last_their_own_day(tmp_path, serve, wait):
    judge = serve(lambda _: '{"meets": true}')
    suite = {"checks": [{"metric": "rubric", "criteria": "It repeats the input.", "judge": "j"}]}
    models = {"m": {"endpoint": serve().url, "revision": "1"}, "j": judge.url}
    run(workspace(tmp_path, models, 3, suite=suite, matrix={"models": ["m"]}))
    wait(25)

    assert [run(tmp_path).model_calls for _ in range(3)] == [2 + 3, 2, 2]
