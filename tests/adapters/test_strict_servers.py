"""Every adapter gets the tap's adaptations, further fields and opaque parts."""

import json

from pact.plugins import plugin_names
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.strict_servers import DOTTED_SERVER, refusal_of, signing, strict

OFF = {"chat_template_kwargs": {"enable_thinking": False}}


def awkward(request):
    """It signs each turn, encodes arguments twice, and leaves marks around its answer."""
    if isinstance(reply := signing(request), dict):
        said = reply["choices"][0]["message"]
        for call in said.get("tool_calls", ()):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        said["content"] = said["content"] and f"[THINK]Hm.[/THINK]{said['content']}</s>"
    return reply


def test_a_conversation_with_tools_passes_on_a_strict_server_through_every_adapter(tmp_path, serve):
    server, adapters = serve(strict(awkward)), plugin_names("adapters")
    tools = {"shelf": {"mcp": {"command": "$PYTHON shelf.py"}, "read_only": True}}
    agent = {"tools": tools, "settings": {"max_tokens": 50, "extra_body": OFF}}
    called = {"metric": "tool_called", "name": "shelf.look", "arguments": {"text": "é"}}
    workspace(tmp_path, server.url, 1, agent, {"checks": ["equals", called]}, matrix={"adapters": list(adapters)})
    (tmp_path / "evals/main/cases.csv").unlink()
    case = {"turns": [{"role": "user", "content": text} for text in ("Look.", "And so?")], "expected": "case 0"}

    report = run(write(tmp_path, {"shelf.py": DOTTED_SERVER, "evals/main/cases.jsonl": json.dumps(case)}))

    assert {cell.adapter: cell.error_causes or cell.passed for cell in report.cells} == dict.fromkeys(adapters, 1)
    assert {len(cell.adapted["m"]) for cell in report.cells} == {5}
    assert all(each | OFF == each for each in server.requests)
    assert not any("extra_body" in change["path"] for cell in report.cells for change in cell.wire)
    # The Claude Agent SDK adds to the instructions, so only it has calls of its own.
    assert len([each for each in server.requests if refusal_of(each) is None]) == 2 * 4
