"""No framework: a turn goes to the tap as it is. Other adapters' requests are compared with this one's."""

from collections.abc import Iterable, Mapping
from typing import Any

from pact.harness.adapter import FEATURES, ModelPort, Support
from pact.harness.events import Reply, ToolCall, Turn
from pact.ir.functions import as_text


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def as_functions(tools: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Tools in OpenAI's own form, which frameworks do not rewrite."""
    return [{"type": "function", "function": tool} for tool in tools]


def body_fields(turn: Turn) -> dict[str, Any]:
    """A turn's settings and schema as fields of a request, less `stream`: frameworks have a method for that."""
    fields = {name: value for name, value in turn.settings.items() if name != "stream"}
    return fields | {"response_format": response_format(turn.output)} if turn.output else fields


def chat_request(turn: Turn) -> dict[str, Any]:
    request: dict[str, Any] = {"messages": turn.messages, **turn.settings}
    if turn.tools:
        request["tools"] = as_functions(turn.tools)
    if turn.output:
        request["response_format"] = response_format(turn.output)
    return request


def reply_in(response: dict[str, Any]) -> Reply:
    choice = response["choices"][0]
    message = choice["message"]
    return Reply(
        text=message.get("content") or "",
        finish=choice.get("finish_reason") or "stop",
        reasoning=message.get("reasoning_content") or message.get("reasoning") or "",
        tool_calls=tuple(
            ToolCall(call["function"]["name"], as_text(call["function"].get("arguments")), call.get("id") or "")
            for call in message.get("tool_calls") or ()
        ),
    )


class Reference:
    """The adapter `reference`, which sends each turn as a plain chat completion request."""

    lattice: Mapping[str, Support] = dict.fromkeys(FEATURES, "native")

    def version(self) -> str:
        return "1"

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        return reply_in(await port.complete(chat_request(turn)))
