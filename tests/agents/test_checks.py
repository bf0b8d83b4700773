import asyncio

import pytest
from pydantic import ValidationError

from pact.errors import PactError
from pact.evals.cases import Case
from pact.evals.check import build_check
from pact.evals.grading import grade
from pact.harness.events import Answer, ToolUse
from pact.harness.memory import memory_tools
from pact.ir.resources import Memory
from pact.ir.suite import CheckUse
from tests.support.commands import pact, workspace, write
from tests.support.grids import run
from tests.support.model_server import question

TOOLS = tuple(
    {"name": name, "parameters": {"type": "object", "properties": {"id": {"type": "string"}}}}
    for name in ("find", "pay", "read_skill")
)
FIND, PAY, SKILL = (ToolUse(tool["name"], {"id": "7"}, "done") for tool in TOOLS)
MISTYPED, GARBLED = ToolUse("pay", {"id": 7}, "wrong", True), ToolUse("pay", None, "wrong", True)


def passes(metric, parameters, case, answer):
    (result,) = asyncio.run(grade([build_check(CheckUse(metric=metric, **parameters))], case, answer))
    assert result.passed or result.reason
    return result.passed


def outcomes(metric, parameters, case, answers):
    """For each answer, whether the check passes it, and whether its negation does."""
    return [tuple(passes(name, parameters, case, answer) for name in (metric, f"not_{metric}")) for answer in answers]


@pytest.mark.parametrize(
    ("metric", "parameters", "expected", "holds", "does_not", "neither"),
    [
        ("json_schema", {}, "", ["[1]", "```json\n{}\n```"], ["It is {}"], [""]),
        ("json_schema", {"schema": {"n": "integer"}}, "", ['{"n": 1}'], ['{"n": "1"}', '{"n": true}', "{}"], []),
        ("json_schema", {"schema": {"format": "date"}}, "", ['"2024-02-29"'], ['"2023-02-29"', '"May 1"'], []),
        ("json_field", {"path": "a.0"}, "7", ['{"a": [7]}', '{"a": ["7"]}'], ['{"a": [70]}'], ['{"a": []}', "7 a"]),
        ("json_field", {"path": "a"}, '{"a": "X", "b": 1}', ['{"a": " x"}'], ['{"a": "y"}'], ['{"b": 1}']),
        ("json_field", {"path": "a", "value": False}, "", ['{"a": false}'], ['{"a": 0}'], ['{"a": null}']),
        ("json_field", {}, '{"a": 1, "b": [2]}', ['{"b":[2.0],"a":1}'], ['{"a": 1}', '{"a": "1", "b": [2]}'], ["a"]),
        ("json_field", {"path": "a", "value": None}, "x", ['{"a": null}'], ['{"a": "x"}', '{"a": "null"}'], ["{}"]),
        ("json_field", {"path": "a"}, '{"a": null}', ['{"a": null}'], ['{"a": 0}', '{"a": ""}'], ["{}"]),
        ("one_of", {}, "yes | sure", ["Sure", "yes"], ["yes | sure", "no"], [" "]),
        ("one_of", {}, '["a|b", 2]', ["a|b", "2"], ["a"], []),
        ("one_of", {"values": ["a", "b"]}, "c", ["b"], ["c"], []),
        ("number", {"tolerance": 0.5}, "10", ["10.5"], ["10.6"], ["many"]),
        ("contains", {"value": "sorry"}, "", ["Sorry."], ["Done."], ["", "\n"]),
    ],
)
def test_a_check_and_its_negation_never_both_pass(metric, parameters, expected, holds, does_not, neither):
    found = outcomes(metric, parameters, Case("id", "key", "q", expected), map(Answer, holds + does_not + neither))

    assert found == [(True, False)] * len(holds) + [(False, True)] * len(does_not) + [(False, False)] * len(neither)


@pytest.mark.parametrize(
    ("metric", "parameters", "expected", "holds", "does_not", "neither"),
    [
        ("tool_called", {"name": "pay"}, None, [[FIND, PAY], [GARBLED, PAY]], [[], [FIND]], [[GARBLED], [MISTYPED]]),
        ("tool_called", {"name": "pay", "arguments": {"id": 7}}, None, [[PAY]], [[FIND]], [[MISTYPED]]),
        ("tool_called", {"name": "pay", "arguments": {"id": 8}}, None, [], [[PAY]], [[GARBLED], [MISTYPED]]),
        ("tool_called", {}, ["pay", "pay"], [[PAY, PAY]], [[FIND]], [[PAY], [PAY, GARBLED], [PAY, FIND, PAY]]),
        ("tool_order", {}, [{"name": "pay", "arguments": {"id": "7"}}], [[PAY]], [[FIND]], [[GARBLED]]),
        ("tool_called", {}, ["find, pay"], [[PAY, FIND]], [[]], [[PAY]]),
        ("tool_called", {}, [{"name": "pay", "arguments": {"id": "7"}}], [[PAY]], [[FIND]], []),
        ("tool_called", {"name": "read_skill"}, None, [[SKILL]], [[PAY]], []),
        ("tool_order", {"tools": ["find", "pay"]}, None, [[PAY, FIND, FIND, PAY]], [[PAY, FIND], [FIND], []], []),
        ("tool_order", {"exact": True}, ["find", "pay"], [[SKILL, FIND, PAY]], [[FIND, PAY, PAY]], []),
        ("tool_order", {}, ["pay", "pay"], [[PAY, PAY]], [[PAY]], [[PAY, MISTYPED]]),
    ],
)
def test_tool_checks_read_the_calls_that_were_made(metric, parameters, expected, holds, does_not, neither):
    case = Case("id", "key", "q", fields={"expected_tools": expected} if expected else {})
    answers = [Answer("Done.", tool_uses=tuple(uses), tools=TOOLS) for uses in holds + does_not + neither]

    found = outcomes(metric, parameters, case, answers)

    assert found == [(True, False)] * len(holds) + [(False, True)] * len(does_not) + [(False, False)] * len(neither)


def passing(metric, parameters, expected, trials, tools=TOOLS):
    case = Case("id", "key", "q", fields={"expected_tools": expected})
    return [uses for uses in trials if passes(metric, parameters, case, Answer("Done.", tool_uses=uses, tools=tools))]


@pytest.mark.parametrize("metric", ["tool_called", "tool_order"])
def test_a_call_that_the_case_does_not_list_fails_it_unless_other_calls_are_allowed(metric):
    refused, elsewhere = PAY._replace(failed=True), ToolUse("pay", {"id": "8"}, "no", True)
    right = [(PAY,), (SKILL, PAY), (GARBLED, PAY), (refused, PAY)]
    surplus = [(FIND, PAY), (PAY, PAY), (PAY, GARBLED), (elsewhere, PAY), (PAY, FIND._replace(result=None))]

    assert passing(metric, {}, ["pay"], right + surplus) == right
    assert passing(metric, {"allow_other_calls": True}, ["pay"], right + surplus) == right + surplus
    assert passing(f"not_{metric}", {}, ["pay"], right + surplus) == []


def test_a_check_that_names_its_tool_allows_other_calls_unless_told_not_to():
    trials = [(PAY,), (FIND, PAY), (PAY, PAY)]

    assert passing("tool_called", {"name": "pay"}, None, trials) == trials
    assert passing("tool_called", {"name": "pay", "allow_other_calls": False}, None, trials) == [(PAY,)]


def test_each_expected_call_needs_a_call_of_its_own():
    other = ToolUse("pay", {"id": "8"}, "done")
    expected, both = ["pay", {"name": "pay", "arguments": {"id": "7"}}], [(PAY, other), (other, PAY)]

    assert passing("tool_called", {"allow_other_calls": True}, expected, [*both, (PAY,), (other, other)]) == both


def test_an_exact_call_has_no_other_argument_and_no_other_try():
    expected, more = [{"name": "pay", "arguments": {"id": "7"}}], ToolUse("pay", {"id": "7", "tip": 1}, "done")

    assert passing("tool_called", {"exact": True}, expected, [(PAY,), (more,), (GARBLED, PAY)]) == [(PAY,)]


def test_notes_in_memory_are_no_surplus_but_a_tool_of_a_like_name_is():
    tools = (*TOOLS, *memory_tools({"pad": Memory(description="For ids.")}).values())
    tools += ({"name": "db_write", "description": "Stores it.", "parameters": {}},)
    noted, stored = ((ToolUse(name, {"key": "a", "value": "b"}, "saved"), PAY) for name in ("pad_write", "db_write"))

    assert passing("tool_called", {}, ["pay"], [noted, stored], tools) == [noted]
    assert passing("tool_called", {}, ["pad_write", "pay"], [noted, (PAY,)], tools) == [noted]


@pytest.mark.parametrize(
    "written",
    [
        {"metric": "tool_called", "exact": True, "allow_other_calls": True},
        {"metric": "not_tool_called", "exact": True},
        {"metric": "not_tool_order", "allow_other_calls": False},
    ],
)
def test_options_of_a_tool_check_that_make_no_sense_together_are_refused(written):
    with pytest.raises(ValidationError, match=r"exact|other|forbids"):
        build_check(CheckUse(**written))


@pytest.mark.parametrize("metric", ["tool_called", "tool_order"])
def test_a_case_may_expect_no_call_but_not_under_a_negation(metric):
    case = Case("id", "key", "q", fields={"expected_tools": []})
    answers = [Answer("Done.", tool_uses=uses, tools=TOOLS) for uses in ((), (SKILL,), (PAY,), (GARBLED,))]

    assert [passes(metric, {}, case, answer) for answer in answers] == [True, True, False, False]
    assert build_check(CheckUse(metric=metric)).objection(case) is None
    assert build_check(CheckUse(metric=metric)).objection(case._replace(fields={}))
    assert build_check(CheckUse(metric=f"not_{metric}")).objection(case)


def test_a_python_check_reads_columns_and_its_edit_regrades(tmp_path, serve):
    server, cases = serve(), [{"input": "abc", "Most": "3"}, {"input": "abcd", "Most": "3"}]
    workspace(tmp_path, server.url, cases, suite={"checks": [{"metric": "python", "ref": "my.py:f", "reads": "most"}]})

    def graded(expression):
        (cell,) = run(write(tmp_path, {"my.py": f"import sys\ndef f(case, answer): return {expression}"})).cells
        return cell.passed, cell.failed, cell.errors

    assert graded("len(answer.text) <= int(case.fields['most']), 'too long'") == (1, 1, 0)
    assert graded("0.9") == (0, 2, 0)
    assert sum(question(request).startswith("abc") for request in server.requests) == 2
    with pytest.raises(PactError, match="SyntaxError"):
        graded("(")


def test_a_python_check_that_gives_no_mark_makes_an_error(tmp_path, serve):
    cases = [{"input": broken} for broken in ("'no'", "None", "2", "1 / 0", "sys.exit(0)")] + [{"input": "True"}]
    workspace(tmp_path, serve().url, cases, suite={"checks": [{"metric": "python", "ref": "my.py:f"}]})

    (cell,) = run(write(tmp_path, {"my.py": "import sys\ndef f(case, answer): return eval(case.input)"})).cells

    assert (cell.passed, cell.failed, cell.errors) == (1, 0, 5)


def test_another_package_plugs_a_check_in_by_entry_point(tmp_path, serve):
    plugin = """
from pact.evals.check import Check, Mark

class Ends(Check):
    suffix: str

    def mark(self, case, answer):
        return Mark(answer.text.endswith(self.suffix), "it ends otherwise")
"""
    metadata = {"METADATA": "Name: ends\nVersion: 1\n", "entry_points.txt": "[pact.checks]\nends = ends:Ends\n"}
    write(
        tmp_path / "site", {"ends.py": plugin} | {f"ends-1.dist-info/{name}": text for name, text in metadata.items()}
    )
    suite = {"checks": [{"metric": "not_ends", "suffix": 3}]}
    root = workspace(tmp_path / "work", serve().url, 4, suite=suite)

    cell = pact(root, "grid", "run", "--json", env={"PYTHONPATH": str(tmp_path / "site")}).cell

    assert (cell["passed"], cell["failed"]) == (3, 1)
