"""What was said in a trace, by any generation of OpenTelemetry's conventions for generative AI."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pact.harness.events import ToolUse
from pact.harness.reasoning import answer_in
from pact.harness.replies import wire_call
from pact.ir.functions import as_text
from pact_grid.authoring.otlp_reader import Span
from pact_grid.tap.protocols.wire_protocol import MALFORMED

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_BAD_GRADES = ("fail", "failed", "incorrect", "wrong", "bad", "negative", "not_relevant", "thumbs_down")
_BAD_ENDINGS = ("length", "max_tokens", "content_filter", "error")
_UNSAID = ("reasoning", "thinking", "server_tool_call", "server_tool_call_response")
_SETTINGS = {name: name for name in ("model", "temperature", "top_p", "max_tokens", "seed")} | {
    "stop_sequences": "stop"
}
_TOKENS = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
_OF_A_TOOL = {"name", "description", "parameters"}


class UnusableTrace(Exception):
    """A trace gives no case. The text says why."""


@dataclass
class _Message:
    """One message, whichever convention it was written in."""

    role: str
    text: str = ""
    calls: list[tuple[str, str, Any]] = field(default_factory=list)
    """Id, name and arguments."""
    results: list[tuple[str, Any]] = field(default_factory=list)
    """The call's id, and its result."""
    media: bool = False
    finish: str = ""


@dataclass
class _Exchange:
    """One call of a model, or of an agent."""

    span: Span
    given: list[_Message]
    reply: _Message | None

    def system(self) -> str:
        own = as_text(self.span.attributes.get("gen_ai.system_instructions"))
        return own or "".join(message.text for message in self.given if message.role == "system")

    def turns(self) -> list[tuple[str, str]]:
        """The turns up to the user's last. Messages of one role in a row are one turn."""
        turns: list[tuple[str, str]] = []
        for message in self.given:
            if message.role in ("user", "assistant") and message.text.strip():
                before = f"{turns.pop()[1]}\n\n" if turns and turns[-1][0] == message.role else ""
                turns.append((message.role, before + message.text))
        return turns[:-1] if turns and turns[-1][0] == "assistant" else turns


@dataclass(frozen=True)
class TracedConversation:
    """What a trace's user asked, and what came of it."""

    turns: list[tuple[str, str]]
    """Role and text. The last is the user's."""
    uses: list[ToolUse]
    answer: str
    model: str
    failed: bool
    """By the trace's own account: an error, an answer that was cut off, or a bad grade."""


def conversations_in(spans: Sequence[Span]) -> list[TracedConversation]:
    """A trace's conversations, one for each loop, less calls under other instructions. Raises `UnusableTrace`."""
    try:
        return _conversations(spans)
    except MALFORMED:
        raise UnusableTrace("its messages cannot be read; were long attributes cut off?") from None


def model_calls_in(spans: Sequence[Span]) -> list[tuple[dict[str, Any], dict[str, Any], bool]]:
    """A trace's calls of a model: the chat request, its completion, and whether Anthropic answered.

    Raises `UnusableTrace`.
    """
    try:
        exchanges = [each for each in map(_exchange, spans) if each.given and each.reply and not each.span.failed]
        own = [each for each in exchanges if each.span.attributes.get("gen_ai.operation.name") != "invoke_agent"]
        if not exchanges:
            raise UnusableTrace("its trace has no call with its messages and a reply; was content capture on?")
        return list(map(_model_call, own or exchanges))
    except MALFORMED:
        raise UnusableTrace("its messages cannot be read; were long attributes cut off?") from None


def _model_call(exchange: _Exchange) -> tuple[dict[str, Any], dict[str, Any], bool]:
    known, reply = exchange.span.attributes, exchange.reply
    assert reply
    if any(message.media for message in exchange.given):
        raise UnusableTrace("the user sent more than text")
    system = [_message({"parts": own}, "system")] if (own := known.get("gen_ai.system_instructions")) else []
    request = {ours: known.get(f"gen_ai.request.{theirs}") for theirs, ours in _SETTINGS.items()}
    request["messages"] = [each for message in (*system, *exchange.given) for each in _as_chat(message)]
    functions = (tool.get("function", tool) for tool in _listed(exchange.span, "gen_ai.tool.definitions"))
    tools = [{name: _parsed(each[name]) for name in each.keys() & _OF_A_TOOL} for each in functions]
    request["tools"] = [{"type": "function", "function": dict(sorted(tool.items()))} for tool in tools] or None
    request["response_format"] = {"type": "json_object"} if known.get("gen_ai.output.type") == "json" else None
    usage = {ours: known.get(f"gen_ai.usage.{theirs}") for theirs, ours in _TOKENS.items()}
    choice = {"message": _as_chat(reply)[-1], "finish_reason": reply.finish}
    completion = {"model": known.get("gen_ai.response.model"), "choices": [choice], "usage": usage}
    return request, completion, "anthropic" in (known.get("gen_ai.provider.name"), known.get("gen_ai.system"))


def _as_chat(message: _Message) -> list[dict[str, Any]]:
    results = [{"role": "tool", "tool_call_id": call, "content": as_text(result)} for call, result in message.results]
    calls = [wire_call(call, name, as_text(arguments or {})) for call, name, arguments in message.calls]
    said = {"role": message.role, "content": message.text} | ({"tool_calls": calls} if calls else {})
    return results if results and not message.text else [*results, said]


def _conversations(spans: Sequence[Span]) -> list[TracedConversation]:
    exchanges = [exchange for exchange in map(_exchange, spans) if exchange.given]
    if any(message.media for exchange in exchanges for message in exchange.given if message.role == "user"):
        raise UnusableTrace("the user sent more than text")
    if not (asked := [exchange for exchange in exchanges if exchange.turns()]):
        raise UnusableTrace("it has no user's message; was content capture on?")
    agents = [each for each in asked if each.span.attributes.get("gen_ai.operation.name") == "invoke_agent"]
    main = agents[0] if agents else max(asked, key=lambda exchange: len(exchange.given))
    latest = {tuple(each.turns()): each for each in agents[:1] or asked if each.system() == main.system()}
    continued = {turns[:length] for turns in latest for length in range(len(turns))}
    grades = (event.attributes.get("gen_ai.evaluation.score.label") for span in spans for event in span.events)
    failed = any(str(grade).casefold() in _BAD_GRADES for grade in grades) or any(s.failed and s.is_root for s in spans)
    uses = list(_uses(spans, exchanges))
    return [_conversation(each, spans, uses, failed) for turns, each in latest.items() if turns not in continued]


def _conversation(exchange: _Exchange, spans: Sequence[Span], uses: list[ToolUse], failed: bool) -> TracedConversation:
    span, reply = exchange.span, exchange.reply or _Message("assistant")
    endings = as_text([reply.finish, span.attributes.get("gen_ai.response.finish_reasons")]).casefold()
    names = (each.attributes.get(f"gen_ai.{side}.model") for each in (span, *spans) for side in ("response", "request"))
    answer = "" if reply.calls else answer_in(reply.text)
    failed = failed or span.failed or any(ending in endings for ending in _BAD_ENDINGS)
    return TracedConversation(exchange.turns(), uses, answer, str(next(filter(None, names), "production")), failed)


def _exchange(span: Span) -> _Exchange:
    given = _listed(span, "gen_ai.input.messages") or _from_events(span) or _listed(span, "gen_ai.prompt")
    if len(given) > 1 and any(isinstance(written, dict) and not written.get("role") for written in given):
        raise UnusableTrace("one of its messages has no role")
    replies = _listed(span, "gen_ai.output.messages")
    replies = replies or [_fields(e.attributes, e.body) for e in span.events if e.name == "gen_ai.choice"]
    replies = replies or _listed(span, "gen_ai.completion")
    replies = replies or [e.body for e in span.events if e.name == "gen_ai.content.completion" and e.body]
    reply = _message(replies[0], "assistant") if replies else None
    return _Exchange(span, [_message(written, "user") for written in given], reply)


def _listed(span: Span, name: str) -> list[Any]:
    """An attribute of the span or of its events: structured, as JSON text, or flattened into `name.0.role`."""
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        if listed := _unflattened(attributes, name):
            return listed
        if value := attributes.get(name):
            if isinstance(value, str) and re.match(r'\s*(\[\s*\{|\{\s*"messages")', value):
                value = json.loads(value)
            value = value.get("messages", value) if isinstance(value, dict) else value
            return value if isinstance(value, list) else [value]
    return []


def _unflattened(attributes: dict[str, Any], name: str) -> list[Any]:
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(f"{name}.") and (path := key[len(name) + 1 :].split("."))[0].isdecimal():
            node = tree
            for step in path[:-1]:
                node = node.setdefault(step, {})
            node[path[-1]] = value
    return _in_order(tree)


def _in_order(value: Any) -> list[Any]:
    return [value[number] for number in sorted(value, key=int)] if isinstance(value, dict) else list(value or ())


def _from_events(span: Span) -> list[Any]:
    """The messages of a span that has each as an event, as in the conventions up to version 1.36."""
    return [
        {"role": match[1] if match else "user"} | _fields(event.attributes, event.body)
        for event in span.events
        if (match := _MESSAGE_EVENT.fullmatch(event.name)) or (event.name == "gen_ai.content.prompt" and event.body)
    ]


def _fields(attributes: dict[str, Any], body: Any) -> dict[str, Any]:
    """An event's fields. A span's event has no body, and holds them as attributes, or as JSON in one."""
    body = _parsed(body or attributes.get("gen_ai.event.content") or {})
    return attributes | (body if isinstance(body, dict) else {"content": body})


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip().startswith(("{", "[")) else value
    except ValueError:
        return value


def _message(written: Any, role: str) -> _Message:
    written = written if isinstance(written, dict) else {"content": written}
    if "message" in written:
        inner = _parsed(written["message"])
        written = written | (inner if isinstance(inner, dict) else {"content": written["message"]})
    role = str(written.get("role") or role).casefold()
    message = _Message(_ROLES.get(role, role), finish=str(written.get("finish_reason") or ""))
    content = written.get("parts", written.get("content"))
    if message.role == "tool" and "parts" not in written:
        message.results.append((str(written.get("tool_call_id") or written.get("id") or "").strip(), content))
        return message
    parts = _parsed(content)
    if not (isinstance(parts, list) and all(isinstance(p, dict) and ("type" in p or "text" in p) for p in parts)):
        parts = [{"text": content}]
    elif isinstance(content, str) and not any(part.get("type", "text").endswith("text") for part in parts):
        parts = parts if all(part["type"].startswith(("tool_", "image")) for part in parts) else [{"text": content}]
    for part in [*parts, *(call | {"type": "tool_call"} for call in _in_order(_parsed(written.get("tool_calls"))))]:
        _add_part(message, part)
    return message


def _add_part(message: _Message, part: dict[str, Any]) -> None:
    kind, called = part.get("type", "text"), str(part.get("tool_use_id") or part.get("id") or "").strip()
    if kind.endswith("text"):
        message.text = "\n".join(filter(None, (message.text, as_text(part.get("content", part.get("text"))))))
    elif kind in ("tool_call", "tool_use"):
        function = part.get("function") or part
        message.calls.append((called, str(function["name"]), function.get("arguments", function.get("input"))))
    elif kind in ("tool_call_response", "tool_result"):
        message.results.append((called, next((part[n] for n in ("response", "result", "content") if n in part), None)))
    else:
        message.media |= kind not in _UNSAID


def _uses(spans: Sequence[Span], exchanges: Sequence[_Exchange]) -> Iterator[ToolUse]:
    """The tool calls with their results: first as the model was given them, then from the tools' own spans."""
    found = []
    for exchange in exchanges:
        unanswered: list[tuple[str, str, Any]] = []
        for message in exchange.given:
            unanswered = list(message.calls) or unanswered
            for called, result in message.results:
                if call := next((call for call in unanswered if call[0] == called or not (called and call[0])), None):
                    unanswered.remove(call)
                    found.append((call[1], call[2], result, False))
    for span in spans:
        name, *rest = (span.attributes.get(f"gen_ai.tool.{key}") for key in ("name", "call.arguments", "call.result"))
        found += [(str(name), rest[0], rest[1], span.failed)] if name else []
    for name, written, result, failed in found:
        if result is not None and isinstance(arguments := _parsed(written or {}), dict):
            yield ToolUse(name, arguments, as_text(result), failed)
