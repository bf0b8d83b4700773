"""The fixtures were saved by DeepEval 4.3.1's `EvaluationDataset.save_as`."""

import json

import pytest

from pact.errors import PactError
from pact_grid.exchange.importing import import_source
from tests.support.commands import ROOT, write
from tests.support.grids import run
from tests.support.model_server import question

SOURCES = ROOT / "tests/exchange/sources/deepeval"
FORMS = pytest.mark.parametrize("form", ["json", "jsonl", "csv"])


def rows(dest, suite):
    return [json.loads(line) for line in (dest / "evals" / suite / "cases.jsonl").read_text("utf-8").splitlines()]


@FORMS
def test_single_turn_goldens_are_the_same_cases_in_every_form(tmp_path, form):
    report = import_source(str(SOURCES / f"orders.{form}"), tmp_path)

    assert rows(tmp_path, "orders") == [
        {
            "id": "late",
            "input": 'Where is order "007", please?',
            "expected": "It arrives on Monday,\nat noon.",
            "context": ["Orders take 3 days.", "No post on Sunday."],
            "retrieval_context": ["Order 007 left on Friday.", "We ship by post."],
            "expected_tools": [{"name": "tracking", "arguments": {"order": "007", "weight": 1.5}}],
            "criteria": ["It must meet this condition: Names a day.", "It must not do this: Promises a refund."],
            "metadata": {"tier": 2},
        },
        {"input": "Hvor mange dager?", "expected": "003", "criteria": []},
    ]
    preserved = {tuple(fate.path.split("/")[1:3]) for fate in report.preserved}
    assert preserved == {("0", key) for key in ("actual_output", "comments", "retrieval_context", "expected_tools")}
    assert report.format == "deepeval" and not report.lost


@FORMS
def test_a_conversation_runs_to_the_users_last_turn_and_a_bare_scenario_is_left_out(tmp_path, form):
    report = import_source(str(SOURCES / f"chats.{form}"), tmp_path)

    (case,) = rows(tmp_path, "chats")
    assert [turn["content"] for turn in case["turns"]] == ["These do not fit.", "Which order?", "A17"]
    assert (case["expected"], case["scenario"]) == ("They learn how to send them back.", "A customer returns shoes.")
    assert "simulates no user" in next(fate.reason for fate in report.preserved if fate.path == "/1")
    assert "1 of 2 goldens are left out" in report.notes[0]
    assert "caveat: " in (tmp_path / "evals/chats/suite.yaml").read_text()
    assert "Post them." in (tmp_path / "evals/chats/suite.yaml").read_text()


@pytest.mark.parametrize(("meets", "passed"), [(True, 2), (False, 1)])
def test_the_suite_grades_an_agent_by_expected_outputs_and_expectations(tmp_path, serve, meets, passed):
    model = serve(lambda request: "003" if "dager" in question(request) else "It arrives on Monday,\nat noon.")
    judge = serve(lambda request: json.dumps({"meets": meets or "refund" not in question(request)}))
    import_source(str(SOURCES / "orders.csv"), tmp_path, "deepeval")
    models = {"judge": "j", "catalog": {"m": {"endpoint": model.url}, "j": {"endpoint": judge.url}}}
    write(tmp_path, {"models.yaml": json.dumps(models), "agents/a.yaml": "model: m\ncontract: {evals: [orders]}\n"})

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.cases, len(judge.requests)) == (passed, 2, 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"input": ["a"]}', "must be text"),
        ('{"input": "a", "expected_tools": "[{"}', "must be a list"),
        ('{"scenario": "a", "turns": [{"role": "system", "content": "a"}]}', "is no turn"),
        ('{"input": "a"', "not valid JSON"),
        ("7", "is no golden"),
    ],
)
def test_a_broken_golden_is_refused_at_its_line(tmp_path, line, cause):
    write(tmp_path, {"d.jsonl": f'{{"input": "a", "expected_output": "b"}}\n\n{line}\n'})

    with pytest.raises(PactError) as caught:
        import_source(str(tmp_path / "d.jsonl"), tmp_path / "out", "deepeval")

    (fault,) = caught.value.diagnostics
    assert fault.place.line == 3 and cause in fault.cause
