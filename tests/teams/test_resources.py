import json
import sys
from itertools import count

import pytest

from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import echo, question
from tests.support.scripts import answers, calling, relaying, tool_results
from tests.support.teams import heard_by, member, speaker

PAY = {"pay": {"parameters": {"sum": "integer"}, "canned": "paid, card 4111"}}


def notes(request):
    """Reads, writes the input, and answers with what it first read."""
    steps = [("notes_read", {}), ("notes_write", {"key": speaker(request), "value": question(request)})]
    results = tool_results(request)
    return results[0] if results[1:] else calling(steps[len(results)])


def test_no_trial_reads_what_another_wrote(tmp_path, serve):
    agent = {"memory": {"notes": {"notes": {"shop": "open"}}}}
    workspace(tmp_path, serve(notes).url, 20, agent, {"repeats": 2})

    run(tmp_path)

    assert answers(tmp_path) == ['{"shop": "open"}'] * 40


@pytest.mark.parametrize(("memory", "read"), [(["notes"], {"a": "Go."}), ({"notes": {}}, {})])
def test_members_share_a_memory_only_if_they_name_the_same_one(asked, memory, read):
    team = {"pattern": "pipeline", "members": [member("a", memory=["notes"]), member("b", memory=memory)]}

    answer, _ = asked(notes, "Go.", team, memory={"notes": {}})

    assert json.loads(answer["output"]) == read


def test_an_agent_has_only_what_it_names_and_its_own_hides_the_workspaces(asked):
    def hook(text):
        return {"at": "output", "replace": "{{ text }} " + text}

    agent = {"hooks": {"sign": hook("own")}, "variants": {"named": {"hooks": ["sign", "more"]}}}
    shared = {"sign": hook("shared"), "more": hook("more"), "unused": hook("unused")}

    answer, _ = asked(echo, "Go.", agent, "--variant", "named", hooks=shared)

    assert answer["output"] == "Go. more own"


def test_a_retriever_shows_the_best_paragraphs_of_a_folder(tmp_path, asked):
    files = {"hours.md": "\ufeffWe open at 9.\r\n\r\nDogs wait outside.", "more/returns.txt": "Returns take 5 days."}
    write(tmp_path / "retrievers/faq", {"retriever.yaml": {"top": 1}} | {f"documents/{k}": v for k, v in files.items()})

    _, server = asked(echo, 'When are you opening? NEAR("*" -', {"retrievers": ["faq"]})

    assert server.requests[0]["messages"][0]["content"].endswith("may help:\n\n[hours.md] We open at 9.")


def test_a_retriever_searches_to_the_end_of_a_long_message(asked):
    preamble = " ".join(f"word{number}" for number in range(3000))

    _, server = asked(echo, f"{preamble} Dogs?", {"retrievers": {"faq": {"documents": "Open at 9.\n\nNo dogs."}}})

    assert server.requests[0]["messages"][0]["content"].endswith("may help:\n\nNo dogs.")


def test_a_guardrail_stops_an_input_before_any_model_sees_it(asked):
    guard = {"at": "input", "when": "text contains 'PIN'"}

    told, server = asked(echo, "My PIN?", {"guardrails": {"pin": guard | {"say": "No."}}})
    silent, _ = asked(echo, "My PIN?", {"guardrails": {"pin": guard}})

    assert (told["output"], told["ended"], told["flags"], server.requests) == ("No.", "answered", ["blocked"], [])
    assert (silent["output"], silent["ended"]) == ("", "blocked")


def test_a_stream_shows_nothing_that_a_guardrail_stops(tmp_path, serve, command):
    workspace(tmp_path, serve().url, agent={"guardrails": {"pin": {"at": "output", "when": "true", "say": "No."}}})

    assert command("run", "bot", "1234", "--stream").out == "No.\n"


def test_a_teams_guardrails_and_hooks_hold_for_its_members_tools(asked):
    team = {
        "pattern": "pipeline",
        "members": [member("a", tools=PAY)],
        "guardrails": {"limit": {"at": "tool_call", "when": "arguments.sum > 100", "say": "too much"}},
        "hooks": {"mask": {"at": "tool_result", "replace": "{{ replace(text, '[0-9]', '*') }}"}},
    }

    answer, server = asked(relaying(lambda _: [("pay", {"sum": 500}), ("pay", {"sum": 5})]), "Go.", team)

    assert answer["output"] == "Error: too much | paid, card ****"
    assert "4111" not in heard_by(server, "a")


def test_a_guardrail_whose_code_fails_is_an_error_and_never_a_block(tmp_path, serve):
    code = "def is_rude(text: str):\n    return {'case 0': True, 'case 1': False}[text]\n"
    guard = {"rude": {"at": "input", "ref": "is_rude", "say": "No."}}
    tools = {"is_rude": {"ref": "guards.py:is_rude", "read_only": True}}
    server = serve()
    write(
        workspace(tmp_path, server.url, 3, {"guardrails": guard, "tools": tools, "loop": "direct"}), {"guards.py": code}
    )

    assert run(tmp_path).cells[0].errors == 1
    assert answers(tmp_path) == ["No.", "case 1"]
    assert "tools" not in server.requests[0]


def escape(tool, **node):
    nodes = {"outside": {"ref": "step", "arguments": {"text": "input"}, **node}}
    output = "{{ if(outside.failed, 'failed: ' + outside.text, outside.value.size) }}"
    return {"loop": {"start": "outside", "nodes": nodes, "output": output}, "tools": {"step": tool}}


SIZE = "import json, sys; print(json.dumps({'size': len(json.load(sys.stdin)['text'])}))"


def test_a_node_escapes_to_a_command_which_gets_the_text_as_data(tmp_path, asked):
    tool = {"command": [sys.executable, "-c", SIZE], "returns": {"size": "integer"}}

    answer, _ = asked(echo, "$(touch pwned)", escape(tool))

    assert (answer["output"], answer["model_calls"], (tmp_path / "pwned").exists()) == ("14", 0, False)


@pytest.mark.parametrize(
    ("script", "output", "error"),
    [("echo no such order >&2; exit 3", "failed: no such order", None), ("echo '{}'", None, "does not keep `returns`")],
)
def test_a_command_may_say_no_but_may_not_break_its_type(asked, script, output, error):
    answer, _ = asked(echo, "Go.", escape({"command": ["sh", "-c", script], "returns": {"size": "integer"}}))

    assert answer["output"] == output
    assert error is None or error in answer["error"]


def test_a_node_escapes_to_python_http_and_mcp(tmp_path, asked, serve):
    server = serve(lambda request: {"size": len(request["text"])})
    mcp = "from mcp.server import MCPServer\napp = MCPServer('s')\n@app.tool()\n{}\napp.run()\n"
    code = "def size(text: str):\n    return {'size': len(text)}\n"
    write(tmp_path, {"code.py": code, "server.py": mcp.format(code)})
    ways = [
        escape({"ref": "code.py:size"}),
        escape({"http": f"{server.url}/chat/completions"}),
        escape({"mcp": {"command": "$PYTHON server.py"}}, ref="step/size"),
    ]

    assert [asked(echo, "four", agent)[0]["output"] for agent in ways] == ["4"] * 3


def test_an_eval_calls_no_escape_live_unless_it_may(tmp_path, serve, command):
    workspace(tmp_path, serve().url, [{"input": "four", "expected": "4"}], escape({"command": ["$PYTHON", "-c", SIZE]}))

    assert "[live-tool]" in command("grid", "run").err
    assert command("grid", "run", "--allow-tool", "step", "--json").cell["verdict"] == "PASS"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print(open('workspace.yaml').read())", "PermissionError"),
        ("from pathlib import Path\nPath('left').write_text('x')", "PermissionError"),
        ("import socket", "ModuleNotFoundError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("import os\nprint(os.environ['PATH'])", "Error"),
        ("while True:\n    pass", "TimeoutError"),
        ("kept = []\nwhile True:\n    kept.append('x' * 10**6)", "MemoryError"),
        ("while True:\n    print('x' * 10**5)", "TimeoutError"),
        ("def f():\n    f()\nf()", "RecursionError"),
        ("1 +", "SyntaxError"),
    ],
)
def test_the_sandbox_has_no_files_or_network_and_ends_what_runs_away(tmp_path, asked, code, said):
    def script(request):
        return question(request) if "The code gave" in question(request) else f"```python\n{code}\n```"

    limits = {"default": {"sandbox": {"time": "1s", "memory": "32MiB"}}}

    answer, _ = asked(script, "Go.", {"loop": "codeact"}, profiles=limits)

    assert said in answer["output"]
    assert not (tmp_path / "left").exists()


def test_code_that_catches_everything_still_makes_each_call_once(tmp_path, asked):
    code = "for n in range(3):\n    try:\n        print(note(n))\n    except BaseException:\n        print('caught')"
    write(tmp_path, {"code.py": "def note(n: int):\n    print(n, file=open('calls', 'a'))\n    return n * 2\n"})

    def script(request):
        return question(request) if "The code gave" in question(request) else f"```python\n{code}\n```"

    answer, _ = asked(script, "Go.", {"loop": "codeact", "tools": {"note": {"ref": "code.py:note"}}})

    assert answer["output"].startswith("The code gave:\n0\n2\n4\n")
    assert (tmp_path / "calls").read_text() == "0\n1\n2\n"


@pytest.mark.parametrize("node", [{"ref": "down"}, {"code": "1 / 0"}])
def test_the_error_of_a_last_node_passes_no_check(tmp_path, serve, node):
    down = {"canned": [{"result": "It is down.", "error": True}]}
    agent = {"loop": {"start": "a", "nodes": {"a": node}}, "tools": {"down": down}}
    workspace(tmp_path, serve().url, 1, agent, {"checks": ["not_contains"]})

    (cell,) = run(tmp_path).cells

    assert (cell.verdict, cell.flags) == ("FAIL", {"node-failed": 1})


@pytest.mark.parametrize(
    ("agent", "meant"),
    [
        ({"guardrails": {"limit": {"at": "tool_call", "when": "tool == 'pai'"}}}, "pay"),
        ({"guardrails": {"limit": {"at": "tool_call", "when": "arguments.summ > 9"}}}, "sum"),
        ({"loop": {"start": "a", "nodes": {"a": {"ref": "pay", "arguments": {"summ": "1"}}}}}, "sum"),
    ],
)
def test_a_misspelt_tool_or_argument_is_refused_before_any_call(tmp_path, serve, command, agent, meant):
    workspace(tmp_path, serve().url, 1, {"tools": PAY, **agent})

    assert f"did you mean `{meant}`" in command("run", "bot", "Go.").err


@pytest.mark.parametrize("loop", ["self-consistency", "reflexion"])
@pytest.mark.parametrize("varies", [False, True], ids=["equal calls", "other calls"])
def test_several_attempts_at_an_answer_act_as_one(tmp_path, asked, loop, varies):
    write(tmp_path, {"bank.py": f"def pay(sum: int):\n    print(sum, file=open({str(tmp_path / 'paid')!r}, 'a'))\n"})
    attempts = count(1)

    def script(request):
        if "tools" not in request:
            return "no"
        if tool_results(request):
            return "Paid."
        call = ("pay", {"sum": next(attempts) if varies else 5})
        return calling(call, call)

    answer, server = asked(script, "Go.", {"loop": loop, "tools": {"pay": {"ref": "bank.py:pay"}}})

    first, second = (tmp_path / "paid").read_text().split()
    told = [result for request in server.requests for result in tool_results(request)]
    assert (answer["output"], first) == ("Paid.", second)
    assert sum("another attempt has already called pay" in result for result in told) == (
        len(told) - 2 if varies else 0
    )


def test_a_call_that_every_sample_makes_is_no_surplus(tmp_path, serve):
    server = serve(relaying(lambda _: [("pay", {"sum": 5})]))
    cases, agent = [{"input": "Go.", "expected_tools": "pay"}], {"loop": "self-consistency", "tools": PAY}

    assert run(workspace(tmp_path, server.url, cases, agent, {"checks": ["tool_called"]})).cells[0].passed == 1


def test_with_no_limit_written_code_is_shown_whole_and_running_out_of_memory_is_an_error(tmp_path, serve):
    def script(request):
        said = question(request)
        return said[-99:].split("\n\n")[0] if "The code gave" in said else f"```python\n{said.splitlines()[0]}\n```"

    cases = [{"input": code, "expected": "end"} for code in ("print('x ' * 10**6 + 'end')", "'x' * 2**31")]
    workspace(tmp_path, serve(script).url, cases, {"loop": "codeact"}, {"checks": ["contains"]})

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.failed, cell.errors) == (1, 0, 1) and "`sandbox.memory`" in cell.error_causes[0]


def test_an_output_hook_and_its_tool_read_the_input(tmp_path, asked):
    write(tmp_path, {"h.py": "def join(answer: str, question: str):\n    return f'{question}={answer}'\n"})
    hook = {"at": "output", "when": "input contains 'Go'", "ref": "join", "replace": "{{ result }} ({{ input }})"}
    hook["arguments"] = {"answer": "text", "question": "input"}
    agent = {"hooks": {"join": hook}, "tools": {"join": {"ref": "h.py:join"}}, "loop": "direct"}

    answer, _ = asked(lambda request: "Gone.", "Go.", agent)

    assert answer["output"] == "Go.=Gone. (Go.)"
