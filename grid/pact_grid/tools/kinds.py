"""Picks the class for each kind of live tool."""

from pathlib import Path

from pact.ir.tool import Tool
from pact_grid.tools.command import CommandTool
from pact_grid.tools.live_tool import LiveTool
from pact_grid.tools.mcp import McpServer
from pact_grid.tools.python import PythonTool


def live_tool_for(name: str, tool: Tool, root: Path, start_timeout: float | None) -> LiveTool:
    if tool.mcp:
        return McpServer(tool.mcp, root, start_timeout)
    if tool.http:
        from pact_grid.tools.http import HttpTool

        return HttpTool(name, tool, tool.http)
    if tool.command:
        return CommandTool(name, tool, tool.command, root)
    return PythonTool(name, tool, root)
