"""A program in any language as a tool: one process for each call."""

from pathlib import Path
from shutil import which
from typing import Any

import orjson

from pact.harness.tool_results import command_failure, plain_environment
from pact.ir.tool import Function, Program, Tool
from pact_grid.isolation.processes import command_line, run_to_end
from pact_grid.tools.failures import shows_a_crash
from pact_grid.tools.live_tool import LiveTool, ToolOutput, ToolUnreachable


class CommandTool(LiveTool):
    """Runs a program with the call's arguments as JSON on its input."""

    def __init__(self, name: str, tool: Tool, program: Program, root: Path) -> None:
        self._functions = {name: Function(description=tool.description, parameters=tool.parameters)}
        self._program = program
        self._root = root

    async def open(self) -> None:
        first = command_line(self._program.run)[0]
        if not which(self._root / first if "/" in first else first):
            raise ToolUnreachable(f"there is no program `{first}` that may be run")

    async def functions(self) -> dict[str, Function]:
        return self._functions

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        environment = plain_environment(self._program.env)
        code, out, errors = await run_to_end(self._program.run, self._root, environment, orjson.dumps(arguments))
        if code < 0:
            raise ToolUnreachable(f"it was killed by signal {-code}")
        if not code:
            return ToolOutput(out)
        said = command_failure(code, out, errors)
        # From 126 on, a shell says that a program could not be run, or was killed.
        if 126 <= code < 160 or shows_a_crash(errors, arguments):
            raise ToolUnreachable(said)
        return ToolOutput(said, failed=True)
