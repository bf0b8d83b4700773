"""Where LiteLLM, left to itself, would change a request or make an answer of a failure."""

import asyncio
import json

import pytest
from aiohttp import web

from pact_grid.plan.survey import ModelQuery, survey_node
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.provider import LiteLlmUpstream, quiet_litellm
from tests.support.model_server import completion
from tests.support.scripts import streamed

STREAM = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture
def ask(serve, monkeypatch):
    def ask(script, model="hosted_vllm/scripted", timeout=60, **settings):
        server = serve(script)
        for name in ("HOSTED_VLLM_API_BASE", "OPENAI_API_BASE", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, server.url)
        request = {"model": model, "messages": [{"role": "user", "content": "Well?"}], **settings}

        async def send():
            provider = LiteLlmUpstream(model, "scripted", timeout)
            try:
                return await provider.send(json.dumps(request).encode())
            finally:
                await provider.close()

        return asyncio.run(send())

    return ask


@pytest.mark.parametrize("finish", ["error", "ERROR", "abort", "network_error", "insufficient_system_resource"])
def test_what_a_server_wrote_before_it_failed_is_no_answer(ask, finish):
    with pytest.raises(UpstreamError) as raised:
        ask(lambda _: completion("The answer is 4", finish))

    assert raised.value.kind == "server"


@pytest.mark.parametrize("model", ["hosted_vllm/scripted", "openai/gpt-4o"])
@pytest.mark.parametrize("finish", ["error", "ERROR", "abort", "network_error", "insufficient_system_resource", None])
def test_what_a_server_streamed_before_it_failed_is_no_answer(ask, model, finish):
    with pytest.raises(UpstreamError) as raised:
        ask(lambda _: streamed("The answer", " is 4", finish=finish), model, **STREAM)

    assert raised.value.kind == "server"


def test_another_word_for_stopping_is_an_answer(ask):
    assert ask(lambda _: completion("4", "eos"))["choices"][0]["message"]["content"] == "4"
    assert ask(lambda _: streamed("4", finish="eos"), **STREAM)["choices"][0]["message"]["content"] == "4"


def test_the_usage_of_a_stream_that_states_none_is_not_guessed(ask):
    choice = {"index": 0, "delta": {"content": "Quite well."}, "finish_reason": "stop"}
    chunk = {"id": "scripted", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}
    events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"

    response = ask(lambda _: web.Response(text=events, content_type="text/event-stream"), **STREAM)

    assert response["choices"][0]["message"]["content"] == "Quite well."
    assert response["usage"]["prompt_tokens"] == response["usage"]["completion_tokens"] == 0


def test_the_timeout_is_for_the_whole_of_a_stream(ask):
    with pytest.raises(UpstreamError, match=r"no answer within 0\.5 s"):
        ask(lambda _: streamed(*"a" * 100, gap=0.05), timeout=0.5, **STREAM)


def test_a_setting_that_the_model_refuses_is_never_dropped_and_costs_no_call(ask, monkeypatch):
    # What LITELLM_DROP_PARAMS does as LiteLLM is imported.
    monkeypatch.setattr(quiet_litellm(), "drop_params", True)

    with pytest.raises(UpstreamError, match=r"`null`.*temperature") as raised:
        ask(lambda _: "4", "openai/o3", temperature=0)

    assert (raised.value.kind, raised.value.reached) == ("request", False)
    assert "drop_params" not in str(raised.value)


def found_for(provider):
    return survey_node({"m": ModelQuery(provider=provider)}).models["m"]


def test_azure_is_asked_only_for_the_variable_that_it_lacks(monkeypatch):
    for name in ("AZURE_API_KEY", "AZURE_API_VERSION"):
        monkeypatch.delenv(name, raising=False)
    assert found_for("azure/gpt-4o").missing_keys == ("AZURE_API_KEY",)

    monkeypatch.setenv("AZURE_API_KEY", "scripted")
    assert found_for("azure/gpt-4o").missing_keys == ()


def test_a_penalty_that_would_be_left_out_is_not_among_a_models_settings():
    settings = found_for("gemini/gemini-3-flash-preview").settings

    assert "max_tokens" in settings
    assert not {"frequency_penalty", "presence_penalty"} & set(settings)
