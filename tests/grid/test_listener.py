import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pact_grid.tap.passing import Upstreams, pointed_at
from pact_grid.tap.server import TapServer
from tests.support.model_server import completion

ASKED = [{"role": "user", "content": "Rain?"}]
BLOCK = {"type": "tool_use", "id": "t1", "name": "weather", "input": {}}
ITEM = {"type": "function_call", "call_id": "t1", "name": "weather", "arguments": '{"city": "Oslo"}'}
PIECE = {"index": 0, "id": "t1", "function": {"name": "weather", "arguments": '{"city": '}}
STREAMS = {
    "chat/completions": [
        {"choices": [{"delta": {"tool_calls": [PIECE]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": '"Oslo"}'}}]}}]},
        {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
    ],
    "messages": [
        {"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": 3}}},
        {"type": "content_block_start", "index": 0, "content_block": BLOCK},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"city": '}},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '"Oslo"}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ],
    "responses": [
        {"type": "response.created"},
        {"type": "response.completed", "response": {"id": "r", "output": [ITEM]}},
    ],
}


@asynccontextmanager
async def behind_the_tap(answer, handler=None):
    """A function that posts through the listener to a server that has `answer`, and the calls that were seen."""
    (app := web.Application()).router.add_post("/v1/{path:.*}", answer)
    tap, calls = TapServer(), []
    async with TestServer(app) as server, aiohttp.ClientSession() as client, asyncio.timeout(20):
        async with tap.listening(handler, Upstreams.of(str(server.make_url("/v1")), {}), calls.append) as url:
            yield (lambda route, **options: client.post(f"{url}/{route}", **options)), calls
        await tap.close()


@pytest.mark.parametrize("route", STREAMS)
def test_a_stream_passes_piece_by_piece_and_unchanged_and_is_put_together(route):
    pieces = [f"data: {json.dumps(event)}\r\n\r\n".encode() for event in STREAMS[route]]

    async def main():
        heard = asyncio.Queue()

        async def answer(http):
            await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(http)
            for piece in pieces:
                await stream.write(piece)
                await heard.get()  # It would wait for ever if the piece were held back.
            return stream

        async with behind_the_tap(answer) as (post, calls):
            reply = await post(route, json={"input" if route == "responses" else "messages": ASKED, "stream": True})
            for piece in pieces:
                assert await reply.content.readexactly(len(piece)) == piece
                heard.put_nowait(None)
            assert await reply.read() == b""
        return calls

    (call,) = asyncio.run(main())
    (made,) = call.completion["choices"][0]["message"]["tool_calls"]
    assert (call.request["messages"], made["function"]) == (ASKED, {"name": "weather", "arguments": '{"city": "Oslo"}'})


def test_a_refusal_and_a_request_that_is_no_chat_pass_as_they_are():
    async def answer(http):
        echo = b"%b %b %b" % (http.path_qs.encode(), http.headers["X-Api-Key"].encode(), await http.read())
        return web.Response(status=429, body=echo, headers={"Retry-After": "7"})

    async def main():
        async with behind_the_tap(answer) as (post, calls):
            for route in ("embeddings?a=1", "chat/completions"):
                reply = await post(route, data=b'{ "messages": [] }', headers={"X-Api-Key": "k"})
                assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
                assert await reply.text() == f'/v1/{route} k {{ "messages": [] }}'
        assert calls == []

    asyncio.run(main())


def test_a_response_that_only_the_tap_gave_is_spelt_out_for_the_server():
    got = []

    async def answer(http):
        got.append(await http.json())
        return web.json_response({"id": "r2", "output": []})

    async def first_only(request):
        return completion("No.") if len(request["messages"]) == 1 else None

    async def main():
        async with behind_the_tap(answer, first_only) as (post, _):
            first = await (await post("responses", json={"input": "Rain?"})).json()
            await post("responses", json={"input": "Snow?", "previous_response_id": first["id"]})

    asyncio.run(main())
    ((asked, said, again),) = [body["input"] for body in got]
    assert (asked, said["content"][0]["text"], again["content"]) == (ASKED[0], "No.", "Snow?")
    assert got[0]["previous_response_id"] is None


def test_calls_go_to_the_server_that_the_programs_dotenv_names(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text('# ours\nexport OPENAI_BASE_URL="http://127.0.0.1:9/gateway/v1"\n')
    monkeypatch.chdir(tmp_path)
    assert Upstreams.of(None, {}).openai == "http://127.0.0.1:9/gateway/v1"
    assert Upstreams.of(None, {"OPENAI_BASE_URL": "http://127.0.0.1:8/v1"}).openai == "http://127.0.0.1:8/v1"


@pytest.mark.parametrize("own_path", ["", "/", "/openai/"])
def test_azures_client_reaches_its_deployment_unchanged_and_is_seen(serve, own_path):
    azure, calls = serve(), []
    upstreams = Upstreams.of(None, {"AZURE_OPENAI_ENDPOINT": azure.url.removesuffix("/v1") + own_path})

    async def main():
        async with (tap := TapServer()).listening(None, upstreams, calls.append) as url:
            pointed = pointed_at(url, {}, upstreams.azure)
            assert "AZURE_API_BASE" not in pointed
            where = {"base_url" if "openai" in own_path else "azure_endpoint": pointed["AZURE_OPENAI_ENDPOINT"]}
            async with openai.AsyncAzureOpenAI(**where, api_key="k", api_version="2024-10-21") as client:
                reply = await client.chat.completions.create(model="prod", messages=ASKED)
        await tap.close()
        return reply.choices[0].message.content

    assert asyncio.run(main()) == "Rain?"
    assert azure.paths == ["/openai/deployments/prod/chat/completions?api-version=2024-10-21"]
    ((request, base, keys),) = [(call.request, call.base, call.keys) for call in calls]
    assert (request["model"], base, keys) == ("prod", azure.url.replace("/v1", "/openai/v1"), ("k",))


def test_a_capture_at_azure_sends_no_other_client_there():
    environment = {"AZURE_OPENAI_ENDPOINT": "https://acme.example"}

    assert Upstreams.of(None, environment, "https://acme.example/openai/v1").openai == "https://api.openai.com/v1"
    assert Upstreams.of(None, environment, "https://gateway.example/v1").openai == "https://gateway.example/v1"
