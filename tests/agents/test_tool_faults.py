"""A mark is about the model: a broken tool, or a result that the workspace lacks, is an error."""

import asyncio

import pytest

from pact.ir.tool import Tool
from pact_grid.tools.kinds import live_tool_for
from pact_grid.tools.live_tool import ToolUnreachable
from tests.support.commands import workspace, write
from tests.support.grids import resume, run
from tests.support.model_server import question
from tests.support.scripts import calling, relaying, tool_results

IMPORTS = "import json, os, pathlib, sqlite3\nHERE = pathlib.Path(__file__).parent\n"


def outcome(root, tool, text="B7"):
    try:
        said = asyncio.run(live_tool_for("look", Tool(**tool), root, None).call("look", {"text": text}))
    except ToolUnreachable:
        return "broken"
    return "says no" if said.failed else "works"


@pytest.mark.parametrize(
    ("body", "text", "found"),
    [
        ("{'A1': 1}[text]", "B7", "says no"),
        ("{'a1': 1}[text.lower()]", "B7", "says no"),
        ("raise KeyError('no such parcel')", "B7", "says no"),
        ("int(text)", "B7", "says no"),
        ("(HERE / f'{text}.txt').read_text()", "B7", "says no"),
        ("json.loads(text)", "B7", "says no"),
        ("eval(text)", "two + 2", "says no"),
        ("eval(text)", "2 +", "says no"),
        ("sqlite3.connect(':memory:').execute(text)", "select price frm items", "says no"),
        ("(HERE / 'parcels.json').read_text()", "B7", "broken"),
        ("(HERE / 'parcels' / text).read_text()", "B7", "broken"),
        ("sqlite3.connect(':memory:').execute('select * from parcels where id = ?', [text])", "B7", "broken"),
        ("os.environ['NO_SUCH_DEPOT_KEY']", "B7", "broken"),
        ("{'status': 1}['stauts']", "B7", "broken"),
        ("json.loads('')", "B7", "broken"),
        ("parcels[text]", "B7", "broken"),
        ("text.uper()", "B7", "broken"),
        ("text + 1", "B7", "broken"),
        ("raise RuntimeError('the pool is exhausted')", "B7", "broken"),
        ("int('12.5')", "B7", "broken"),
        ("raise RuntimeError('the lookup failed') from ConnectionError()", "B7", "broken"),
    ],
)
def test_a_function_that_says_no_is_told_from_one_that_is_broken(tmp_path, body, text, found):
    write(tmp_path, {"depot.py": f"{IMPORTS}def look(text: str):\n    {body}\n"})

    assert outcome(tmp_path, {"ref": "depot.py:look"}, text) == found


@pytest.mark.parametrize(
    ("command", "found"),
    [
        (["sh", "-c", "echo no such parcel >&2; exit 1"], "says no"),
        (["cat", "B7"], "says no"),
        (["cat", "parcels.txt"], "broken"),
        (["sh", "-c", "no-such-program"], "broken"),
        (["$PYTHON", "-S", "-c", "parcels"], "broken"),
        (["$PYTHON", "-S", "gone.py"], "broken"),
    ],
)
def test_a_command_that_says_no_is_told_from_one_that_is_broken(tmp_path, command, found):
    assert outcome(tmp_path, {"command": command}) == found


looking = relaying(lambda request: [("look", {"text": question(request)})])
DEPOT = f"""{IMPORTS}
def look(text: str):
    if not (HERE / "open").exists():
        raise ValueError("the depot is shut")
    return {{"case 0": "case 0"}}[text]
"""


def with_depot(root, server, cases=3, **fields):
    tools = {"look": {"ref": "depot.py:look", "read_only": True, "revision": "1"}}
    return write(workspace(root, server.url, cases, {"tools": tools}, **fields), {"depot.py": DEPOT})


@pytest.mark.parametrize("check", ["equals", {"metric": "not_contains", "value": "secret"}])
def test_a_tool_that_never_works_gives_neither_a_fail_nor_a_pass(tmp_path, serve, check):
    (cell,) = run(with_depot(tmp_path, serve(looking), suite={"checks": [check]})).cells

    assert (cell.verdict, cell.score, cell.errors) == ("UNDECIDED", None, 3)
    assert cell.failing_tools == {"look": "ValueError: the depot is shut"}


@pytest.mark.parametrize("again", [run, resume])
def test_once_it_works_its_refusals_count_against_the_model(tmp_path, serve, again):
    run(with_depot(tmp_path, serve(looking)))

    (cell,) = again(write(tmp_path, {"open": ""})).cells

    assert (cell.verdict, cell.passed, cell.failed, cell.errors, cell.reused) == ("FAIL", 1, 2, 0, 0)


def test_a_wrong_call_fails_a_tool_check_though_no_call_works(tmp_path, serve):
    check = {"metric": "tool_called", "name": "look", "arguments": {"text": "A1"}}

    (cell,) = run(with_depot(tmp_path, serve(looking), suite={"checks": [check, "equals"]})).cells

    assert (cell.verdict, cell.failed) == ("FAIL", 3)


LOOK, PAY = ("look", {"text": "A1"}), ("pay", {"text": "A1"})
OTHER = {"name": "look", "arguments": {"text": "B2"}}
NO_PAYING = {"metric": "not_tool_called", "name": "pay"}


@pytest.mark.parametrize(
    ("calls", "case", "checks", "status"),
    [
        ([LOOK], {}, ["equals"], "errors"),
        ([LOOK], {}, [{"metric": "not_contains", "value": "secret"}], "errors"),
        ([LOOK], {}, [NO_PAYING], "errors"),
        ([LOOK], {"expected_tools": ["look", "pay"]}, ["tool_order"], "errors"),
        ([LOOK], {"expected_tools": ["look"]}, ["tool_called", "equals"], "errors"),
        ([LOOK], {"expected_tools": ["look"]}, ["tool_called"], "passed"),
        ([LOOK], {"expected_tools": [OTHER]}, ["tool_called"], "failed"),
        ([LOOK], {"expected_tools": ["pay"]}, ["tool_called"], "failed"),
        ([LOOK], {"tool_results": {"look": [{"arguments": {"text": "B2"}, "result": "Here."}]}}, ["equals"], "failed"),
        ([LOOK, PAY], {}, [NO_PAYING], "failed"),
        ([PAY, LOOK], {}, [{"metric": "tool_order", "tools": ["look"], "exact": True}], "failed"),
    ],
)
def test_a_call_with_no_canned_result_is_an_error_unless_no_result_could_change_the_mark(
    tmp_path, serve, calls, case, checks, status
):
    tools = {
        "look": {"parameters": {"text": "string"}, "canned": [{"arguments": {"text": "Z9"}, "result": "Here."}]},
        "pay": {"parameters": {"text": "string"}, "canned": "Paid."},
    }
    server = serve(lambda request: "I could not." if tool_results(request) else calling(*calls))
    workspace(tmp_path, server.url, agent={"tools": tools}, suite={"checks": checks})
    (tmp_path / "evals/main/cases.csv").unlink()
    write(tmp_path, {"evals/main/cases.yaml": [{"input": "Where is it?", "expected": "Here."} | case]})

    assert [getattr(run(tmp_path).cells[0], status) for _ in range(2)] == [1, 1]


def test_a_long_result_is_cut_only_where_a_profile_says_so(tmp_path, serve):
    server = serve(lambda request: tool_results(request)[0][-3:] if tool_results(request) else looking(request))
    cases = [{"input": str(length), "expected": "end"} for length in (300_000, 10_000_000)]

    def marks(**fields):
        with_depot(tmp_path, server, cases, **fields)
        (cell,) = run(write(tmp_path, {"depot.py": "def look(text: str):\n    return 'x' * int(text) + 'end'"})).cells
        return cell.passed, cell.failed, cell.errors

    assert marks() == (1, 0, 1)
    assert marks(profiles={"default": {"tool_result_characters": 100}}) == (0, 2, 0)
