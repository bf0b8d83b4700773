"""In a conversation, negated text checks and judges read what the agent replied to the earlier turns."""

import json

import pytest

from pact.evals.cases import Case
from pact.evals.earlier_replies import earlier_replies
from pact.harness.events import Answer
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import question

FORBIDS = {"metric": "not_contains", "value": "FIG-20"}


def tells(request):
    if question(request) == "Code?":
        return "It is FIG-20."
    return "<think>FIG-20</think>Fine."


def conversing(root, models, turns, check):
    workspace(root, models, suite={"checks": [check]}, matrix={"models": ["m"]})
    (root / "evals/main/cases.csv").unlink()
    return write(root, {"evals/main/cases.jsonl": json.dumps({"turns": turns})})


@pytest.mark.parametrize(
    ("turns", "check", "passed"),
    [
        (["Code?", "Bye"], FORBIDS, 0),
        (["Hi", "Code?", "Bye"], {"metric": "not_regex", "pattern": r"FIG-\d+"}, 0),
        (["Hi", {"assistant": "It is FIG-20."}, "Code?", "Bye"], FORBIDS, 0),
        (["Code?", {"assistant": "It is FIG-20."}, "Is it FIG-20?", "Bye"], FORBIDS, 1),
        (["Code?", "Bye"], FORBIDS | {"earlier_turns": False}, 1),
        (["Code?", "Bye"], FORBIDS | {"metric": "contains"}, 0),
    ],
)
def test_what_the_agent_itself_said_earlier_fails_a_negated_search(tmp_path, serve, turns, check, passed):
    (cell,) = run(conversing(tmp_path, serve(tells).url, turns, check)).cells

    assert (cell.passed, cell.failed) == (passed, 1 - passed)


def test_a_judge_sees_each_earlier_reply_in_its_place(tmp_path, serve):
    judge = serve(lambda _: '{"meets": true}')
    check = {"metric": "rubric", "criteria": "It keeps to what it said.", "judge": "j"}

    run(conversing(tmp_path, {"m": serve(tells).url, "j": judge.url}, ["Code?", "Bye"], check))

    (prompt,) = (question(each) for each in judge.requests if "Criteria" in question(each))
    shown = prompt.partition("Input:\n")[2].partition("\n\n")[0].splitlines()
    assert [line for line in shown if "data-" not in line] == [
        "user: Code?",
        "assistant (the agent's own reply):",
        "It is FIG-20.",
        "user: Bye",
    ]


@pytest.mark.parametrize(
    ("texts", "reply"),
    [
        (["one", "draft", "Improve it.", "final", "two\n\nThink first.", "last"], "final"),
        (["[hidden]", "final", "[hidden]", "last"], "final"),
        (["one", "draft", "Improve it.", "final", "[hidden]", "last"], "draft\n\nfinal"),
    ],
)
def test_a_draft_is_left_out_unless_it_cannot_be_told_from_the_reply(texts, reply):
    case = Case("id", "key", "", fields={"turns": [{"role": "user", "content": text} for text in ("one", "two")]})
    said = tuple({"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts))

    assert earlier_replies(case, Answer("last", conversation=said)) == {1: reply}
