"""A trial's trace as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from pact.ir.functions import as_text
from pact_grid.authoring.tracing import ModelStep, ToolStep, Trace
from pact_grid.protocol.axes import with_precision
from pact_grid.protocol.text import counted, dollars, escape_controls
from pact_grid.report.terminal import stacked, styled
from pact_grid.runlog.records import ModelCall

_SHOWN = 1500
_MARGIN = 12
_COLOURS = {"passed": "green", "failed": "red", "error": "yellow"}

_Line = tuple[str, str]
"""Who speaks, and what."""


def show_trace(trace: Trace, full: bool = False) -> Text:
    """A trial step by step. Without `full`, long texts are shortened, and a request's earlier turns left out."""
    cell = " × ".join(
        (trace.agent, trace.variant, with_precision(trace.model, trace.precision), trace.adapter, trace.suite)
    )
    lines = [styled(f"{cell}, case {trace.case_id}, repeat {trace.repeat}: ", "bold")]
    lines[0].append(trace.status, _COLOURS[trace.status])
    lines.append(Text(f"run {trace.run}" + (f", reused from {trace.reused_from}" if trace.reused_from else ""), "dim"))
    for heading, parts in [*_steps(trace, full), ("result", [*_result(trace)])]:
        lines += [Text(), styled(heading, "bold"), *(_labelled(who, text, full) for who, text in parts)]
    if sum(trace.matching.values()) > 1:
        counts = (f"{count:,} {status.replace('error', 'in error')}" for status, count in trace.matching.items())
        others = f" `--case` shows another: {', '.join(trace.other_cases)}" if trace.other_cases else ""
        lines += [Text(), styled(f"Trials that fit: {', '.join(counts)}.{others}", "dim")]
    return stacked(lines)


def _steps(trace: Trace, full: bool) -> Iterator[tuple[str, list[_Line]]]:
    """Each step's heading and lines."""
    shown_by_agent: dict[str, list[Any]] = {}
    for number, step in enumerate(trace.steps, 1):
        seen = shown_by_agent.setdefault(step.by, [])
        place = ", ".join(filter(None, (step.by, step.node)))
        place = "" if place in ("", "answer", "think", "act") else f" ({place})"
        if isinstance(step, ModelStep) and step.kind == "user":
            told = [*_request(step.request, [])] if full else []
            yield f"{number}. simulated user: {_usage(step.calls)}", [*told, *_reply(step.reply)]
            seen.append(step.reply and {"role": "user", "content": step.reply["text"].strip()})
        elif isinstance(step, ModelStep):
            heading = f"{number}. model{place}: {_usage(step.calls)}"
            if step.calls and not step.exact:
                heading += "; the request is the harness's, and what was sent differs"
            yield heading, [*_request(step.request, [] if full else seen), *_reply(step.reply)]
            seen[:] = [*step.request["messages"], None]
        else:
            timing = "" if step.source is None else f": {step.source}, {_duration(step.seconds or 0)}"
            yield f"{number}. {step.kind} {step.name}{place}{timing}", _tool(step)
            seen.append(step.result)


def _result(trace: Trace) -> Iterator[_Line]:
    if not trace.steps:
        yield "input", trace.input
    if trace.expected:
        yield "expected", trace.expected
    if trace.output is not None:
        yield "answer", trace.output
    if trace.confidences:
        sure = ("not weighed" if each is None else f"confidence {each:.3g}" for each in trace.confidences)
        yield "stages", ", then ".join(sure)
    if trace.flags:
        yield "flags", ", ".join(trace.flags)
    for check in trace.checks:
        reason = f": {check['reason']}" if check["reason"] else ""
        yield "passed" if check["passed"] else "failed", f"{check['id']}, score {check['score']:g}{reason}"
    for call in trace.judge_calls:
        yield "judge", f"{call.model}: {_usage([call])}"
    if trace.error:
        yield "error", trace.error


def _labelled(who: str, text: str, full: bool) -> Text:
    if len(text) > _SHOWN and not full:
        text = f"{text[: _SHOWN // 2]} … [{len(text) - _SHOWN:,} more characters; see --full] … {text[-_SHOWN // 2 :]}"
    indented = escape_controls(text, keep="\n").replace("\n", "\n" + " " * (_MARGIN + 1))
    return Text.assemble((f"  {escape_controls(who)}".ljust(_MARGIN) + " ", _COLOURS.get(who, "cyan")), indented)


def _request(request: Mapping[str, Any], seen: Sequence[Any]) -> Iterator[_Line]:
    """A request's new lines. `seen` is what was shown: the last one's messages, None for its reply, and results."""
    if not seen:
        settings = {name: value for name, value in request.items() if name not in ("messages", "tools")}
        if settings:
            yield "settings", ", ".join(f"{name} {as_text(value)}" for name, value in settings.items())
        if tools := request.get("tools"):
            yield "tools", ", ".join(tool["function"]["name"] for tool in tools)
    for at, message in enumerate(request["messages"]):
        repeated = at < len(seen) and (seen[at] == message or (seen[at] is None and message["role"] == "assistant"))
        if not repeated and not (message["role"] == "tool" and message["content"].removeprefix("Error: ") in seen):
            if message["content"]:
                yield message["role"], _content(message["content"])
            for call in message.get("tool_calls", ()):
                yield "called", f"{call['function']['name']}({call['function']['arguments']})"


def _content(content: Any) -> str:
    return content if isinstance(content, str) else " ".join(part.get("text", f"[{part['type']}]") for part in content)


def _reply(reply: Mapping[str, Any] | None) -> Iterator[_Line]:
    if reply is None:
        return
    if "reasoning" in reply:
        yield "reasoning", reply["reasoning"]
    for use in reply.get("uses", ()):
        yield "calls", f"{use['name']}({as_text(use['arguments'])})"
        yield "failed" if use["failed"] else "result", "not run" if use["result"] is None else use["result"]
    if reply["text"] or "tool_calls" not in reply:
        yield "reply", reply["text"]
    yield from (("calls", f"{call['name']}({call['arguments']})") for call in reply.get("tool_calls", ()))
    if reply["finish"] not in ("stop", "tool_calls"):
        yield "stopped", reply["finish"]


def _tool(step: ToolStep) -> list[_Line]:
    result = [] if step.result is None else [("failed" if step.failed else "result", step.result)]
    return [("arguments", as_text(step.arguments)), *result]


def _usage(calls: Sequence[ModelCall]) -> str:
    if not calls:
        return "no request reached it"

    def total(name: str) -> Any:
        return sum(getattr(call, name) or 0 for call in calls)

    parts = [counted(len(calls), "call")] if len(calls) > 1 else []
    parts.append(_duration(total("seconds")))
    if calls[0].first_token is not None:
        parts.append(f"first token after {_duration(calls[0].first_token)}")
    if total("input_tokens"):
        parts.append(f"{total('input_tokens'):,} tokens in, {total('output_tokens'):,} out")
    if total("cost_usd"):
        parts.append(dollars(total("cost_usd")))
    if total("tries") > len(calls):
        parts.append(f"{total('tries')} tries")
    if total("shared"):
        parts.append("shared with another adapter")
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
