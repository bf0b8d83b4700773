"""Runs one session of the SDK from a turn, in a home of its own, and reads the model's reply off its stream."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pact.harness.adapter import ModelPort, ToolRunner
from pact.harness.events import Message, Reply, ToolCall, TrialError, Turn
from pact.ir.media import Binary, parts_in
from pact_adapters.claude import cli
from pact_adapters.framework import IMPORTS, MODEL
from pact_adapters.reference import body_fields

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, McpServerConfig

_MOST_AT_ONCE = 8
_LONGEST_LINE = 2**28
_ANY_OBJECT = {"type": "object", "properties": {}}
# Its own defaults, and the ids of device and session, which would make every request differ.
_UNSET = dict.fromkeys(("max_tokens", "temperature", "thinking", "output_config", "metadata"))
# It would print an error whenever we end its command. A real failure reaches us as an exception.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())


class ClaudeSessions:
    """Runs sessions of the SDK, a few at a time, each in a temporary home."""

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(_MOST_AT_ONCE)
        self._folder: TemporaryDirectory[str] | None = None

    async def last_reply(
        self, turn: Turn, port: ModelPort, tools: ToolRunner, is_last: Callable[[Reply], bool]
    ) -> Reply:
        """Runs a session until `is_last`. The tap stops the SDK from asking again after an empty or cut-off reply."""
        sdk, launcher = await asyncio.shield(self._sdk), self._launcher
        async with self._room, port.served(is_last) as url:
            with TemporaryDirectory(dir=launcher.parent, ignore_cleanup_errors=True) as home:
                async with sdk.ClaudeSDKClient(_options(turn, tools, url, launcher, Path(home))) as client:
                    await _replay(client, turn.messages)
                    reply = await _read(client, is_last)
                    cli.end(Path(home))
        return reply

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    @cached_property
    def _sdk(self) -> asyncio.Future[ModuleType]:
        return asyncio.get_running_loop().run_in_executor(IMPORTS, import_module, "claude_agent_sdk")

    @cached_property
    def _launcher(self) -> Path:
        self._folder = TemporaryDirectory(prefix="pact-claude-", ignore_cleanup_errors=True)
        return cli.write_launcher(Path(self._folder.name))


def _options(turn: Turn, tools: ToolRunner, url: str, launcher: Path, home: Path) -> "ClaudeAgentOptions":
    from claude_agent_sdk import ClaudeAgentOptions

    # As an argument, it would be limited in length, and shown to every user of the machine.
    system = home / "system.txt"
    system.write_bytes("\n\n".join(m["content"] for m in turn.messages if m["role"] == "system").encode())
    return ClaudeAgentOptions(
        cli_path=launcher,
        cwd=home,
        env=cli.environment(home, url, _UNSET | body_fields(turn)),
        setting_sources=[],
        # Otherwise `@/path` in a case would read that file, and `/name` would be a command.
        verbatim_prompts=True,
        model=MODEL,
        system_prompt={"type": "file", "path": str(system)},
        thinking={"type": "disabled"},
        tools=[],
        mcp_servers={"pact": _server(turn, tools)} if turn.tools else {},
        strict_mcp_config=True,
        allowed_tools=["mcp__pact"],
        permission_mode="dontAsk",
        include_partial_messages=True,
        extra_args={"no-session-persistence": None},
        max_buffer_size=_LONGEST_LINE,
        stderr=lambda _: None,
    )


def _server(turn: Turn, tools: ToolRunner) -> "McpServerConfig":
    from claude_agent_sdk import SdkMcpTool, ToolAnnotations, create_sdk_mcp_server

    async def call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"content": [{"type": "text", "text": await tools(name, arguments)}]}

    whole = ToolAnnotations(maxResultSizeChars=_LONGEST_LINE)
    offered = [
        # Without these two keys, it would take a schema for a map of names to types.
        SdkMcpTool(t["name"], t["description"], _ANY_OBJECT | t["parameters"], partial(call, t["name"]), whole)
        for t in turn.tools
    ]
    return create_sdk_mcp_server("pact", tools=offered)


async def _replay(client: "ClaudeSDKClient", messages: Iterable[Message]) -> None:
    """Gives a session the conversation so far. Only the last message calls the model."""

    async def frame(role: str, blocks: list[dict[str, Any]], asks: bool) -> AsyncIterator[dict[str, Any]]:
        yield {"type": role, "message": {"role": role, "content": blocks}, "shouldQuery": asks}

    *earlier, last = _in_blocks(messages)
    for role, blocks in earlier:
        await client.query(frame(role, blocks, False))
        # A user's message is queued, and an assistant's would overtake it.
        if role == "user":
            async for _ in client.receive_response():
                pass
    await client.query(frame(*last, True))


def _in_blocks(messages: Iterable[Message]) -> list[tuple[str, list[dict[str, Any]]]]:
    """Anthropic's form, in which the results of one reply's calls are one message of the user."""
    said: list[tuple[str, list[dict[str, Any]]]] = []
    for message in messages:
        role, content = message["role"], message["content"]
        if role == "tool":
            if said[-1][0] != "user":
                said.append(("user", []))
            said[-1][1].append({"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content})
        elif role != "system":
            calls = [
                {"type": "tool_use", "id": c["id"], "name": c["function"]["name"]}
                | {"input": json.loads(c["function"]["arguments"])}
                for c in message.get("tool_calls", ())
            ]
            said.append((role, [*map(_block, parts_in(content)), *calls] if content or not calls else calls))
    # Only a user's message makes it ask, and an authored loop may end on the model's.
    return said if said[-1][0] == "user" else [*said, ("user", [{"type": "text", "text": ""}])]


def _block(part: str | Binary) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.content_type, "data": part.encoded}
    return {"type": "image" if part.kind == "image" else "document", "source": source}


async def _read(client: "ClaudeSDKClient", is_last: Callable[[Reply], bool]) -> Reply:
    """Reads a reply from stream events: the SDK's whole messages omit an empty one, and give its errors as text."""
    from claude_agent_sdk import ResultMessage, StreamEvent

    text, ending = "", "its command ended"
    calls: list[ToolCall] = []
    async for message in client.receive_response():
        if isinstance(message, ResultMessage):
            ending = message.result or message.subtype
        match message.event if isinstance(message, StreamEvent) else None:
            case {"type": "message_start"}:
                text, calls = "", []
            case {"content_block": {"type": "tool_use", "name": name, "id": call_id}}:
                calls.append(ToolCall(name, "", call_id))
            case {"delta": {"text": piece}}:
                text += piece
            case {"delta": {"partial_json": piece}}:
                calls[-1] = calls[-1]._replace(arguments=calls[-1].arguments + piece)
            case {"type": "message_stop"} if is_last(reply := Reply(text, tool_calls=tuple(calls))):
                return reply
    raise TrialError("adapter", f"the Claude Agent SDK gave no answer: {ending[:300]}")
