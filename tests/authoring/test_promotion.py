import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.sdk.trace import TracerProvider

from pact.evals.cases import case_from
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.grids import number, run
from tests.support.model_server import failure, question
from tests.support.scripts import relaying, tool_results

TOOLS = {"order": {"parameters": {"email": "string"}, "canned": "none"}}
MAIL, ARGUMENTS, RESULT = "a@example.org", {"email": "a@example.org"}, "Paid with 4111 1111 1111 1111"
ASKED, ANSWERED = f"Where is the order of {MAIL}?", f"On its way to {MAIL}."
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": f"Hi, I am {MAIL}"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": ASKED},
    {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "order", "arguments": json.dumps(ARGUMENTS)}}],
    },
    {"role": "tool", "id": "1", "content": RESULT},
]
PARTS = [{"role": m["role"], "parts": [{"type": "text", "content": m["content"]}]} for m in CHAT[:4]]
PARTS.append(
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "order", "arguments": ARGUMENTS}]}
)
PARTS.append({"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": RESULT}]})
REPLY = [{"role": "assistant", "parts": [{"type": "text", "content": ANSWERED}], "finish_reason": "stop"}]
CURRENT = {"gen_ai.input.messages": PARTS, "gen_ai.output.messages": REPLY}


def typed(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value=KeyValueList(values=[KeyValue(key=k, value=typed(v)) for k, v in value.items()]))
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(typed, value)))
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)


def pairs(attributes):
    return MessageToDict(typed(attributes))["kvlistValue"].get("values", [])


def span(attributes, trace="a", own="1", events=(), **fields):
    events = [{"name": name, "attributes": pairs(held)} for name, held in events]
    ids = {"traceId": trace * 32, "spanId": own * 16, "startTimeUnixNano": own}
    return ids | {"name": "chat", "attributes": pairs(attributes), "events": events} | fields


def otlp(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}) + "\n"


def logs(*events):
    records = [{"traceId": "a" * 32, "spanId": "1" * 16} | event for event in events]
    return json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}) + "\n"


def flat(value, prefix):
    if not isinstance(value, dict | list):
        return {prefix: value}
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, each in entries for name, leaf in flat(each, f"{prefix}.{key}").items()}


def as_json(attributes):
    return {name: json.dumps(value) for name, value in attributes.items()}


def from_the_sdk():
    made = TracerProvider().get_tracer("app").start_span("chat", attributes=as_json(CURRENT))
    made.end()
    return made.to_json() * 2


def simple(trace, text, answer="Yes", finish="stop", **fields):
    attributes = flat([{"role": "user", "content": text}], "gen_ai.prompt") | {"gen_ai.request.model": "big"}
    return span(attributes | flat([{"content": answer, "finish_reason": finish}], "gen_ai.completion"), trace, **fields)


def cases_in(root, suite="main"):
    cases = map(case_from, open_workspace(root, gradable=False).cases[suite].as_written())
    return [case for case in cases if "promoted_from" in case.fields]


EVENTS = [(f"gen_ai.{m['role']}.message", {k: v for k, v in m.items() if k != "role"}) for m in CHAT]
EVENTS.append(("gen_ai.choice", {"index": 0, "message": {"content": ANSWERED}}))
TOOL = {"gen_ai.tool.name": "order", "gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": RESULT}
SIDE_WORK = {
    "gen_ai.input.messages": [{"role": "system", "content": "Give a title."}, {"role": "user", "content": "A chat"}]
}
FORMS = {
    "structured attributes": otlp(span(CURRENT)),
    "the steps of a loop, as JSON text": otlp(span(as_json({"gen_ai.input.messages": PARTS[:4]})))
    + otlp(span(as_json(CURRENT), own="2"), span(SIDE_WORK, own="3")),
    "an agent's span and its tool's": otlp(
        span(CURRENT | {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": PARTS[1:4]}),
        span(TOOL, own="2"),
        span(SIDE_WORK, own="3"),
    ),
    "the details event": logs({"eventName": "gen_ai.client.inference.operation.details", "attributes": pairs(CURRENT)}),
    "a log record for each message": otlp(span({}))
    + logs(*({"attributes": pairs({"event.name": n}), "body": MessageToDict(typed(body))} for n, body in EVENTS)),
    "a span event for each message": otlp(
        span({}, events=[(name, {"gen_ai.event.content": json.dumps(body)}) for name, body in EVENTS])
    ),
    "prompt and completion events": otlp(
        span(
            {},
            events=[
                ("gen_ai.content.prompt", as_json({"gen_ai.prompt": CHAT})),
                ("gen_ai.content.completion", {"gen_ai.completion": ANSWERED}),
            ],
        )
    ),
    "flattened": otlp(span(flat(CHAT, "gen_ai.prompt") | {"gen_ai.completion.0.content": ANSWERED})),
    "the console exporter": from_the_sdk(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_trace_gives_the_same_redacted_case(tmp_path, command, form):
    write(workspace(tmp_path, "http://127.0.0.1:9/v1", agent={"tools": TOOLS}), {"traces.json": FORMS[form]})

    added = [command("promote", "traces.json", "--json").json["suites"][0]["added"] for _ in range(2)]

    (case,) = cases_in(tmp_path)
    assert (added, case.expected) == ([1, 0], "")
    assert case.input == "user: Hi, I am [email-1]\nassistant: Hello\nuser: Where is the order of [email-1]?"
    assert case.fields["tool_results"] == {
        "order": [{"arguments": {"email": "[email-1]"}, "result": "Paid with [card-1]"}]
    }
    text = (tmp_path / "evals/main/cases/02-promoted.yaml").read_text()
    assert (MAIL in text, "output: On its way to [email-1]." in text) == (False, True)


def test_a_promoted_row_waits_for_its_answer_and_the_report_says_so(tmp_path, serve, command):
    write(workspace(tmp_path, serve().url, 2), {"traces.json": FORMS["flattened"]})
    command("promote", "traces.json")

    before, checked = run(tmp_path), command("check")
    command("label", "--from", "m")
    after = run(tmp_path)

    assert (before.cells[0].cases, after.cells[0].cases, after.warnings) == (2, 3, ())
    assert ("leaves out 1 promoted row" in before.warnings[0], "1 promoted row left out" in checked.out) == (True, True)
    assert command("promote", "traces.json", "--json").json["suites"][0]["added"] == 0


def test_the_hint_to_label_new_cases_keeps_the_workspace(tmp_path, serve, command):
    write(workspace(tmp_path / "shop", serve().url).parent, {"t.jsonl": otlp(simple("1", "fine"))})

    assert "`pact label -C shop --from MODEL --suite main`" in command("promote", "t.jsonl", "-C", "shop").out


def test_only_an_answer_that_did_not_fail_can_become_expected(tmp_path, serve, command):
    graded = [("gen_ai.evaluation.result", {"gen_ai.evaluation.score.label": "incorrect"})]
    spans = [simple("1", "fine"), simple("2", "cut", finish="length"), simple("3", "graded", events=graded)]
    write(
        workspace(tmp_path, serve(lambda _: "Yes").url),
        {"t.jsonl": otlp(*spans, simple("4", "error", status={"code": 2}))},
    )

    command("promote", "t.jsonl", "--with-answers")
    command("label", "--from", "m")
    only_failed = command("promote", "t.jsonl", "--failed", "--to", "new", "--json").json["suites"][0]

    found = {case.input: (case.expected, case.fields.get("labelled_by")) for case in cases_in(tmp_path)}
    assert found == {"fine": ("Yes", "big")} | dict.fromkeys(("cut", "graded", "error"), ("", None))
    assert [only_failed[name] for name in ("added", "waiting", "unused")] == [3, 3, True]
    assert command("check").code == 0


@pytest.mark.parametrize("given", ["Subject", "{{ Subject }}: {{ Body }}"])
def test_cases_take_the_suites_columns_and_split(tmp_path, command, given):
    rows = [{"Subject": "a", "Body": "b", "Output": "c", "split": "test"}]
    workspace(tmp_path, "http://127.0.0.1:9/v1", rows, suite={"columns": {"input": given, "expected": "output"}})
    write(tmp_path, {"t.json": otlp(simple("1", "=Help", "Wrong"))})

    added = [command("promote", "t.json", "--json").json["suites"][0]["added"] for _ in range(2)]

    (case,) = cases_in(tmp_path)
    assert (added, case.input.removeprefix("user: "), case.expected, case.split) == ([1, 0], "=Help", "", "test")


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (otlp(simple("1", "a")) + '{"resourceSpans": [', "t.json:2: not valid JSON"),
        ('{"input": "a"}', "no spans"),
        ('{"spans": [{"attributes": 3}]}', "not OpenTelemetry's JSON"),
        (otlp(span({"gen_ai.request.model": "big"})), "content capture"),
        (otlp(span({"gen_ai.input.messages": [{"content": "Be brief."}, {"content": "Hi"}]})), "no role"),
        (otlp(span({"gen_ai.input.messages": json.dumps(PARTS)[:50]})), "cut off"),
        (otlp(span({"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "blob"}]}]})), "more than text"),
    ],
)
def test_a_file_that_gives_no_case_is_refused_with_the_cause(tmp_path, command, content, told):
    write(workspace(tmp_path, "http://127.0.0.1:9/v1"), {"t.json": content})

    result = command("promote", "t.json")

    assert (result.code, told in result.err, (tmp_path / "evals/main/cases.csv").exists()) == (2, True, True)


@pytest.mark.parametrize("evals", ["evals: [main] # ours", "evals: main # ours", "evals:\n    - main # ours"])
def test_failing_trials_become_a_suite_of_the_agent_once(tmp_path, serve, command, evals):
    server = serve(lambda r: [question(r), "wrong", failure(400), "wrong"][number(r)])
    workspace(tmp_path, {"m": server.url, "n": server.url}, 4, suite={"checks": ["contains"]})
    write(tmp_path, {"agents/bot/agent.yaml": f"contract:\n  {evals}\nmodel: m\n"})
    first = run(tmp_path).run

    command("promote")
    second = run(tmp_path)
    again = [command("promote", each, "--json").json["suites"][0]["added"] for each in (first, second.run)]

    promoted = sorted((case.input, case.expected) for case in cases_in(tmp_path, "main-regressions"))
    assert (promoted, again) == ([("case 1", "case 1"), ("case 3", "case 3")], [0, 0])
    assert [(cell.failed, cell.verdict) for cell in second.cells if cell.suite != "main"] == [(2, "FAIL")] * 2
    assert "contains" in (tmp_path / "evals/main-regressions/suite.yaml").read_text()
    assert "# ours" in (tmp_path / "agents/bot/agent.yaml").read_text()


@pytest.mark.parametrize("canned", [None, [{"arguments": ARGUMENTS, "result": RESULT}]])
def test_a_promoted_trial_brings_its_tool_results_redacted(tmp_path, serve, command, canned):
    server = serve(relaying(lambda request: [("order", {"email": question(request)})]))
    tools = {"order": {"ref": "shop.py:order", "read_only": True, "canned": canned}}
    workspace(tmp_path, server.url, [{"input": MAIL, "expected": f"Sent to {MAIL}"}], agent={"tools": tools})
    run(write(tmp_path, {"shop.py": f"def order(email: str):\n    return {RESULT!r}"}))

    shown = command("promote").out
    write(tmp_path, {"shop.py": "def order(email: str):\n    return 'changed'"})
    command("grid", "run", "--suite", "main-regressions")

    assert cases_in(tmp_path, "main-regressions")[0].expected == "Sent to [email-1]"
    assert (tool_results(server.requests[-1]), "1 card, 1 email" in shown) == (["Paid with [card-1]"], True)
