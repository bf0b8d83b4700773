"""A trial as OpenTelemetry spans in the GenAI conventions. Nothing is exported unless `pact trace --otlp` asks."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import orjson
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from pact import __version__
from pact.errors import refusal
from pact.ir.functions import as_text
from pact.ir.media import text_in
from pact_grid.authoring.tracing import ModelStep, ToolStep, Trace
from pact_grid.protocol.axes import with_precision

_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "frequency_penalty", "presence_penalty")
_CONTENT = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result")


def spans_of(trace: Trace, content: bool = False) -> dict[str, Any]:
    """The trial as OTLP's JSON. Messages, arguments and results are left out without `content`.

    Times are on the trial's own clock, which leaves out waits for a slot, and end when it did.
    """
    model = with_precision(trace.model, trace.precision)
    key = f"{trace.run} {trace.agent} {trace.variant} {model} {trace.adapter} {trace.suite} {trace.case_id}"
    trace_id = sha256(f"{key} {trace.repeat}".encode()).digest()[:16]
    origin = trace.ended - max((step.at + (step.seconds or 0) for step in trace.steps), default=0)

    def span(own: str, above: str | None, name: str, times: list[float], attributes: dict[str, Any]) -> Span:
        hidden = () if content else _CONTENT
        kept = {key: value for key, value in attributes.items() if value is not None and key not in hidden}
        return Span(
            trace_id=trace_id,
            span_id=sha256(f"{trace_id.hex()} {own}".encode()).digest()[:8],
            parent_span_id=sha256(f"{trace_id.hex()} {above}".encode()).digest()[:8] if above else b"",
            name=name,
            kind=Span.SPAN_KIND_CLIENT if kept["gen_ai.operation.name"] == "chat" else Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=round((origin + min(times, default=0)) * 1e6) * 1000,
            end_time_unix_nano=round((origin + max(times, default=0)) * 1e6) * 1000,
            attributes=[KeyValue(key=key, value=_value(value)) for key, value in kept.items()],
            status=Status(code=Status.STATUS_CODE_ERROR) if "error.type" in kept else None,
        )

    steps, agents = [], dict[str, list[float]]({"": []})
    for number, step in enumerate(each for each in trace.steps if each.kind != "user"):
        times, names = [step.at, step.at + (step.seconds or 0)], step.by.split("/") if step.by else []
        for depth in range(len(names) + 1):
            agents.setdefault("/".join(names[:depth]), []).extend(times)
        name, attributes = _chat(step, trace) if isinstance(step, ModelStep) else _tool(step)
        steps.append(span(str(number), f"/{step.by}", name, times, attributes | {"pact.node": step.node}))
    members = []
    for path, times in agents.items():
        above, _, name = path.rpartition("/")
        agent, parent = name or trace.agent, f"/{above}" if path else None
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
        attributes |= {} if path else _outcome(trace)
        members.append(span(f"/{path}", parent, f"invoke_agent {agent}", times, attributes))
    resource = Resource(attributes=[KeyValue(key="service.name", value=_value("pact"))])
    scope = {"scope": {"name": "pact", "version": __version__}, "spans": [*map(_as_json, members + steps)]}
    return {"resourceSpans": [{"resource": MessageToDict(resource), "scopeSpans": [scope]}]}


def _as_json(span: Span) -> dict[str, Any]:
    """Protobuf's JSON of a span, but for the ids, which OTLP wants in hex."""
    ids = {"traceId": span.trace_id, "spanId": span.span_id, "parentSpanId": span.parent_span_id}
    return {**MessageToDict(span, use_integers_for_enums=True), **{name: id.hex() for name, id in ids.items() if id}}


def _outcome(trace: Trace) -> dict[str, Any]:
    fields = ("run", "variant", "adapter", "suite", "case_id", "status")
    named = {f"pact.{name}": getattr(trace, name) for name in fields}
    return named | {"pact.flags": trace.flags or None, "error.type": "error" if trace.error else None}


def _chat(step: ModelStep, trace: Trace) -> tuple[str, dict[str, Any]]:
    def total(name: str) -> int | None:
        return sum(getattr(call, name) or 0 for call in step.calls) or None

    model, reply = step.calls[0].model if step.calls else trace.model, step.reply
    answer = reply and {"role": "assistant", "content": reply["text"]}
    if answer and reply:
        answer["tool_calls"] = [{"id": call["id"], "function": call} for call in reply.get("tool_calls", ())]
    return f"chat {model}", {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "pact",
        "gen_ai.request.model": model,
        **{f"gen_ai.request.{name}": step.request.get(name) for name in _SETTINGS},
        "gen_ai.usage.input_tokens": total("input_tokens"),
        "gen_ai.usage.output_tokens": total("output_tokens"),
        "gen_ai.response.finish_reasons": reply and [reply["finish"]],
        "gen_ai.input.messages": as_text([*map(_message, step.request["messages"])]),
        "gen_ai.output.messages": answer and reply and as_text([_message(answer) | {"finish_reason": reply["finish"]}]),
        "error.type": None if reply else "no_reply",
    }


def _tool(step: ToolStep) -> tuple[str, dict[str, Any]]:
    return f"execute_tool {step.name}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": step.name,
        "gen_ai.tool.call.arguments": as_text(step.arguments),
        "gen_ai.tool.call.result": step.result,
        "pact.kind": step.kind,
        "error.type": "tool_error" if step.failed else None,
    }


def _message(message: dict[str, Any]) -> dict[str, Any]:
    text = text_in(message.get("content"))
    if message["role"] == "tool":
        part = {"type": "tool_call_response", "id": message["tool_call_id"], "response": text}
        return {"role": "tool", "parts": [part]}
    parts = [{"type": "text", "content": text}] if text else []
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        parts.append({"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def _value(value: Any) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    if isinstance(value, float):
        return AnyValue(double_value=value)
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)


def export_spans(spans: dict[str, Any], destination: str) -> None:
    """Writes spans to a file, or posts them to a collector with the headers of `OTEL_EXPORTER_OTLP_HEADERS`."""
    import httpx

    body = orjson.dumps(spans) + b"\n"
    try:
        if not destination.startswith(("http://", "https://")):
            Path(destination).write_bytes(body)
            return
        pairs = (pair.partition("=") for pair in os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", "").split(",") if pair)
        headers = {name.strip(): unquote(value).strip() for name, _, value in pairs}
        url = destination.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        status = httpx.post(url, content=body, headers=headers | {"Content-Type": "application/json"}).status_code
        if status < 300:
            return
        cause = f"the collector answered HTTP {status}"
    except OSError as error:
        cause = error.strerror or "it failed"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = type(error).__name__
    fix = "give a file that can be written, or a collector's address like `http://localhost:4318`"
    raise refusal("--otlp", f"the spans were not exported: {cause}", "not-exported", fix)
