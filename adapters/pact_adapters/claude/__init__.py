"""The Claude Agent SDK. Each turn starts the SDK's command anew, which calls the tap by Anthropic's messages API."""

from collections.abc import Mapping
from typing import Any

from pact.harness.adapter import ModelPort, Support, ToolRunner, installed
from pact.harness.events import Reply, Turn
from pact.ir.settings import Settings
from pact_adapters.claude import cli
from pact_adapters.claude.sessions import ClaudeSessions
from pact_adapters.framework import ONE_TURN, OWN_LOOP

# The SDK has no option for these, or one that does something else: its structured output is a tool.
_IN_EXTRA_BODY: Mapping[str, Support] = dict.fromkeys(
    ("structured_output", *Settings.model_fields.keys() - {"stream", "extra_body"}), "emulated"
)
# The messages API has no block for audio or video. The command scales an image down to 2,000 pixels a side.
_MEDIA: Mapping[str, Support] = {"image": "degraded", "file": "native"}
# The command opens the system prompt with one sentence of its own, also where the agent has no instructions.
_INSTRUCTIONS: Mapping[str, Support] = {"instructions": "degraded"}


class _OnCli:
    """What both adapters share: their sessions of the SDK's command."""

    def __init__(self) -> None:
        self._sessions = ClaudeSessions()

    def version(self) -> str:
        version = installed("claude-agent-sdk", "claude-agent-sdk")
        cli.bundled()
        return version

    async def close(self) -> None:
        self._sessions.close()


class ClaudeSdk(_OnCli):
    """The adapter `claude-agent-sdk`. A turn is a session that is given the conversation, and ends at one reply."""

    lattice: Mapping[str, Support] = {**ONE_TURN, **_INSTRUCTIONS, **_IN_EXTRA_BODY, **_MEDIA}

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        return await self._sessions.last_reply(turn, port, _not_run, lambda _: True)


class ClaudeSdkAgent(_OnCli):
    """The adapter `claude-agent-sdk:native`: the SDK's own loop, with the tools on an MCP server in our process."""

    lattice: Mapping[str, Support] = {
        **OWN_LOOP,
        **_INSTRUCTIONS,
        **_IN_EXTRA_BODY,
        **_MEDIA,
        # It shows the model such a call again with arguments of its own making, and runs a list as an object.
        "malformed_arguments": "degraded",
    }

    async def run(self, turn: Turn, port: ModelPort, tools: ToolRunner) -> str:
        return (await self._sessions.last_reply(turn, port, tools, lambda reply: not reply.tool_calls)).text


async def _not_run(name: str, arguments: dict[str, Any] | None) -> str:
    """Stands in for a tool, which the SDK runs as soon as the model names it. The harness runs the real one."""
    return "not run"
