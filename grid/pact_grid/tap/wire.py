"""What a framework put on the wire: the spellings that mean the same, and the diff against `reference`.

Adapters of one case share a model call if their requests are the same JSON after these normalisations:

- Nulls, `stream_options`, and defaults (`n: 1`, `tool_choice: auto`, `parallel_tool_calls: true`, `strict: false`, an
  empty `tools` or `stop`) are left out. So is `stream`, unless the strategy sets it.
- `max_completion_tokens` becomes `max_tokens`, a lone `stop` a list, and one text part a string.
- A response schema's name is `answer`, and earlier tool calls' arguments get one spelling.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, Literal

import orjson

from pact.harness.events import Reply
from pact.harness.replies import arguments_in, encoded_once, respelled, wire_call
from pact_grid.protocol.wire_change import WireChange

_DEFAULTS: dict[str, Any] = {"stream": False, "n": 1, "tool_choice": "auto", "parallel_tool_calls": True}
_DEFAULTS |= {"tools": [], "stop": [], "response_format": {"type": "text"}}
_DECIMALS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_FINISHES = ("length", "content_filter")
_SHOWN = 300


def normalised(request: dict[str, Any], streams: bool) -> dict[str, Any]:
    """The same request, spelled as `reference` spells it. `streams` is whether the strategy asks for a stream."""
    plain = {name: value for name, value in request.items() if value is not None and _DEFAULTS.get(name) != value}
    plain.pop("stream_options", None)
    if not streams:
        plain.pop("stream", None)
    if "max_completion_tokens" in plain:
        plain["max_tokens"] = plain.pop("max_completion_tokens")
    if isinstance(plain.get("stop"), str):
        plain["stop"] = [plain["stop"]]
    plain |= {name: float(plain[name]) for name in _DECIMALS if isinstance(plain.get(name), int)}
    plain["messages"] = [_message(message) for message in plain["messages"]]
    if "tools" in plain:
        plain["tools"] = [
            tool | {"function": {"name": "", "description": ""} | _lax(tool.get("function", {}))}
            for tool in plain["tools"]
        ]
    if schema := plain.get("response_format", {}).get("json_schema"):
        plain["response_format"] = {"type": "json_schema", "json_schema": _lax(schema) | {"name": "answer"}}
    return plain


def _message(message: dict[str, Any]) -> dict[str, Any]:
    plain = {name: value for name, value in message.items() if value not in (None, [])}
    content = plain.get("content", "")
    if isinstance(content, list) and len(content) == 1 and content[0].keys() == {"type", "text"}:
        content = content[0]["text"]
    elif isinstance(content, list):
        content = list(map(_part, content))
    if calls := plain.get("tool_calls"):
        plain["tool_calls"] = [_call(call) for call in calls]
    return plain | {"content": content}


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if isinstance(image := part.get("image_url"), dict) and image.get("detail") == "auto":
        return part | {"image_url": {name: value for name, value in image.items() if name != "detail"}}
    return part


def _call(call: dict[str, Any]) -> dict[str, Any]:
    """An earlier call with its arguments respelled: servers parse them, so space and escapes mean nothing."""
    function = call.get("function", {})
    text = function.get("arguments")
    if not isinstance(text, str) or not text.strip() or (arguments := arguments_in(text)) is None:
        return call
    return call | {"function": function | {"arguments": respelled(arguments)}}


def _lax(described: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in described.items() if value is not None and (name != "strict" or value)}


def standard_completion(response: dict[str, Any], reply: Reply) -> dict[str, Any]:
    """`reply` as a completion with every field that OpenAI's has. Servers leave some out, and frameworks insist."""
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.tool_calls:
        message["tool_calls"] = [wire_call(c.id, c.name, encoded_once(c.arguments)) for c in reply.tool_calls]
    finish = reply.finish if reply.finish in _FINISHES else "tool_calls" if reply.tool_calls else "stop"
    usage = response["usage"] if isinstance(response.get("usage"), dict) else {}
    tokens = {name: usage.get(name) or 0 for name in ("prompt_tokens", "completion_tokens")}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"choices": [choice], "usage": tokens | {"total_tokens": sum(tokens.values())}}


def wire_diff(reference: dict[str, Any], raw: dict[str, Any], plain: dict[str, Any]) -> list[WireChange]:
    """One change for each path that differs. `raw` is what the framework sent, and `plain` that, `normalised`."""
    reference = orjson.loads(orjson.dumps(reference))
    changes: dict[tuple[str, str], WireChange] = {}
    for harmless, sent in ((False, plain), (True, raw)):
        for kind, path, before, after in _differences(reference, sent, ""):
            if harmless and any(_overlap(path, seen["path"]) for seen in changes.values() if not seen["harmless"]):
                continue
            change = WireChange(change=kind, path=path, reference=_shown(before), sent=_shown(after), harmless=harmless)
            changes.setdefault((kind, path), change)
    return list(changes.values())


_ABSENT = object()
_Difference = tuple[Literal["added", "dropped", "changed"], str, Any, Any]


def _differences(before: Any, after: Any, path: str) -> Iterator[_Difference]:
    if before == after:
        return
    if before is _ABSENT or after is _ABSENT:
        yield "added" if before is _ABSENT else "dropped", path, before, after
    elif isinstance(before, dict) and isinstance(after, dict):
        for name in dict.fromkeys((*before, *after)):
            yield from _differences(before.get(name, _ABSENT), after.get(name, _ABSENT), f"{path}.{name}".lstrip("."))
    elif isinstance(before, list) and isinstance(after, list | tuple):
        ours, theirs = list(map(_kind, before)), list(map(_kind, after))
        if path == "tools" and ours != theirs and sorted(ours) == sorted(theirs):
            yield "changed", "order of tools", ours, theirs
            after = sorted(after, key=lambda tool: ours.index(_kind(tool)))
        for pair in _aligned(before, list(after)):
            yield from _differences(*pair, f"{path}[]")
    else:
        yield "changed", path, before, after


def _aligned(before: list[Any], after: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Pairs messages by role and tools by name, so that a dropped one is no change to all that follow."""
    if len(before) == len(after):
        yield from zip(before, after, strict=True)
        return
    matcher = SequenceMatcher(None, list(map(_kind, before)), list(map(_kind, after)), autojunk=False)
    for operation, start, end, other_start, other_end in matcher.get_opcodes():
        if operation == "equal":
            yield from zip(before[start:end], after[other_start:other_end], strict=True)
        else:
            yield from ((item, _ABSENT) for item in before[start:end])
            yield from ((_ABSENT, item) for item in after[other_start:other_end])


def _kind(item: Any) -> str:
    match item:
        case {"role": kind} | {"function": {"name": kind}}:
            return str(kind)
    return str(item)


def _overlap(path: str, other: str) -> bool:
    return re.match(re.escape(other) + r"($|[.\[])", path) is not None


def _shown(value: Any) -> str | None:
    return None if value is _ABSENT else orjson.dumps(value).decode()[:_SHOWN]
