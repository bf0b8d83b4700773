"""A chat request, parted as a step sees it."""

from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from pact.harness.events import Message
from pact.harness.replies import arguments_in, respelled, wire_call
from pact.harness.respelling import SYSTEM_ROLES
from pact.ir.functions import as_text
from pact.ir.media import Binary, parts_in

OFFERED = ("tools", "tool_choice", "response_format")
"""The fields of a request that say what form its answer may have."""


class UnfitRequest(Exception):
    """No agent could send this request. The text says why."""


class Prompt(NamedTuple):
    """What a request shows its model."""

    system: str
    turns: tuple[Message, ...]
    """The other messages. Each `content` is text."""
    media: tuple[str, ...]
    """Data URLs that come with the user's last message."""
    tools: tuple[str, ...]
    """Their names, sorted."""
    output: str
    offer: str
    """Both as in `StepTemplate`."""
    changes: tuple[str, ...] = ()
    """How an agent's messages differ from the request's."""


def prompt_of(request: dict[str, Any]) -> Prompt:
    """Raises `UnfitRequest`."""
    try:
        return _prompt(request)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UnfitRequest("its messages or tools are not in a form that an agent sends") from None


def _prompt(request: dict[str, Any]) -> Prompt:
    if request.get("n", 1) not in (1, None):
        raise UnfitRequest("it asks for several answers at once")
    if request.get("functions"):
        raise UnfitRequest("it offers `functions`, where an agent offers `tools`")
    system, turns, media = list[str](), list[Message](), list[str]()
    changes = []
    for message in request["messages"]:
        role, (text, binaries) = message["role"], _content(message.get("content"))
        if (binaries and role != "user") or (media and role == "user"):
            raise UnfitRequest("it has an image or a file that is not in the user's last message")
        if role in SYSTEM_ROLES:
            changes += ["its system messages are sent as one, before all others"] if system or turns else []
            changes += ["its `developer` message is sent as a `system` one"] if role == "developer" else []
            system.append(text)
        elif role == "user" and turns and turns[-1]["role"] == "user":
            # An agent would answer each of them.
            changes.append("the user's messages in a row are sent as one")
            turns[-1]["content"] += f"\n\n{text}"
            media += binaries
        else:
            turns.append(_turn(message, text))
            media += binaries
    if not any(turn["role"] == "user" for turn in turns):
        raise UnfitRequest("it has no message of the user's")
    if turns[-1]["role"] == "assistant":
        raise UnfitRequest("it writes the start of the model's answer")
    tools = sorted(tool["function"]["name"] + "" for tool in request.get("tools") or ())
    offered = [request.get(name) or None for name in OFFERED]
    offer = sha256(orjson.dumps(offered, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12] if any(offered) else ""
    return Prompt("\n\n".join(system), tuple(turns), tuple(media), tuple(tools), _output(request), offer, (*changes,))


def _content(content: Any) -> tuple[str, list[str]]:
    if not isinstance(content, list):
        return (content or "") + "", []
    if any(not part["image_url"]["url"].startswith("data:") for part in content if part["type"] == "image_url"):
        raise UnfitRequest("it names an image by its URL")
    parts = parts_in(content)
    urls = [f"data:{part.content_type};base64,{part.encoded}" for part in parts if isinstance(part, Binary)]
    return "\n".join(part for part in parts if isinstance(part, str)), urls


def _turn(message: Message, text: str) -> Message:
    turn = {"role": message["role"], "content": text}
    if turn["role"] == "tool":
        turn["tool_call_id"] = as_text(message.get("tool_call_id"))
    elif turn["role"] not in ("user", "assistant"):
        raise ValueError(turn["role"])
    elif calls := message.get("tool_calls"):
        turn["tool_calls"] = list(map(_call, calls))
    return turn


def _call(call: dict[str, Any]) -> dict[str, Any]:
    written = as_text(call["function"].get("arguments"))
    arguments = arguments_in(written)
    spelled = written if arguments is None else respelled(arguments)
    return wire_call(as_text(call.get("id")), call["function"]["name"], spelled)


def _output(request: dict[str, Any]) -> str:
    form = request.get("response_format") or {}
    if (schema := form.get("json_schema")) is None:
        return "json_object" if form.get("type") == "json_object" else ""
    return f"{schema.get('name', '')}({', '.join((schema.get('schema') or {}).get('properties', ()))})"
