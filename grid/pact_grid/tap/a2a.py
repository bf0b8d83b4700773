"""A remote agent that speaks A2A, through the official SDK."""

import asyncio
from typing import Any

import httpx
import orjson
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import get_data_parts, get_text_parts, new_text_message
from a2a.types import Role, SendMessageRequest, TaskState

from pact.ir.functions import as_text
from pact_grid.isolation.network import proxy_for, tls_for
from pact_grid.tap.connections import CONNECT_TIMEOUT, unconnected
from pact_grid.tap.faults import UpstreamError, fault_for
from pact_grid.tap.remote import completion
from pact_grid.tap.upstream import Upstream

_CONVERSATIONS_KEPT = 20_000
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_ANSWERED = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED, TaskState.TASK_STATE_REJECTED)


class A2aAgent(Upstream):
    """Sends each turn as a message, and remembers each conversation's context and task."""

    name = "remote"

    def __init__(self, url: str, key: str | None, timeout: float) -> None:
        self._url = url
        self._origin = httpx.URL(url)
        self._key = key
        self._http = httpx.AsyncClient(
            timeout=httpx.Timeout(timeout, connect=CONNECT_TIMEOUT),
            limits=httpx.Limits(max_connections=None),
            event_hooks={"request": [self._admit]},
            trust_env=False,
            proxy=proxy_for(url),
            verify=tls_for(url) or True,
        )
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._conversations: dict[str, tuple[str, str | None, int]] = {}

    async def send(self, body: bytes) -> dict[str, Any]:
        request = orjson.loads(body)
        context, task, known = self._conversations.get(request["conversation"], (None, None, 0))
        if len(request["messages"]) != known + 1:
            cause = "A2A cannot be given an assistant's earlier turns; list only the user's"
            raise UpstreamError("request", cause, reached=False)
        if known and not context:
            raise UpstreamError("request", "its reply had no `contextId`, so the conversation cannot go on", False)
        message = new_text_message(request["messages"][-1]["content"], None, context, task, Role.ROLE_USER)
        try:
            async with self._connecting:
                config = ClientConfig(streaming=False, httpx_client=self._http, supported_protocol_bindings=_BINDINGS)
                self._client = self._client or await create_client(self._url, config)
            *_, response = [each async for each in self._client.send_message(SendMessageRequest(message=message))]
        except UpstreamError:
            raise
        except Exception as error:  # The SDK wraps some of its HTTP library's errors, and not others.
            raise unconnected(error, self._url) or _fault(error) from None
        state: tuple[str, str | None]
        if response.HasField("message"):
            parts, state = list(response.message.parts), (response.message.context_id, None)
        else:
            done, status = response.task, response.task.status
            parts = [part for artifact in done.artifacts for part in artifact.parts] or list(status.message.parts)
            if status.state not in _ANSWERED:
                cause = f"the task ended as {TaskState.Name(status.state)}: {get_text_parts(parts)}"
                raise UpstreamError("request", cause)
            state = done.context_id, done.id if status.state == TaskState.TASK_STATE_INPUT_REQUIRED else None
        self._conversations[request["conversation"]] = *state, known + 2
        if len(self._conversations) > _CONVERSATIONS_KEPT:
            del self._conversations[next(iter(self._conversations))]
        return completion("\n".join(get_text_parts(parts) or map(as_text, get_data_parts(parts))))

    async def close(self) -> None:
        await self._http.aclose()

    async def _admit(self, request: httpx.Request) -> None:
        """Lets a request go only to the host that the user named, wherever the Agent Card says to send it."""
        if _host(request.url) != _host(self._origin):
            cause = f"its Agent Card sends calls to {request.url.host}; set `a2a` to that host if you trust it"
            raise UpstreamError("access", cause, reached=False)
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"


def _host(url: httpx.URL) -> str:
    return "localhost" if url.host in ("127.0.0.1", "::1") else url.host


def _fault(error: Exception) -> UpstreamError:
    cause = error.__cause__ or error
    if isinstance(cause, UpstreamError):
        return cause
    if isinstance(cause, httpx.HTTPStatusError):
        return fault_for(cause.response.status_code, str(error), cause.response.headers)
    if isinstance(cause, httpx.TransportError):
        return UpstreamError("network", str(error) or "timed out", not isinstance(cause, httpx.ConnectError))
    return UpstreamError("server", f"{type(error).__name__}: {error}")
