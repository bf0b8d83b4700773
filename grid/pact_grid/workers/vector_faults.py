"""Whether a framework showed the model what `reference` shows it.

A framework may add to a request, which the wire diff shows and L2 weighs. It may not lose or alter anything.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pact.evals.check import quoted
from pact.harness.events import Answer, Message
from pact.harness.replies import arguments_in
from pact.harness.respelling import SYSTEM_ROLES
from pact.ir.functions import as_text
from pact.ir.media import text_in
from pact.ir.settings import Settings
from pact_grid.tap.wire import wire_diff

ChatRequestBody = dict[str, Any]
# What a framework may add to a schema, since it cannot change which values a model may write.
_ANNOTATIONS = ("title", "description", "$schema", "additionalProperties", "strict")


def request_faults(
    expected: Sequence[ChatRequestBody],
    sent: Sequence[ChatRequestBody],
    own_errors: Collection[str],
    excused: Collection[str] = (),
) -> Iterator[str]:
    """How the requests differ, but for `excused` settings. A framework may reword `own_errors`, the harness's."""
    if len(sent) != len(expected):
        yield f"it called the model {len(sent)} times, not {len(expected)}"
    for reference, request in zip(expected, sent, strict=False):
        yield from _message_faults(reference["messages"], request["messages"], own_errors)
        for name in Settings.model_fields:
            if name not in excused and reference.get(name) != request.get(name):
                yield f"`{name}` was {as_text(request.get(name)) or 'not sent'}, not {reference.get(name, 'left out')}"
        for change in wire_diff(_described(reference), _described(request), _described(request)):
            requires_nothing = change["path"].endswith(".required") and change["sent"] == "[]"
            if change["change"] != "added" or not (change["path"].endswith(_ANNOTATIONS) or requires_nothing):
                yield f"it {change['change']} `{change['path']}`: {change['sent'] or change['reference']}"


def added_instructions(expected: Sequence[ChatRequestBody], sent: Sequence[ChatRequestBody]) -> Iterator[str]:
    """What became of each system prompt that is not just `reference`'s."""
    for reference, request in zip(expected, sent, strict=False):
        if (system := _system(request["messages"])) != (written := _system(reference["messages"])):
            yield f"the instructions {quoted(written, 120)} became {quoted(system, 120)}"


def answer_faults(expected: Answer, answer: Answer) -> Iterator[str]:
    if answer.text != expected.text:
        yield f"its answer was {quoted(answer.text)}, not {quoted(expected.text)}"
    if answer.flags != expected.flags:
        yield f"its answer was flagged {list(answer.flags)}, not {list(expected.flags)}"
    calls, wanted = ([f"{use.name}({as_text(use.arguments)})" for use in each.tool_uses] for each in (answer, expected))
    if calls != wanted:
        yield f"its tool calls were {', '.join(calls) or 'none'}, not {', '.join(wanted) or 'none'}"


def _described(request: ChatRequestBody) -> ChatRequestBody:
    tools = {tool["function"]["name"]: tool["function"] for tool in request.get("tools", ())}
    return {"tools": tools} | {name: request[name] for name in ("response_format", "tool_choice") if name in request}


def _message_faults(expected: Sequence[Message], sent: Sequence[Message], own_errors: Collection[str]) -> Iterator[str]:
    system = _system(sent)
    if any(message["role"] in SYSTEM_ROLES and _text(message) not in system for message in expected):
        yield "the instructions did not reach the model as a system message"
    expected, sent = ([message for message in each if message["role"] not in SYSTEM_ROLES] for each in (expected, sent))
    roles, wanted = ([message["role"] for message in each] for each in (sent, expected))
    if roles != wanted:
        yield f"the messages were {', '.join(roles)}, not {', '.join(wanted)}"
        return
    for reference, message in zip(_by_call(expected), _by_call(sent), strict=True):
        text, role = _text(reference), message["role"]
        if role == "tool":
            kept = _text(message).strip() if text in own_errors else text in _text(message)
        else:
            kept = text == _text(message)
        if not kept:
            yield f"the {role}'s {quoted(text, 80)} became {quoted(_text(message), 80)}"
        if _media(reference) != _media(message):
            yield f"the {role}'s media {as_text(_media(reference))[:120]} became {as_text(_media(message))[:120]}"
        if _calls(reference) != _calls(message):
            yield f"the earlier calls {as_text(_calls(reference))} became {as_text(_calls(message))}"


def _by_call(messages: Sequence[Message]) -> Iterator[Message]:
    """The messages with each call's result after it, in the calls' order. Ids need only agree with each other."""
    for number, message in enumerate(messages):
        if message["role"] != "tool":
            yield message
            calls = message.get("tool_calls", ())
            results = {each.get("tool_call_id"): each for each in messages[number + 1 : number + 1 + len(calls)]}
            yield from (results.get(call.get("id"), {"role": "tool"}) for call in calls)


def _calls(message: Message) -> list[tuple[str, dict[str, Any] | str]]:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    pairs = ((each["name"], arguments_in(each["arguments"]), each["arguments"]) for each in functions)
    return [(name, written if parsed is None else parsed) for name, parsed, written in pairs]


def _system(messages: Sequence[Message]) -> str:
    return "\n".join(_text(message) for message in messages if message["role"] in SYSTEM_ROLES)


def _text(message: Message) -> str:
    return text_in(message.get("content"))


def _media(message: Message) -> list[tuple[str, Any, Any]]:
    """Each part's type, data and format. A file's name and an image's `detail` are the framework's to choose."""
    parts = content if isinstance(content := message.get("content"), list) else ()
    bodies = ((part["type"], part.get(part["type"], {})) for part in parts if "text" not in part)
    return [(kind, b.get("url") or b.get("data") or b.get("file_data"), b.get("format")) for kind, b in bodies]
