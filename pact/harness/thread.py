"""One agent's conversation with its model."""

from collections.abc import Iterable, Sequence
from typing import Any

from pact.harness.events import Message, ToolCall, ToolUse
from pact.harness.replies import respelled, wire_call


def result_text(text: str, failed: bool) -> str:
    return f"Error: {text}" if failed else text


class Thread:
    """The messages so far, and the tool calls that still lack a result."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.messages = list(messages)
        self.ids: set[str] = set()
        self.open: list[tuple[str, int]] = []
        """The last reply's calls that have no result in `messages`: each id, and its place in the trial's uses."""

    def say(self, text: str) -> None:
        """Adds a user's message, or joins it to the last: many chat templates insist that the roles alternate."""
        if not text.strip():
            return
        if not self.messages or self.messages[-1]["role"] != "user":
            self.messages.append({"role": "user", "content": text})
            return
        before = self.messages[-1]["content"]
        joined = f"{before}\n\n{text}" if isinstance(before, str) else [*before, {"type": "text", "text": text}]
        self.messages[-1] = {"role": "user", "content": joined}

    def replied(self, text: str, calls: Sequence[ToolCall], uses: Sequence[ToolUse], first: int) -> None:
        message: Message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [_as_sent(call, use) for call, use in zip(calls, uses, strict=True)]
        self.messages.append(message)
        self.open = [(call.id, number) for number, call in enumerate(calls, first)]

    def close(self, uses: Sequence[ToolUse]) -> None:
        """Puts a result after each open call: servers refuse a conversation that lacks one."""
        for call, number in self.open:
            use = uses[number]
            text = "not run" if use.result is None else result_text(use.result, use.failed)
            self.messages.append({"role": "tool", "tool_call_id": call, "content": text})
        self.open = []


def _as_sent(call: ToolCall, use: ToolUse) -> dict[str, Any]:
    """A call as later requests hold it. Servers refuse a request over earlier arguments that are not JSON."""
    return wire_call(call.id, call.name, respelled(use.arguments or {}))
