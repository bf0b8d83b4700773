"""Ways to spell a chat completion request for a server that refuses it as it is. Each keeps what the request means.

Each gives an equal request where it has nothing to change, and never alters the one that it is given.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import Any

from pact.harness.opaque_parts import without_opaque_fields

ChatRequest = dict[str, Any]

RULING_SCHEMA = "pact_ruling"
"""The name of a judge's schema. Its prompt asks for the same form, so it alone may be left out."""

_PLAIN_REASONING = ("reasoning_content", "reasoning")
SYSTEM_ROLES = ("system", "developer")
_LONGEST_TOOL_NAME = 64


def with_max_completion_tokens(request: ChatRequest) -> ChatRequest:
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in request.items()}


def with_max_tokens(request: ChatRequest) -> ChatRequest:
    return {"max_tokens" if name == "max_completion_tokens" else name: value for name, value in request.items()}


def without_temperature(request: ChatRequest) -> ChatRequest:
    return {name: value for name, value in request.items() if name != "temperature"}


def without_stream_options(request: ChatRequest) -> ChatRequest:
    return {name: value for name, value in request.items() if name != "stream_options"}


def has_ruling_schema(request: ChatRequest) -> bool:
    return ((request.get("response_format") or {}).get("json_schema") or {}).get("name") == RULING_SCHEMA


def without_ruling_schema(request: ChatRequest) -> ChatRequest:
    return {
        name: value for name, value in request.items() if name != "response_format" or not has_ruling_schema(request)
    }


def without_system_role(request: ChatRequest) -> ChatRequest:
    """Makes each system message the user's, joined to its neighbours: such templates insist that roles alternate."""
    messages: list[dict[str, Any]] = []
    after_system = False
    for each in request["messages"]:
        is_system = each["role"] in SYSTEM_ROLES
        each = {"role": "user", "content": each.get("content") or ""} if is_system else each
        if (is_system or after_system) and messages and messages[-1]["role"] == each["role"] == "user":
            each = each | {"content": _joined(messages.pop()["content"], each["content"])}
        messages.append(each)
        after_system = is_system
    return _with_messages(request, messages)


def with_plain_tool_names(request: ChatRequest) -> ChatRequest:
    """Gives each tool a name of letters, digits, `_` and `-`. `restore_tool_names` undoes that in the reply."""
    return with_tool_names(request, plain_names(_tool_names(request)))


def with_tool_names(request: ChatRequest, names: Mapping[str, str]) -> ChatRequest:
    """Renames tools, wherever the request offers, demands or has called them."""

    def renamed(holder: dict[str, Any]) -> dict[str, Any]:
        name = holder.get("function", {}).get("name")
        return holder | {"function": holder["function"] | {"name": names[name]}} if name in names else holder

    messages = [
        each | {"name": names[each["name"]]} if each["role"] == "tool" and each.get("name") in names else each
        for each in _with_calls(request, renamed)
    ]
    changed: dict[str, Any] = {"tools": list(map(renamed, request["tools"]))} if request.get("tools") else {}
    if isinstance(request.get("tool_choice"), dict):
        changed["tool_choice"] = renamed(request["tool_choice"])
    return _with_messages(request, messages) | changed


def restore_tool_names(request: ChatRequest, response: dict[str, Any]) -> None:
    """Gives the calls in a response the names that their tools had in `request`, before those were made plain."""
    own = {plain: name for name, plain in plain_names(_tool_names(request)).items()}
    for choice in response["choices"]:
        for call in choice["message"].get("tool_calls") or ():
            call["function"]["name"] = own.get(call["function"]["name"], call["function"]["name"])


def with_short_call_ids(request: ChatRequest) -> ChatRequest:
    """Gives each earlier call an id of nine letters and digits."""

    def short(given: object) -> str:
        return str(given) if re.fullmatch("[A-Za-z0-9]{9}", str(given)) else _checksum(str(given))

    messages = [
        each | {"tool_call_id": short(each["tool_call_id"])} if "tool_call_id" in each else each
        for each in _with_calls(request, lambda call: call | {"id": short(call.get("id"))})
    ]
    return _with_messages(request, messages)


def with_blank_reasoning(request: ChatRequest) -> ChatRequest:
    """Where there are calls, gives each earlier reply that has no reasoning a space. Kimi refuses an empty text."""
    if not any(each.get("tool_calls") for each in request["messages"]):
        return request
    messages = [
        each | {"reasoning_content": each.get("reasoning_content") or " "} if each["role"] == "assistant" else each
        for each in request["messages"]
    ]
    return _with_messages(request, messages)


def without_reasoning_back(request: ChatRequest) -> ChatRequest:
    messages = [without_opaque_fields(each, lambda name: name not in _PLAIN_REASONING) for each in request["messages"]]
    return _with_messages(request, messages)


def without_signatures_back(request: ChatRequest) -> ChatRequest:
    messages = [without_opaque_fields(each, lambda name: name in _PLAIN_REASONING) for each in request["messages"]]
    return _with_messages(request, messages)


def _with_messages(request: ChatRequest, messages: list[dict[str, Any]]) -> ChatRequest:
    return request if messages == list(request["messages"]) else request | {"messages": messages}


def _with_calls(request: ChatRequest, changed: Callable[[dict[str, Any]], dict[str, Any]]) -> list[dict[str, Any]]:
    """The request's messages, with each of their calls changed."""
    return [
        each | {"tool_calls": list(map(changed, each["tool_calls"]))} if each.get("tool_calls") else each
        for each in request["messages"]
    ]


def _joined(first: Any, second: Any) -> Any:
    """The contents of two messages, each a text or a list of parts, as one."""
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    lists = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second))
    return [part for parts in lists for part in parts]


def _tool_names(request: ChatRequest) -> list[str]:
    calls = [call for each in request["messages"] for call in each.get("tool_calls") or ()]
    return [each.get("function", {}).get("name") or "" for each in (*(request.get("tools") or ()), *calls)]


def plain_names(names: Iterable[str]) -> dict[str, str]:
    """A plain name for each of these that is none. No two tools come to share one."""
    plain = {name: re.sub("^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name) for name in names}
    uses = Counter(plain.values())
    return {
        name: f"{new[: _LONGEST_TOOL_NAME - 10]}_{_checksum(name)}"
        if uses[new] > 1 or len(new) > _LONGEST_TOOL_NAME
        else new
        for name, new in plain.items()
        if new != name or len(name) > _LONGEST_TOOL_NAME
    }


def _checksum(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:9]
