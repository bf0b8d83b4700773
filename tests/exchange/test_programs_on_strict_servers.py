"""An exported program sends what the run sent to a server with quirks and opaque parts."""

import pytest

from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.workspaces import open_workspace
from tests.support import light_mcp
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import ModelServer, completion, question
from tests.support.programs import ADAPTERS, answered
from tests.support.strict_servers import DOTTED_SERVER, TOOLS, refusal_of, signing, strict

SETTINGS = {"max_tokens": 50, "extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}


def exported(root, adapter, format="python"):
    return export_agent(open_workspace(root), format, ExportChoice(adapter=adapter))


def taken(server):
    requests, server.requests = server.requests, []
    return [each for each in requests if refusal_of(each) is None]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    root, server = tmp_path_factory.mktemp("strict"), ModelServer(strict(signing))
    run(workspace(root, server.url, 1, {"tools": TOOLS, "settings": SETTINGS}))
    yield root, server, taken(server)
    server.close()


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_program_sends_the_adapted_requests_of_the_run_with_their_opaque_parts(measured, adapter):
    root, server, sent = measured

    assert answered(exported(root, adapter).text, "case 0") == "case 0"
    assert len(server.requests) == 3 and taken(server) == sent


def test_a_program_follows_the_catalogue_with_no_run_and_keeps_its_tools_names(tmp_path, serve, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quirks = ["no_system_role", "short_call_ids"]
    model = {"endpoint": (server := serve(strict(signing))).url, "family": "openai-reasoning", "quirks": quirks}
    workspace(tmp_path, {"m": model}, 1, {"tools": {"shelf": {"mcp": {"command": "$PYTHON shelf.py"}}}})

    assert (
        answered(exported(write(tmp_path, {"shelf.py": DOTTED_SERVER} | light_mcp.files()), "autogen").text, "Go.")
        == "case 0"
    )
    assert server.requests[-1]["messages"][-1]["content"] == "Found."


def test_a_program_with_no_tools_is_adapted_too(tmp_path, serve):
    server = serve(strict(lambda request: question(request)[-6:] + "<|eot_id|>"))
    run(workspace(tmp_path, server.url, 1, {"settings": SETTINGS}))
    sent = taken(server)

    assert answered(exported(tmp_path, None).text, "case 0") == "case 0"
    assert len(server.requests) == 1 and taken(server) == sent


def test_a_format_with_no_place_for_further_fields_reports_them_lost(tmp_path):
    model = {"provider": "openai/gpt-4o", "extra_body": {"user": "a"}, "quirks": ["no_system_role"]}
    workspace(tmp_path, {"m": model}, 1, {"settings": SETTINGS})

    lost = {fate.path for fate in exported(tmp_path, None, "ossa").report.lost}

    assert {"/agents/bot/settings/extra_body", "/models/catalog/m/extra_body", "/models/catalog/m/quirks"} <= lost


@pytest.mark.parametrize("adapter", ["reference", "goose"])
def test_a_program_reads_a_content_that_is_a_list_of_parts(tmp_path, serve, adapter):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server = serve(lambda _: completion([thought, {"type": "text", "text": "Li"}, {"type": "text", "text": "ma"}]))

    assert answered(exported(workspace(tmp_path, server.url, 1), adapter).text, "Go.") == "Lima"
