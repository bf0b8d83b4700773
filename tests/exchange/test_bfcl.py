"""BFCL's questions as a suite. The files here are made up, in the form of BFCL's."""

import json

import pytest

from pact.errors import PactError
from pact.evals.cases import CASE_TOOLS, case_from
from pact_grid import api
from pact_grid.workspaces import open_workspace
from tests.support.commands import write
from tests.support.grids import run
from tests.support.model_server import question
from tests.support.scripts import calling

PROPERTIES = {
    "town": {"type": "string"},
    "at": {"type": "tuple", "items": {"type": "float"}},
    "type": {"type": "dict", "properties": {"deck": {"type": "any"}}},
}
FERRY = {"name": "ferry.find", "description": "Finds one.", "parameters": {"type": "dict", "properties": PROPERTIES}}
ANSWER = {"town": ["St. Ives", "Porth Ia"], "at": [[50.2, -5.0], ""], "type": [{"deck": ["top", ""]}]}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def asking(name, text="Go."):
    return {"id": name, "question": [[{"role": "user", "content": text}]], "function": [FERRY]}


def imported(folder, questions, answers=None):
    files = {"ferries.json": lines(questions)}
    if answers is not None:
        rows = [{"id": name, "ground_truth": [{"ferry.find": given}]} for name, given in answers.items()]
        files["possible_answer/ferries.json"] = lines(rows)
    return api.import_source(str(write(folder, files) / "ferries.json"), folder / "dest")


def test_the_suite_marks_calls_by_bfcls_rules(tmp_path, serve):
    replies = {
        "right, spelt otherwise": {"town": "st ives", "type": {}},
        "right, in full": {"town": "Porth Ia", "at": [50.2, -5.0], "type": {"deck": "Top"}},
        "no float in the list": {"town": "St. Ives", "at": [50.2, -5], "type": {}},
        "wrong place": {"town": "St. Ives", "at": [50.2], "type": {}},
        "wrong field": {"town": "St. Ives", "type": {"deck": "car"}},
        "more": {"town": "St. Ives", "type": {}, "day": 1},
    }
    server = serve(lambda request: calling(("ferry.find", replies[question(request)])))
    questions = [asking(f"simple_python_{number}", text) for number, text in enumerate(replies)]
    report = imported(tmp_path, questions, {each["id"]: ANSWER for each in questions})
    files = {"models/catalog.yaml": {"m": {"endpoint": server.url}}, "matrix.yaml": {"models": ["m"]}}

    (cell,) = run(write(tmp_path / "dest", files)).cells

    assert not report.lost and not report.preserved
    assert cell.passed == 2
    assert {each.argument: each.trials for each in cell.failure_causes} == {"at": 2, "day": 1, "type": 1}
    assert server.requests[0]["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "town": {"type": "string"},
            "at": {"type": "array", "items": {"type": "number"}},
            "type": {"type": "object", "properties": {"deck": {}}},
        },
    }


def test_irrelevant_questions_need_no_answers_and_expect_no_call(tmp_path):
    imported(tmp_path, [asking("irrelevance_0")])

    fields = case_from(open_workspace(tmp_path / "dest").cases["ferries"][0]).fields

    assert (fields["expected_tools"], fields[CASE_TOOLS][0]["name"]) == ([], "ferry.find")


def test_a_question_that_no_call_could_answer_is_left_out_and_told_of(tmp_path):
    report = imported(tmp_path, [asking("simple_0"), asking("simple_1")], {"simple_0": ANSWER, "simple_1": {"x": [1]}})

    assert len(open_workspace(tmp_path / "dest").cases["ferries"]) == 1
    assert "left out" in report.notes[0] and "simple_1" in report.notes[0]


@pytest.mark.parametrize(
    ("name", "answers", "cause"),
    [
        ("simple_0", None, "the file of answers is not there"),
        ("simple_0", {"simple_1": ANSWER}, "has no answer"),
        ("simple_java_0", {"simple_java_0": ANSWER}, "is of a category"),
        ("live_relevance_0", None, "is of a category"),
    ],
)
def test_what_cannot_be_graded_is_refused(tmp_path, name, answers, cause):
    with pytest.raises(PactError, match=cause):
        imported(tmp_path, [asking(name)], answers)


@pytest.mark.parametrize("format", ["bfcl", None])
def test_a_folder_is_refused_with_the_files_to_name_in_its_place(tmp_path, format):
    folder = write(tmp_path / "data", {"ferries.json": lines([asking("simple_0")])})

    with pytest.raises(PactError) as refused:
        api.import_source(str(folder), tmp_path / "dest", format)

    (fault,) = refused.value.diagnostics
    assert "reads one file" in fault.cause and f"`{folder / 'ferries.json'}`" in fault.fix
    assert "skill" not in str(refused.value)
