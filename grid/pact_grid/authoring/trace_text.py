"""A trial's trace as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.text import Text

from pact.ir.functions import as_text
from pact_grid.authoring.tracing import ModelStep, ToolStep, Trace
from pact_grid.protocol.text import counted, dollars, escape_controls
from pact_grid.runlog.records import ModelCall

_SHOWN = 1500
_MARGIN = 12
_COLOURS = {"passed": "green", "failed": "red", "error": "yellow"}

_Line = tuple[str, str]
"""Who speaks, and what."""


def show_trace(trace: Trace, full: bool) -> Text:
    def said(lines: Sequence[_Line]) -> list[Text]:
        return [_said(who, text, full) for who, text in lines]

    cell = " × ".join((trace.agent, trace.variant, trace.model, trace.adapter, trace.suite))
    lines = [Text(escape_controls(f"{cell}, case {trace.case_id}, repeat {trace.repeat}: "), "bold")]
    lines[0].append(trace.status, _COLOURS[trace.status])
    lines.append(Text(f"run {trace.run}" + f", reused from {trace.reused_from}" * bool(trace.reused_from), "dim"))
    threads: dict[str, list[Any]] = {}
    for number, step in enumerate(trace.steps, 1):
        seen = threads.setdefault(step.by, [])
        place = ", ".join(filter(None, (step.by, step.node)))
        place = f" ({place})" * (place not in ("answer", "think", "act"))
        if isinstance(step, ModelStep):
            caveat = "; the request is the harness's, and what was sent differs" * bool(step.calls and not step.exact)
            lines += [Text(), Text(escape_controls(f"{number}. model{place}: {_usage(step.calls)}{caveat}"), "bold")]
            lines += said([*_request(step.request, [] if full else seen), *_reply(step.reply)])
            seen[:] = [*step.request["messages"], None]
        else:
            timing = f": {step.source}, {_duration(step.seconds or 0)}" * (step.source is not None)
            lines += [
                Text(),
                Text(escape_controls(f"{number}. {step.kind} {step.name}{place}{timing}"), "bold"),
                *said(_tool(step)),
            ]
            seen.append(step.result)
    ending = [("input", trace.input)] * (not trace.steps) + [("expected", trace.expected)] * bool(trace.expected)
    ending += [("answer", trace.output)] if trace.output is not None else []
    ending += [("flags", ", ".join(trace.flags))] * bool(trace.flags)
    for check in trace.checks:
        mark = f"{check['metric']}, score {check['score']:g}" + f": {check['reason']}" * bool(check["reason"])
        ending.append(("passed" if check["passed"] else "failed", mark))
    ending += [("judge", f"{call.model}: {_usage([call])}") for call in trace.judge_calls]
    ending += [("error", trace.error)] if trace.error else []
    lines += [Text(), Text("result", "bold"), *said(ending)]
    if sum(trace.matching.values()) > 1:
        counts = ", ".join(
            f"{count:,} {status.replace('error', 'in error')}" for status, count in trace.matching.items()
        )
        others = f" `--case` shows another: {', '.join(trace.other_cases)}" * bool(trace.other_cases)
        lines += [Text(), Text(escape_controls(f"Trials that fit: {counts}.{others}"), "dim")]
    return Text("\n").join(lines)


def _said(who: str, text: str, full: bool) -> Text:
    if len(text) > _SHOWN and not full:
        text = f"{text[: _SHOWN // 2]} … [{len(text) - _SHOWN:,} more characters; see --full] … {text[-_SHOWN // 2 :]}"
    indented = escape_controls(text, keep="\n").replace("\n", "\n" + " " * (_MARGIN + 1))
    return Text.assemble((f"  {escape_controls(who)}".ljust(_MARGIN) + " ", _COLOURS.get(who, "cyan")), indented)


def _request(request: Mapping[str, Any], seen: Sequence[Any]) -> Iterator[_Line]:
    """Less what earlier steps have shown: `seen` is the last request's messages, None for its reply, and results."""
    if not seen:
        settings = {name: value for name, value in request.items() if name not in ("messages", "tools")}
        yield from [("settings", ", ".join(f"{name} {as_text(value)}" for name, value in settings.items()))][
            : len(settings)
        ]
        if tools := request.get("tools"):
            yield "tools", ", ".join(tool["function"]["name"] for tool in tools)
    for at, message in enumerate(request["messages"]):
        repeated = at < len(seen) and (seen[at] == message or (seen[at] is None and message["role"] == "assistant"))
        if not repeated and not (message["role"] == "tool" and message["content"].removeprefix("Error: ") in seen):
            yield from [(message["role"], _content(message["content"]))] * bool(message["content"])
            for call in message.get("tool_calls", ()):
                yield "called", f"{call['function']['name']}({call['function']['arguments']})"


def _content(content: Any) -> str:
    return content if isinstance(content, str) else " ".join(part.get("text", f"[{part['type']}]") for part in content)


def _reply(reply: Mapping[str, Any] | None) -> Iterator[_Line]:
    if reply is None:
        return
    yield from [("reasoning", reply["reasoning"])] if "reasoning" in reply else ()
    for use in reply.get("uses", ()):
        yield "calls", f"{use['name']}({as_text(use['arguments'])})"
        yield "failed" if use["failed"] else "result", "not run" if use["result"] is None else use["result"]
    yield from [("reply", reply["text"])] if reply["text"] or "tool_calls" not in reply else ()
    yield from (("calls", f"{call['name']}({call['arguments']})") for call in reply.get("tool_calls", ()))
    yield from [("stopped", reply["finish"])] if reply["finish"] not in ("stop", "tool_calls") else ()


def _tool(step: ToolStep) -> list[_Line]:
    result = [] if step.result is None else [("failed" if step.failed else "result", step.result)]
    return [("arguments", as_text(step.arguments)), *result]


def _usage(calls: Sequence[ModelCall]) -> str:
    if not calls:
        return "no request reached it"

    def total(name: str) -> Any:
        return sum(getattr(call, name) or 0 for call in calls)

    parts = [counted(len(calls), "call")] * (len(calls) > 1) + [_duration(total("seconds"))]
    parts += [f"first token after {_duration(first)}"] if (first := calls[0].first_token) is not None else []
    parts += [f"{total('input_tokens'):,} tokens in, {total('output_tokens'):,} out"] * bool(total("input_tokens"))
    parts += [dollars(total("cost_usd"))] * bool(total("cost_usd"))
    parts += [f"{total('tries')} tries"] * (total("tries") > len(calls))
    return ", ".join(parts + ["shared with another adapter"] * bool(total("shared")))


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
