"""Anthropic's Messages API."""

import json
import secrets
from collections.abc import Iterator

from pact.harness.events import Message, ToolCall
from pact.harness.replies import arguments_in, respelled
from pact_grid.tap.protocols.wire_protocol import (
    Json,
    StreamReader,
    Untranslatable,
    WireProtocol,
    assistant_message,
    completion_of,
    joined,
    named_events,
    reply_to,
    tokens_of,
)

_UNPARSED = "unparsed_arguments"
_TRANSLATED = ("messages", "system", "tools", "tool_choice", "stop_sequences", "thinking", "output_config")
_ONLY_ITS_OWN = ("output_format", "metadata", "service_tier", "cache_control", "context_management", "inference_geo")
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_FINISHES = {theirs: ours for ours, theirs in _STOP_REASONS.items()} | {"model_context_window_exceeded": "length"}
_INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Messages(WireProtocol):
    """`/messages`. A field that it does not know is kept, for a client that lays a chat request's fields over it."""

    def _request(self, body: Json) -> Json:
        body = {name: value for name, value in body.items() if value is not None}
        if body.get("mcp_servers") or any(tool.get("type") not in (None, "custom") for tool in body.get("tools", ())):
            raise Untranslatable("it uses a tool that only its provider has")
        request = {name: value for name, value in body.items() if name not in (*_TRANSLATED, *_ONLY_ITS_OWN)}
        system = [{"role": "system", "content": _content(body["system"])}] if body.get("system") else []
        request["messages"] = system + [each for message in body["messages"] for each in _messages(message)]
        if body.get("tools"):
            request["tools"] = [{"type": "function", "function": _function(tool)} for tool in body["tools"]]
        if choice := body.get("tool_choice"):
            named = {"type": "function", "function": {"name": choice.get("name")}}
            request["tool_choice"] = {"any": "required", "tool": named}.get(choice["type"], choice["type"])
            if choice.get("disable_parallel_tool_use"):
                request["parallel_tool_calls"] = False
        if body.get("stop_sequences"):
            request["stop"] = body["stop_sequences"]
        output = body.get("output_config", {})
        if form := output.get("format") or body.get("output_format"):
            schema = {"name": "answer", "schema": form["schema"]}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if (thinking := body.get("thinking")) and thinking["type"] != "disabled":
            request.setdefault("reasoning_effort", output.get("effort") or _effort(thinking.get("budget_tokens", 2048)))
        return request

    def completion(self, response: Json) -> Json:
        usage = response.get("usage") or {}
        tokens = sum(usage.get(name) or 0 for name in _INPUT_TOKENS), usage.get("output_tokens") or 0
        finish = _FINISHES.get(response["stop_reason"], "stop")
        return completion_of(response, _assistant(response["content"]), finish, tokens)

    def response(self, completion: Json, request: Json, body: Json) -> Json:
        reply, calls = reply_to(request, completion)
        content: list[Json] = []
        if reply.reasoning:
            content.append({"type": "thinking", "thinking": reply.reasoning, "signature": ""})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        finish = "tool_calls" if calls and reply.finish == "stop" else reply.finish
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": body.get("model", ""),
            "content": content + list(map(_tool_use, calls)),
            "stop_reason": _STOP_REASONS.get(finish, "end_turn"),
            "stop_sequence": None,
            "usage": dict(zip(("input_tokens", "output_tokens"), tokens_of(completion), strict=True)),
        }

    def stream(self, response: Json) -> bytes:
        return named_events(_events(response))

    def stream_reader(self) -> StreamReader:
        message: Json = {}
        blocks: dict[int, Json] = {}

        def read(event: Json | None) -> Json | None:
            match event := event or {}:
                case {"type": "message_start", "message": begun}:
                    message.update(begun)
                case {"type": "content_block_start", "index": index, "content_block": block}:
                    blocks[index] = block
                case {"type": "content_block_delta", "index": index, "delta": delta}:
                    for name in delta.keys() & {"text", "thinking", "partial_json"}:
                        blocks[index][name] = blocks[index].get(name, "") + delta[name]
                case {"type": "message_delta"}:
                    counted = {name: value for name, value in (event.get("usage") or {}).items() if value}
                    message.update(event["delta"], usage=(message.get("usage") or {}) | counted)
                case {"type": "message_stop"}:
                    for block in blocks.values():
                        if written := block.pop("partial_json", None):
                            block["input"] = _input(written)
                    return message | {"content": list(blocks.values())}
            return None

        return read


def _effort(budget: int) -> str:
    return "high" if budget >= 4096 else "medium" if budget >= 2048 else "low"


def _function(tool: Json) -> Json:
    names = {"name": "name", "description": "description", "input_schema": "parameters", "strict": "strict"}
    return {ours: tool[theirs] for theirs, ours in names.items() if theirs in tool}


def _messages(message: Json) -> Iterator[Message]:
    """One message as chat messages: each tool's result is one of its own."""
    role, content = message["role"], message["content"]
    if isinstance(content, str):
        yield {"role": role, "content": content}
    elif role == "assistant":
        signed = [block for block in content if block["type"].endswith("thinking") and block.get("signature") != ""]
        yield _assistant(content) | ({"thinking_blocks": signed} if signed else {})
    else:
        for block in content:
            if block["type"] == "tool_result":
                result = _content(block.get("content") or "")
                yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        if said := [block for block in content if block["type"] != "tool_result"]:
            yield {"role": role, "content": _content(said)}


def _assistant(blocks: list[Json]) -> Message:
    text, thinking = ("".join(b[kind] for b in blocks if b["type"] == kind) for kind in ("text", "thinking"))
    calls = [ToolCall(b["name"], respelled(b["input"]), b["id"]) for b in blocks if b["type"] == "tool_use"]
    return assistant_message(text, calls, thinking)


def _content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else joined(list(map(_part, content)))


def _part(block: Json) -> Json:
    match block:
        case {"type": "text", "text": text} | {"type": "document", "source": {"type": "text", "data": text}}:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
        case {"type": "document", "source": {"type": "base64", "media_type": kind, "data": data}}:
            file = {"filename": block.get("title") or "document.pdf", "file_data": f"data:{kind};base64,{data}"}
            return {"type": "file", "file": file}
    raise Untranslatable(f"it has a block of the type `{block['type']:.40}` that only its provider can read")


def _input(written: str) -> Json:
    """Malformed arguments are the model's mistake, and the client must see it."""
    arguments = arguments_in(written)
    return {_UNPARSED: written} if arguments is None else arguments


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call.arguments)}


def _events(message: Json) -> Iterator[Json]:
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
