"""Remote agents, and existing apps."""

import psutil
import pytest

from tests.support.commands import wait_until, workspace, write
from tests.support.grids import is_running, run
from tests.support.loading import BASE, CASES, faults
from tests.support.model_server import failure, question
from tests.support.scripts import answers, relaying, streamed

CALL = """
import json, os, sys, urllib.request

def ask(text, **fields):
    body = json.dumps({"model": "gpt-x", "messages": [{"role": "user", "content": text}], **fields}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""


def outside(root, models, target, cases=2, contract=None, suite=None):
    workspace(root, models, cases, suite=suite)
    return write(root, {"agents/bot/agent.yaml": target | {"contract": {"evals": ["main"]} | (contract or {})}})


def with_app(root, models, code, cases=1, app=None, **fields):
    app = {"command": "$PYTHON -S app.py"} | (app or {})
    return write(outside(root, models, {"app": app}, cases, **fields), {"app.py": CALL + code})


def with_turns(root, *turns):
    (root / "evals/main/cases.csv").unlink(missing_ok=True)
    return write(root, {"evals/main/cases.yaml": [{"turns": list(turns), "expected": "a b"}]})


@pytest.fixture
def a2a(host):
    """Answers with all that it was told in the conversation; a task fails on `fail`."""
    from a2a.helpers import new_task_from_user_message, new_text_part
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
    from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
    from a2a.types import AgentCard, AgentInterface
    from starlette.applications import Starlette

    heard = {}

    class Echo(AgentExecutor):
        async def execute(self, context, queue):
            await queue.enqueue_event(new_task_from_user_message(context.message))
            (said := heard.setdefault(context.context_id, [])).append(context.get_user_input())
            task = TaskUpdater(queue, context.task_id, context.context_id)
            await task.add_artifact([new_text_part(" ".join(said))])
            await (task.failed() if said == ["fail"] else task.complete())

        async def cancel(self, context, queue):
            raise NotImplementedError

    def app(url):
        interface = AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
        card = AgentCard(name="echo", description="Echoes.", version="1", supported_interfaces=[interface])
        handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
        return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])

    return host(app)


@pytest.fixture
def plain(host):
    """Answers `{"data": {"reply": …}}` with the request's `q`, and keeps the requests."""
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    seen = []

    async def answer(request):
        seen.append(body := await request.json())
        return JSONResponse({"data": {"reply": body.get("q")}, "output": body.get("input")})

    return host(lambda _: Starlette(routes=[Route("/", answer, methods=["POST"])])), seen


def test_one_suite_and_contract_grade_a_model_an_a2a_agent_and_an_http_agent(tmp_path, serve, a2a, plain):
    http = {"http": plain[0], "request": {"q": "{{ input }}", "note": "on {{ input }}"}, "answer": "data.reply"}
    variants = {"a2a": {"remote": {"a2a": a2a}}, "http": {"remote": http | {"revision": "1"}}}
    texts = ['a "b" {{ messages }}', "c"]
    cases = [{"input": text, "expected": texts[0]} for text in texts]
    workspace(tmp_path, serve().url, cases, {"variants": variants, "contract": {"evals": ["main"], "io": texts}})

    first, again = run(tmp_path), run(tmp_path)

    assert [(cell.passed, cell.failed, cell.flags) for cell in first.cells] == [(1, 1, {})] * 3
    assert {cell.variant: cell.reused for cell in again.cells} == {"base": 2, "a2a": 0, "http": 2}
    assert {"q": texts[0], "note": f"on {texts[0]}"} in plain[1]


def test_an_a2a_conversation_keeps_its_context_and_takes_no_scripted_reply(tmp_path, serve, a2a):
    outside(tmp_path, serve().url, {"remote": {"a2a": a2a}})

    assert run(with_turns(tmp_path, "a", "b")).cells[0].passed == 1
    assert run(with_turns(tmp_path, "a", "x", {"assistant": "y"}, "b")).cells[0].errors == 1
    assert "TASK_STATE_FAILED" in run(with_turns(tmp_path, "fail")).cells[0].error_causes[0]


def test_an_http_agent_gets_the_conversation_and_a_reply_without_the_answer_is_an_error(tmp_path, serve, plain):
    url, seen = plain
    run(with_turns(outside(tmp_path, serve().url, {"remote": {"http": url}}), "a", "b"))
    assert [[message["content"] for message in body["messages"]] for body in seen] == [["a"], ["a", "a", "b"]]
    assert seen[0]["conversation"] == seen[1]["conversation"]

    (cell,) = run(outside(tmp_path / "other", serve().url, {"remote": {"http": url, "answer": "data.text"}})).cells
    assert cell.errors == 2 and "`data.text`" in cell.error_causes[0]


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("remote: {http: 'http://localhost/', request: {q: '{{ inptu }}'}}", "did you mean `input`"),
        ("remote: {http: 'http://localhost/', request: {q: input}}", "never get the case"),
        ("remote: {a2a: 'http://localhost/'}\ninstructions: Be kind.", "would not reach"),
        ("app: {command: [sh, -c, 'echo {{ input }}']}", "whole argument"),
    ],
)
def test_an_outside_agent_that_would_not_get_what_was_written_is_refused(tmp_path, agent, words):
    assert words in str(faults(tmp_path, BASE | CASES | {"agents/bot/agent.yaml": agent})[0])


def test_what_cannot_be_seen_from_outside_is_unsupported(tmp_path, serve, plain):
    url, suite = serve().url, {"checks": [{"metric": "not_tool_called", "name": "refund"}]}

    roots = [
        outside(tmp_path / "a", url, {"remote": {"http": plain[0]}}, suite=suite),
        with_app(tmp_path / "c", url, "print(ask(input()))", contract={"slo": {"e2e": {"p50": 60}}}),
    ]

    assert [run(root).cells[0].verdict for root in roots] == ["UNSUPPORTED"] * 2


def test_an_app_runs_on_each_model_with_its_input_as_text_and_none_of_our_keys(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("REAL_KEY", "the-real-key")
    right, wrong, text = serve(), serve(lambda _: "no"), "$(touch made); 'a' \"b\""
    models = {"right": {"endpoint": right.url, "api_key_env": "REAL_KEY"}, "wrong": wrong.url}
    code = "assert 'the-real-key' not in os.environ.values()\nprint(ask(sys.argv[1], temperature=0.7))"
    with_app(tmp_path, models, code, [{"input": text, "expected": text}], {"command": "$PYTHON app.py {{ input }}"})

    report = run(tmp_path)

    assert [(cell.model, cell.adapter, cell.verdict) for cell in report.cells] == [
        ("right", "app", "PASS"),
        ("wrong", "app", "FAIL"),
    ]
    assert (right.requests[0]["model"], right.requests[0]["temperature"]) == ("right", 0.7)
    assert right.headers[0]["Authorization"] == "Bearer the-real-key"
    assert not (tmp_path / "made").exists()
    assert run(tmp_path).model_calls == 2


def test_a_variant_that_names_only_a_model_is_still_the_app(tmp_path, serve):
    with_app(tmp_path, serve().url, "print(ask(input()))")

    report = run(write(tmp_path, {"agents/bot/variants/small.yaml": {"model": "m"}}))

    assert [cell.adapter for cell in report.cells] == ["app", "app"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("try: ask('refused')\nexcept OSError: pass\nprint(ask(input()))", "HTTP 400"),
        ("print(input())", "without calling the model"),
        ("print(ask(input()))\nsys.exit('no config')", "exit 1: no config"),
    ],
    ids=["swallows a failed call", "never calls", "crashes"],
)
def test_an_app_that_prints_the_right_answer_for_a_wrong_reason_is_an_error(tmp_path, serve, code, cause):
    server = serve(lambda request: failure(400) if question(request) == "refused" else question(request))

    (cell,) = run(with_app(tmp_path, server.url, code)).cells

    assert (cell.verdict, cell.errors) == ("UNDECIDED", 1) and cause in cell.error_causes[0]


def test_an_app_that_hangs_is_killed_with_its_children(tmp_path, serve):
    app = {"command": ["sh", "-c", "sleep 600 & echo $! > pid; wait"], "timeout": "1s"}

    (cell,) = run(outside(tmp_path, serve().url, {"app": app}, 1)).cells

    assert "did not end within 1 s" in cell.error_causes[0]
    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or not is_running(psutil.Process(pid)), 10)


def test_an_app_may_stream_with_the_openai_client(tmp_path, serve):
    code = """
from openai import OpenAI
stream = OpenAI().chat.completions.create(model="gpt-x", messages=[{"role": "user", "content": input()}], stream=True)
print("".join(chunk.choices[0].delta.content or "" for chunk in stream))
"""
    run(with_app(tmp_path, serve(lambda _: streamed("ca", "se 0")).url, code, app={"command": "$PYTHON app.py"}))

    assert answers(tmp_path) == ["case 0"]


LOOP = """
def post(messages):
    tools = [{"type": "function", "function": {"name": name}} for name in ("look", "refund")]
    body = json.dumps({"messages": messages, "tools": tools}).encode()
    return json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))

messages = [{"role": "user", "content": input()}]
while calls := (said := post(messages)["choices"][0]["message"]).get("tool_calls"):
    print(calls[0]["function"]["name"], file=open("ran", "a"), flush=True)
    messages += [said, {"role": "tool", "tool_call_id": calls[0]["id"], "content": "Done."}]
print(said["content"])
"""
TOOL_CASES = [{"input": name, "expected": "Done."} for name in ("look", "refund")]
calling_it = relaying(lambda request: [(question(request), {})])
OWN_CHECK = {"checks": [{"metric": "python", "ref": "checks.py:holds"}]}


@pytest.mark.parametrize(
    ("suite", "marks"),
    [
        (OWN_CHECK, (1, 1, 0)),
        ({"checks": [{"metric": "tool_called", "name": "look"}]}, (1, 1, 0)),
        ({"checks": [{"metric": "not_tool_called", "name": "refund"}]}, (1, 1, 0)),
        ({"checks": [{"metric": "not_tool_called", "name": "refnd"}]}, (0, 0, 2)),
    ],
)
def test_checks_see_an_apps_calls_and_their_results(tmp_path, serve, suite, marks):
    check = "def holds(case, answer):\n    return [(u.name, u.result) for u in answer.tool_uses] == [('look', 'Done.')]"
    write(with_app(tmp_path, serve(calling_it).url, LOOP, TOOL_CASES, suite=suite), {"checks.py": check})

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.failed, cell.errors) == marks


def test_an_app_never_gets_a_call_that_breaks_a_policy(tmp_path, serve):
    with_app(tmp_path, serve(calling_it).url, LOOP, TOOL_CASES, contract={"policy": {"deny_tools": ["refund"]}})

    (cell,) = run(tmp_path).cells

    assert (cell.verdict, cell.passed, cell.violations) == ("FAIL", 1, 1)
    assert (tmp_path / "ran").read_text() == "look\n"


def test_calls_that_cannot_be_seen_are_not_taken_for_none(tmp_path, serve, plain):
    url, forbidding = serve().url, {"checks": [{"metric": "not_tool_called", "name": "refund"}]}
    roots = [
        outside(tmp_path / "a", url, {"remote": {"http": plain[0]}}, 1, suite=OWN_CHECK),
        with_app(tmp_path / "b", url, "print(ask(input()))", suite=OWN_CHECK),
        with_app(tmp_path / "c", url, "print(ask(input()))", suite=forbidding),
    ]
    check = {"checks.py": "def holds(case, answer):\n    return not answer.tool_uses"}

    assert [run(write(root, check)).cells[0].errors for root in roots] == [1, 1, 1]


def test_an_apps_revision_does_not_outlive_its_code(tmp_path, serve):
    url = serve().url

    def reused(code):
        return run(with_app(tmp_path, url, code, app={"revision": "1"})).cells[0].reused

    assert [*map(reused, ["print(ask(input()))"] * 2), reused("print(ask(input()) * 2)")] == [0, 1, 0]


@pytest.mark.parametrize(("after", "failed"), [("raise", 1), ("print(ask('Shorter.'))", 0)])
def test_an_app_fails_by_a_refused_prompt_unless_it_would_have_gone_on(tmp_path, serve, after, failed):
    server = serve(lambda _: failure(400, "It is too long.", "context_length_exceeded"))

    (cell,) = run(with_app(tmp_path, server.url, f"try:\n    ask('Long.')\nexcept OSError:\n    {after}")).cells

    assert (cell.failed, cell.errors) == (failed, 1 - failed)
