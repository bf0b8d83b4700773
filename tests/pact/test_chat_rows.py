import json

import pytest

from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.loading import cases_of, faults, loaded
from tests.support.model_server import completion
from tests.support.suites import status_of, suite_files

ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital of Peru?"}]
WHOLE = [*ASKED, {"role": "assistant", "content": "Lima", "weight": 1}]
SHAREGPT = [{"from": "human", "value": "Capital of Peru?"}, {"from": "gpt", "value": "<think>Hm.</think>\nLima"}]
VALUED = [{"type": "reasoning", "value": "Hm."}, {"type": "text", "value": "Lima"}]
CALL = {"name": "pay", "arguments": {"sum": 5}}


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        (".jsonl", [{"messages": WHOLE}], {}),
        (".jsonl", [{"messages": [*ASKED, {"role": "assistant", "content": VALUED}]}], {}),
        (".jsonl", [{"messages": WHOLE}], {"input": "messages"}),
        (".jsonl", [{"log": {"chat": WHOLE}}], {"turns": "log.chat"}),
        (".jsonl", [{"messages": WHOLE, "expected": "Lima"}], {}),
        (".jsonl", [{"input": ASKED, "ideal": "Lima"}], {"expected": "ideal"}),
        (".jsonl", [{"input": ASKED, "ideal": ["Lima"]}], {"expected": "ideal"}),
        (".json", json.dumps([{"conversations": SHAREGPT, "system": "Be brief."}]), {}),
        (".json", json.dumps({"messages": WHOLE}), {}),
        (".csv", f'messages\n"{WHOLE!r}"\n', {}),
        (".csv", f'n,messages\n1,"{WHOLE!r}"\n', {"input": "messages"}),
    ],
)
def test_a_conversations_last_answer_is_expected_and_is_not_shown(tmp_path, name, content, columns):
    (case,) = cases_of(loaded(tmp_path, suite_files(name, content, **columns)))

    assert (case.fields, case.expected) == ({"turns": ASKED}, "Lima")
    assert "Lima" not in case.input


@pytest.mark.parametrize(
    "last",
    [
        {"role": "assistant", "content": "Paying.", "tool_calls": [{"id": "1", "type": "function", "function": CALL}]},
        {"role": "assistant", "function_call": CALL | {"arguments": '{"sum": 5}'}},
        {"from": "function_call", "value": json.dumps(CALL)},
        {"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(CALL)}]},
    ],
)
def test_a_last_turn_that_calls_tools_gives_the_expected_calls(tmp_path, last):
    rows = [{"messages": [*ASKED, last]}, {"messages": WHOLE}]

    calling, answering = cases_of(loaded(tmp_path, suite_files(".jsonl", rows, ["tool_called"])))

    assert (calling.fields, calling.expected) == ({"turns": ASKED, "expected_tools": [CALL]}, "")
    assert answering.fields["expected_tools"] == []


def test_sharegpts_calls_and_observations_stay_in_the_conversation(tmp_path):
    middle = [{"from": "function_call", "value": json.dumps(CALL)}, {"from": "observation", "value": "paid"}]
    rows = [{"conversations": [SHAREGPT[0], *middle, SHAREGPT[1]]}]

    (case,) = cases_of(loaded(tmp_path, suite_files(".jsonl", rows)))

    assert [turn["role"] for turn in case.fields["turns"]] == ["user", "assistant", "tool"]


def test_each_valued_part_of_a_tools_turn_answers_a_call(tmp_path):
    calls = {"role": "assistant", "content": [{"type": "tool_call", "value": json.dumps(CALL)}] * 2}
    results = {"role": "tool", "content": [{"type": "text", "value": text} for text in ("paid", "refused")]}

    (case,) = cases_of(loaded(tmp_path, suite_files(".jsonl", [{"messages": [*ASKED, calls, results, WHOLE[2]]}])))

    assert [turn["content"] for turn in case.fields["turns"] if turn["role"] == "tool"] == ["paid", "refused"]


@pytest.mark.parametrize("row", [{"messages": WHOLE, "expected": "Cusco"}, {"messages": [WHOLE[0], WHOLE[2]]}])
def test_a_conversation_with_two_answers_or_no_question_is_refused(tmp_path, row):
    assert [fault.rule for fault in faults(tmp_path, suite_files(".jsonl", [row]))] == ["bad-turns"]


def test_any_entry_of_a_list_in_ideal_is_right_but_a_text_there_stays_one(tmp_path):
    rows = [{"input": ASKED, "ideal": ["Lima", "Ciudad de los Reyes"]}, {"input": "List it.", "ideal": '["a", "b"]'}]
    workspace = loaded(tmp_path, suite_files(".jsonl", rows, expected="ideal"))
    several, one = cases_of(workspace)

    answers = [(several, "Lima"), (several, "Ciudad de los Reyes"), (one, '["a", "b"]'), (several, "Ica"), (one, "a")]

    assert [status_of(workspace.checks("main"), *each) for each in answers] == ["passed"] * 3 + ["failed"] * 2


@pytest.mark.parametrize("check", ["tool_called", {"metric": "tool_called", "name": "pay"}])
def test_under_a_tool_check_the_model_must_make_the_calls_of_a_whole_exchange(tmp_path, serve, check):
    calling = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": CALL}]}
    row = {"messages": [*ASKED, calling, {"role": "tool", "tool_call_id": "1", "content": "Lima"}, WHOLE[2]]}

    def script(request):
        if (last := request["messages"][-1])["role"] == "tool" or request["model"] == "idle":
            return last["content"] if last["role"] == "tool" else "Lima"
        made = {"id": "9", "type": "function", "function": CALL | {"arguments": '{"sum": 5}'}}
        return completion(None, "tool_calls", tool_calls=[made])

    tools = {"pay": {"description": "Pays.", "parameters": {"sum": "integer"}}}
    models = dict.fromkeys(("idle", "calling"), serve(script).url)
    workspace(tmp_path, models, agent={"tools": tools}, suite={"checks": [check, "equals"]})
    (tmp_path / "evals/main/cases.csv").unlink()

    report = run(write(tmp_path, {"evals/main/cases.jsonl": json.dumps(row)}))

    assert {cell.model: (cell.passed, cell.failed) for cell in report.cells} == {"idle": (0, 1), "calling": (1, 0)}


@pytest.mark.parametrize(
    ("row", "columns", "shown"),
    [
        ({"instruction": "Translate.", "input": "Hund"}, {}, "Translate.\n\nHund"),
        ({"instruction": "Name a pet.", "input": ""}, {}, "Name a pet."),
        ({"instruction": "Name a pet."}, {}, "Name a pet."),
        ({"instruction": "Translate.", "input": "Hund"}, {"input": "input"}, "Hund"),
    ],
)
def test_an_alpaca_row_is_its_instruction_and_then_its_input(tmp_path, row, columns, shown):
    files = suite_files(".json", json.dumps([row | {"output": "dog"}]), expected="output", **columns)

    assert [(case.input, case.expected) for case in cases_of(loaded(tmp_path, files))] == [(shown, "dog")]


def test_a_judge_is_shown_every_right_answer(tmp_path, serve):
    judge = serve(lambda _: '{"meets": true}')
    suite = {"checks": [{"metric": "rubric", "criteria": "It is right.", "judge": "j"}]}
    cases = [{"input": "Capital of Czechia?", "right_answers": '["Prague", "Praha"]'}]

    run(workspace(tmp_path, {"m": serve().url, "j": judge.url}, cases, suite=suite, matrix={"models": ["m"]}))

    assert "any one is right:\nPrague\nor\nPraha" in judge.requests[0]["messages"][-1]["content"]
