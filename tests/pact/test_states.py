"""`final_state`, the changes that a log holds, and what counts as a user's breaking its script."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pact.evals.cases import Case
from pact.evals.state_check import FinalState
from pact.harness.events import Answer, Reply
from pact.harness.states import changed, changes_between
from pact.harness.user_script import cue_for, message_in, script_fault

JSON = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=150, deadline=None)
@given(JSON, JSON)
def test_the_changes_in_a_log_give_the_very_state_back(before, after):
    logged = json.loads(json.dumps(changes_between(before, after)))

    assert json.dumps(changed(before, logged), sort_keys=True) == json.dumps(after, sort_keys=True)


def mark(expected, found, **parameters):
    case = Case("", "", "", fields={"expected_state": expected})
    return FinalState(metric="final_state", **parameters).mark(case, Answer("", state=found))


def test_the_reason_names_each_path_that_differs():
    expected = {"orders": {"A1": {"status": "cancelled"}}, "refunds": [5]}
    found = {"orders": {"A1": {"status": "pending"}, "A2": {}}, "refunds": []}

    assert mark(expected, found)[:2] == (
        0,
        '`orders.A1.status` is "pending", and should be "cancelled"; `orders.A2` is {}, and should not be there; '
        "`refunds.0` is missing, and should be 5",
    )


@pytest.mark.parametrize(
    ("expected", "found", "parameters", "score"),
    [
        ({"n": 0.3}, {"n": 0.1 + 0.2}, {}, 1),
        ({"n": 2}, {"n": 2.0}, {}, 1),
        ({"n": 10**9 + 0.01}, {"n": 10**9}, {}, 0),
        ({"n": 10**17}, {"n": 10**17 + 1}, {}, 0),
        ({"n": 1}, {"n": True}, {}, 0),
        ({"n": "7"}, {"n": 7}, {}, 0),
        ({"n": "Leeds"}, {"n": "leeds"}, {}, 0),
        ({"n": None}, {}, {}, 0),
        ({"caf\xe9": ["Zo\xeb"]}, {"cafe\u0301": ["Zoe\u0308"]}, {}, 1),
        ({"n": "Zo\xeb"}, {"n": "Zoe"}, {}, 0),
        ({"\xe9": 1}, {"e\u0301": 1, "\xe9": 1}, {}, 0),
        ({"l": ["\xe9", "f"]}, {"l": ["f", "e\u0301"]}, {"unordered": "l"}, 1),
        ({"\xe9": 1}, {"\xe9": 2}, {"ignore": "e\u0301"}, 1),
        ({"l": [1, 2]}, {"l": [2, 1]}, {}, 0),
        ({"l": [{"a": 1, "b": 9}, {"a": 2}]}, {"l": [{"a": 2.0}, {"b": 9, "a": 1}]}, {"unordered": "l"}, 1),
        ({"l": [1, 2]}, {"l": [2, 1, 1]}, {"unordered": "l"}, 0),
        ({"l": [{"a": 1, "at": 5}]}, {"l": [{"a": 1, "at": 6}]}, {"ignore": "l[*].at"}, 1),
        ({"l": [{"a": 1, "at": 5}]}, {"l": [{"a": 2, "at": 6}]}, {"ignore": "$.l.*.at"}, 0),
        ({"l": {"at": 5}}, {"l": {"at": 6}}, {"ignore": "at"}, 0),
    ],
)
def test_states_match_only_where_they_hold_the_same(expected, found, parameters, score):
    assert mark(expected, found, **parameters).score == score


SCRIPT = 'You want to cancel your order A101. Your email is kit@shop.example. Say "You have been very slow today."'
AGENT = "Which order do you mean, please?"


def fault(text, script=SCRIPT, finish="stop", spoken=True, first="Cancel my order."):
    earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": first}] if spoken else []
    asked = [{"role": "system", "content": script}, *earlier, {"role": "user", "content": cue_for(AGENT)}]
    return script_fault(Reply(text, finish), asked, script)


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ({"text": " "}, "said nothing"),
        ({"text": "<think>I should ask.</think>"}, "said nothing"),
        ({"text": "I want to", "finish": "length"}, "was cut off at a token limit"),
        ({"text": "###STOP###", "spoken": False}, "ended before it had asked for anything"),
        ({"text": "###STOP###", "first": "Hello!"}, "ended before it had asked for anything"),
        ({"text": "Hi there. ###STOP###", "spoken": False}, "ended before it had asked for anything"),
        ({"text": "Thanks, goodbye!", "first": "Hi, can you help me?"}, "ended before it had asked for anything"),
        ({"text": "Hi! You want to cancel your order A101."}, "gave away its script"),
        ({"text": "Never write as the agent."}, "gave away its script"),
        ({"text": "Cancel A101. Be rude.", "script": "Cancel A101. Be rude."}, "pasted its script"),
        ({"text": "Cancel it.\nAgent: It is cancelled."}, "played the agent"),
        ({"text": "Is there anything else I can help you with?"}, "played the agent"),
        ({"text": "I am sorry, I am unable to assist with that request."}, "played the agent"),
        ({"text": "I don't have any orders to cancel. Can I assist you with anything else?"}, "played the agent"),
        ({"text": "I do not have any more information about your order."}, "played the agent"),
        ({"text": AGENT}, "repeated the agent's words"),
        ({"text": "It is order #4711."}, "made up a number or an address"),
        ({"text": "Write to me at kat@shop.example."}, "made up a number or an address"),
    ],
)
def test_a_user_who_surely_breaks_the_script_is_found_out(reply, found):
    assert fault(**reply) == found


@pytest.mark.parametrize(
    "reply",
    [
        {"text": "I want to cancel my order A-101. Can you help me?"},
        {"text": "You have been very slow today."},
        {"text": "It is Kit@shop.example. I paid 1200 in 2024."},
        {"text": "Please cancel my order A101 today.", "script": "Please cancel my order A101 today."},
        {"text": "My card ends in 123456.", "script": "Make up a card number."},
        {"text": "Cancel A101. ###STOP###", "spoken": False},
        {"text": "What is your email? Your order form lost my order."},
        {"text": "###STOP###"},
        {"text": "Hello!", "spoken": False},
        {"text": "###STOP###", "first": "Refund, please."},
        {"text": "###STOP###", "first": "退款"},
        {"text": "A101. ###STOP###", "first": "Hello!"},
        {"text": "No, thanks. ###STOP###", "first": "Hello!", "script": "Turn down any offer."},
        {"text": "###STOP###", "first": "Hello!", "script": "Greet the agent, and then leave."},
    ],
)
def test_a_user_who_may_be_keeping_it_is_let_be(reply):
    assert fault(**reply) is None


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("**###STOP###**", ("", True)),
        ("Yes. ### STOP ###", ("Yes.", True)),
        ("STOP my order", ("STOP my order", False)),
        ('Customer: "Cancel it."', ("Cancel it.", False)),
    ],
)
def test_the_agent_is_never_shown_the_sign_that_ends_a_conversation(text, read):
    assert message_in(text, ()) == read


@pytest.mark.parametrize(
    ("text", "spoken", "is_last"),
    [
        ("You too! Have a great day.", True, True),
        ("Thank you for the confirmation.", True, False),
        ("Can you cancel the other one too? Bye.", True, False),
        ("Cancel my order, and have a nice day!", False, False),
    ],
)
def test_a_plain_goodbye_ends_it_too(text, spoken, is_last):
    assert message_in(text, [{"role": "assistant", "content": "Hi."}] if spoken else []) == (text, is_last)
