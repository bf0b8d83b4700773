"""Reads what a model wrote: its answer apart from its reasoning, its arguments, and whether it keeps a schema."""

import json
import re
from collections.abc import Iterable
from itertools import count
from typing import Any

import orjson

from pact.harness.events import Message, ToolCall
from pact.ir.json_schema import choices_of, json_in, schema_fault, unfenced

_MANY_DIGITS = re.compile(r"[0-9]{19}")


def without_reasoning(text: str) -> str:
    """The answer that follows `<think>…</think>`. Reasoning that never closes leaves no answer.

    Some chat templates put the opening tag in the prompt, so a closing tag alone counts too.
    """
    opens = text.lstrip().startswith("<think>")
    before, closing, after = text.partition("</think>")
    if closing and (opens or "<think>" not in before):
        return after.lstrip()
    return "" if opens else text


def arguments_in(text: str) -> dict[str, Any] | None:
    """A call's arguments, or None unless they are a JSON object whose integers fit 64 bits, as orjson needs."""
    try:
        arguments = orjson.loads(text.strip() or "{}")
        if _MANY_DIGITS.search(text):
            orjson.dumps(json.loads(text.strip()))
    except (ValueError, RecursionError, orjson.JSONEncodeError):
        return None
    return arguments if isinstance(arguments, dict) else None


def ids_in(messages: Iterable[Message]) -> set[str]:
    return {call["id"] for message in messages for call in message.get("tool_calls", ())}


def with_own_ids(calls: tuple[ToolCall, ...], taken: set[str]) -> tuple[ToolCall, ...]:
    """The calls, each with a unique id. Some servers give none, or repeat them, which confuses frameworks.

    `taken` has the ids of the earlier calls, and gains these.
    """
    named = []
    for call in calls:
        if not call.id or call.id in taken:
            call = call._replace(id=next(new for n in count(len(taken)) if (new := f"call_{n}") not in taken))
        taken.add(call.id)
        named.append(call)
    return tuple(named)


def respelled(arguments: dict[str, Any]) -> str:
    """The one spelling of an earlier call's arguments, so that requests are equal whichever framework parsed them."""
    return json.dumps(arguments, ensure_ascii=False)


def conform(text: str, schema: dict[str, Any]) -> tuple[str, str | None]:
    """The answer without its wrapping (space, letter case, quotes or a fence), and its fault, if it has one."""
    if choices := choices_of(schema):
        said = text.strip().casefold()
        for allowed in choices:
            if said in (allowed.casefold(), f'"{allowed.casefold()}"'):
                return allowed, None
        return text, f"it must be exactly one of: {', '.join(choices)}"
    if schema.get("type") == "string":
        return text, schema_fault(schema, text)
    try:
        value = json_in(text)
    except ValueError:
        return text, "it must be JSON, and nothing else"
    return unfenced(text), schema_fault(schema, value)
