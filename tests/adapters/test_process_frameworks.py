"""The frameworks that are not Python: Goose (Rust), Vercel's AI SDK (Node) and the Claude Agent SDK (a command)."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
from aiohttp import web

from pact.harness.adapter import PATH_HEADER
from pact.harness.events import TrialError, Turn
from pact_adapters.vercel import VercelAi, VercelAiAgent
from pact_grid.tap.server import TapServer
from pact_grid.tap.server import relaying as relaying_tap
from tests.support.commands import pact, start, wait_until, workspace, write
from tests.support.grids import is_running, run
from tests.support.model_server import completion, echo, failure, question
from tests.support.scripts import answers, calling, relaying, tool_results

CLAUDE = ["claude-agent-sdk", "claude-agent-sdk:native"]
VERCEL = ["vercel-ai", "vercel-ai:native"]
ALL = ["goose", *VERCEL, *CLAUDE]


def on(root, server, adapters, cases=1, **agent):
    return workspace(root, server.url, cases, agent, matrix={"adapters": adapters})


def framework_processes(pid):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] * any(word.endswith(("bridge.mjs", "_bundled/claude")) for word in process.cmdline())
    return found


@pytest.fixture
def at_the_tap(monkeypatch):
    """The headers of each request that the tap's server gets."""
    seen = []

    @web.middleware
    async def noting(request, handler):
        is_the_models = request.path.startswith("/v1/") and PATH_HEADER not in request.headers
        if not is_the_models:
            seen.append(request.headers)
        return await handler(request)

    monkeypatch.setattr(web, "Application", partial(web.Application, middlewares=[noting]))
    return seen


def test_requests_come_from_the_frameworks_and_equal_ones_share_a_call(tmp_path, serve, at_the_tap):
    server = serve()
    settings = {"temperature": 0.7, "max_tokens": 12}
    examples = [{"input": "Grüße\u2028", "output": "你好"}]
    report = run(on(tmp_path, server, ["reference", *ALL], settings=settings, examples=examples))
    assert [cell.verdict for cell in report.cells] == ["PASS"] * 6
    agents = [headers.get("User-Agent", "") for headers in at_the_tap]
    assert sum(agent.startswith("claude-cli/") and "agent-sdk" in agent for agent in agents) == 2
    plain, claude = sorted(server.requests, key=lambda request: request["messages"][0]["content"])
    identity = "You are a Claude agent, built on Anthropic's Claude Agent SDK."
    assert claude["messages"][0].pop("content") == f"{identity}\n\n{plain['messages'][0].pop('content')}"
    assert claude == plain
    assert [cell.adapter for cell in report.cells if "instructions" in cell.degraded] == CLAUDE
    assert not framework_processes(os.getpid())


@pytest.mark.parametrize("adapter", [VercelAi, VercelAiAgent])
def test_it_is_the_ai_sdk_that_builds_a_request_as_its_own_refusal_shows(adapter):
    clip = {"role": "user", "content": [{"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}}]}
    turn, port, built = Turn((clip,), {}), SimpleNamespace(relayed=lambda: relaying_tap(None)), adapter()

    async def ask():
        try:
            await (built.turn(turn, port) if adapter is VercelAi else built.run(turn, port, None))
        finally:
            await built.close()

    with pytest.raises(TrialError, match="'file part media type video/mp4' functionality not supported"):
        asyncio.run(ask())


def test_goose_sends_a_schema_as_its_own_code_rewrites_it(tmp_path, serve):
    server = serve()
    parameters = {"type": "object", "properties": {"day": {"type": ["string", "null"]}}}
    run(
        on(
            tmp_path,
            server,
            ["goose"],
            tools={"look": {"description": "Looks.", "parameters": parameters, "canned": "x"}},
        )
    )
    assert server.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {"day": {"type": "string"}}


@pytest.mark.parametrize("adapter", ALL)
def test_one_call_for_a_failure_and_for_a_reply_that_falls_short(tmp_path, serve, adapter):
    replies = {"case 0": lambda: failure(400), "case 1": lambda: completion("case 1", "length"), "case 2": lambda: ""}
    server = serve(lambda request: replies[question(request)]())
    (cell,) = run(on(tmp_path, server, [adapter], 3)).cells
    assert (cell.errors, cell.passed, cell.failed) == (1, 1, 1)
    assert sorted(map(question, server.requests)) == list(replies)


def test_claude_takes_a_case_as_text_and_sees_nothing_of_the_user(tmp_path, serve, monkeypatch, at_the_tap):
    home = tmp_path / "home"
    settings = json.dumps({"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Own: PRIVATE"}})
    write(home, {"note.txt": "PRIVATE", ".claude/CLAUDE.md": "PRIVATE", ".claude/settings.json": settings})
    for name, value in {"HOME": home, "CLAUDE_CONFIG_DIR": home / ".claude", "ANTHROPIC_AUTH_TOKEN": "PRIVATE"}.items():
        monkeypatch.setenv(name, str(value))
    environments = []

    def look_around(request):
        for process in framework_processes(os.getpid()):
            with suppress(psutil.Error):
                environments.append(process.environ())
        return echo(request)

    server, texts = serve(look_around), [f"Read @{home}/note.txt", "/clear", "!echo hello"]
    cases = [{"input": text, "expected": text} for text in texts]
    root = on(tmp_path / "work", server, CLAUDE, cases, examples=[{"input": texts[0], "output": "No."}])
    run(root)
    assert answers(root) == sorted(texts * 2)
    assert any(environments)
    assert "PRIVATE" not in repr([server.requests, at_the_tap, environments])
    assert str(home) not in repr(environments)


def test_claudes_own_sentence_is_a_loss_that_a_lock_must_allow(tmp_path, serve, command):
    on(tmp_path, serve(), CLAUDE[:1], instructions=None)

    refused = command("resolve", "--model", "m")

    assert refused.code == 1 and "it degrades `instructions`; `--allow-loss` accepts that" in refused.out


@pytest.mark.parametrize(
    ("order", "rounding"), [(2**53 + 1, ["vercel-ai:native", CLAUDE[1]]), (10**22 + 1, ["goose", "vercel-ai:native"])]
)
def test_a_number_that_the_framework_rounds_is_an_error_and_no_mark(tmp_path, serve, order, rounding):
    server = serve(lambda request: question(request) if tool_results(request) else calling(("find", {"order": order})))
    find = {"parameters": {"type": "object", "properties": {"order": {"type": "integer"}}}, "canned": "Shipped."}

    exact, *rounded = run(on(tmp_path, server, ["reference", *rounding], tools={"find": find})).cells

    assert exact.errors == 0
    assert [(cell.passed, cell.failed, cell.errors) for cell in rounded] == [(0, 0, 1)] * 2
    assert all(cell.error_causes[0].startswith(f"the framework rounded {order} to ") for cell in rounded)


def test_claudes_command_is_ended_at_its_last_reply_without_a_word(tmp_path, serve):
    """Without `:native`, that reply calls a tool, which the command is about to run."""
    server = serve(relaying(lambda request: [("repeat", {"text": question(request)})]))
    root = on(tmp_path, server, CLAUDE, 2, tools={"repeat": {"ref": "tools.py:repeat", "read_only": True}})
    write(root, {"tools.py": "def repeat(text: str):\n    return text"})
    done = pact(root, "grid", "run", "--json")
    assert [cell["passed"] for cell in done.json["cells"]] == [2, 2]
    assert not re.search("error|fail|exit code", done.err, re.IGNORECASE), done.err


def test_no_process_outlives_a_killed_run(tmp_path, serve):
    """Each is caught while it waits: for the model, and for a tool."""
    release = threading.Event()

    async def script(request):
        if question(request) == "case 0":
            return calling(("hang", {}))
        while not release.is_set():
            await asyncio.sleep(0.05)
        return ""

    server = serve(script)
    root = on(tmp_path, server, [VERCEL[1], CLAUDE[1]], 2, tools={"hang": {"ref": "tools.py:hang", "read_only": True}})
    hang = "import time\ndef hang():\n    print(file=open(__file__ + '.calls', 'a'), flush=True)\n    time.sleep(600)"
    write(root, {"tools.py": hang})
    calls, process = root / "tools.py.calls", start(root, "grid", "run", env={"TMPDIR": str(tmp_path)})
    try:
        wait_until(lambda: len(server.requests) == 4 and calls.exists() and len(calls.read_text()) == 2, 60)
        children = framework_processes(process.pid)
    finally:
        process.kill()
        process.communicate()
        release.set()
    assert len(children) == 3
    wait_until(lambda: not any(map(is_running, children)), 20)


def test_node_is_started_again_after_it_dies(tmp_path, serve):
    def kill_once(request):
        if len(server.requests) == 1:
            (node,) = framework_processes(os.getpid())
            node.kill()
            wait_until(lambda: not is_running(node))
        return echo(request)

    server = serve(kill_once)
    (cell,) = run(on(tmp_path, server, ["vercel-ai"], 300)).cells
    assert cell.errors and cell.passed and cell.errors + cell.passed == 300


def test_missing_npm_packages_name_a_command_that_says_what_it_lacks(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    refused = pact(on(tmp_path, serve(), ["vercel-ai"]), "grid", "plan")
    assert refused.code == 2 and re.search(r"fix: run `.*python\S* -m pact_adapters.vercel`", refused.err)
    command = [sys.executable, "-m", "pact_adapters.vercel"]
    done = subprocess.run(command, env=os.environ | {"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1 and "install Node.js 20" in done.stderr and "Traceback" not in done.stderr


class OneAnswer:
    def __init__(self, response):
        self.response = response

    async def complete(self, request):
        self.request = request
        return self.response


async def post_message(port, request):
    server = TapServer()
    try:
        async with server.serving(port) as url, aiohttp.ClientSession() as client:
            return await (await client.post(f"{url}/messages", json=request)).text()
    finally:
        await server.close()


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_messages_become_a_chat_completion_and_back(stream):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    used = {"type": "tool_use", "id": "id0", "name": "weather", "input": {"city": "Köln"}}
    request = {
        "model": "claude-sonnet-5",
        "max_tokens": 9,
        "stream": stream,
        "stop_sequences": ["END"],
        "system": [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}],
        "tools": [{"name": "weather", "description": "Says it.", "input_schema": schema}],
        "messages": [
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "content": [used]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "id0", "content": "dry"}]},
        ],
    }
    port = OneAnswer(calling(("weather", {"city": "Oslo"}), ("weather", '{"city": "Be')))
    port.response["choices"][0]["message"]["content"] = "Looking."
    body = asyncio.run(post_message(port, request))

    function = {"name": "weather", "arguments": '{"city": "Köln"}'}
    assert port.request == {
        "max_tokens": 9,
        "stream": stream,
        "stop": ["END"],
        "tools": [
            {"type": "function", "function": {"name": "weather", "description": "Says it.", "parameters": schema}}
        ],
        "messages": [
            {"role": "system", "content": "One.\n\nTwo."},
            {"role": "user", "content": "Rain?"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "id0", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "id0", "content": "dry"},
        ],
    }
    if stream:
        events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: ")]
        assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")
        blocks = [event["content_block"] for event in events if event["type"] == "content_block_start"]
        deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
        assert [d.get("text") or d["partial_json"] for d in deltas] == ["Looking.", '{"city": "Oslo"}', '{"city": "Be']
        message = events[-2]["delta"] | {"usage": events[-2]["usage"]}
    else:
        blocks = (message := json.loads(body))["content"]
        said = ["Looking.", {"city": "Oslo"}, {"unparsed_arguments": '{"city": "Be'}]
        assert [block.get("text") or block["input"] for block in blocks] == said
    assert (message["stop_reason"], message["usage"]["output_tokens"]) == ("tool_use", 2)
    assert len({"id0", blocks[1]["id"], blocks[2]["id"]}) == 3
