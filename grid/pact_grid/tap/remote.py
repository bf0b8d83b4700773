"""A remote agent as an upstream, so that the tap retries, limits and times it like any model."""

from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from pact.ir.expressions import look_up
from pact.ir.functions import as_text
from pact.ir.target import REQUEST_SLOTS, SLOT, WHOLE_REPLY, Remote
from pact_grid.tap.broken_text import loads_mended
from pact_grid.tap.connections import http_session, unconnected
from pact_grid.tap.faults import UpstreamError, fault_for
from pact_grid.tap.upstream import Upstream


def completion(text: str) -> dict[str, Any]:
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}


class HttpAgent(Upstream):
    """Posts each turn as JSON, and reads the answer out of the response."""

    name = "remote"

    def __init__(self, remote: Remote, key: str | None, timeout: float) -> None:
        self._remote = remote
        own_header = {remote.api_key_header: key} if remote.api_key_header and key else {}
        self._headers = (remote.headers or {}) | own_header
        self._client = http_session(remote.http or "", None if own_header else key, timeout)

    async def send(self, body: bytes) -> dict[str, Any]:
        request, remote = orjson.loads(body), self._remote
        scope = request | {"input": request["messages"][-1]["content"]}
        template = remote.request
        sent = {name: scope[name] for name in REQUEST_SLOTS} if template is None else _filled(template, scope)
        try:
            async with self._client.post(
                remote.http or "", json=sent, headers=self._headers, allow_redirects=False
            ) as response:
                text = await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            silence = UpstreamError("network", f"no answer from {remote.http}: {str(error) or 'timed out'}")
            raise unconnected(error, remote.http or "") or silence from None
        if response.status >= 300:
            raise fault_for(response.status, text, response.headers, body)
        if remote.answer == WHOLE_REPLY or (remote.answer is None and response.content_type == "text/plain"):
            return completion(text)
        path, found = remote.answer or "output", None
        with suppress(ValueError):
            found = look_up(loads_mended(text.encode()), path.split("."))
        if found is None:
            raise UpstreamError("request", f"the reply has no `{path}` (set `remote.answer`): {text}")
        return completion(as_text(found))

    async def close(self) -> None:
        await self._client.close()


def _filled(template: Any, scope: dict[str, Any]) -> Any:
    """Fills a template's slots. Values go into the parsed JSON, so an input cannot change its shape."""
    if isinstance(template, dict):
        return {name: _filled(value, scope) for name, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, scope) for value in template]
    if not isinstance(template, str):
        return template
    whole = SLOT.fullmatch(template)
    return scope[whole[1]] if whole else SLOT.sub(lambda slot: as_text(scope[slot[1]]), template)
