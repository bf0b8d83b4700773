"""`pact doctor --try` says what each model's server does with each feature."""

import pytest
from aiohttp import web

from pact.errors import PactError
from pact_grid import api
from tests.support.commands import workspace
from tests.support.model_server import completion, failure
from tests.support.scripts import calling, streamed, tool_results


def able(request):
    if "max_tokens" in request:
        return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if request.get("stream"):
        return streamed("At ", "noon.")
    if "tools" in request and not tool_results(request):
        return calling(("tide", {"port": "Brest"}))
    reply = completion('{"gauge": "K7"}' if "response_format" in request else "At noon.", reasoning_content="Hm.")
    if request.get("logprobs"):
        reply["choices"][0]["logprobs"] = {"content": [{"token": "At", "logprob": -0.5}]}
    return reply


def tried(root, models=True):
    found = api.diagnose(root, try_models=models)
    return {each.name.removeprefix("m: "): each for each in found if each.name.startswith("m: ")}


def test_a_server_that_has_everything(tmp_path, serve):
    server = serve(able)
    server.pages["/v1/models"] = {"data": [{"id": "other"}, {"id": "m", "max_model_len": 8192}]}

    found = tried(workspace(tmp_path, server.url, 1))

    features = ["key", "context", "tools", "schemas", "streaming", "reasoning", "log probabilities", "quirks"]
    assert {name: each.status for name, each in found.items()} == dict.fromkeys(features, "ok")
    assert "8,192" in found["context"].detail and "natively" in found["tools"].detail
    assert "in its replies" in found["reasoning"].detail and "max_completion_tokens" in found["quirks"].detail
    assert len(server.requests) < 12 and not (tmp_path / ".pact").exists()


def test_a_server_that_ignores_all_that_it_does_not_know(tmp_path, serve):
    found = tried(workspace(tmp_path, serve(lambda _: "At noon.").url, 1))

    missing = {name for name, each in found.items() if each.status == "missing"}
    assert missing == {"context", "tools", "schemas", "streaming", "log probabilities"}
    assert "does not show them" in found["tools"].detail and "tool_calling: prompt" in found["tools"].fix
    assert found["reasoning"].detail == "none by default" and not any(each.needed for each in found.values())


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_model_whose_replies_are_all_empty_fails_the_gate(tmp_path, serve, command, finish):
    workspace(tmp_path, serve(lambda _: completion("", finish)).url, 1)

    result = command("doctor", "--try", "--gate")

    assert result.code == 1 and "every reply is empty" in result.out


@pytest.mark.parametrize(
    ("reply", "status", "said"),
    [
        (lambda: '<tool_call>{"name": "tide", "arguments": {"port": "Brest"}}</tool_call>', "ok", "PACT reads it"),
        (lambda: 'CALL "tide" WITH Brest', "missing", "a parser for this model's tool calls"),
        (lambda: failure(400, "m does not support tools"), "missing", "--enable-auto-tool-choice"),
    ],
)
def test_a_server_without_a_parser_for_calls_is_told_from_a_model_that_makes_none(tmp_path, serve, reply, status, said):
    server = serve(lambda request: reply() if "tools" in request and not tool_results(request) else "At noon.")

    tools = tried(workspace(tmp_path, server.url, 1))["tools"]

    assert tools.status == status and said in f"{tools.detail} {tools.fix}"


def test_a_context_that_is_shorter_than_the_catalogues_is_broken(tmp_path, serve):
    server = serve()
    server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 4096}]}

    context = tried(workspace(tmp_path, {"m": {"endpoint": server.url, "context": 32768}}, 1))["context"]

    assert (context.status, context.needed) == ("broken", True) and "4,096" in context.detail


def test_a_refused_key_fails_the_gate_after_one_request_and_is_not_shown(tmp_path, serve, command, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", key := "sk-0123456789abcdefghij")
    server = serve(lambda _: web.json_response({"error": f"Incorrect API key: {key}"}, status=401))
    workspace(tmp_path, {"m": {"endpoint": server.url, "api_key_env": "SHOP_KEY"}}, 1)

    untried, result = command("doctor", "--gate"), command("doctor", "--try", "--gate")

    assert (untried.code, result.code, len(server.requests)) == (0, 1, 1)
    assert "HTTP 401" in result.out and key not in result.out + result.err


def test_a_model_that_cannot_be_planned_does_not_keep_the_next_from_being_tried(tmp_path, serve):
    url = serve().url
    workspace(tmp_path, {"first": {"endpoint": url, "api_key_env": "NOT_SET"}, "m": {"endpoint": url}}, 1)

    found = {each.name: each for each in api.diagnose(tmp_path, try_models=["first", "m"])}

    assert (found["first: key"].status, found["m: key"].status) == ("broken", "ok")
    with pytest.raises(PactError, match="unknown model `firts`"):
        api.diagnose(tmp_path, try_models=["firts"])
