"""What `tool_called` takes for the expected call, and the causes that it gives where a call is wrong."""

import asyncio

import pytest
from pydantic import ValidationError

from pact.evals.cases import Case
from pact.evals.grading import grade
from pact.evals.tool_checks import ToolCalled, ToolOrder
from pact.harness.events import Answer, ToolUse

PROPERTIES = {"town": {"type": "string"}, "seats": {"type": "integer"}, "more": {}}
TOOLS = (
    {"name": "book", "parameters": {"properties": PROPERTIES, "required": ["town"]}},
    {"name": "pay", "parameters": {}},
)
YORK, HULL = {"town": "York"}, {"town": "Hull"}
EITHER = {"$any_of": ["York", "Jorvik"]}


def case_of(*calls):
    return Case("", "", "Go.", fields={"expected_tools": [{"name": name, "arguments": given} for name, given in calls]})


def mark(wanted, made, kind=ToolCalled, text="Done.", **parameters):
    answer = Answer(text, tool_uses=tuple(ToolUse(*call) for call in made), tools=TOOLS)
    return kind(metric="tool_called", **parameters).mark(case_of(*wanted), answer)


@pytest.mark.parametrize(
    ("wanted", "given", "passes"),
    [
        ({"town": EITHER}, {"town": "jorvik"}, True),
        ({"town": EITHER}, HULL, False),
        ({"more": EITHER}, YORK, False),
        ({"more": EITHER | {"$optional": True}}, YORK, True),
        ({"more": EITHER | {"$optional": True}}, YORK | {"more": None}, True),
        ({"more": EITHER | {"$optional": True}}, YORK | {"more": "Hull"}, False),
        ({"more": {"$optional": True}}, YORK | {"more": [1]}, True),
        ({"more": [{"at": EITHER, "by": {"$optional": True}}]}, YORK | {"more": [{"at": "York"}]}, True),
        ({"more": [{"at": EITHER}]}, YORK | {"more": [{"at": "York", "by": 1}]}, False),
        ({"more": {"$gt": 5}}, YORK | {"more": {"$gt": 5}}, True),
        ({"more": "York"}, YORK | {"more": EITHER}, False),
        ({"more": {"$any_of": [1]}}, YORK | {"more": True}, False),
    ],
)
def test_an_argument_may_have_several_right_values_or_be_left_out(wanted, given, passes):
    assert mark([("book", wanted)], [("book", given)]).score == passes


def test_a_number_must_be_written_as_expected_only_on_request():
    calls = [("book", {"more": [1.0]})], [("book", YORK | {"more": [1]})]

    assert (mark(*calls).score, mark(*calls, exact_numbers=True).score) == (1, 0)


def test_characters_are_ignored_only_on_request():
    calls = [("book", {"town": "St. Ives"})], [("book", {"town": "St Ives"})]

    assert (mark(*calls).score, mark(*calls, ignore_characters=".").score) == (0, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"town": {"$anyOf": ["York"]}},
        {"town": {"$any_of": []}},
        {"town": {"$any_of": "York"}},
        {"town": {"$any_of": ["York"], "optional": True}},
        {"town": {"$optional": "yes"}},
        {"town": [{"$optional": True}]},
        {"$any_of": [YORK, HULL]},
    ],
)
def test_a_pattern_that_is_written_wrongly_is_refused(arguments):
    assert ToolCalled(metric="tool_called").objection(case_of(("book", arguments)))
    with pytest.raises(ValidationError):
        ToolCalled(metric="tool_called", name="book", arguments=arguments)


@pytest.mark.parametrize(
    ("wanted", "made", "causes"),
    [
        ([("book", YORK)], [], [("no_call", "book", None)]),
        ([("book", YORK), ("book", HULL)], [("book", HULL)], [("no_call", "book", None)]),
        ([("book", YORK)], [("pay", {})], [("wrong_tool", "book", None)]),
        ([("book", YORK)], [("book", HULL)], [("wrong_argument", "book", "town")]),
        ([("book", YORK | {"seats": 2})], [("book", YORK)], [("wrong_argument", "book", "seats")]),
        ([("book", YORK)], [("book", YORK), ("pay", {})], [("surplus_call", "pay", None)]),
        ([], [("pay", {})], [("surplus_call", "pay", None)]),
        ([("book", YORK)], [("book", None)], [("malformed", "book", None)]),
        ([("book", YORK)], [("book", YORK | {"seats": "two"})], [("malformed", "book", "seats")]),
        ([("book", {})], [("book", {})], [("malformed", "book", "town")]),
        ([("book", YORK)], [("book", None), ("book", HULL)], [("wrong_argument", "book", "town")]),
        (
            [("book", YORK | {"seats": 1}), ("book", HULL | {"seats": 2})],
            [("book", HULL | {"seats": 9}), ("book", YORK | {"seats": 9})],
            [("wrong_argument", "book", "seats")],
        ),
    ],
)
def test_each_failure_has_its_cause(wanted, made, causes):
    found = mark(wanted, made)

    assert (found.score, [*found.causes]) == (0, causes)


def test_exact_allows_no_other_argument_and_the_reason_names_each_fault():
    wanted, made = [("book", {"town": EITHER})], [("book", HULL | {"seats": 2})]

    found = mark(wanted, made, exact=True)

    assert [cause.argument for cause in found.causes] == ["town", "seats"]
    assert found.reason.endswith('; `town` should be "York" or "Jorvik", not "Hull"; `seats` should be left out')
    assert [cause.argument for cause in mark(wanted, made).causes] == ["town"]


def test_right_calls_in_another_order_fail_for_their_order():
    calls = [("book", YORK), ("pay", {})]

    assert mark(calls, calls[::-1], ToolOrder).causes == (("wrong_order", None, None),)


def test_a_forbidden_call_is_a_surplus_one():
    answer = Answer("Paid.", tool_uses=(ToolUse("pay", {}),), tools=TOOLS)

    (result,) = asyncio.run(grade([ToolCalled(metric="not_tool_called", name="pay")], case_of(), answer))

    assert result.causes == (("surplus_call", "pay", None),)


def test_no_call_is_right_only_with_an_answer():
    assert (mark([], []).score, mark([], [], text=" ").score) == (1, 0)


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ('{"name": "book", "arguments": {"town": "Yo', False),
        ('```json\n[{"name": "fly", "arguments": {}}]\n```', False),
        ("<tool_call></tool_call>", False),
        ("<tool_call>", False),
        ('I will book it.\n```json\n{"name": "book", "arguments": {"town": "York"}}\n```\n', False),
        ('I will pay.\n```\n[{"name": "pay", "arguments": {}}]', False),
        ('A call looks so:\n```json\n{"name": "pay", "arguments": {}}\n```\nI make none.', True),
        ('Another service takes:\n```json\n{"name": "fly", "arguments": {}}\n```', True),
        ('Your item:\n```json\n{"name": "book", "price": 3}\n```', True),
        ("No tool fits.\n```json\n[]\n```", True),
        ("[]", True),
        ('{"name": "Ann", "age": 3}', True),
        ("Calls go in <tool_call> tags.", True),
    ],
)
def test_a_broken_call_is_no_answer_where_no_call_is_expected(text, passes):
    found = mark([], [], text=text)

    assert (found.score, [cause.kind for cause in found.causes]) == (passes, [] if passes else ["malformed"])


def test_words_that_were_cut_off_do_not_show_that_no_call_would_come():
    answer = Answer("To find that out, I will", flags=("cut-off",), tools=TOOLS)

    found = ToolCalled(metric="tool_called").mark(case_of(), answer)

    assert found.score == 0 and "cut off" in found.reason
