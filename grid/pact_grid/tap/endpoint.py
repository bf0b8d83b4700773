"""An OpenAI-compatible server, by aiohttp."""

from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp
import orjson
from yarl import URL

from pact.ir.families import ReasoningMarks
from pact_grid.isolation.network import is_loopback
from pact_grid.tap.broken_text import loads_mended, loads_with_halves, with_halves_mended
from pact_grid.tap.connections import http_session, unconnected
from pact_grid.tap.faults import UpstreamError, fault_for, timed_out
from pact_grid.tap.served_template import ServedTemplate
from pact_grid.tap.streaming import StreamAssembler, is_streamed
from pact_grid.tap.upstream import Upstream, checked_completion

PROBE_TIMEOUT = 15
_MAX_RESPONSE_BYTES = 64 * 2**20


class OpenAiUpstream(Upstream):
    """Calls `/chat/completions` of an endpoint or an engine."""

    route = "chat/completions"

    def __init__(self, base: str, name: str, key: str | None, timeout: float) -> None:
        self.name = name
        self._base = base
        self._url = URL(f"{base}/{self.route}")
        self._timeout = timeout
        self._client = http_session(base, key, timeout)
        self._single_use = http_session(base, key, timeout, reuses=False)
        self._may_drop = is_loopback(self._url.host or "")
        """llama-server drops its connection after a stream without saying so, and the next request would be lost on it.

        A local server is taken to be one until a stream of its says otherwise.
        """
        self._template = ServedTemplate(self._client, base, name)

    async def send(self, body: bytes) -> dict[str, Any]:
        raw, size = bytearray(), 0
        events = _EventStream() if is_streamed(body) else None
        client = self._single_use if events and self._may_drop else self._client
        try:
            # A redirect would carry the case, and perhaps the key, to a host that nobody named.
            async with client.post(self._url, data=body, allow_redirects=False) as response:
                if events and (response.status != 200 or response.content_type != "text/event-stream"):
                    events = None
                if events and self._may_drop:
                    self._may_drop = response.headers.get("Server") == "llama.cpp"
                while chunk := await response.content.readany():
                    raw += chunk
                    if events:
                        raw = events.read(raw)
                    if (size := size + len(chunk)) > _MAX_RESPONSE_BYTES:
                        raise UpstreamError("request", f"the response is longer than {_MAX_RESPONSE_BYTES >> 20} MiB")
        except (aiohttp.ClientError, TimeoutError) as error:
            broke = UpstreamError("network", f"the connection broke: {str(error) or type(error).__name__}")
            fault = timed_out(self._timeout) if isinstance(error, TimeoutError) else broke
            raise unconnected(error, self._base) or fault from None
        if response.status != 200:
            raise fault_for(response.status, raw.decode(errors="replace"), response.headers, body)
        if events:
            events.read(raw + b"\n\n")
            return events.response()
        try:
            parsed = loads_mended(raw)
        except ValueError:
            raise UpstreamError("server", f"the response is not JSON: {raw.decode(errors='replace')}") from None
        return self.checked(parsed, body)

    def checked(self, response: Any, request: bytes) -> dict[str, Any]:
        """The response, if it answers the request. Raises `UpstreamError`."""
        return checked_completion(response)

    async def is_alive(self) -> bool:
        """Whether it gives any response at all to a request for its models."""
        timeout = aiohttp.ClientTimeout(PROBE_TIMEOUT)
        try:
            async with self._client.get(f"{self._base}/models", timeout=timeout, allow_redirects=False):
                return True
        except (TimeoutError, aiohttp.ClientError):
            return False

    async def opens(self, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> ReasoningMarks | None:
        return await self._template.opens(messages, options)

    async def close(self) -> None:
        await self._client.close()
        await self._single_use.close()


class _EventStream:
    """Reads server-sent events into an assembler.

    An event's data may span lines. It is taken as soon as it is whole, since some servers send no blank line after it.
    """

    def __init__(self) -> None:
        self._assembler = StreamAssembler()
        self._data = b""
        self._has_halves = False

    def response(self) -> dict[str, Any]:
        response = self._assembler.response()
        return with_halves_mended(response) if self._has_halves else response

    def read(self, raw: bytearray) -> bytearray:
        """Takes the whole lines, and gives what is left."""
        *lines, rest = raw.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._add(bytes(line[5:]).strip())
            elif line.startswith(b"error:"):
                raise fault_for(200, line[6:].decode(errors="replace"), {})
            elif self._data and not line.strip():
                raise UpstreamError("network", f"the stream holds broken JSON: {self._data.decode(errors='replace')}")
        return rest

    def _add(self, line: bytes) -> None:
        if (data := self._data + line) in (b"", b"[DONE]"):
            return
        try:
            chunk, self._data = self._parsed(data), b""
        except ValueError:
            self._data = data + b"\n"
        else:
            self._assembler.add(chunk)

    def _parsed(self, data: bytes) -> Any:
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            # The next chunk may bring the other half.
            chunk, self._has_halves = loads_with_halves(data), True
            return chunk
