"""An HTTP endpoint as a tool."""

from typing import Any

import aiohttp
from yarl import URL

from pact.harness.tool_results import URL_SLOT, CallRefused, http_request_parts, is_refusal_status
from pact.ir.tool import Function, Http, Tool
from pact_grid.isolation.http_clients import connection_fault, http_client
from pact_grid.tools.live_tool import LiveTool, ToolOutput, ToolUnreachable, required


class HttpTool(LiveTool):
    """Sends one request for each call, and follows no redirect."""

    def __init__(self, name: str, tool: Tool, http: Http) -> None:
        parameters = tool.parameters or dict.fromkeys(URL_SLOT.findall(http.url), "string") or None
        self._functions = {name: Function(description=tool.description, parameters=parameters)}
        self._http = http
        self._client: aiohttp.ClientSession | None = None

    async def functions(self) -> dict[str, Function]:
        return self._functions

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        http, base = self._http, URL(self._http.url)
        try:
            path, sent = http_request_parts(http.method, http.url, base.path, arguments)
        except CallRefused as refused:
            return ToolOutput(str(refused), failed=True)
        # The tool's own `timeout` ends a call. aiohttp's default would end it after five minutes.
        self._client = self._client or http_client(http.url, self._headers(), aiohttp.ClientTimeout())
        try:
            url = base.with_path(path, encoded=True)
            async with self._client.request(http.method, url, allow_redirects=False, **sent) as response:
                text = await response.text(errors="replace")
        except aiohttp.ClientError as error:
            fault = connection_fault(error, str(base.origin()))
            raise ToolUnreachable(fault.cause if fault else str(error) or type(error).__name__) from None
        if response.status < 300:
            return ToolOutput(text)
        if not is_refusal_status(response.status):
            raise ToolUnreachable(f"HTTP {response.status}: {text}")
        return ToolOutput(f"HTTP {response.status}: {text}", failed=True)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _headers(self) -> dict[str, str]:
        if not self._http.api_key_env:
            return {}
        key = required(self._http.api_key_env)
        return {self._http.api_key_header: key} if self._http.api_key_header else {"Authorization": f"Bearer {key}"}
