"""promptfoo configs as people write them: named tests, assertions that cannot be carried, and HTTP providers."""

import json

import pytest

from pact.errors import PactError
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.exchange.test_promptfoo import SOUND, cases, imported
from tests.support.commands import write
from tests.support.grids import run
from tests.support.loading import faults
from tests.support.model_server import question

GREEN = {"type": "contains", "value": "green"}
CODE = {"type": "javascript", "value": "output.length < 80"}
URL = "http://127.0.0.1:1/ask"


def asserting(*assertions, **more):
    return {"vars": {"q": "blue"}, "assert": list(assertions), **more}


def test_a_named_test_is_imported_and_a_misspelt_one_is_not(tmp_path):
    report = imported(
        tmp_path, tests=[SOUND | {"name": "first", "tags": ["a"]}, {"vars": {"q": "b"}, "asserts": [GREEN]}]
    )

    assert [case.id for case in cases(tmp_path / "out")] == ["first"]
    assert {fate.path for fate in report.preserved} == {"/tests/0/tags", "/tests/1"}


@pytest.mark.parametrize(
    ("lost", "path", "kept"),
    [
        (CODE, "", []),
        ({"type": "latency", "threshold": 4000}, "", []),
        (GREEN | {"transform": "output.trim()"}, "", []),
        ({"type": "regex", "value": "(?i)a"}, "", []),
        ({"type": "assert-set", "assert": [GREEN, CODE]}, "/assert/1", [{"group": [{"contains": "green"}]}]),
        ({"type": "assert-set", "threshold": 0.5, "assert": [GREEN, CODE]}, "", []),
    ],
)
def test_a_test_keeps_its_other_assertions_and_the_loss_is_told(tmp_path, lost, path, kept):
    report = imported(tmp_path, tests=[asserting(GREEN, lost), SOUND])

    assert cases(tmp_path / "out")[0].fields["assertions"] == [{"contains": "green"}, *kept]
    (fate,) = report.preserved
    assert fate.path == f"/tests/0/assert/1{path}" and "is not checked" in fate.reason
    assert "1 of its 2 cases lack assertions" in open_workspace(tmp_path / "out").workspace.evals["c"].caveat


@pytest.mark.parametrize(
    "test",
    [
        asserting(CODE),
        asserting(CODE, GREEN | {"weight": 0}),
        asserting({"type": "assert-set", "assert": [CODE]}),
        asserting(CODE, GREEN, threshold=0.5),
    ],
)
def test_a_test_that_is_left_with_no_sound_check_is_no_case(tmp_path, test):
    imported(tmp_path, tests=[test, SOUND])

    assert [case.input for case in cases(tmp_path / "out")] == ["Q: kept"]


def test_a_pass_with_a_lost_assertion_is_reported_with_its_kind(tmp_path, serve, command):
    provider = {"id": "openai:m", "config": {"apiBaseUrl": serve(lambda _: "green").url}}
    imported(
        tmp_path, {"t.csv": "q,__expected1,__expected2\nblue,green,cost(0.1)\n"}, providers=[provider], tests="t.csv"
    )

    done = command("grid", "run", tmp_path / "out", "--ray", "off")

    assert "PASS" in done.out and "in promptfoo (`cost`)" in " ".join(done.out.split())


def test_many_system_messages_stay_with_their_cases(tmp_path, serve):
    server = serve()
    prompt = json.dumps([{"role": "system", "content": "Be {{q}}."}, {"role": "user", "content": "Say a."}])
    provider = {"id": "openai:m", "config": {"apiBaseUrl": server.url}}
    imported(tmp_path, prompts=[prompt], providers=[provider], tests=[SOUND | {"vars": {"q": n}} for n in range(21)])

    (cell,) = run(tmp_path / "out").cells

    assert cell.passed == 21
    assert {request["messages"][0]["content"] for request in server.requests} == {f"Be {n}." for n in range(21)}


def test_a_provider_runs_only_the_prompts_that_it_names(tmp_path):
    prompts = [{"raw": f"{label}: {{{{q}}}}", "label": label} for label in ("short", "long:v2", "unused")]
    providers = [{"id": "openai:a", "prompts": ["short"]}, {"id": "openai:b", "prompts": ["long"]}]

    imported(tmp_path, prompts=prompts, providers=providers)

    agents = open_workspace(tmp_path / "out").workspace.agents
    found = {name: (agent.model, agent.variants) for name, agent in agents.items()}
    assert found == {"c": ("openai-a", {}), "c-long-v2": ("openai-b", {})}


def http(url=URL, **config):
    return {"id": "http", "config": {"url": url, "method": "POST", "body": {"q": "{{prompt}}"}} | config}


def remote_of(folder):
    return open_workspace(folder / "out").workspace.agents["c"].remote


def test_an_http_provider_runs_as_a_remote_agent_beside_a_model(tmp_path, serve, monkeypatch):
    server = serve(lambda request: "green" if "blue" in question(request) else "pale")
    body = {"messages": [{"role": "user", "content": "{{ prompt }}"}], "n": 1}
    headers = {"Content-Type": "application/json", "X-Shop": "north", "X-Api-Key": "{{ env.SHOP_KEY }}"}
    config = {"body": body, "headers": headers, "transformResponse": "json.choices[0].message['content']"}
    providers = [{"id": f"{server.url}/chat/completions", "config": config}]
    providers.append({"id": "openai:m", "config": {"apiBaseUrl": serve().url}})
    monkeypatch.setenv("SHOP_KEY", "a-made-up-key-1234")
    imported(tmp_path, providers=providers, tests=[asserting(GREEN), asserting(GREEN, vars={"q": 'a "red"'})])

    report = run(tmp_path / "out")

    assert {cell.variant: (cell.passed, cell.failed) for cell in report.cells} == {"base": (0, 2), "http": (1, 1)}
    assert {"messages": [{"role": "user", "content": 'Q: a "red"'}], "n": 1} in server.requests
    sent = server.headers[0]
    assert (sent["X-Shop"], sent["X-Api-Key"], sent.get("Authorization")) == ("north", "a-made-up-key-1234", None)


@pytest.mark.parametrize(
    ("body", "asked"),
    [('{"q": {{ prompt | dump }}}', "Q: kept"), ('{"q": "{{prompt}}"}', "Q: kept"), ({"q": "{{ q }}"}, "kept")],
)
def test_a_body_may_be_text_or_have_the_one_variable(tmp_path, body, asked):
    imported(tmp_path, providers=[http(body=body, headers={"content-type": "application/json"})])

    assert (remote_of(tmp_path).request, remote_of(tmp_path).answer) == ({"q": "{{ input }}"}, "$")
    assert [case.input for case in cases(tmp_path / "out")] == [asked]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"method": "GET"}, "only sent a POST"),
        ({"url": "{{ env.HOST }}/ask"}, "its URL"),
        ({"body": {"q": "{{prompt}}", "language": "{{ language }}"}}, "the variable `language`"),
        ({"body": {"q": "{{ prompt | upper }}", "r": "{{prompt}}"}}, "more of a template"),
        ({"body": "q={{prompt}}"}, "not sent as JSON"),
        ({"transformResponse": "json.text.trim()"}, "more than a path"),
        ({"transformRequest": "file://ask.js"}, "`transformRequest`"),
    ],
)
def test_an_http_provider_that_would_be_asked_otherwise_is_left_out_with_its_cause(tmp_path, config, cause):
    report = imported(tmp_path, providers=[http(**config)])

    assert remote_of(tmp_path) is None and any(cause in note for note in report.notes)


@pytest.mark.parametrize(
    "config",
    [
        {"headers": {"Authorization": "Bearer opensesame"}},
        {"headers": {"Authorization": "Basic opensesame", "Cookie": "id=opensesame"}},
        {"headers": {"X-Auth": "opensesame"}, "method": "GET"},
        {"request": "POST /ask HTTP/1.1\nX-Key: opensesame\n\n{}"},
        {"body": '{"q": "{{prompt}}", "token": "opensesame"}', "headers": {"Content-Type": "application/json"}},
        {"url": f"{URL}?key=opensesame"},
    ],
)
def test_an_http_providers_secrets_reach_no_file(tmp_path, config):
    write(tmp_path, {"c.yaml": {"prompts": ["{{q}}"], "providers": [http(**config)], "tests": [SOUND]}})

    report = import_source(str(tmp_path / "c.yaml"), tmp_path / "out", allow_loss=True)

    assert report.lost
    assert not any(b"opensesame" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())


def test_a_header_that_would_not_be_sent_is_not_dropped_unasked(tmp_path):
    with pytest.raises(PactError, match="X-User` would not hold"):
        imported(tmp_path, providers=[http(headers={"X-User": "{{ q }}"})])


def test_a_key_that_is_written_in_a_remote_agents_headers_is_refused(tmp_path):
    (fault,) = faults(tmp_path, {"agents/bot.yaml": {"remote": {"http": URL, "headers": {"X-Key": "opensesame"}}}})

    assert "`api_key_header: X-Key`" in str(fault) and "opensesame" not in str(fault)


def test_what_a_provider_passes_through_reaches_the_server(tmp_path, serve):
    server, extra = serve(), {"top_k": 3, "chat_template_kwargs": {"enable_thinking": False}}
    provider = {"id": "openai:m", "config": {"apiBaseUrl": server.url, "passthrough": extra}}
    imported(tmp_path, providers=[provider], tests=[SOUND])

    run(tmp_path / "out")

    assert {name: server.requests[0].get(name) for name in extra} == extra
