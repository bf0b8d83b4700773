"""One OpenAI client for all of an adapter's trials, which can reach nothing but the tap of the trial that calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# `openai` uses `httpx` if it is in `sys.modules`, where another framework's import would show it half made.
import httpx  # noqa: F401
import httpx2
from openai import AsyncOpenAI

from pact.harness.adapter import Relay

_TAP: ContextVar[Relay] = ContextVar("tap")


class TapClient(httpx2.AsyncBaseTransport):
    """An OpenAI client that hands the tap a route and a body, by no socket, so no `OPENAI_*` or proxy has a say."""

    def __init__(self) -> None:
        http = httpx2.AsyncClient(transport=self, trust_env=False)
        self.openai = AsyncOpenAI(
            base_url="http://127.0.0.1/", api_key="pact", max_retries=0, timeout=None, http_client=http
        )
        # Its modules load at first use, which should not be on the event loop.
        _ = self.openai.chat.completions

    @contextmanager
    def pointed_at(self, relay: Relay) -> Iterator[None]:
        """Sends the requests of this task, and of those that it starts, to `relay`."""
        token = _TAP.set(relay)
        try:
            yield
        finally:
            _TAP.reset(token)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        status, content_type, body = await _TAP.get()(request.url.path, request.content)
        return httpx2.Response(status, headers={"Content-Type": content_type}, content=body)
