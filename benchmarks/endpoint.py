"""An OpenAI-compatible endpoint on loopback, in a process of its own, that repeats the last message.

It answers at once, unless the message begins `wait SECONDS`. It streams if asked, calls the first tool on offer with
the message for each required argument, and passes every answer as the model `judge`. It also streams one fixed answer
by Anthropic's API. It speaks HTTP by hand because a web framework would cost about as much as the clients under test.
"""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any, cast

import orjson

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_KEY = re.compile(rb"authorization: *bearer (\S+)", re.IGNORECASE)
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n%b"
_COMPLETION = (
    b'{"id":"echo","object":"chat.completion","created":0,"model":"echo","choices":[{"index":0,'
    b'"finish_reason":"stop","message":{"role":"assistant","content":%b}}],'
    b'"usage":{"prompt_tokens":20,"completion_tokens":10,"total_tokens":30}}'
)
_CALL = _COMPLETION.replace(b'"stop"', b'"tool_calls"') % (
    b'null,"tool_calls":[{"id":"call_1","type":"function","function":{"name":%b,"arguments":%b}}]'
)
_RULING = orjson.dumps({"reason": "It repeats the message.", "meets": True}).decode()
_CHUNK = b'data: {"id":"echo","model":"echo","choices":[{"index":0,"delta":{"content":%b}}]}\n\n'
_LAST_CHUNKS = (
    b'data: {"id":"echo","model":"echo","choices":[{"index":0,"delta":{},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":20,"completion_tokens":10,"total_tokens":30}}\n\ndata: [DONE]\n\n'
)
_USAGE = {"input_tokens": 20, "output_tokens": 10}
_EVENTS: dict[str, dict[str, object]] = {
    "message_start": {"message": {"id": "echo", "role": "assistant", "model": "echo", "content": [], "usage": _USAGE}},
    "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
    "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": "It is on its way."}},
    "content_block_stop": {"index": 0},
    "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": _USAGE},
    "message_stop": {},
}
_MESSAGE_EVENTS = b"".join(
    b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind} | event))
    for kind, event in _EVENTS.items()
)


@dataclass
class Seen:
    calls: int = 0
    waits: list[tuple[str, float, float]] = field(default_factory=list)
    """For each answer that waited: the caller's API key, when the request came, and when the answer left."""
    requests: list[Any] | None = None
    """Each one, after `keep_requests`."""


@dataclass(frozen=True)
class Endpoint:
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def seen(self) -> Seen:
        """Since this was last asked."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/seen")
        return Seen(**orjson.loads(connection.getresponse().read()))

    def keep_requests(self) -> None:
        """Until the next `seen`."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/keep")
        connection.getresponse().read()


@contextmanager
def echo_endpoint() -> Iterator[Endpoint]:
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield Endpoint(int(process.stdout.readline()), process.pid)
        finally:
            process.kill()


class _Connection(asyncio.Protocol):
    seen = Seen()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._buffer = b""

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, whole, body = self._buffer.partition(b"\r\n\r\n")
        if not whole or ((length := _LENGTH.search(head)) and len(body) < int(length[1])):
            return
        self._buffer = b""
        if head.startswith(b"POST /v1/messages"):
            self.seen.calls += 1
            self._send(_MESSAGE_EVENTS, b"text/event-stream")
        elif head.startswith(b"POST"):
            self._complete(head, orjson.loads(body))
        elif head.startswith(b"GET /seen"):
            self._send(orjson.dumps(_Connection.seen))
            _Connection.seen = Seen()
        else:
            if head.startswith(b"GET /keep"):
                self.seen.requests = []
            self._send(b"{}")

    def _complete(self, head: bytes, request: dict[str, Any]) -> None:
        self.seen.calls += 1
        if self.seen.requests is not None:
            self.seen.requests.append(request)
        last = request["messages"][-1]
        text = _RULING if request["model"] == "judge" else last["content"]
        if last["role"] == "tool":
            text = request["messages"][-3]["content"]
        elif "tools" in request:
            tool = request["tools"][0]["function"]
            arguments = orjson.dumps(dict.fromkeys(tool.get("parameters", {}).get("required", ()), text)).decode()
            return self._send(_CALL % (orjson.dumps(tool["name"]), orjson.dumps(arguments)))
        if request.get("stream"):
            chunks = (_CHUNK % orjson.dumps(word) for word in re.findall(r"\s*\S+", text))
            return self._send(b"".join(chunks) + _LAST_CHUNKS, b"text/event-stream")
        answer = _COMPLETION % orjson.dumps(text)
        if not text.startswith("wait "):
            return self._send(answer)
        key, came = _KEY.search(head), time.monotonic()

        def later() -> None:
            self.seen.waits.append((key[1].decode() if key else "", came, time.monotonic()))
            self._send(answer)

        asyncio.get_running_loop().call_later(float(text.split()[1]), later)

    def _send(self, body: bytes, kind: bytes = b"application/json") -> None:
        self._transport.write(_RESPONSE % (kind, len(body), body))


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
