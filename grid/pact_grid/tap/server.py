"""The tap as an HTTP API, for what is not ours to call directly: an app, or a framework's own client."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from pact.harness.adapter import PATH_HEADER, ModelPort, Relay, Response
from pact.harness.events import Reply, TrialError
from pact_adapters.reference import reply_in
from pact_grid.tap import anthropic
from pact_grid.tap.upstream import CaseRefused

if TYPE_CHECKING:
    from aiohttp import web

_MAX_REQUEST_BYTES = 64 * 2**20

Embeddings = Callable[[bytes], Awaitable[bytes]]
"""Takes the body of a request for embeddings, and gives that of the response. Raises `TrialError`."""


@dataclass
class _RelayedTurn:
    """Answers one turn's HTTP requests through its port, and keeps the first error."""

    port: ModelPort
    is_last: Callable[[Reply], bool] | None
    embeddings: Embeddings | None
    answered: int = 0
    over: bool = False
    error: TrialError | None = None
    refused: bytes = b""
    """The request that met that error."""

    async def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        response = await self.port.complete(request)
        self.over = self.is_last is not None and self.is_last(reply_in(response))
        return response

    async def answer(self, route: str, body: bytes) -> Response:
        # A client that tries again after a failure costs no further model call: the trial is lost.
        if isinstance(self.error, CaseRefused) and body != self.refused and not self.over:
            # It might have gone on to an answer, with a shorter prompt for one, so the refusal is no failure.
            self.error = TrialError(self.error.kind, f"it sent another request after a refusal: {self.error}")
        if self.error or self.over:
            return _refusal(self.error or TrialError("adapter", "the turn is over"))
        try:
            if (route := route.removeprefix("/").removeprefix("v1/")) == "embeddings":
                return Response(200, "application/json", await (self.embeddings or _no_embedder)(body))
            if route not in _ROUTES:
                served = "`/chat/completions`, `/messages` and `/embeddings`"
                raise TrialError("adapter", f"it called `/{route[:40]}`, and the tap serves {served}")
            request = _request(body)
            streams = request.get("stream")
            answer = await _ROUTES[route](request, self.complete)
        except TrialError as error:
            if self.error is None:
                self.error, self.refused = error, body
            return _refusal(error)
        self.answered += 1
        return Response(200, "text/event-stream" if streams else "application/json", answer)


@asynccontextmanager
async def relaying(
    port: ModelPort, is_last: Callable[[Reply], bool] | None = None, embeddings: Embeddings | None = None
) -> AsyncIterator[Relay]:
    """See `ModelPort.relayed`."""
    turn = _RelayedTurn(port, is_last, embeddings)
    try:
        yield turn.answer
    except Exception:
        if turn.error is None:
            raise
    finally:
        turn.over = True
    if turn.error:
        raise turn.error
    if not turn.answered:
        raise TrialError("adapter", "it answered without calling the model under test at `OPENAI_BASE_URL`")


class TapServer:
    """The tap's server on loopback, started at its first use. Each trial gets a URL that cannot be guessed."""

    def __init__(self) -> None:
        self._relays: dict[str, Relay] = {}
        self._runner: web.AppRunner | None = None
        self._origin = ""
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def serving(
        self, port: ModelPort, is_last: Callable[[Reply], bool] | None = None, embeddings: Embeddings | None = None
    ) -> AsyncIterator[str]:
        """See `ModelPort.served`."""
        token = secrets.token_urlsafe(16)
        async with relaying(port, is_last, embeddings) as self._relays[token]:
            try:
                yield f"{self._origin or await self._start()}/{token}/v1"
            finally:
                del self._relays[token]

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _start(self) -> str:
        from aiohttp import web

        async with self._starting:
            if self._runner is None:
                app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
                app.router.add_route("*", "/{path:.*}", self._handle)
                self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
                await self._runner.setup()
                await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
                self._origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self._origin

    async def _handle(self, http: "web.Request") -> "web.Response":
        from aiohttp import web

        base = http.headers.get(PATH_HEADER, "").removesuffix("/v1")
        token, _, route = (base + http.path).removeprefix("/").partition("/")
        if (relay := self._relays.get(token)) is None or http.method != "POST":
            return web.Response(status=404)
        status, content_type, body = await relay(route, await http.read())
        return web.Response(status=status, content_type=content_type, body=body)


def _refusal(error: TrialError) -> Response:
    """An error as a response with 400, which few clients try again: the tap has already done that."""
    body = {"type": "error", "error": {"message": error.message, "type": error.kind}}
    return Response(400, "application/json", orjson.dumps(body))


async def _no_embedder(body: bytes) -> bytes:
    fix = "add `models: {embedder: all-minilm-l6-v2}`, or name an entry of your catalogue"
    raise TrialError("app", f"it called `/embeddings`, and the workspace names no embedder; {fix}")


async def _chat_completion(request: dict[str, Any], complete: anthropic.Complete) -> bytes:
    name, streams = request.pop("model", ""), request.get("stream")
    response = {"id": "pact", "created": int(time.time())} | await complete(request) | {"model": name}
    return _as_events(response) if streams else orjson.dumps(response | {"object": "chat.completion"})


_ROUTES = {"chat/completions": _chat_completion, "messages": anthropic.answer}


def _request(body: bytes) -> dict[str, Any]:
    try:
        request = orjson.loads(body)
        if request["messages"] and all("role" in message for message in request["messages"]):
            return dict(request)
    except (ValueError, LookupError, TypeError):
        pass
    raise TrialError("adapter", "it sent something that is no chat completion request")


def _as_events(response: dict[str, Any]) -> bytes:
    """The text as one chunk, and the calls as another: the tap has timed the real stream, and may have rewritten it."""
    choice, head = response["choices"][0], {name: response[name] for name in ("id", "created", "model")}
    delta = dict(choice["message"])
    deltas = [delta]
    # As servers do: AutoGen ignores the calls in a chunk that has text.
    if calls := delta.pop("tool_calls", None):
        deltas.append({"tool_calls": [call | {"index": number} for number, call in enumerate(calls)]})
    chunks: list[dict[str, Any]] = [
        *({"choices": [{"index": 0, "delta": each, "finish_reason": None}]} for each in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}]}
        | {"usage": response.get("usage")},
    ]
    events = (orjson.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks)
    return b"".join(b"data: %b\n\n" % event for event in (*events, b"[DONE]"))
