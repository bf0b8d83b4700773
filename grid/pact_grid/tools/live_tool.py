"""The seam to a live tool: an MCP server, an HTTP endpoint, a program or a Python function."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pact.ir.tool import Function, Tool
from pact.secrets import secret_in


class ToolOutput(NamedTuple):
    text: str
    failed: bool = False
    """The tool itself said no. The model is told, and the trial goes on."""


class ToolUnreachable(Exception):
    """The tool's system failed, which is no fault of the model's. Its text is the cause."""


class LiveTool(Protocol):
    async def open(self) -> None:
        """Does what must not count as the time of a call."""

    async def functions(self) -> dict[str, Function]: ...

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput: ...

    async def close(self) -> None: ...


def live_tool_for(name: str, tool: Tool, root: Path, start_timeout: float | None) -> LiveTool:
    if tool.mcp:
        from pact_grid.tools.mcp import McpServer

        return McpServer(tool.mcp, root, start_timeout)
    if tool.http:
        from pact_grid.tools.http import HttpTool

        return HttpTool(name, tool, tool.http)
    if tool.command:
        from pact_grid.tools.command import CommandTool

        return CommandTool(name, tool, tool.command, root)
    from pact_grid.tools.python import PythonTool

    return PythonTool(name, tool, root)


def required(variable: str) -> str:
    if not (value := secret_in(variable)):
        raise ToolUnreachable(f"the environment variable {variable} is not set")
    return value
