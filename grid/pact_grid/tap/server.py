"""The tap as an HTTP API, for what is not ours to call directly: an app, or a framework's own client."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from pact.harness.adapter import PATH_HEADER, ModelPort, Relay, Response
from pact.harness.events import Reply, TrialError
from pact_adapters.reference import reply_in
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.passing import Passer, ResponseWatcher, Upstreams, route_of
from pact_grid.tap.protocols import protocols
from pact_grid.tap.protocols.responses import PREVIOUS
from pact_grid.tap.protocols.wire_protocol import MALFORMED, Json, Untranslatable, WireProtocol
from pact_grid.tap.upstream import CaseRefused

if TYPE_CHECKING:
    from aiohttp import web

_MAX_REQUEST_BYTES = 64 * 2**20
_NOT_FOUND = Response(404, "text/plain", b"")
_KEY_HEADERS = ("Authorization", "X-Api-Key", "Api-Key")

Embeddings = Callable[[bytes], Awaitable[bytes]]
"""Takes the body of a request for embeddings, and gives that of the response. Raises `TrialError`."""
Handler = Callable[[Json], Awaitable[Json | None]]
"""Takes a chat request. Gives its completion, or None to pass the call on. A `TrialError` is the client's 400."""
_Endpoint = Callable[["web.BaseRequest", str], Awaitable["web.StreamResponse"]]
"""Answers the requests below one URL. It is given the path from there, with its query."""


@dataclass(frozen=True)
class PassedCall:
    """A call of a model that went to the program's own server, and got a reply."""

    request: Json
    completion: Json
    route: str
    base: str
    """The server's URL."""
    keys: tuple[str, ...]
    """What the program sent to be let in."""
    variable: str | None = None
    """For a call of Azure, the variable that has its endpoint."""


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
    protocols: dict[str, WireProtocol] = field(default_factory=protocols)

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
            if (route := route_of(route)) == "embeddings":
                return Response(200, "application/json", await (self.embeddings or _no_embedder)(body))
            if (protocol := self.protocols.get(route)) is None:
                served = "`/chat/completions`, `/responses`, `/messages` and `/embeddings`"
                raise TrialError("adapter", f"it called `/{route[:40]}`, and the tap serves {served}")
            try:
                given = _object_in(body)
                request = protocol.request(given)
                if PREVIOUS in request:
                    raise Untranslatable("it goes on from a response that this turn did not get")
            except Untranslatable as cause:
                raise TrialError("adapter", f"its call of `/{route}` cannot be answered: {cause}") from None
            unnamed = {name: value for name, value in request.items() if name != "model"}
            answer = _written(protocol, await self.complete(unnamed), request, given)
        except TrialError as error:
            if self.error is None:
                self.error, self.refused = error, body
            return _refusal(error)
        self.answered += 1
        return answer


@dataclass
class _Listener:
    """Answers a program's calls by a handler, and passes all else to the program's own servers."""

    handler: Handler | None
    upstreams: Upstreams
    on_call: Callable[[PassedCall], None] | None
    on_miss: Callable[[str], None] | None
    passer: Passer = field(default_factory=Passer)
    protocols: dict[str, WireProtocol] = field(default_factory=protocols)

    async def answer(self, http: "web.BaseRequest", path: str) -> "web.StreamResponse":
        route, base, path, endpoint, variable, deployment = self.upstreams.destination(path, http.headers)
        protocol = self.protocols.get(route)
        if protocol is None or http.method != "POST":
            return await self.passer.relay(http, base, path, None, None)
        body, request, given = await http.content.read(), None, {}
        try:
            request = protocol.request(given := _object_in(body)) | ({"model": deployment} if deployment else {})
        except Untranslatable as cause:
            self._miss(str(cause))
        try:
            if self.handler and request and PREVIOUS not in request and (answer := await self.handler(request)):
                return _sent(_written(protocol, answer, request, given))
        except TrialError as error:
            return _sent(_refusal(error))
        with suppress(*MALFORMED):
            body = orjson.dumps(whole) if (whole := protocol.for_upstream(given)) else body

        def tell(response: Json) -> None:
            try:
                protocol.note(given, response)
                completion = protocol.completion(response)
            except (*MALFORMED, Untranslatable, UpstreamError):
                return self._miss("its reply cannot be read") if request else None
            if request and self.on_call:
                sent = (http.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS)
                self.on_call(PassedCall(request, completion, route, endpoint, tuple(filter(None, sent)), variable))

        return await self.passer.relay(http, base, path, body, ResponseWatcher(protocol.stream_reader(), tell))

    def _miss(self, cause: str) -> None:
        if self.on_miss:
            self.on_miss(cause)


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
    """The tap's server on loopback, started at its first use. Each client gets a URL that cannot be guessed."""

    def __init__(self) -> None:
        self._endpoints: dict[str, _Endpoint] = {}
        self._runner: web.AppRunner | None = None
        self._origin = ""
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def serving(
        self, port: ModelPort, is_last: Callable[[Reply], bool] | None = None, embeddings: Embeddings | None = None
    ) -> AsyncIterator[str]:
        """See `ModelPort.served`."""
        async with relaying(port, is_last, embeddings) as relay:

            async def answer(http: "web.BaseRequest", path: str) -> "web.StreamResponse":
                is_call = http.method == "POST"
                return _sent(await relay(path.partition("?")[0], await http.read()) if is_call else _NOT_FOUND)

            async with self._mounted(answer) as url:
                yield url

    @asynccontextmanager
    async def listening(
        self,
        handler: Handler | None,
        upstreams: Upstreams,
        on_call: Callable[[PassedCall], None] | None = None,
        on_miss: Callable[[str], None] | None = None,
    ) -> AsyncIterator[str]:
        """A base URL for a program. What `handler` does not answer reaches `upstreams` unchanged, keys included.

        `on_call` has each call that was passed on before the program has the end of its reply. `on_miss` is told why
        a call cannot be read as a chat request.
        """
        listener = _Listener(handler, upstreams, on_call, on_miss)
        try:
            async with self._mounted(listener.answer) as url:
                yield url
        finally:
            await listener.passer.close()

    @asynccontextmanager
    async def _mounted(self, endpoint: _Endpoint) -> AsyncIterator[str]:
        self._endpoints[token := secrets.token_urlsafe(16)] = endpoint
        try:
            yield f"{self._origin or await self._start()}/{token}/v1"
        finally:
            del self._endpoints[token]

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

    async def _handle(self, http: "web.Request") -> "web.StreamResponse":
        base = http.headers.get(PATH_HEADER, "").removesuffix("/v1")
        token, _, path = (base + http.rel_url.raw_path_qs).removeprefix("/").partition("/")
        endpoint = self._endpoints.get(token)
        return await endpoint(http, path) if endpoint else _sent(_NOT_FOUND)


def _sent(response: Response) -> "web.Response":
    from aiohttp import web

    return web.Response(status=response.status, content_type=response.content_type, body=response.body)


def _written(protocol: WireProtocol, completion: Json, request: Json, body: Json) -> Response:
    """A completion in the client's protocol."""
    protocol.note(body, response := protocol.response(completion, request, body))
    if body.get("stream"):
        return Response(200, "text/event-stream", protocol.stream(response))
    return Response(200, "application/json", orjson.dumps(response))


def _object_in(body: bytes) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(given := orjson.loads(body), dict):
            return given
    raise Untranslatable("it is no JSON object")


def _refusal(error: TrialError) -> Response:
    """An error as a response with 400, which few clients try again: the tap has already done that."""
    body = {"type": "error", "error": {"message": error.message, "type": error.kind}}
    return Response(400, "application/json", orjson.dumps(body))


async def _no_embedder(body: bytes) -> bytes:
    fix = "add `models: {embedder: all-minilm-l6-v2}`, or name an entry of your catalogue"
    raise TrialError("app", f"it called `/embeddings`, and the workspace names no embedder; {fix}")
