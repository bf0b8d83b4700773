"""Vercel's AI SDK, in one Node process for each adapter of a worker. `bridge.mjs` is the other side."""

from collections.abc import Mapping
from typing import Any

from pact.harness.adapter import ModelPort, Support, ToolRunner
from pact.harness.events import Reply, ToolCall, Turn
from pact_adapters.framework import ONE_TURN, OWN_LOOP
from pact_adapters.vercel import packages
from pact_adapters.vercel.node import NodeProcess

_REVISION = 1
# Its provider refuses video, and pastes a file of text into the prompt.
_MEDIA: Mapping[str, Support] = {"image": "native", "audio": "native", "file": "degraded"}


class _OnNode:
    """What both adapters share: the Node process, and how a turn is handed to it."""

    def __init__(self) -> None:
        self._node = NodeProcess()

    def version(self) -> str:
        return f"{_REVISION}, {packages.versions()}"

    async def close(self) -> None:
        await self._node.close()

    async def _ask(self, job: str, turn: Turn, port: ModelPort, tools: ToolRunner | None = None) -> Any:
        given = {"messages": turn.messages, "settings": turn.settings, "tools": turn.tools, "output": turn.output}
        async with port.relayed() as relay:
            return await self._node.ask({"job": job, "turn": given}, relay, tools)


class VercelAi(_OnNode):
    """The adapter `vercel-ai`. A turn is the language model's `doGenerate`, or its `doStream`."""

    lattice: Mapping[str, Support] = {**ONE_TURN, **_MEDIA}

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        text, calls = await self._ask("turn", turn, port)
        return Reply(text, tool_calls=tuple(ToolCall(*call) for call in calls))


class VercelAiAgent(_OnNode):
    """The adapter `vercel-ai:native`, in which `ToolLoopAgent` runs the loop."""

    lattice: Mapping[str, Support] = {**OWN_LOOP, **_MEDIA, "malformed_arguments": "native"}

    async def run(self, turn: Turn, port: ModelPort, tools: ToolRunner) -> str:
        return str(await self._ask("agent", turn, port, tools))
