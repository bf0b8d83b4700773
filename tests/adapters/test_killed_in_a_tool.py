"""A run is killed while every adapter's trial is inside a tool, and resumed by another process."""

import os
import signal
from collections import Counter

from tests.support.commands import finish, start, wait_until, workspace, write
from tests.support.scripts import answers, calling, tool_results

ADAPTERS = ["reference", "pydantic-ai", "langchain", "langgraph", "autogen", "openai-agents"]
ADAPTERS += ["claude-agent-sdk", "vercel-ai", "goose"]
BOOKED = "flight booked, hotel booked"
TOOL = """
import os, time

def book(what: str):
    with open("calls", "a") as calls:
        calls.write(what + " ")
    while what == "hotel" and os.path.exists("hang"):
        time.sleep(0.05)
    return f"{what} booked"
"""


def travel(request):
    results = tool_results(request)
    return ", ".join(results) if results[1:] else calling(("book", {"what": ("flight", "hotel")[len(results)]}))


def test_every_adapter_reaches_the_same_answer_and_repeats_only_the_call_in_doubt(tmp_path, serve, command):
    def calls():
        return Counter((tmp_path / "calls").read_text().split())

    tools, count = {"book": {"ref": "tools.py:book"}}, len(ADAPTERS)
    cases = [{"input": "Go.", "expected": BOOKED}]
    workspace(tmp_path, serve(travel).url, cases, {"tools": tools}, matrix={"adapters": ADAPTERS})
    write(tmp_path, {"tools.py": TOOL, "hang": "", "calls": ""})
    process = start(tmp_path, "grid", "run", "--allow-tool", "book")
    try:
        wait_until(lambda: calls()["hotel"] == count or process.poll() is not None)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert finish(process).code == -signal.SIGKILL
    (tmp_path / "hang").unlink()

    report = command("grid", "resume", "--repeat-tool", "book", "--json").json

    assert {cell["adapter"]: cell["verdict"] for cell in report["cells"]} == dict.fromkeys(ADAPTERS, "PASS")
    assert (answers(tmp_path), calls()) == ([BOOKED] * count, {"flight": count, "hotel": 2 * count})
