"""How a call reaches a tool, and what the model is told of it. Exported programs copy this code."""

import json
import os
import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from pact.ir.functions import as_text
from pact.ir.json_schema import schema_fault

NO_CANNED_RESULT = "there is no result for these arguments"
NOT_APPROVED = "a person refused this call"
URL_SLOT = re.compile(r"\{(\w+)\}")
_TEXT_TYPE = re.compile(r"text/|application/(.*\+)?(json|xml|yaml)\b")
_ALWAYS_PASSED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER")


class CallRefused(Exception):
    """The tool says no to a call, and the model is told why."""


def call_fault(tools: Mapping[str, Mapping[str, Any]], name: str, arguments: dict[str, Any] | None) -> str | None:
    """What is wrong with a call in itself: its tool is not on offer, or its arguments break the tool's schema."""
    if name not in tools:
        return f"there is no tool `{name}`, only {', '.join(tools)}"
    if arguments is None:
        return "the arguments are not a JSON object, or hold an integer over 64 bits"
    fault = schema_fault(tools[name]["parameters"], arguments)
    return fault and f"the arguments are wrong: {fault}"


def shortened(text: str, most: int | None) -> str:
    """A result, cut off after `most` characters."""
    return f"{text[:most]}… [cut off; it has {len(text):,} characters]" if most and len(text) > most else text


def http_request_parts(method: str, url: str, path: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The encoded path and the `params` or `json` of a call. `path` is that of `url`, decoded. Raises `CallRefused`."""
    rest = dict(arguments)
    values = {slot: as_text(rest.pop(slot, None)) for slot in dict.fromkeys(URL_SLOT.findall(url))}
    if bad := [slot for slot, value in values.items() if not value.strip(".")]:
        raise CallRefused(f"the argument `{bad[0]}` is missing, or only dots")
    # A model's argument stays one segment of the path, whatever signs it holds.
    filled = URL_SLOT.sub(lambda match: quote(values[match[1]], safe=""), quote(path, safe="/{}:@,=+"))
    if method in ("GET", "DELETE"):
        return filled, {"params": {name: as_text(value) for name, value in rest.items()}}
    return filled, {"json": rest}


def is_refusal_status(status: int) -> bool:
    """Whether an HTTP status says that the request's own values are wrong."""
    return 400 <= status < 500 and status not in (401, 403, 405, 407, 408, 415, 429)


def plain_environment(names: Iterable[str]) -> dict[str, str]:
    """The environment for a user's command. It has no key of ours, unless that is in `names`."""
    return {name: os.environ[name] for name in (*_ALWAYS_PASSED, *names) if name in os.environ}


def command_failure(code: int, out: str, errors: str) -> str:
    """What a command that failed has to say: its last line of errors, else its output, else its exit code."""
    return "".join(errors.splitlines()[-1:]) or out or f"exit {code}"


def mcp_text(result: Any) -> str:
    """An MCP tool's result as text: its content, and then its structured content, if that has any further value."""
    text, structured = "\n".join(map(_mcp_part, result.content)), result.structured_content
    if not text:
        return as_text(structured)
    known = "\n".join([text, *(part.model_dump_json() for part in result.content if part.type != "text")]).lower()
    for value in _values_in(structured):
        spellings = str(value).removesuffix(".0"), as_text([value])[1:-1], json.dumps(value)
        if not any(each.lower() in known for each in spellings):
            return f"{text}\n{as_text(structured)}"
    return text


def _mcp_part(part: Any) -> str:
    """One part of an MCP tool's result. A binary is only named, since a tool's message holds only text."""
    if part.type == "text":
        return str(part.text)
    if part.type == "resource_link":
        return f"[{part.title or part.name}]({part.uri})" + (f": {part.description}" if part.description else "")
    if part.type != "resource":
        return f"[{part.type}]"
    resource = part.resource
    if hasattr(resource, "text"):
        return str(resource.text)
    if _TEXT_TYPE.match(resource.mime_type or ""):
        return b64decode(resource.blob).decode(errors="replace")
    return f"[{resource.mime_type or 'file'}: {resource.uri}]"


def _values_in(value: Any) -> list[Any]:
    if not isinstance(value, dict | list):
        return [] if value is None else [value]
    return [each for child in (value.values() if isinstance(value, dict) else value) for each in _values_in(child)]


def is_mcp_refusal(error: Exception) -> bool:
    """Whether an error of the MCP SDK has JSON-RPC's code for an unknown method, or for wrong parameters."""
    return getattr(getattr(error, "error", None), "code", None) in (-32601, -32602)
