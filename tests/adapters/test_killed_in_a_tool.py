"""A run is killed while every adapter's trial is inside a tool, and resumed by another process."""

import os
import signal
from collections import Counter

from tests.support.commands import finish, start, wait_until, workspace, write
from tests.support.scripts import answers
from tests.support.travel import BOOKED, TOOLS, calls, travel

ADAPTERS = ["reference", "pydantic-ai", "langchain", "langgraph", "autogen", "openai-agents"]
ADAPTERS += ["claude-agent-sdk", "vercel-ai", "goose"]


def test_every_adapter_reaches_the_same_answer_and_repeats_only_the_call_in_doubt(tmp_path, serve, command):
    tools, count = {"book": {"ref": "tools.py:book"}}, len(ADAPTERS)
    cases = [{"input": "Go.", "expected": BOOKED}]
    workspace(tmp_path, serve(travel).url, cases, {"tools": tools}, matrix={"adapters": ADAPTERS})
    write(tmp_path, {"tools.py": TOOLS, "hang": ""})
    process = start(tmp_path, "grid", "run", "--allow-tool", "book")
    try:
        wait_until(lambda: Counter(calls(tmp_path))["hotel"] == count or process.poll() is not None)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert finish(process).code == -signal.SIGKILL
    (tmp_path / "hang").unlink()

    report = command("grid", "resume", "--repeat-tool", "book", "--ray", "off", "--json").json

    assert {cell["adapter"]: cell["verdict"] for cell in report["cells"]} == dict.fromkeys(ADAPTERS, "PASS")
    assert (answers(tmp_path), Counter(calls(tmp_path))) == ([BOOKED] * count, {"flight": count, "hotel": 2 * count})
