"""Reads what a model wrote: the arguments of its calls, and whether its answer keeps a schema."""

import json
import re
from collections.abc import Iterable
from itertools import count
from typing import Any

import orjson

from pact.harness.events import Message, ToolCall
from pact.ir.json_schema import choices_of, json_in, schema_fault, unfenced

_FIELD_OF_PART = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}
_MANY_DIGITS = re.compile(r"[0-9]{19}")


def texts_in(parts: list[dict[str, Any]]) -> dict[str, str]:
    """The text of a content that is a list of typed parts, by the field of a message that each kind belongs in."""
    texts: dict[str, str] = {}
    for part in parts:
        if (field := _FIELD_OF_PART.get(part["type"])) and (text := part[part["type"]]):
            text = texts_in(text).get("content", "") if isinstance(text, list) else text
            texts[field] = texts.get(field, "") + text
    return texts


def stop_index(text: str, stops: Iterable[str]) -> int | None:
    """Where the first of `stops` begins, for a server that would ignore them."""
    return min((text.index(stop) for stop in stops if stop and stop in text), default=None)


def arguments_in(text: str) -> dict[str, Any] | None:
    """A call's arguments, or None unless they are a JSON object whose integers fit 64 bits, as orjson needs.

    Some servers encode them twice, so a JSON string that holds such an object stands for it.
    """
    try:
        arguments = orjson.loads(text.strip() or "{}")
        if isinstance(arguments, str):
            arguments = orjson.loads(text := arguments)
        if _MANY_DIGITS.search(text):
            orjson.dumps(json.loads(text.strip()))
    except (ValueError, RecursionError, orjson.JSONEncodeError):
        return None
    return arguments if isinstance(arguments, dict) else None


def encoded_once(text: str) -> str:
    """A call's arguments as the model wrote them, less the second encoding that `arguments_in` sees through."""
    return str(orjson.loads(text.strip())) if text.lstrip().startswith('"') and arguments_in(text) is not None else text


def ids_in(messages: Iterable[Message]) -> set[str]:
    return {call["id"] for message in messages for call in message.get("tool_calls", ())}


def own_id(given: str, taken: set[str]) -> str:
    """An id for a call that is not among the `taken` ones of the earlier calls, which gain it.

    Some servers give no ids, or the same ones in each reply, and a framework takes those for one call.
    """
    if not given or given in taken:
        given = next(new for number in count(len(taken)) if (new := f"call_{number}") not in taken)
    taken.add(given)
    return given


def with_own_ids(calls: tuple[ToolCall, ...], taken: set[str]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(call.name, call.arguments, own_id(call.id, taken)) for call in calls)


def wire_call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    """A tool call, as a chat completion holds it."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def respelled(arguments: dict[str, Any]) -> str:
    """The one spelling of an earlier call's arguments, so that requests are equal whichever framework parsed them."""
    return json.dumps(arguments, ensure_ascii=False)


def conform(text: str, schema: dict[str, Any]) -> tuple[str, str | None]:
    """The answer without its wrapping (space, letter case, quotes or a fence), and its fault, if it has one."""
    if choices := choices_of(schema):
        return as_choice(text, choices)
    if schema.get("type") == "string":
        return text, schema_fault(schema, text)
    try:
        value = json_in(text)
    except ValueError:
        return text, "it must be JSON, and nothing else"
    return unfenced(text), schema_fault(schema, value)


def as_choice(text: str, choices: list[str]) -> tuple[str, str | None]:
    """The choice that an answer names, whatever its space, letter case or quotes; or else the answer and its fault."""
    said = text.strip().casefold()
    for allowed in choices:
        if said in (allowed.casefold(), f'"{allowed.casefold()}"'):
            return allowed, None
    return text, f"it must be exactly one of: {', '.join(choices)}"


def correction(fault: str) -> str:
    """What the model is told of an answer that breaks its schema."""
    return f"That answer is not allowed: {fault}. Answer again."
