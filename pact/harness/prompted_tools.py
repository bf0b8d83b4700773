"""Tool calls as text, for a model that is told of its tools in the prompt."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any

from pact.ir.json_schema import json_in

_TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_TOOL_NAME = re.compile(r'"name"\s*:\s*"([^"]+)"')


def split_calls(text: str, names: Collection[str]) -> tuple[str, list[tuple[str, str]]]:
    """Splits a reply into what the model said, and the name and arguments of each call that it wrote.

    Small models often leave the tags out, so a reply that is only a call to one of `names` counts too.
    """
    if blocks := _TOOL_CALL.findall(text):
        calls = [call for block in blocks for call in _calls_in(block)]
        return (text.partition("<tool_call>")[0].strip(), calls) if calls else (text, [])
    calls = _calls_in(text) if text.lstrip().startswith(("{", "[", "```")) else []
    return ("", calls) if calls and all(name in names for name, _ in calls) else (text, [])


def with_call_tags(text: str, calls: Iterable[tuple[str, Any]]) -> str:
    """An earlier reply as the model is shown it: its text, then each call's name and arguments in tags."""
    written = (json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False) for name, arguments in calls)
    return "\n".join([text, *(f"<tool_call>{call}</tool_call>" for call in written)]).strip()


def in_response_tags(result: str) -> str:
    return f"<tool_response>{result}</tool_response>"


def _calls_in(block: str) -> list[tuple[str, str]]:
    """Reads one call or a list of them. One that is not JSON keeps its text, so that the model is told."""
    try:
        value = json_in(block)
    except ValueError:
        return [(name, block) for name in _TOOL_NAME.findall(block)[:1]]
    calls = []
    for call in value if isinstance(value, list) else [value]:
        if isinstance(call, dict) and "name" in call:
            given = call.get("arguments", call.get("parameters", {}))
            calls.append(
                (str(call["name"]), given if isinstance(given, str) else json.dumps(given, ensure_ascii=False))
            )
    return calls
