"""Passes a program's requests to the servers that it would have called, and their replies back as they come."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import unquote

import aiohttp
import orjson
from yarl import URL

from pact.harness.events import TrialError
from pact.steps.base_urls import ANTHROPIC_VARIABLES, AZURE_VARIABLES, OPENAI_VARIABLES
from pact_grid.isolation.http_clients import connection_fault, http_client
from pact_grid.tap.connections import CONNECT_TIMEOUT, KEEP_ALIVE
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.protocols.wire_protocol import MALFORMED, Json, StreamReader

if TYPE_CHECKING:
    from aiohttp import web

_OF_ONE_HOP = frozenset(
    (
        *("host", "connection", "keep-alive", "proxy-connection", "te", "upgrade", "expect"),
        *("transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
    )
)
"""Headers that describe a connection, or how a body is packed on it."""
_SETTING = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *["']?(https?://[^\s"']+)""", re.MULTILINE)
_ORIGIN = re.compile(r"https?://[^/?]+")
_AT_AZURE = re.compile(r"(?:(.*?)/+)??(?:deployments/([^/]+)/|v1/)?(chat/completions|responses|embeddings)")


class AzureUrl(NamedTuple):
    """The value of one of Azure's variables. Some programs keep a deployment's whole URL there."""

    origin: str = ""
    rest: str = ""


class Destination(NamedTuple):
    """Where one request of a program goes."""

    route: str
    """Such as `chat/completions`."""
    base: str
    path: str
    """Below `base`, with its query."""
    endpoint: str
    """The base URL at which a plain client reaches the same models."""
    variable: str | None = None
    """For Azure, the one that led the program here."""
    deployment: str | None = None
    """Azure's name for the model, where the path has it."""


def route_of(path: str) -> str:
    """The route of a path below the tap's URL, in OpenAI's layout or in Azure's."""
    variable, _, rest = (path := path.removeprefix("/").partition("?")[0]).partition("/")
    found = _AT_AZURE.fullmatch(rest) if variable in AZURE_VARIABLES else None
    return found[3] if found else path.removeprefix("v1/")


class Upstreams(NamedTuple):
    """The servers that a program's clients would call."""

    openai: str
    anthropic: str
    """Both with their `/v1`."""
    azure: Mapping[str, AzureUrl] = {}

    @classmethod
    def of(cls, url: str | None, environment: Mapping[str, str], captured: str | None = None) -> Self:
        """`url` where it is given, else what the environment says, else `captured`, else the makers' own.

        A program that loads `.env` finds our variables set already, so that file's are read here.
        """
        azure, environment = azure_urls(environment, Path()), _in_dotenv(Path()) | dict(environment)
        named = next(filter(None, map(environment.get, OPENAI_VARIABLES)), None)
        anthropic = next(filter(None, map(environment.get, ANTHROPIC_VARIABLES)), None)
        # What was captured at Azure says nothing of where the program's other clients go.
        origins = tuple(each.origin for each in azure.values())
        is_azures = captured and captured.startswith(origins) and captured.endswith("/openai/v1")
        url = url or (None if named or anthropic or is_azures else captured)
        anthropic = anthropic or (url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1")
        return cls((url or named or "https://api.openai.com/v1").rstrip("/"), f"{anthropic.rstrip('/')}/v1", azure)

    def destination(self, path: str, headers: Mapping[str, str]) -> Destination:
        """Of a request for `path`, below the tap's URL."""
        route, (variable, _, rest) = route_of(path), path.partition("/")
        if variable in self.azure:
            origin, found = self.azure[variable].origin, _AT_AZURE.fullmatch(rest.partition("?")[0])
            above, deployment = (found[1], found[2]) if found else (None, None)
            endpoint = "/".join(filter(None, (origin, above, "v1")))
            return Destination(route, origin, rest, endpoint, variable, deployment and unquote(deployment))
        base = self.anthropic if route == "messages" or "anthropic-version" in headers else self.openai
        return Destination(route, base, path.removeprefix("v1/"), base)


def azure_urls(environment: Mapping[str, str], folder: Path) -> dict[str, AzureUrl]:
    """Each of Azure's variables that is set, here or in the folder's `.env`."""
    environment = _in_dotenv(folder) | dict(environment)
    found = {name: _ORIGIN.match(environment.get(name, "")) for name in AZURE_VARIABLES}
    return {name: AzureUrl(origin[0], origin.string[origin.end() :]) for name, origin in found.items() if origin}


def _in_dotenv(folder: Path) -> dict[str, str]:
    with suppress(OSError):
        return dict(_SETTING.findall((folder / ".env").read_text(encoding="utf-8-sig", errors="replace")))
    return {}


def pointed_at(url: str, environment: Mapping[str, str] = {}, azure: Mapping[str, AzureUrl] = {}) -> dict[str, str]:
    """The variables that send a program's clients to the tap's `url`, past any proxy that `environment` names.

    A program may choose its client by whether one of Azure's is set. So only those in `azure` are given.
    """
    direct = ",".join(filter(None, (environment.get("no_proxy") or environment.get("NO_PROXY"), "127.0.0.1")))
    root = url.removesuffix("/v1")
    variables = dict.fromkeys(OPENAI_VARIABLES, url) | dict.fromkeys(ANTHROPIC_VARIABLES, root)
    variables |= {name: f"{root}/{name}{each.rest}" for name, each in azure.items()}
    return variables | dict.fromkeys(("NO_PROXY", "no_proxy"), "*" if direct.startswith("*,") else direct)


class ResponseWatcher:
    """Reads a response as it passes, and tells of it before the client has its last bytes."""

    def __init__(self, read: StreamReader, tell: Callable[[Json], None]) -> None:
        self._read = read
        self._tell = tell
        self._rest = b""
        self._is_over = False

    def whole(self, body: bytes) -> None:
        with suppress(orjson.JSONDecodeError):
            self._tell(orjson.loads(body))

    def feed(self, piece: bytes) -> None:
        """Takes the next bytes of a stream."""
        *lines, self._rest = (self._rest + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and not self._is_over:
                self._event(line[5:].strip())

    def end(self) -> None:
        self.feed(b"\ndata: [DONE]\n")

    def _event(self, data: bytes) -> None:
        try:
            response = self._read(None if data == b"[DONE]" else orjson.loads(data)) if data else None
        except (*MALFORMED, UpstreamError, TrialError):
            self._is_over = True
            return
        if response:
            self._is_over = True
            self._tell(response)


class Passer:
    """A reverse proxy. It never retries or follows a redirect, and sets no limit on time: those are the client's."""

    def __init__(self) -> None:
        self._clients: dict[str, aiohttp.ClientSession] = {}

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def relay(
        self, http: "web.BaseRequest", base: str, path: str, body: bytes | None, watcher: ResponseWatcher | None
    ) -> "web.StreamResponse":
        """Answers `http` from `base` and `path`. Where `body` is None, the request's own is passed as it comes."""
        from aiohttp import web

        headers = [(name, value) for name, value in http.headers.items() if name.lower() not in _OF_ONE_HOP]
        if body is None and http.content_length and "Content-Encoding" not in http.headers:
            headers.append(("Content-Length", str(http.content_length)))
        data = http.content if body is None and http.can_read_body else body
        answer: web.StreamResponse | None = None
        try:
            async with self._client(base).request(
                http.method, _url(base, path), headers=headers, data=data, allow_redirects=False
            ) as reply:
                watcher = watcher if reply.status == 200 else None
                kept = [(name, value) for name, value in reply.headers.items() if name.lower() not in _OF_ONE_HOP]
                if watcher and reply.content_type != "text/event-stream":
                    watcher.whole(whole := await reply.read())
                    return web.Response(status=reply.status, reason=reply.reason, headers=kept, body=whole)
                answer = web.StreamResponse(status=reply.status, reason=reply.reason, headers=kept)
                await answer.prepare(http)
                try:
                    async for piece in reply.content.iter_any():
                        if watcher:
                            watcher.feed(piece)
                        await answer.write(piece)
                finally:
                    if watcher:
                        watcher.end()
                return answer
        except (aiohttp.ClientError, OSError) as error:
            if answer is not None:
                # A reply that broke off must not look whole to the client.
                if http.transport:
                    http.transport.close()
                return answer
            server = URL(base).host or ""
            fault = connection_fault(error, server)
            message = fault.cause if fault else f"the connection to {server} broke: {type(error).__name__}"
            return web.json_response({"type": "error", "error": {"message": message, "type": "network"}}, status=502)

    def _client(self, base: str) -> aiohttp.ClientSession:
        if base not in self._clients:
            limits = aiohttp.ClientTimeout(None, sock_connect=CONNECT_TIMEOUT)
            self._clients[base] = http_client(base, {}, limits, limit=0, keepalive_timeout=KEEP_ALIVE)
        return self._clients[base]


def _url(base: str, path: str) -> URL:
    """`path` below `base`. Either may have a query."""
    (base, _, own), (path, _, asked) = base.partition("?"), path.partition("?")
    query = "&".join(filter(None, (own, asked)))
    return URL(f"{base.rstrip('/')}/{path}" + (f"?{query}" if query else ""), encoded=True)
