"""A case's own tools, calls that a server leaves in the text, and the causes that a report counts."""

import json

import pytest

from pact.errors import PactError
from pact_grid.evidence.replaying import PinnedCode, audit
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.report.terminal import show_report
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.grids import log_of, run
from tests.support.model_server import completion, question
from tests.support.programs import answered
from tests.support.scripts import answers, calling, relaying, tool_results

PORT = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TIDE = {"name": "sea.tide", "description": "The tides.", "parameters": PORT}
FARE = {"type": "function", "function": {"name": "fare", "parameters": {"port": "string"}}}
BREST = {"port": "Brest"}
CASE = {"input": "Brest?", "tools": [TIDE], "expected_tools": [{"name": "sea.tide", "arguments": BREST}]}


def with_cases(root, server, cases, agent=None, checks=("tool_called",), **fields):
    workspace(root, server.url, 1, agent, {"checks": list(checks)}, **fields)
    (root / "evals/main/cases.csv").unlink()
    return write(root, {"evals/main/cases.jsonl": "".join(json.dumps(case) + "\n" for case in cases)})


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def calls_the_last(request):
    return calling((offered(request)[-1], BREST))


def test_each_case_offers_its_tools_beside_the_agents_and_they_are_part_of_its_key(tmp_path, serve):
    server, agent = serve(calls_the_last), {"tools": {"clock": {"canned": "Noon."}}, "loop": "direct"}
    call = {"id": "a", "type": "function", "function": {"name": "fare", "arguments": json.dumps(BREST)}}
    turns = [{"role": "user", "content": "Brest?"}, {"role": "assistant", "tool_calls": [call]}]
    chat_row = {"messages": turns, "tools": json.dumps([FARE])}

    assert run(with_cases(tmp_path, server, [CASE, chat_row], agent)).cells[0].passed == 2
    assert sorted(map(offered, server.requests)) == [["clock", "fare"], ["clock", "sea.tide"]]

    changed = CASE | {"tools": [TIDE | {"description": "High and low water."}]}
    (cell,) = run(with_cases(tmp_path, server, [changed, chat_row], agent)).cells

    assert (cell.passed, cell.reused) == (2, 1)
    assert server.requests[-1]["tools"][-1]["function"]["description"] == "High and low water."


def test_a_loop_runs_them_on_the_cases_results_through_frameworks_and_the_run_replays(tmp_path, serve):
    server = serve(relaying(lambda request: [("sea.tide", BREST)]))
    case = CASE | {"tool_results": {"sea.tide": "High."}, "expected": "High."}
    matrix = {"adapters": ["reference", "pydantic-ai", "pydantic-ai:native"]}

    report = run(with_cases(tmp_path, server, [case], {"loop": "react"}, ["tool_called", "equals"], matrix=matrix))

    assert [cell.passed for cell in report.cells] == [1, 1, 1]
    found = audit(log_of(tmp_path), "log", PinnedCode(tmp_path), {})
    assert (found.replayed, found.findings) == (3, [])


def test_an_answer_that_would_rest_on_a_result_that_the_case_lacks_is_an_error(tmp_path, serve):
    server = serve(relaying(lambda request: [("sea.tide", BREST)]))

    (cell,) = run(with_cases(tmp_path, server, [CASE | {"expected": "High."}], {"loop": "react"}, ["equals"])).cells

    assert cell.errors == 1 and "has no canned result" in cell.error_causes[0]


@pytest.mark.parametrize(
    ("case", "rule"),
    [
        ({"input": "Cork?", "tools": [FARE], "expected_tools": ["sea.tide"]}, "unknown-tool"),
        ({"input": "Cork?", "expected_tools": ["spare"]}, "unknown-tool"),
        (CASE | {"expected_tools": [{"name": "sea.tide", "arguments": {"prot": "Brest"}}]}, "unknown-argument"),
        (CASE | {"tool_results": {"sea.tide": "High."}}, "no-tool-loop"),
        (CASE | {"tools": ["sea.tide"]}, "invalid-value"),
        (CASE | {"tools": [TIDE, TIDE]}, "bad-tool-name"),
        (CASE | {"tools": [{"name": "sea.tide", "paramters": PORT}]}, "unknown-field"),
        (CASE | {"tools": [TIDE | {"parameters": {"type": "dict"}}]}, "bad-schema"),
    ],
)
def test_what_no_model_could_pass_is_refused_before_any_call(tmp_path, serve, case, rule):
    server = serve(calls_the_last)

    with pytest.raises(PactError) as caught:
        run(with_cases(tmp_path, server, [CASE, case], tools={"spare": {"canned": "No."}}))

    assert caught.value.diagnostics[0].rule == rule and not server.requests


def test_a_column_of_plain_words_is_no_tool(tmp_path, serve):
    server = serve(question)

    run(with_cases(tmp_path, server, [{"input": "Nail", "expected": "Nail", "tools": "a hammer"}], checks=["equals"]))

    assert "tools" not in server.requests[0] and answers(tmp_path) == ["Nail"]


def test_a_program_reports_that_it_lacks_them(tmp_path, serve):
    root = with_cases(tmp_path, serve(calls_the_last), [CASE])

    (lost,) = export_agent(open_workspace(root), "python", ExportChoice()).report.lost

    assert "tools of their own" in lost.reason


def test_the_report_counts_the_causes_and_names_the_arguments_also_of_reused_trials(tmp_path, serve):
    replies = {"a": calling(("sea.tide", {"port": "Cork"})), "b": "No.", "c": calling(("sea.tide", BREST))}
    server = serve(lambda request: replies[question(request)[0]])
    root = with_cases(tmp_path, server, [CASE | {"input": text} for text in ("a1", "a2", "b", "c")])

    for report in (run(root), run(root)):
        assert json.loads(report.to_json())["cells"][0]["failure_causes"] == [
            {"cause": "wrong_argument", "tool": "sea.tide", "argument": "port", "trials": 2},
            {"cause": "no_call", "tool": "sea.tide", "argument": None, "trials": 1},
        ]
    assert report.cells[0].reused == 4
    assert "m: wrong argument 2, no call 1\n  arguments that fail most: sea.tide(port) 2\n" in show_report(report).plain


def test_a_call_that_the_server_leaves_in_the_text_counts_is_told_of_and_is_read_by_a_program(tmp_path, serve):
    written = f"<tool_call>\n{json.dumps({'name': 'tide', 'arguments': BREST})}\n</tool_call>"
    server = serve(lambda request: " ".join(tool_results(request)) or written)
    agent = {"tools": {"tide": {"parameters": PORT, "canned": "High."}}}

    report = run(with_cases(tmp_path, server, [{"input": "Brest?", "expected_tools": ["tide"]}], agent))

    assert (report.cells[0].passed, report.cells[0].adapted) == (1, {"m": ("calls_in_text",)})
    assert "left tool calls in the text" in report.warnings[-1]
    assert answered(export_agent(open_workspace(tmp_path), "python", ExportChoice()).text, "Brest?") == "High."


@pytest.mark.parametrize(("port", "causes"), [("Brest", []), ("Hull", ["surplus_call"])])
def test_another_call_in_the_text_beside_a_native_one_is_surplus(tmp_path, serve, port, causes):
    written = f"<tool_call>{json.dumps({'name': 'sea.tide', 'arguments': {'port': port}})}</tool_call>"
    native = {"id": "a", "type": "function", "function": {"name": "sea.tide", "arguments": json.dumps(BREST)}}
    server = serve(lambda request: completion(written, "tool_calls", tool_calls=[native]))

    (cell,) = run(with_cases(tmp_path, server, [CASE])).cells

    assert (cell.passed, [each.cause for each in cell.failure_causes]) == (not causes, causes)
