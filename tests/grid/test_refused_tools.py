"""A server that takes no tools at all, as Ollama for some models and vLLM without a parser, gets them in the prompt."""

import pytest

from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.workspaces import open_workspace
from tests.grid.test_adapting import adapted_after
from tests.support.commands import workspace
from tests.support.grids import run
from tests.support.model_server import failure, question
from tests.support.programs import answered
from tests.support.strict_servers import TOOLS


def without_tools(request):
    if "tools" in request or any(turn["role"] == "tool" for turn in request["messages"]):
        return failure(400, "library/small:latest does not support tools")
    if "Found." in question(request):
        return "case 0"
    offered = '"name": "look"' in request["messages"][0]["content"]
    return '<tool_call>{"name": "look", "arguments": {"text": "it"}}</tool_call>' if offered else "I have no tools."


@pytest.mark.parametrize(
    ("said", "is_of_all_tools"),
    [
        ('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', True),
        ("tools param requires --jinja flag", True),
        ("No endpoints found that support tool use.", True),
        ("Function calling is not enabled for models/gemma", True),
        ("Unsupported parameter: 'tools' is not supported with this model.", True),
        ("Unsupported parameter: 'tools[0].function.strict'", False),
        ("This model does not support tools with a response format.", False),
    ],
)
def test_only_a_refusal_of_all_tools_counts(said, is_of_all_tools):
    assert ("no_tools" in adapted_after(said)) == is_of_all_tools


def test_the_call_is_made_and_reported_and_an_export_sends_the_same(tmp_path, serve):
    server, checks = serve(without_tools), ["equals", {"metric": "tool_called", "name": "look"}]
    report = run(workspace(tmp_path, server.url, 1, {"tools": TOOLS}, suite={"checks": checks}))
    (refused, *taken), server.requests = server.requests, []

    assert (report.cells[0].passed, report.cells[0].adapted) == (1, {"m": ("no_tools",)})
    assert "tools" in refused and len(taken) == 2 and "tools offered in the prompt" in report.warnings[-1]
    assert answered(export_agent(open_workspace(tmp_path), "python", ExportChoice()).text, "case 0") == "case 0"
    assert [each["messages"] for each in server.requests] == [each["messages"] for each in taken]
