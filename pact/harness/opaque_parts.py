"""The parts of a reply that only its model reads, such as signed reasoning, and that must go back with that turn."""

import json
import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

from pact.harness.events import OpaqueParts
from pact.harness.reasoning import answer_in
from pact.harness.replies import arguments_in
from pact.ir.functions import as_text

_OPAQUE_FIELD = re.compile("reasoning|thinking|thought|signature|encrypted|extra_content|provider_specific_fields")
"""Each provider has names of its own for them."""


def parts_of(reply: dict[str, Any]) -> OpaqueParts | None:
    """The opaque parts of a completion's message, if it has any."""
    calls = reply.get("tool_calls") or ()
    fields, call_fields = _opaque_fields(reply), [_opaque_fields(call) for call in calls]
    if not (fields or any(call_fields)):
        return None
    return OpaqueParts("", _turn_digest(reply), [call.get("id") or "" for call in calls], fields, call_fields)


def with_parts(request: dict[str, Any], known: Sequence[OpaqueParts], model: str = "") -> dict[str, Any]:
    """The request with `known` parts, which are in the order that they came in, back on their turns.

    A framework may respell a call or change its id, so a turn is told by its content. Equal turns are told apart by
    their ids, and failing that by their order from the end.
    """
    left, messages = [parts for parts in known if parts.model == model], list(request["messages"])
    turns = {at: _turn_digest(each) for at, each in enumerate(messages) if each["role"] == "assistant"}
    for at, digest in [*turns.items()]:
        ids = [call.get("id") for call in messages[at].get("tool_calls") or ()]
        if parts := next((each for each in left if ids and each.turn == digest and list(each.ids) == ids), None):
            messages[at] = _completed(messages[at], parts)
            left.remove(parts)
            del turns[at]
    for at, digest in reversed(turns.items()):
        if parts := next((each for each in reversed(left) if each.turn == digest), None):
            messages[at] = _completed(messages[at], parts)
            left = [each for each in left if each is not parts]
    return request | {"messages": messages}


def without_opaque_fields(turn: dict[str, Any], kept: Callable[[str], bool] = lambda _: False) -> dict[str, Any]:
    """A message, less the opaque fields that it and its calls have, but for those whose names are `kept`."""
    rest = {name: value for name, value in turn.items() if kept(name) or not _OPAQUE_FIELD.search(name)}
    calls = [without_opaque_fields(call, kept) for call in turn.get("tool_calls") or ()]
    return rest | {"tool_calls": calls} if calls else rest


def _completed(turn: dict[str, Any], parts: OpaqueParts) -> dict[str, Any]:
    calls = [call | fields for call, fields in zip(turn.get("tool_calls") or (), parts.of_calls, strict=True)]
    return turn | parts.of_message | ({"tool_calls": calls} if calls else {})


def _opaque_fields(holder: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in holder.items() if _OPAQUE_FIELD.search(name)}
    if not fields:
        return fields
    # LiteLLM, as a library or a proxy, gathers here what it has no field for, and reads only signatures back from it.
    if isinstance(gathered := fields.pop("provider_specific_fields", None), dict):
        fields["provider_specific_fields"] = {name: value for name, value in gathered.items() if "signature" in name}
        fields["reasoning_details"] = fields.get("reasoning_details") or gathered.get("reasoning_details")
    # DeepSeek wants the reasoning of a turn with calls back even where it is empty.
    empty = {"reasoning_content": ""} if holder.get("tool_calls") and holder.get("reasoning_content") == "" else {}
    return empty | {name: value for name, value in fields.items() if value and isinstance(value, str | list | dict)}


def _turn_digest(turn: dict[str, Any]) -> str:
    content: Any
    if calls := turn.get("tool_calls"):
        functions = [call.get("function") or {} for call in calls]
        content = [[each.get("name"), arguments_in(as_text(each.get("arguments"))) or {}] for each in functions]
        # A framework in JavaScript writes 2.0 as 2.
        content = json.loads(json.dumps(content), parse_int=float)
    else:
        content = turn.get("content") or ""
        content = "".join(part.get("text", "") for part in content) if isinstance(content, list) else content
        content = answer_in(str(content)).strip()
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
