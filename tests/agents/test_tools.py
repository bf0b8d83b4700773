import asyncio
import json
import socket

import aiohttp
import psutil
import pytest

from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import run_grid
from pact_grid.workspaces import open_workspace
from tests.support import light_mcp
from tests.support.commands import wait_until, workspace, write
from tests.support.grids import is_running, run, store_of
from tests.support.loading import BASE, CASES, faults, refusal_of
from tests.support.model_server import question
from tests.support.scripts import answers, calling, relaying, tool_results

SERVER = """
import os
from light_mcp import MCPServer

server = MCPServer("shop")
print(os.getpid(), file=open("pids", "a"), flush=True)

@server.tool()
def look(text: str) -> str:
    "Looks it up."
    if text == "case 1":
        os._exit(1)
    return os.environ.get("OTHER_KEY", text)

server.run()
"""
FUNCTIONS = '''
import pathlib, time, urllib.error

def look(text: str, times: int = 1) -> str:
    """Looks it up."""
    with open(pathlib.Path(__file__).with_name("calls"), "a") as calls:
        print(text, file=calls)
    return text * times

async def count(text: str):
    return {"length": len(text)}

def refuse(text: str):
    raise ValueError("no such order")

def offline(text: str):
    raise urllib.error.URLError("the database is down")

def hang(text: str):
    time.sleep(600)
'''
TEXT = {"text": "string"}
looking = relaying(lambda request: [("look", {"text": question(request)})])


def with_tools(root, server, tools, cases=2, agent=None, **fields):
    workspace(root, server.url, cases, agent={"tools": tools} | (agent or {}), **fields)
    return write(root, {"shop.py": FUNCTIONS, "server.py": SERVER, **light_mcp.MODULE})


def python(name, **fields):
    return {"ref": f"shop.py:{name}", "read_only": True} | fields


def test_an_mcp_server_that_dies_makes_an_error_and_no_server_outlives_the_run(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "not for the server")
    server, tools = serve(looking), {"shop": {"mcp": {"command": "$PYTHON server.py"}, "read_only": True}}
    # The other trials wait, and so meet the server after its restart.
    server.script = lambda request: looking(request) if question(request) == "case 1" else after_the_death(request)

    async def after_the_death(request):
        while not any(b'"error"' in log.read_bytes() for log in tmp_path.glob(".pact/runs/*/run.jsonl")):
            await asyncio.sleep(0.05)
        return looking(request)

    (cell,) = run(with_tools(tmp_path, server, tools, cases=3)).cells

    assert (cell.verdict, cell.passed, cell.failed, cell.errors) == ("UNDECIDED", 2, 0, 1)
    assert "the tool `look` failed" in cell.error_causes[0]
    (offered,) = server.requests[0]["tools"]
    assert offered["function"]["description"] == "Looks it up."
    assert offered["function"]["parameters"]["required"] == ["text"]
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert len(pids) == 3
    wait_until(lambda: not any(psutil.pid_exists(pid) and is_running(psutil.Process(pid)) for pid in pids), 10)


@pytest.mark.parametrize(
    ("command", "cause"), [("sh -c 'echo no licence >&2; exit 1'", "no licence"), ("no-such-server", "not found")]
)
def test_an_mcp_server_that_cannot_start_is_refused_with_its_last_words(tmp_path, serve, command, cause):
    fault = refusal_of(run, with_tools(tmp_path, serve(), {"shop": {"mcp": {"command": command}, "read_only": True}}))

    assert (fault.rule, fault.place.file) == ("tool-unreachable", "agents/bot/agent.yaml")
    assert cause in fault.cause


def test_an_mcp_server_over_http_offers_only_the_chosen_tools(tmp_path, serve, host):
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    shop = MCPServer("shop", log_level="CRITICAL")

    @shop.tool()
    def look(text: str) -> str:
        if text == "case 1":
            raise ToolError("no such order")
        return text + 1 if text == "case 2" else text

    shop.tool("delete")(look)
    server, mcp = serve(looking), {"url": host(lambda _: shop.streamable_http_app()) + "/mcp", "only": ["look"]}

    (cell,) = run(with_tools(tmp_path, server, {"shop": {"mcp": mcp, "read_only": True}}, cases=3)).cells

    assert (cell.passed, cell.failed, cell.errors) == (1, 1, 1)
    assert answers(tmp_path)[0].startswith("Error: ")
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["look"]
    write(tmp_path, {"agents/bot/agent.yaml": (tmp_path / "agents/bot/agent.yaml").read_text().replace("look", "lok")})
    assert "did you mean `look`" in refusal_of(run, tmp_path).cause


@pytest.fixture
def web_tool(host):
    """Answers with the status that a path's last part names, else with 200 and what it was sent."""
    from starlette.requests import Request
    from starlette.responses import JSONResponse

    seen = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            request, last = Request(scope, receive), scope["path"].rpartition("/")[2]
            sent = (await request.body()).decode() or scope["query_string"].decode()
            seen.append((scope["raw_path"].decode(), sent, request.headers.get("authorization")))
            await JSONResponse(seen[-1], int(last) if last.isdecimal() else 200)(scope, receive, send)

    return host(lambda _: app), seen


def test_a_models_argument_stays_one_segment_of_an_http_tools_path(tmp_path, serve, web_tool, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "key-of-the-shop")
    url, seen = web_tool
    server = serve(relaying(lambda _: [("get", {"id": "../a b?c#d", "n": 2}), ("get", {"id": ".."}), ("post", TEXT)]))
    get = {"url": f"{url}/orders/{{id}}", "method": "get", "api_key_env": "SHOP_KEY"}
    tools = {"get": {"http": get, "read_only": True}, "post": {"http": f"{url}/search", "read_only": True}}

    run(with_tools(tmp_path, server, tools, cases=1))

    assert seen == [
        ("/orders/..%2Fa%20b%3Fc%23d", "n=2", "Bearer key-of-the-shop"),
        ("/search", json.dumps(TEXT), None),
    ]
    assert server.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["id"]
    assert "key-of-the-shop" not in json.dumps(server.requests)


def test_an_http_tools_refusal_is_told_to_the_model_and_its_outage_is_an_error(tmp_path, serve, web_tool):
    tools = {"look": {"http": f"{web_tool[0]}/{{text}}", "read_only": True}}
    cases = [{"input": status, "expected": "HTTP 404"} for status in ("404", "401", "403", "429", "500", "302")]
    cases.append({"input": "found", "expected": "found"})

    (cell,) = run(with_tools(tmp_path, serve(looking), tools, cases, suite={"checks": ["contains"]})).cells

    assert (cell.passed, cell.failed, cell.errors) == (2, 0, 5)


def test_an_http_tool_has_all_of_its_own_timeout(tmp_path, serve, host, monkeypatch):
    from starlette.responses import PlainTextResponse

    async def slow(scope, receive, send):
        if scope["type"] == "http":
            await asyncio.sleep(0.3)
            await PlainTextResponse("late")(scope, receive, send)

    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(0.05))
    tools = {"look": {"http": f"{host(lambda _: slow)}/{{text}}", "read_only": True}}
    cases = [{"input": "a", "expected": "late"}]

    (cell,) = run(with_tools(tmp_path, serve(looking), tools, cases, suite={"checks": ["contains"]})).cells

    assert (cell.passed, cell.errors) == (1, 0)


def test_a_tool_that_cannot_be_reached_is_an_error_and_no_wrong_answer(tmp_path, serve):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = {"http": f"http://127.0.0.1:{closed.getsockname()[1]}/", "read_only": True}
        tools = {"down": down, "offline": python("offline"), "hang": python("hang", timeout="100ms")}
        server = serve(relaying(lambda request: [(question(request), {"text": "a"})]))

        (cell,) = run(with_tools(tmp_path, server, tools, [{"input": name, "expected": "a"} for name in tools])).cells

    assert (cell.verdict, cell.score, cell.errors, len(cell.error_causes)) == ("UNDECIDED", None, 3, 3)


@pytest.mark.parametrize("adapter", ["reference", "langchain:native", "pydantic-ai:native", "autogen:native"])
def test_an_integer_over_64_bits_reaches_no_tool_rounded_or_as_text(tmp_path, serve, adapter):
    numbers = ["89014103211118510721", '"89014103211118510721"', str(2**53)]
    server = serve(relaying(lambda _: [("look", f'{{"text": {number}}}') for number in numbers]))
    tool = {"parameters": {"type": "object", "properties": {"text": {}}}, "canned": "ran"}

    run(with_tools(tmp_path, server, {"look": tool}, cases=1, matrix={"adapters": [adapter]}))

    too_long, as_text, within = (result["content"] for result in server.requests[1]["messages"][3:])
    assert "over 64 bits" in too_long and (as_text, within) == ("ran", "ran")


def test_the_react_loop_answers_each_of_parallel_calls_in_order(tmp_path, serve):
    calls = [("look", {"text": "a", "times": 2}), ("refuse", TEXT), ("lok", {}), ("look", '{"text": '), ("look", {})]
    server = serve(relaying(lambda _: [*calls, ("count", {"text": "abc"})]))

    run(with_tools(tmp_path, server, {name: python(name) for name in ("look", "refuse", "count")}, cases=1))

    _, _, made, *results = server.requests[1]["messages"]
    assert [result["tool_call_id"] for result in results] == [call["id"] for call in made["tool_calls"]]
    assert [result["content"] for result in results] == [
        "aa",
        "Error: ValueError: no such order",
        "Error: there is no tool `lok`, only count, look, refuse",
        "Error: the arguments are not a JSON object, or hold an integer over 64 bits",
        "Error: the arguments are wrong: $: 'text' is a required property",
        '{"length": 3}',
    ]
    assert made["tool_calls"][3]["function"]["arguments"] == "{}"
    assert (tmp_path / "calls").read_text() == "a\n"


def test_a_loop_that_reaches_max_steps_fails_whatever_the_checks_say(tmp_path, serve):
    server, suite = serve(lambda _: calling(("look", {}))), {"checks": [{"metric": "tool_called", "name": "look"}]}

    (cell,) = run(with_tools(tmp_path, server, {"look": {"canned": "x"}}, 1, {"max_steps": 6}, suite=suite)).cells

    assert (cell.verdict, cell.flags, len(server.requests)) == ("FAIL", {"max-steps": 1}, 3)


def test_an_eval_calls_a_tool_live_only_if_it_is_read_only_or_allowed(tmp_path, serve):
    server = serve(looking)
    assert refusal_of(run, with_tools(tmp_path, server, {"look": python("look", read_only=False)})).rule == "live-tool"
    assert not server.requests

    canned = [{"arguments": {"text": "case 0"}, "result": "case 0"}]
    (cell,) = run(with_tools(tmp_path, server, {"look": python("look", read_only=False, canned=canned)})).cells
    assert (cell.passed, cell.errors, (tmp_path / "calls").exists()) == (1, 1, False)

    (cell,) = run_grid(open_workspace(tmp_path), store_of(tmp_path), Selection(allowed_tools=["look"])).cells
    assert (cell.passed, (tmp_path / "calls").read_text()) == (2, "case 1\n")


def test_a_cases_results_come_before_the_tools_and_are_part_of_the_trial(tmp_path, serve):
    cases = """
- {input: "1042", expected: late, tool_results: {look: late}}
- {input: "1042", expected: lost, tool_results: {look: [{arguments: {text: 1042}, result: lost}]}}
- {input: "1042", expected: found, tool_results: {look: {arguments: {text: 1042}, result: found}}}
- {input: "7", expected: "Error: down", tool_results: {look: [{result: down, error: true}]}}
- {input: "8", expected: '{"days": 2}', tool_results: {look: [{arguments: {text: other}, result: x}]}}
"""
    with_tools(tmp_path, serve(looking), {"look": {"parameters": TEXT, "canned": {"days": 2}}})
    (tmp_path / "evals/main/cases.csv").unlink()
    assert run(write(tmp_path, {"evals/main/cases.yaml": cases})).cells[0].passed == 5

    (cell,) = run(write(tmp_path, {"evals/main/cases.yaml": cases.replace("look: late", "look: early")})).cells

    assert (cell.passed, cell.reused) == (4, 4)


@pytest.mark.parametrize("entry", ["{arguments: {id: 1}, results: a}", "{argument: {id: 1}, result: a}"])
def test_a_misspelt_canned_entry_is_not_taken_for_the_result(tmp_path, entry):
    found = faults(tmp_path, BASE | CASES | {"tools/look.yaml": f"canned: [{entry}]"})

    assert any("did you mean" in fault.fix for fault in found)


def test_trials_with_a_live_tool_are_reused_only_under_a_revision(tmp_path, serve):
    server = serve(looking)

    def reused(**fields):
        return run(with_tools(tmp_path, server, {"look": python("look", **fields)})).cells[0].reused

    assert [reused(), reused(), reused(revision="a"), reused(revision="a"), reused(revision="b")] == [0, 0, 0, 2, 0]
    assert run(write(tmp_path, {"shop.py": FUNCTIONS.replace("text * times", "'changed'")})).cells[0].passed == 0


def test_a_live_tool_with_no_revision_is_warned_of_once(tmp_path, serve, command):
    tools = {"look": python("look"), "count": python("count", revision="a"), "canned": {"canned": "x"}}
    with_tools(tmp_path, serve(looking), tools, agent={"variants": {"terse": {"instructions": "Be brief."}}})

    for ended in (command("grid", "plan"), command("grid", "run")):
        assert (ended.out + ended.err).count("trials that call `look` live are asked again in every run") == 1
    assert run(with_tools(tmp_path, serve(looking), {"look": python("look", revision="a")})).warnings == ()


def test_a_tool_that_always_fails_decides_nothing_and_is_called_again_once_mended(tmp_path, serve, command):
    reading = "import pathlib\ndef look(text: str):\n    return (pathlib.Path(__file__).parent / text).read_text()\n"
    write(with_tools(tmp_path, serve(looking), {"look": python("look", revision="1")}), {"shop.py": reading})

    lost = command("grid", "run")
    command("keygen", "-o", tmp_path / ".key")
    for retention in ("hash-only", "complete"):
        assert command("seal", "--key", ".key", "--retention", retention, "-o", f"{retention}.zip").code == 0
        assert command("verify", f"{retention}.zip", "--trust", ".key.pub", "--json").json["semantic"] != "failed"
    write(tmp_path, {"case 1": "case 1"})
    half = command("grid", "run", "--json").cell

    assert "every call of the tool `look` failed: FileNotFoundError" in " ".join(lost.out.split())
    assert "UNDECIDED" in lost.out
    assert (half["passed"], half["failed"], half["reused"], half["failing_tools"]) == (1, 1, 0, None)


def test_an_edit_to_a_module_that_a_tool_imports_is_run_and_not_reused(tmp_path, serve):
    with_tools(tmp_path, serve(looking), {"look": python("look", revision="1")})
    shop = "import shop_shelf\ndef look(text: str):\n    return shop_shelf.find(text)\n"
    write(tmp_path, {"shop.py": shop, "shop_shelf.py": "from shop_rows import find", "shop_rows.py": "find = str"})

    first, same = run(tmp_path).cells[0], run(tmp_path).cells[0]
    (edited,) = run(write(tmp_path, {"shop_rows.py": "find = lambda text: 0"})).cells

    assert [(each.passed, each.reused) for each in (first, same, edited)] == [(2, 0), (2, 2), (0, 0)]


def test_tool_calling_by_prompt_works_and_is_shown_in_the_report(tmp_path, serve):
    from pact_grid.report.terminal import show_report

    def model(request):
        if (said := question(request)).startswith("<tool_response>"):
            return said.removeprefix("<tool_response>").removesuffix("</tool_response>")
        call = json.dumps({"name": "look", "arguments": {"text": said}})
        return {"case 0": f"I will look. <tool_call>{call}</tool_call>", "case 1": f"```json\n{call}\n```"}[said]

    server = serve(model)
    with_tools(tmp_path, server, {"look": python("look")})
    write(
        tmp_path, {"models/catalog.yaml": {"m": {"endpoint": server.url, "capabilities": {"tool_calling": "prompt"}}}}
    )

    report = run(tmp_path)

    assert (report.cells[0].passed, report.cells[0].emulated) == (2, ("tools",))
    assert "tools by prompt" in show_report(report).plain
    assert "Looks it up." in server.requests[0]["messages"][0]["content"]
    assert not any("tools" in request or tool_results(request) for request in server.requests)


@pytest.mark.parametrize(
    ("check", "columns", "fix"),
    [
        ({"metric": "not_tool_called", "name": "lok"}, {}, "`look`"),
        ({"metric": "not_tool_called", "name": "look", "arguments": {"txt": "a"}}, {}, "`text`"),
        ({"metric": "not_tool_order", "tools": ["look", "lok"]}, {}, "`look`"),
        ("not_tool_called", {"expected_tools": "lok"}, "`look`"),
        ("equals", {"tool_results": '{"lok": "a"}'}, "`look`"),
    ],
)
def test_a_misspelt_tool_or_argument_in_a_suite_is_refused(tmp_path, serve, check, columns, fix):
    cases = [{"input": "a", "expected": "a"} | columns]

    fault = refusal_of(run, with_tools(tmp_path, serve(), {"look": python("look")}, cases, suite={"checks": [check]}))

    assert (fault.fix, fault.place.file.startswith("evals/main")) == (f"did you mean {fix}?", True)


def test_a_variant_without_the_tool_is_graded_and_not_refused(tmp_path, serve):
    server = serve(lambda request: looking(request) if "tools" in request else "I cannot")
    agent, suite = {"variants": {"bare": {"tools": []}}}, {"checks": [{"metric": "tool_called", "name": "look"}]}

    report = run(with_tools(tmp_path, server, {"look": python("look")}, agent=agent, suite=suite))

    assert {cell.variant: cell.verdict for cell in report.cells} == {"base": "PASS", "bare": "FAIL"}
