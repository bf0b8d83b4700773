"""Reasoning and signatures go back to the model with the turn that they came with, and nowhere else."""

import json
from itertools import count
from zipfile import ZipFile

import pytest

from pact.harness.opaque_parts import parts_of
from tests.support.commands import workspace, write
from tests.support.grids import log_of, run
from tests.support.model_server import completion, failure
from tests.support.scripts import calling, streamed, tool_results
from tests.support.strict_servers import TOOLS, signing

APP = """
import json, os, urllib.request
messages, tools = [{"role": "user", "content": "Go"}], [{"type": "function", "function": {"name": "look"}}]
while True:
    body = json.dumps({"messages": messages, "tools": tools, "extra_body": {"a": 1}}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    if not (calls := (said := reply["choices"][0]["message"]).get("tool_calls")):
        break
    call = {name: calls[0][name] for name in ("id", "type", "function")}
    messages.append({"role": "assistant", "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": ""})
print(said["content"])
"""


def calling_with(call, **fields):
    reply = calling(call)
    reply["choices"][0]["message"] |= fields
    return reply


def test_parts_go_back_are_verified_and_are_withheld_with_the_rest(tmp_path, serve, command):
    workspace(tmp_path, serve(signing).url, 1, {"tools": TOOLS})
    key = tmp_path / "key"
    command("keygen", "-o", key)

    assert run(tmp_path).cells[0].passed == 1
    command("seal", "--key", key)
    assert command("verify", "--trust", f"{key}.pub", "--json").json["adoption"] == "trusted"
    command("seal", "--key", key, "--retention", "hash-only", "-o", "sealed.zip")
    with ZipFile(tmp_path / "sealed.zip") as bundle:
        assert "signed 1" in log_of(tmp_path).read_text()
        assert not any(word in bundle.read(name) for name in bundle.namelist() for word in (b"signed 1", b"musing"))


def test_a_paused_trial_still_sends_them(tmp_path, serve, command):
    server = serve(signing)
    workspace(tmp_path, server.url, 1, {"tools": {"look": TOOLS["look"] | {"approval": True}}})

    command("run", "bot", "Go.")
    command("run", "--resume", "--approve")

    assert command("run", "--resume", "--approve", "--json").json["output"] == "case 0"
    assert len(server.requests) == 3


def test_an_app_that_drops_them_has_them_put_back(tmp_path, serve):
    server = serve(signing)
    workspace(tmp_path, server.url, 1, {"instructions": None, "app": {"command": "$PYTHON app.py"}})

    assert run(write(tmp_path, {"app.py": APP})).cells[0].passed == 1
    assert server.requests[-1]["extra_body"] == {"a": 1}


def test_streamed_parts_go_back_whole(tmp_path, serve):
    call = calling(("look", {"text": "a"}))["choices"][0]["message"]["tool_calls"][0] | {"extra_content": {"sign": "s"}}
    pieces = {"reasoning_content": "mus"}, {"reasoning_content": "ing"}, {"tool_calls": [call | {"index": 0}]}
    server = serve(lambda r: streamed("case 0") if tool_results(r) else streamed(*pieces, finish="tool_calls"))

    run(workspace(tmp_path, server.url, 1, {"tools": TOOLS, "settings": {"stream": True}}))

    turn = server.requests[-1]["messages"][-2]
    assert (turn["reasoning_content"], turn["tool_calls"]) == ("musing", [call])


def test_no_judge_check_or_other_model_sees_them(tmp_path, serve):
    other = serve(lambda request: "All is well." if tool_results(request) else '{"reason": "Fine.", "meets": true}')
    nodes = {"ask": {"next": [{"to": "use", "when": "ask.tool_calls"}, {"to": "review"}]}}
    nodes |= {"use": {"kind": "tools", "next": "ask"}, "review": {"agent": "reviewer", "context": "thread"}}
    agent = {"tools": TOOLS, "graph": {"start": "ask", "nodes": nodes}}
    agent["members"] = [{"name": "reviewer", "instructions": "Review.", "model": "other"}]
    checks = [{"metric": "rubric", "criteria": "Fine.", "judge": "other"}, {"metric": "python", "ref": "c.py:clean"}]
    workspace(tmp_path, {"m": serve(signing).url, "other": other.url}, 1, agent, {"checks": checks}, matrix={})
    write(
        tmp_path,
        {"c.py": "def clean(case, answer):\n    return not any(w in repr(answer) for w in ('signed', 'sealed'))"},
    )

    assert run(tmp_path).cells[0].passed == 1
    assert len(other.requests) == 2 and len(tool_results(other.requests[0])) == 2
    assert not any(word in json.dumps(other.requests) for word in ("musing", "signed", "sealed"))


def test_each_branch_gets_its_own_though_their_calls_are_alike(tmp_path, serve):
    numbers = count()

    def script(request):
        first = not tool_results(request)
        return calling_with(("look", {"text": "a"}), reasoning=f"musing {next(numbers)}") if first else "case 0"

    server = serve(script)
    run(workspace(tmp_path, server.url, 1, {"tools": TOOLS, "loop": "self-consistency"}))

    back = [turn["reasoning"] for each in server.requests for turn in each["messages"] if "tool_calls" in turn]
    assert len(back) > 1 and sorted(back) == [f"musing {number}" for number in range(len(back))]


def test_a_server_that_refuses_its_own_field_gets_the_rest(tmp_path, serve):
    def script(request):
        if any("reasoning_content" in turn for turn in request["messages"]):
            return failure(400, "property 'reasoning_content' is unsupported")
        fields = {"reasoning_content": "Hm.", "extra_content": {"sign": "s"}}
        return "case 0" if tool_results(request) else calling_with(("look", {"text": "a"}), **fields)

    server = serve(script)
    (cell,) = run(workspace(tmp_path, server.url, 1, {"tools": TOOLS})).cells

    assert (cell.passed, cell.adapted) == (1, {"m": ("no_reasoning_back",)})
    assert server.requests[-1]["messages"][-2]["extra_content"] == {"sign": "s"}


def test_a_key_that_a_server_repeats_in_them_reaches_no_file(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("M_KEY", key := "sk-0123456789abcdefghij")
    reply = calling_with(("look", {"text": "a"}), extra_content={"header": f"Bearer {key}"})
    server = serve(lambda request: "case 0" if tool_results(request) else reply)

    run(workspace(tmp_path, {"m": {"endpoint": server.url, "api_key_env": "M_KEY"}}, 1, {"tools": TOOLS}))

    assert '"opaque"' in (log := log_of(tmp_path).read_text()) and key not in log


def test_a_conversation_with_no_tools_is_sent_no_reasoning(tmp_path, serve):
    server = serve(lambda _: completion("Yes.", reasoning_content="Hm."))
    case = {"turns": [{"role": "user", "content": text} for text in ("Well?", "Sure?")], "expected": "Yes."}
    workspace(tmp_path, server.url, 1)
    (tmp_path / "evals/main/cases.csv").unlink()

    run(write(tmp_path, {"evals/main/cases.jsonl": json.dumps(case)}))

    assert server.requests[-1]["messages"][2] == {"role": "assistant", "content": "Yes."}


def test_fields_that_hold_nothing_for_the_model_are_no_parts():
    fields = {"reasoning_content": None, "annotations": [], "refusal": None, "prefix": False}
    gathered = {"provider_specific_fields": {"citations": None, "thinking_blocks": None, "refusal": None}}

    assert parts_of(calling_with(("look", {}), **fields, **gathered)["choices"][0]["message"]) is None


def claude(request):
    signed = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"text": "a"}}
    first = len(request["messages"]) == 1
    content = (
        [signed, {"type": "redacted_thinking", "data": "ZGF0YQ"}, use]
        if first
        else [{"type": "text", "text": "case 0"}]
    )
    if not first and request["messages"][1]["content"][:2] != [signed, {"type": "redacted_thinking", "data": "ZGF0YQ"}]:
        return failure(400, "Expected `thinking` or `redacted_thinking`")
    reply = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": content}
    return reply | {
        "stop_reason": "tool_use" if first else "end_turn",
        "usage": {"input_tokens": 9, "output_tokens": 2},
    }


@pytest.mark.parametrize(
    ("provider", "script"), [("anthropic/claude-haiku-4-5", claude), ("openrouter/google/gemini-2.5-flash", signing)]
)
def test_parts_pass_through_litellm_both_ways(tmp_path, serve, monkeypatch, provider, script):
    server, maker = serve(script), provider.partition("/")[0].upper()
    monkeypatch.setenv(f"{maker}_API_BASE", server.url.removesuffix("/v1") if script is claude else server.url)
    monkeypatch.setenv(f"{maker}_API_KEY", "scripted-key-1234")
    settings = {"reasoning_effort": "low", "temperature": None, "max_tokens": 4096}

    (cell,) = run(workspace(tmp_path, {"m": {"provider": provider}}, 1, {"tools": TOOLS, "settings": settings})).cells

    assert (cell.passed, cell.error_causes) == (1, ())
