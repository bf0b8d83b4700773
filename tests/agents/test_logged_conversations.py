"""Cases whose `turns` are a logged conversation: system messages, content parts, calls and their results."""

import hashlib
import json

import pytest

from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.loading import BASE, cases_of, faults, loaded
from tests.support.scripts import calling, tool_results

PIXEL = "data:image/png;base64,iVBORw0KGgo="
FERRY = {"description": "When a ferry leaves.", "canned": "On time."}
ASKED = {"role": "user", "content": "Is the ferry late?"}


def call(name="ferry", arguments='{"to": "Oslo"}', **fields):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, **fields}


def calls(*made):
    return {"role": "assistant", "content": "", "tool_calls": list(made)}


def result(text="An hour late.", **fields):
    return {"role": "tool", "content": text, **fields}


LOG = [ASKED, calls(call(id="id0")), result(tool_call_id="id0")]


def rows(*conversations, expected="late"):
    lines = (json.dumps({"turns": turns, "expected": expected}) + "\n" for turns in conversations)
    return {"evals/main/cases.csv": None, "evals/main/cases.jsonl": "".join(lines)}


def logged(root, models, *conversations, **fields):
    (workspace(root, models, **fields) / "evals/main/cases.csv").unlink()
    return write(root, {"evals/main/cases.jsonl": rows(*conversations)["evals/main/cases.jsonl"]})


def turns_read(root, turns):
    return cases_of(loaded(root, BASE | rows(turns)))[0].fields["turns"]


def test_a_log_with_stray_fields_and_parts_is_read_as_plain_messages(tmp_path):
    parts = [{"type": "text", "text": "Is the ferry"}, {"type": "text", "text": "late?"}]
    log = [
        {"role": "user", "content": parts, "name": "kari"},
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "content": None, "weight": 0, "tool_calls": [call(arguments='{"to":"Oslo"}', id="a")]},
        result([{"type": "text", "text": "An hour late."}], tool_call_id="a", name="ferry"),
    ]

    assert turns_read(tmp_path, log) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Is the ferry\nlate?"},
        calls(call(id="a")),
        result(tool_call_id="a"),
    ]


def test_results_find_their_calls_without_ids_and_under_repeated_ones(tmp_path):
    legacy = {"role": "assistant", "content": None, "function_call": {"name": "clock", "arguments": {}}}
    log = [ASKED, legacy, {"role": "function", "name": "clock", "content": "noon"}]
    log += [calls(call("bus"), call("train")), result("by rail", name="train"), result("by road")]
    log += [calls(call("taxi", id="x")), result("dear", tool_call_id="x")]
    log += [calls(call("tram", id="x")), result("", tool_call_id="x")]

    turns = turns_read(tmp_path, log)

    names = {each["id"]: each["function"]["name"] for turn in turns for each in turn.get("tool_calls", ())}
    found = {names[turn["tool_call_id"]]: turn["content"] for turn in turns if turn["role"] == "tool"}
    assert found == {"clock": "noon", "bus": "by road", "train": "by rail", "taxi": "dear", "tram": ""}


def image(url):
    return {
        "role": "user",
        "content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "?"}],
    }


def test_an_image_in_the_last_turn_is_the_cases_media(tmp_path):
    (case,) = cases_of(loaded(tmp_path, BASE | rows([image(PIXEL)])))

    assert case.fields == {"turns": [{"role": "user", "content": "?"}], "media": [PIXEL]}


@pytest.mark.parametrize(
    ("turns", "cause"),
    [
        ([ASKED, calls(call(id="a")), ASKED], "the call of `ferry` has no result"),
        ([ASKED, calls(call(id="a"), call("bus", id="b")), result(tool_call_id="a")], "`bus` has no result"),
        ([ASKED, result(tool_call_id="a")], "result `a` answers no call"),
        ([*LOG, result(tool_call_id="id0")], "result `id0` answers no call"),
        ([ASKED, calls(call(id="a")), result(tool_call_id="b")], "result `b` answers no call"),
        ([ASKED, calls(call(arguments="{to:")), result()], "are no JSON object"),
        ([ASKED, calls("ferry"), result()], "cannot read the call"),
        ([{"role": "system", "content": "Be brief."}], "no turn is the user's"),
        ([{"role": "narrator", "content": "Rain."}, ASKED], "cannot read the turn"),
        ([image("https://example.invalid/a.png")], "cannot read the content part"),
        ([image(PIXEL), {"assistant": "A dot."}, ASKED], "only the user's last turn"),
    ],
)
def test_a_log_that_no_server_would_take_is_refused_with_its_line(tmp_path, turns, cause):
    (fault,) = faults(tmp_path, BASE | rows([ASKED], turns))

    assert cause in str(fault) and "cases.jsonl:2" in str(fault)


def test_a_case_of_plain_turns_keeps_its_key(tmp_path):
    (case,) = cases_of(loaded(tmp_path, BASE | rows(["a", {"assistant": "b"}, {"role": "user", "content": "c"}])))

    turns = '[{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}]'
    given = f"user: a\nassistant: b\nuser: c\0[{turns},null]"
    assert case.key == hashlib.sha256(given.encode()).hexdigest()[:24] + "-1"


def test_a_rows_system_message_joins_the_instructions_for_that_row_alone(tmp_path, serve):
    server = serve()
    own, same = [{"system": "Speak Dutch."}, "one"], [{"system": "Repeat it.\n"}, "two"]

    run(logged(tmp_path, server.url, own, same, ["three"]))

    sent = {each["messages"][-1]["content"]: each["messages"][:-1] for each in server.requests}
    systems = {"one": "Repeat it.\n\nSpeak Dutch.", "two": "Repeat it.", "three": "Repeat it."}
    assert sent == {asked: [{"role": "system", "content": text}] for asked, text in systems.items()}


def test_each_member_of_a_team_gets_the_system_message_and_goes_on_from_the_result(tmp_path, serve):
    server = serve(lambda _: "late")
    team = {"pattern": "pipeline", "members": [{"name": name, "instructions": f"Be {name}."} for name in "ab"]}

    run(logged(tmp_path, server.url, [{"system": "Speak Dutch."}, *LOG], agent=team))

    first, second = (request["messages"] for request in server.requests)
    assert first == [{"role": "system", "content": "Be a.\n\nSpeak Dutch."}, *LOG]
    assert second[0]["content"] == "Be b.\n\nSpeak Dutch."


@pytest.mark.parametrize(("check", "passed"), [("tool_called", 0), ("not_tool_called", 1)])
def test_a_logged_call_is_not_run_counts_for_no_check_and_breaks_no_policy(
    tmp_path, tmp_path_factory, serve, command, check, passed
):
    server = serve(lambda _: "late")
    agent = {"tools": {"ferry": FERRY}, "contract": {"evals": ["main"], "policy": {"deny_tools": ["ferry"]}}}

    report = run(logged(tmp_path, server.url, LOG, agent=agent, suite={"checks": [{"metric": check, "name": "ferry"}]}))

    assert [request["messages"][1:] for request in server.requests] == [LOG]
    assert (report.cells[0].passed, report.cells[0].errors) == (passed, 0)
    assert command("keygen", "-o", key := tmp_path_factory.mktemp("keys") / "key").code == 0
    assert command("seal", "--key", key).code == command("verify", "--trust", f"{key}.pub").code == 0


def test_a_live_call_never_takes_the_id_of_a_logged_one(tmp_path, serve):
    server = serve(lambda request: "late" if len(tool_results(request)) == 2 else calling(("ferry", {})))

    run(logged(tmp_path, server.url, LOG, agent={"tools": {"ferry": FERRY}}))

    results = [each for each in server.requests[-1]["messages"] if each["role"] == "tool"]
    assert [each["content"] for each in results] == ["An hour late.", "On time."]
    assert len({each["tool_call_id"] for each in results}) == 2


def test_a_model_that_calls_tools_by_prompt_reads_the_log_as_text(tmp_path, serve):
    server = serve(lambda _: "late")

    run(logged(tmp_path, {"m": {"endpoint": server.url, "capabilities": {"tool_calling": "prompt"}}}, LOG))

    assert server.requests[0]["messages"][2:] == [
        {"role": "assistant", "content": '<tool_call>{"name": "ferry", "arguments": {"to": "Oslo"}}</tool_call>'},
        {"role": "user", "content": "<tool_response>An hour late.</tool_response>"},
    ]


def test_a_judge_reads_the_log_as_input_and_not_as_the_agents_calls(tmp_path, serve):
    judge = serve(lambda _: '{"meets": true}')
    rubric = {"metric": "rubric", "criteria": "It is right.", "judge": "j"}
    models = {"m": serve(lambda _: "late").url, "j": judge.url}

    run(logged(tmp_path, models, LOG, suite={"checks": [rubric]}, matrix={"models": ["m"]}))

    prompt = judge.requests[0]["messages"][1]["content"]
    assert 'Input:\nuser: Is the ferry late?\nassistant called ferry({"to": "Oslo"})\ntool: An hour late.\n' in prompt
    assert "The tools that were called" not in prompt


@pytest.mark.parametrize(
    ("request_body", "turns", "cause"),
    [
        ({"q": "{{ input }}"}, [{"system": "Speak Dutch."}, ASKED], "cannot carry `system turns`"),
        ({"q": "{{ input }}"}, [*LOG, ASKED], "cannot carry `logged_calls`"),
        ({"q": "{{ messages }}"}, LOG, "cannot carry `a last turn of a tool`"),
    ],
)
def test_a_remote_agent_that_would_miss_part_of_the_log_is_unsupported(tmp_path, serve, request_body, turns, cause):
    server = serve()
    agent = {"instructions": None, "model": None, "remote": {"http": server.url, "request": request_body}}

    report = run(logged(tmp_path, server.url, turns, agent=agent))

    assert report.cells[0].verdict == "UNSUPPORTED" and cause in report.to_json()


def test_a_promoted_log_keeps_its_calls_and_is_redacted(tmp_path, serve, command):
    log = [ASKED, calls(call(arguments='{"for": "kari@example.com"}', id="a")), result(tool_call_id="a")]
    run(logged(tmp_path, serve(lambda _: "no").url, log, policies={"redact": {"kinds": ["email"]}}))

    done = command("promote")

    assert done.code == 0, done.err
    written = "".join(path.read_text() for path in tmp_path.glob("evals/main-*/**/*.yaml"))
    assert "tool_call_id" in written and "ferry" in written and "kari@" not in written
    assert command("check").code == 0


def test_a_frameworks_own_loop_adds_only_its_live_calls_to_the_conversation(tmp_path, serve):
    server = serve(lambda request: "late" if len(tool_results(request)) == 2 else calling(("ferry", {})))
    check = "def roles(case, answer):\n    return [m['role'][0] for m in answer.conversation] == list('uatata')\n"
    fields = {"agent": {"tools": {"ferry": FERRY}}, "suite": {"checks": [{"metric": "python", "ref": "c.py:roles"}]}}
    logged(write(tmp_path, {"c.py": check}), server.url, LOG, matrix={"adapters": ["pydantic-ai:native"]}, **fields)

    assert run(tmp_path).cells[0].passed == 1


def test_a_metric_of_conversations_reads_a_logged_result_as_given_to_the_agent(tmp_path, serve):
    judge = serve(lambda _: '{"score": 10, "reason": "It is right."}')
    check = {"metric": "deepeval:ConversationalGEval", "evaluation_steps": ["Is it right?"], "judge": "j"}
    models = {"m": serve(lambda _: "late").url, "j": judge.url}

    report = run(logged(tmp_path, models, LOG, suite={"checks": [check]}, matrix={"models": ["m"]}))

    assert report.cells[0].passed == 1 and "tool: An hour late." in str(judge.requests[0]["messages"][1])


def test_an_example_that_is_a_rows_question_keeps_it_out_of_the_proof(tmp_path, serve):
    chats = [[{"system": "Speak Dutch."}, asked] for asked in ("Is the ferry late?", "Is the bus late?")]
    agent = {"examples": [{"input": "Is the ferry late?", "output": "late"}]}

    assert run(logged(tmp_path, serve(lambda _: "late").url, *chats, agent=agent)).cells[0].independent_cases == 1


def test_the_trace_and_the_page_show_a_log(tmp_path, serve, command):
    run(logged(tmp_path, serve(lambda _: "no").url, [{"system": "Speak Dutch."}, *LOG]))

    traced = command("trace", "--case", "ferry")

    assert "Speak Dutch." in traced.out and "An hour late." in traced.out, traced.err
    assert command("report", "--format", "html", "-o", "page.html").code == 0
