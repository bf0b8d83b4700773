"""OpenAI's Chat Completions, which is the form that the other protocols are translated to."""

import time

import orjson

from pact_grid.tap.protocols.wire_protocol import Json, StreamReader, WireProtocol
from pact_grid.tap.streaming import TIMING, StreamAssembler
from pact_grid.tap.upstream import checked_completion


class ChatCompletions(WireProtocol):
    """`/chat/completions`."""

    def _request(self, body: Json) -> Json:
        return body

    def completion(self, response: Json) -> Json:
        return checked_completion(response)

    def response(self, completion: Json, request: Json, body: Json) -> Json:
        named = {"model": body.get("model", ""), "object": "chat.completion"}
        return {"id": "pact", "created": int(time.time())} | completion | named

    def stream(self, response: Json) -> bytes:
        choice, head = response["choices"][0], {name: response[name] for name in ("id", "created", "model")}
        delta = dict(choice["message"])
        deltas = [delta]
        # As servers do: AutoGen ignores the calls in a chunk that has text.
        if calls := delta.pop("tool_calls", None):
            deltas.append({"tool_calls": [call | {"index": number} for number, call in enumerate(calls)]})
        chunks: list[Json] = [
            *({"choices": [{"index": 0, "delta": each, "finish_reason": None}]} for each in deltas),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}]}
            | {"usage": response.get("usage")},
        ]
        events = (orjson.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks)
        return b"".join(b"data: %b\n\n" % event for event in (*events, b"[DONE]"))

    def stream_reader(self) -> StreamReader:
        assembler, named = StreamAssembler(), Json()

        def read(chunk: Json | None) -> Json | None:
            if chunk is None:
                return named | {name: value for name, value in assembler.response().items() if name != TIMING}
            named["id"] = chunk.get("id")
            assembler.add(chunk)
            return None

        return read
