"""An MCP server's tools, through the official SDK, over stdio or streamable HTTP."""

import asyncio
import logging
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from pact.errors import suggestion
from pact.harness.tool_results import is_mcp_refusal, mcp_text, plain_environment
from pact.ir.tool import Function, Mcp
from pact_grid.isolation.network import proxy_for, tls_for
from pact_grid.isolation.processes import command_line, watched
from pact_grid.tools.failures import shows_a_crash
from pact_grid.tools.live_tool import LiveTool, ToolOutput, ToolUnreachable, required

_HTTP_TIMEOUT, _STREAM_TIMEOUT = 30, 300
"""In seconds, as the SDK's own client has them."""


class McpServer(LiveTool):
    """A connection to an MCP server, made at its first use and again after it has died."""

    def __init__(self, server: Mcp, root: Path, start_timeout: float | None) -> None:
        self._start_timeout = start_timeout
        self._server = server
        self._root = root
        self._holder: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[Any] | None = None
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115

    async def open(self) -> None:
        await self._client()

    async def functions(self) -> dict[str, Function]:
        client, cursor = await self._client(), None
        found: dict[str, Function] = {}
        while True:
            try:
                page = await client.list_tools(cursor=cursor)
            except Exception as error:  # The SDK passes on its transports' errors.
                raise ToolUnreachable(self._cause(error)) from None
            found |= {t.name: Function(description=t.description or "", parameters=t.input_schema) for t in page.tools}
            if not (cursor := page.next_cursor):
                break
        for name in self._server.only:
            if name not in found:
                raise ToolUnreachable(f"the server has no tool `{name}`; {suggestion(name, found)}")
        return {name: found[name] for name in self._server.only or found}

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        client, holder = await self._client(), self._holder
        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:  # The SDK passes on its transports' errors.
            if is_mcp_refusal(error):
                return ToolOutput(str(error), failed=True)
            if holder and holder is self._holder:
                self._holder = None
                holder.cancel()
            raise ToolUnreachable(self._cause(error)) from None
        text = mcp_text(result)
        # The SDK's servers say only this of an exception that the tool did not raise as a `ToolError`.
        if result.is_error and text == f"Error executing tool {name}":
            raise ToolUnreachable("it crashed in the server; if it means to say no, have it raise `ToolError`")
        if result.is_error and shows_a_crash(text, arguments):
            raise ToolUnreachable(text)
        return ToolOutput(text, bool(result.is_error))

    async def close(self) -> None:
        if self._holder:
            self._holder.cancel()
            await asyncio.wait([self._holder])
        self._errors.close()

    async def _client(self) -> Any:
        if self._holder is None or self._holder.done() or self._ready is None:
            self._ready = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._ready))
        try:
            return await asyncio.wait_for(asyncio.shield(self._ready), self._start_timeout)
        except TimeoutError:
            raise ToolUnreachable(f"the server did not answer within {self._start_timeout:g} s of its start") from None

    async def _hold(self, ready: asyncio.Future[Any]) -> None:
        """Keeps the connection open, since the SDK's must be opened and closed by one task."""
        # It logs a traceback for what it also raises.
        logging.getLogger("mcp").setLevel(logging.CRITICAL)
        try:
            from mcp import Client

            async with AsyncExitStack() as stack:
                ready.set_result(await stack.enter_async_context(Client(await self._transport(stack))))
                await asyncio.Event().wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(ToolUnreachable(self._cause(error)))

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.command:
            from mcp.client.stdio import StdioServerParameters, stdio_client

            shell, *words = watched(command_line(server.command))
            environment = plain_environment(()) | {name: required(name) for name in server.env}
            parameters = StdioServerParameters(command=shell, args=words, env=environment, cwd=self._root)
            return stdio_client(parameters, self._errors)
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        headers = {"Authorization": f"Bearer {required(server.api_key_env)}"} if server.api_key_env else None
        url, timeout = server.url or "", httpx2.Timeout(_HTTP_TIMEOUT, read=_STREAM_TIMEOUT)
        http = httpx2.AsyncClient(
            headers=headers, timeout=timeout, trust_env=False, proxy=proxy_for(url), verify=tls_for(url) or True
        )
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        size = os.fstat(self._errors.fileno()).st_size
        said = os.pread(self._errors.fileno(), 400, max(size - 400, 0)).decode(errors="replace").strip().splitlines()
        return ": ".join([str(error) or type(error).__name__, *said[-1:]])
