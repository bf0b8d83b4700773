"""Anthropic's messages API, translated to chat completions and back by LiteLLM, so that any model can answer it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from functools import cache
from typing import Any

import orjson

from pact.harness.events import Message, ToolCall, TrialError
from pact.harness.replies import arguments_in, ids_in, respelled, with_own_ids
from pact_adapters.framework import IMPORTS
from pact_adapters.reference import reply_in
from pact_grid.tap.provider import quiet_litellm
from pact_grid.tap.upstream import wire_call

Complete = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]
_UNPARSED = "unparsed_arguments"


async def answer(request: dict[str, Any], complete: Complete) -> bytes:
    """The response's body: server-sent events if the request asks for a stream."""
    if not _translator.cache_info().currsize:
        await asyncio.get_running_loop().run_in_executor(IMPORTS, _translator)
    translator = _translator()
    try:
        chat, names = _chat_request(request, translator)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise TrialError("adapter", "it sent something that is no request of the messages API") from None
    message = _message(await complete(chat), names, chat["messages"], translator) | {"model": request.get("model", "")}
    if not request.get("stream"):
        return orjson.dumps(message)
    return b"".join(b"event: %b\ndata: %b\n\n" % (e["type"].encode(), orjson.dumps(e)) for e in _events(message))


@cache
def _translator() -> Any:
    quiet_litellm()
    from litellm.llms.anthropic.messages.adapters.transformation import LiteLLMAnthropicMessagesAdapter

    return LiteLLMAnthropicMessagesAdapter()


def _chat_request(request: dict[str, Any], translator: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The request as a chat completion's, and the full name of each tool whose name had to be shortened."""
    given = {name: value for name, value in request.items() if value is not None}
    # LiteLLM picks a dialect by the model's name, and the client's is not that of the model that will answer.
    chat, names = translator.translate_anthropic_to_openai(given | {"model": "pact"})
    del chat["model"]
    for message in chat["messages"]:
        # Chat templates take one string, and each server joins a list in a way of its own.
        if isinstance(parts := message.get("content"), list) and all(part["type"] == "text" for part in parts):
            message["content"] = "\n\n".join(part["text"] for part in parts)
        if not message.get("thinking_blocks"):
            message.pop("thinking_blocks", None)
        for call in message.get("tool_calls", ()):
            # LiteLLM escapes all but ASCII, which is not what the model wrote.
            call["function"]["arguments"] = respelled(json.loads(call["function"]["arguments"]))
    return chat, names


def _message(
    response: dict[str, Any], names: dict[str, str], earlier: list[Message], translator: Any
) -> dict[str, Any]:
    from litellm import ModelResponse

    reply = reply_in(response)
    calls = [_call(call) for call in with_own_ids(reply.tool_calls, ids_in(earlier))]
    said = {"content": reply.text or None, "reasoning_content": reply.reasoning or None, "tool_calls": calls or None}
    finish = "tool_calls" if calls and reply.finish == "stop" else reply.finish
    usage = {name: (response.get("usage") or {}).get(name) or 0 for name in ("prompt_tokens", "completion_tokens")}
    completion = ModelResponse(choices=[{"message": said, "finish_reason": finish}], usage=usage)
    return dict(translator.translate_openai_response_to_anthropic(completion, names))


def _call(call: ToolCall) -> dict[str, Any]:
    # LiteLLM would repair malformed arguments, or raise. They are the model's mistake, and the client must see it.
    arguments = arguments_in(call.arguments)
    text = json.dumps({_UNPARSED: call.arguments} if arguments is None else arguments)
    return wire_call(call.id, call.name, text)


def _events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each block as one delta: the tap has timed the real stream, and may have rewritten it."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if (kind := block["type"]) == "tool_use":
            text = block["input"].get(_UNPARSED) or json.dumps(block["input"])
            start, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": text}
        else:
            start, delta = block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}
