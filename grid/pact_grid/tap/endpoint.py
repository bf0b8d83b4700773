"""An OpenAI-compatible server, by aiohttp."""

from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from yarl import URL

from pact_grid.tap.streaming import StreamAssembler, is_streamed
from pact_grid.tap.upstream import Upstream, UpstreamError, checked_completion, fault_for, timed_out

_CONNECT_TIMEOUT = 5
PROBE_TIMEOUT = 15
_MAX_RESPONSE_BYTES = 64 * 2**20


class OpenAiUpstream(Upstream):
    """Calls `/chat/completions` of an endpoint or an engine."""

    def __init__(self, base: str, name: str, key: str | None, timeout: float) -> None:
        self.name = name
        self._base = base
        self._url = URL(f"{base}/chat/completions")
        self._timeout = timeout
        host = self._url.host or ""
        self._is_local = host in ("localhost", "::1") or host.startswith("127.")
        direct = self._is_local or proxy_bypass(host)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})},
            timeout=aiohttp.ClientTimeout(timeout, sock_connect=_CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Looked up once: aiohttp's `trust_env` does it on a thread for every request.
            proxy=None if direct else getproxies().get(self._url.scheme),
        )

    async def send(self, body: bytes) -> dict[str, Any]:
        raw, size = bytearray(), 0
        assembler = StreamAssembler() if is_streamed(body) else None
        # llama-server drops its connection after a stream without saying so, and the next request would be lost on it.
        headers = {"Connection": "close"} if assembler and self._is_local else None
        try:
            # A redirect would carry the case, and perhaps the key, to a host that nobody named.
            async with self._client.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                if assembler and (response.status != 200 or response.content_type != "text/event-stream"):
                    assembler = None
                while chunk := await response.content.readany():
                    raw += chunk
                    if assembler:
                        raw = _read_events(raw, assembler)
                    if (size := size + len(chunk)) > _MAX_RESPONSE_BYTES:
                        raise UpstreamError("request", f"the response is longer than {_MAX_RESPONSE_BYTES >> 20} MiB")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise UpstreamError("network", f"cannot connect to {self._base}: {error}", reached=False) from None
        except TimeoutError:
            raise timed_out(self._timeout) from None
        except aiohttp.ClientError as error:
            raise UpstreamError("network", f"the connection broke: {str(error) or type(error).__name__}") from None
        if response.status != 200:
            raise fault_for(response.status, raw.decode(errors="replace"), response.headers.get("Retry-After"))
        if assembler:
            _read_events(raw + b"\n", assembler)
            return assembler.response()
        try:
            return checked_completion(orjson.loads(raw))
        except orjson.JSONDecodeError:
            raise UpstreamError("server", f"the response is not JSON: {raw.decode(errors='replace')}") from None

    async def is_alive(self) -> bool:
        """Whether it gives any response at all to a request for its models."""
        timeout = aiohttp.ClientTimeout(PROBE_TIMEOUT)
        try:
            async with self._client.get(f"{self._base}/models", timeout=timeout, allow_redirects=False):
                return True
        except (TimeoutError, aiohttp.ClientError):
            return False

    async def close(self) -> None:
        await self._client.close()


def _read_events(raw: bytearray, assembler: StreamAssembler) -> bytearray:
    """Takes the whole lines of a stream of server-sent events, and gives what is left."""
    *lines, rest = raw.split(b"\n")
    for line in lines:
        if line.startswith(b"data:") and (data := bytes(line[5:]).strip()) not in (b"", b"[DONE]"):
            try:
                assembler.add(orjson.loads(data))
            except orjson.JSONDecodeError:
                cause = f"the stream holds broken JSON: {data.decode(errors='replace')}"
                raise UpstreamError("network", cause) from None
    return rest
