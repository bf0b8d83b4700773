"""A tool session: what one trial has to itself, from its first step until it has been graded."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from pact.evals.check import Check
from pact.evals.python_check import Python
from pact.harness.events import TrialError
from pact.references import BadReference, shared_modules
from pact.workspace_modules import WorkspaceModules
from pact_grid.protocol.plan import BoundTool
from pact_grid.tools.environment import LiveEnvironment
from pact_grid.tools.kinds import live_tool_for
from pact_grid.tools.live_tool import LiveTool
from pact_grid.tools.python import PythonTool
from pact_grid.tools.state import TrialState

_TRIALS_WITH_SERVERS = 32
_STARTS_AT_ONCE = 4


class ServerSlots:
    """Bounds the servers that one worker's sessions run, and those that they start at once."""

    def __init__(self) -> None:
        self.trials = asyncio.Semaphore(_TRIALS_WITH_SERVERS)
        self.starts = asyncio.Semaphore(_STARTS_AT_ONCE)


class ToolSession:
    """One trial's copy of the workspace's modules, its MCP servers and its environment, each made when first used."""

    def __init__(self, state: TrialState, slots: ServerSlots) -> None:
        self.state = state
        self._slots = slots
        self._modules: dict[Path, WorkspaceModules] = {}
        self._tools: dict[str, LiveTool] = {}
        self._opening = asyncio.Lock()
        self._has_slot = False
        self._environment: LiveEnvironment | None = None
        self._stack = AsyncExitStack()

    async def tool_for(self, key: str, bound: BoundTool, root: Path) -> LiveTool:
        """This trial's own copy of a tool, opened. `key` is the same for all the functions of one server."""
        async with self._opening:
            if key not in self._tools:
                self._tools[key] = await self._open(bound, root)
        return self._tools[key]

    def environment(self, root: Path, state: Any, secrets: Collection[str]) -> LiveEnvironment:
        """This trial's environment, made of the case's `state`."""
        assert self.state.environment
        if self._environment is None:
            self._environment = LiveEnvironment(root, self.state.environment.tool.ref or "", state, secrets)
            self._stack.push_async_callback(self._environment.close)
        return self._environment

    def drop_environment(self) -> None:
        """Lets the next use find it as the case has it."""
        self._environment = None

    def bind(self, checks: Sequence[Check], root: Path) -> Sequence[Check]:
        """The checks, each of which sees what this trial's tools did."""
        try:
            return [
                check.within(self._modules_of(root), root)
                if isinstance(check, Python) and check.ref in self.state.checks
                else check
                for check in checks
            ]
        except BadReference as error:
            raise TrialError("check", str(error)[:400]) from None

    async def close(self) -> None:
        """Ends its servers, and lets go of its modules."""
        await self._stack.aclose()

    async def _open(self, bound: BoundTool, root: Path) -> LiveTool:
        if bound.tool.ref:
            return PythonTool(bound.entry, bound.tool, root, self._modules_of(root))
        # One slot for all of a trial's servers, so that no two trials wait for each other.
        if not self._has_slot:
            await self._stack.enter_async_context(self._slots.trials)
            self._has_slot = True
        tool = live_tool_for(bound.entry, bound.tool, root, bound.start_timeout)
        self._stack.push_async_callback(tool.close)
        async with self._slots.starts:
            await tool.open()
        return tool

    def _modules_of(self, root: Path) -> WorkspaceModules:
        if root not in self._modules:
            self._modules[root] = shared_modules(root).copy()
            self._stack.callback(self._modules[root].close)
        return self._modules[root]
