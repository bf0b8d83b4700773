"""What promptfoo can mark too is compared with it in tests/exchange/test_promptfoo_marks.py."""

import asyncio
import json

import pytest

from pact.evals.cases import Case
from pact.evals.check import build_check
from pact.evals.ecma import compiled, units
from pact.evals.grading import grade
from pact.harness.events import Answer, ToolUse
from pact.ir.suite import CheckUse
from tests.support.loading import BASE, cases_of, faults, loaded


def result(text, *assertions, metric="assertions"):
    case = Case("id", "key", "question", fields={"assertions": list(assertions)})
    return asyncio.run(grade([build_check(CheckUse(metric=metric))], case, Answer(text)))[0]


def suite(check, **case):
    return BASE | {
        "evals/main/suite.yaml": json.dumps({"checks": [check]}),
        "evals/main/cases.jsonl": json.dumps({"input": "Hi", **case}),
    }


def test_a_failure_names_each_assertion_that_failed_and_scores_by_weight():
    got = result("a b", {"contains": "a", "weight": 3}, {"contains": "b", "negate": True}, {"equals": "c", "weight": 0})

    assert (got.passed, got.score) == (False, 0.75)
    assert got.reason == '`contains` ["b"] holds, and must not; got "a b"'


@pytest.mark.parametrize(
    ("text", "assertion"),
    [
        ("", {"contains": "a"}),
        (" \n", {"contains": "a"}),
        ("So {a: !b ?}", {"contains_json": {}}),
        ("x" * 50_000 + "{}", {"contains_json": {}}),
        ("[" * 100_000, {"is_json": {}}),
    ],
    ids=["empty", "blank", "odd braces", "far on", "deep"],
)
def test_an_answer_that_cannot_be_read_passes_neither_an_assertion_nor_its_negation(text, assertion):
    assert not result(text, assertion).passed
    assert not result(text, assertion | {"negate": True}).passed
    assert not result(text, {"group": [assertion]}, metric="not_assertions").passed


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "has no `assertions`"),
        ({"assertions": [{"contians": "a"}]}, "unknown field `contians`"),
        ({"assertions": [{"negate": True}]}, "exactly one kind"),
        ({"assertions": [{"equals": "a", "contains": "a"}]}, "exactly one kind"),
        ({"assertions": [{"contains": ["a", ""]}]}, "every answer contains"),
        ({"assertions": [{"matches": "a", "ignore_case": True}]}, "takes no `ignore_case`"),
        ({"assertions": [{"group": [{"equals": "a"}], "negate": True}]}, "takes no `negate`"),
        ({"assertions": [{"group": [{"equals": "a", "weight": -1}]}]}, "`weight`"),
        ({"assertions": [{"is_json": {"type": "object", "requried": ["a"]}}]}, "no keyword"),
        ({"assertions": [{"python": "checks.py:run"}]}, "unknown field `python`"),
        ({"assertions": "contains a"}, "dictionary"),
    ],
)
def test_a_faulty_assertion_is_refused_when_the_suite_loads(tmp_path, fields, cause):
    (fault,) = faults(tmp_path, suite("assertions", **fields))

    assert cause in fault.cause and str(fault.place) == "evals/main/cases.jsonl:1"


def test_a_fraction_within_a_json_cell_is_kept(tmp_path):
    listed = [{"equals": "a", "weight": 0.5}]

    assert cases_of(loaded(tmp_path, suite("assertions", assertions=listed)))[0].fields == {"assertions": listed}


@pytest.mark.parametrize(
    ("pattern", "found", "missed"),
    [
        (r"^[^\S\n]+$", " \xa0", " \x1c"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        ("^..$", "😀", "a"),
        ("^[[a]+]$", "[a]", "a"),
        (r"(?<!\x41)\u00e9\B", "é", "Aé"),
        ("a|[]", "a", "[]"),
    ],
)
def test_a_pattern_means_what_it_does_in_ecmascript(pattern, found, missed):
    assert compiled(pattern).search(units(found)) and not compiled(pattern).search(units(missed))


@pytest.mark.parametrize("pattern", ["(?i)a", r"(a)?\1", "a++", r"\Aa", r"\p{L}", "(?P<a>b)", "[a", "a\\", "(?<=a+)b"])
def test_a_pattern_that_python_would_read_otherwise_is_refused(pattern):
    with pytest.raises(ValueError):
        compiled(pattern)


class Judge:
    """Passes the criteria that start with "yes"."""

    def __init__(self):
        self.prompts = []

    async def ask(self, prompt, read, form):
        self.prompts.append(prompt)
        return read(json.dumps({"meets": prompt.startswith("Criteria:\nyes")}))


@pytest.mark.parametrize(
    ("criteria", "text", "passed", "asked"),
    [
        ([], "Oslo", True, 0),
        (["yes"], "Oslo", True, 1),
        (["yes"], "...", False, 0),
        (["yes", "yes too"], "It is Oslo", True, 2),
        (["yes", "no", "yes"], "It is Oslo", False, 2),
    ],
)
def test_a_rubric_judges_a_cases_own_criteria_one_by_one(criteria, text, passed, asked):
    judge, case = Judge(), Case("id", "key", "question", fields={"criteria": criteria})
    answer = Answer(text, tool_uses=(ToolUse("refund", {"order": "A17"}),))

    (got,) = asyncio.run(grade([build_check(CheckUse(metric="rubric"))], case, answer, lambda _: [judge]))

    assert (got.passed, len(judge.prompts)) == (passed, asked)
    assert all("refund(" in prompt for prompt in judge.prompts)


def test_a_rubric_with_no_criteria_anywhere_is_refused(tmp_path):
    assert "no criteria" in faults(tmp_path, suite("rubric"))[0].cause
