"""OpenAI's Responses API."""

import secrets
import time
from collections.abc import Iterator
from typing import NamedTuple

from pact.harness.events import Message, ToolCall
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

PREVIOUS = "previous_response_id"
"""It stays in a chat request only where that response is not known."""
_REMEMBERED = 10_000
_OURS = "pact"
"""Starts the random part of each id that no server knows."""
_KEPT = {name: name for name in ("model", "stream", "temperature", "top_p", "parallel_tool_calls", PREVIOUS)}
_KEPT["max_output_tokens"] = "max_tokens"
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class _Stored(NamedTuple):
    """A response, as a later request may refer to it."""

    items: list[Json]
    """Its input and its output."""
    earlier: str | None
    """The response that those go on from, where that is not known."""


class Responses(WireProtocol):
    """`/responses`. It stands in for the server's store, for requests that name an earlier response or item."""

    def __init__(self) -> None:
        self._stored: dict[str, _Stored] = {}

    def _request(self, body: Json) -> Json:
        body = {name: value for name, value in body.items() if value is not None}
        if held := next((name for name in ("conversation", "prompt", "background") if body.get(name)), None):
            raise Untranslatable(f"its `{held}` lies with its provider")
        if any(tool["type"] != "function" for tool in body.get("tools", ())):
            raise Untranslatable("it uses a tool that only its provider has")
        items, earlier = self._whole(body)
        given = body | {PREVIOUS: earlier}
        request = {ours: given[theirs] for theirs, ours in _KEPT.items() if given.get(theirs) is not None}
        system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        request["messages"] = system + _messages(items)
        if body.get("tools"):
            request["tools"] = [_wrapped(tool) for tool in body["tools"]]
            if choice := body.get("tool_choice"):
                request["tool_choice"] = choice if isinstance(choice, str) else _wrapped(choice)
        else:
            request.pop("parallel_tool_calls", None)
        if (form := body.get("text", {}).get("format")) and form["type"] != "text":
            request["response_format"] = _wrapped(form) if form["type"] == "json_schema" else form
        if effort := body.get("reasoning", {}).get("effort"):
            request["reasoning_effort"] = effort
        return request

    def completion(self, response: Json) -> Json:
        if response.get("status", "completed") not in ("completed", "incomplete"):
            raise ValueError(response["status"])
        said = _messages([item for item in response["output"] if item["type"] in ("message", "function_call")])
        reason, usage = (response.get("incomplete_details") or {}).get("reason"), response.get("usage") or {}
        finish = "content_filter" if reason == "content_filter" else "length" if reason else "stop"
        tokens = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
        return completion_of(response, said[-1] if said else assistant_message("", ()), finish, tokens)

    def response(self, completion: Json, request: Json, body: Json) -> Json:
        reply, calls = reply_to(request, completion)
        text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        output = [_item("msg", "message", role="assistant", content=[text])] if reply.text or not calls else []
        output += [_item("fc", "function_call", call_id=c.id, name=c.name, arguments=c.arguments) for c in calls]
        cut, (given, written) = _INCOMPLETE.get(reply.finish), tokens_of(completion)
        echoed = {"model": "", "tools": [], "tool_choice": "auto", "parallel_tool_calls": True, PREVIOUS: None}
        return {name: body.get(name, default) for name, default in echoed.items()} | {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "incomplete" if cut else "completed",
            "error": None,
            "incomplete_details": cut and {"reason": cut},
            "output": output,
            "usage": {
                "input_tokens": given,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": given + written,
            },
        }

    def stream(self, response: Json) -> bytes:
        return named_events(event | {"sequence_number": number} for number, event in enumerate(_events(response)))

    def stream_reader(self) -> StreamReader:
        endings = ("response.completed", "response.incomplete")
        return lambda event: event["response"] if event and event.get("type") in endings else None

    def note(self, body: Json, response: Json) -> None:
        if body.get("store") is not False:
            items, earlier = self._whole(body)
            self._stored[response["id"]] = _Stored(items + response["output"], earlier)
            self._stored |= {item["id"]: _Stored([item], None) for item in response["output"] if "id" in item}
            while len(self._stored) > _REMEMBERED:
                del self._stored[next(iter(self._stored))]

    def for_upstream(self, body: Json) -> Json | None:
        goes_on = _is_ours(body.get(PREVIOUS))
        if not goes_on and not any(_is_ours(item.get("id")) for item in _input(body)):
            return None
        items, earlier = self._whole(body if goes_on else body | {PREVIOUS: None})
        plain = [{n: v for n, v in item.items() if n != "id"} if _is_ours(item.get("id")) else item for item in items]
        return body | {"input": plain} | ({PREVIOUS: earlier} if goes_on else {})

    def _whole(self, body: Json) -> _Stored:
        """A request's items, after those of the response that it goes on from."""
        before = self._stored.get(body.get(PREVIOUS) or "") or _Stored([], body.get(PREVIOUS))
        items = list(before.items)
        for item in _input(body):
            is_known = item.get("type") == "item_reference" and item["id"] in self._stored
            items += self._stored[item["id"]].items if is_known else [item]
        return _Stored(items, before.earlier)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{_OURS}{secrets.token_hex(12)}"


def _is_ours(name: object) -> bool:
    return f"_{_OURS}" in str(name)


def _item(prefix: str, kind: str, **fields: object) -> Json:
    return {"id": _new_id(prefix), "type": kind, "status": "completed", **fields}


def _input(body: Json) -> list[Json]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _wrapped(flat: Json) -> Json:
    """`{type: T, …}` as Chat Completions nests it: `{type: T, T: {…}}`."""
    inner = {name: value for name, value in flat.items() if name != "type" and value is not None}
    return {"type": flat["type"], flat["type"]: inner}


def _messages(items: list[Json]) -> list[Message]:
    messages: list[Message] = []
    for item in items:
        kind, last = item.get("type") or "message", messages[-1] if messages else {}
        if kind == "function_call":
            if last.get("role") != "assistant":
                messages.append(last := assistant_message("", ()))
            made = assistant_message("", [ToolCall(item["name"], item["arguments"], item["call_id"])])
            last["tool_calls"] = last.get("tool_calls", []) + made["tool_calls"]
        elif kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])})
        elif kind == "message" and item["role"] == last.get("role") == "assistant":
            last["content"] = (last["content"] or "") + str(_content(item["content"]))
        elif kind == "message":
            role = "system" if item["role"] == "developer" else item["role"]
            messages.append({"role": role, "content": _content(item["content"])})
        elif kind != "reasoning":
            raise Untranslatable(f"it has an item of the type `{kind:.40}` that only its provider can read")
    return messages


def _content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else joined(list(map(_part, content)))


def _part(part: Json) -> Json:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "input_file", "file_data": str(data)}:
            return {"type": "file", "file": {"filename": part.get("filename") or "file", "file_data": data}}
    raise Untranslatable(f"it has a part of the type `{part['type']:.40}` that only its provider can read")


def _events(response: Json) -> Iterator[Json]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        empty["status"] = "in_progress"
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if "content" in item:
            (part,), at = item["content"], at | {"content_index": 0}
            yield at | {"type": "response.content_part.added", "part": part | {"text": ""}}
            yield at | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []}
            yield at | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
            yield at | {"type": "response.content_part.done", "part": part}
        else:
            called = {name: item[name] for name in ("name", "arguments")}
            yield at | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
            yield at | {"type": "response.function_call_arguments.done"} | called
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}
