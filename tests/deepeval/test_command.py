"""Whole runs, with and without a DeepEval metric."""

import json

import pytest

from pact.errors import PactError
from tests.support import grids
from tests.support.commands import pact, workspace, write

DENIED = {"metric": "deepeval:ToolPermission", "denied_tools": ["refund"]}


def test_a_judged_metric_runs_on_the_grid_and_leaves_nothing_behind(tmp_path, serve):
    def ruling(request):
        prompt = request["messages"][1]["content"]
        if "case 0" in prompt:
            return "I would rather not say."
        return json.dumps({"score": 2 if "case 1" in prompt else 9, "reason": "As scripted."})

    model, judge = serve(), serve(ruling)
    check = {"metric": "deepeval:GEval", "evaluation_steps": ["Is it apt?"], "evaluation_params": ["actual_output"]}
    suite = {"min_score": 0.5, "checks": [check | {"judge": "wise"}]}
    root = workspace(tmp_path / "work", {"m": model.url, "wise": judge.url}, 6, suite=suite, matrix={"models": ["m"]})
    # DeepEval would refuse this setting, if it read the file.
    write(root, {".env": "TEMPERATURE=warm\n", "../home/.keep": ""})
    before = set(tmp_path.rglob("*"))

    run = pact(root, "grid", "run", "--json", "--ray", "off", env={"HOME": str(tmp_path / "home")})

    assert {name: run.cell[name] for name in ("passed", "failed", "errors")} == {"passed": 4, "failed": 1, "errors": 1}
    assert all("<data-" in request["messages"][1]["content"] for request in judge.requests)
    assert len(model.requests) == 6
    assert "DeepEval" not in run.err
    assert [path for path in set(tmp_path.rglob("*")) - before if ".pact" not in path.parts] == []


def test_a_workspace_without_a_deepeval_metric_never_imports_it(tmp_path, serve):
    root = workspace(tmp_path, serve().url, 3)
    run = pact(root, "grid", "run", "--json", "--ray", "off", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = [line.rpartition("|")[2].strip() for line in run.err.splitlines()]
    assert run.cell["passed"] == 3
    assert "pact.evals.grading" in imported
    assert [name for name in imported if "deepeval" in name] == []


@pytest.mark.parametrize("check", [DENIED, "deepeval:AgentLoopDetection"], ids=["permission", "loops"])
def test_a_metric_of_tool_calls_cannot_pass_an_agent_whose_calls_are_unseen(tmp_path, serve, check):
    server = serve()
    workspace(tmp_path, server.url, suite={"checks": [check]})
    app = {"app": {"command": "true"}, "contract": {"evals": ["main"]}}

    (cell,) = grids.run(write(tmp_path, {"agents/bot/agent.yaml": app})).cells

    assert cell.verdict == "UNSUPPORTED" and "of an app are not seen" in cell.reasons[0]


def test_a_misspelt_denied_tool_is_refused(tmp_path, serve):
    workspace(tmp_path, serve().url, agent={"tools": {"refunds": {"canned": "Done."}}}, suite={"checks": [DENIED]})

    with pytest.raises(PactError, match="did you mean `refunds`"):
        grids.run(tmp_path)


SHIPS = "Parcels ship on Monday."
BY_GRAPH = {
    "tools": {"search": {"parameters": {"query": "string"}, "canned": SHIPS}},
    "loop": {
        "start": "find",
        "nodes": {
            "find": {"ref": "search", "arguments": {"query": "input"}, "next": "reply"},
            "reply": {"prompt": "{{ find.text }}"},
        },
    },
}


@pytest.mark.parametrize(
    ("agent", "written"),
    [({"retrievers": {"post": {"documents": SHIPS}}}, {}), (BY_GRAPH, {"retrieved_by": "search"})],
    ids=["a retriever", "a ref node"],
)
def test_faithfulness_holds_an_answer_against_what_the_agent_retrieved(tmp_path, serve, agent, written):
    found = {"truths": [SHIPS], "claims": ["Monday"], "verdicts": [{"verdict": "yes"}], "reason": "It agrees."}
    model, judge = serve(lambda _: "On Monday."), serve(lambda _: json.dumps(found))
    suite = {"checks": [{"metric": "deepeval:Faithfulness", "judge": "wise", **written}]}
    models, cases = {"m": model.url, "wise": judge.url}, [{"input": "When do parcels ship?"}]

    (cell,) = grids.run(workspace(tmp_path, models, cases, agent, suite, matrix={"models": ["m"]})).cells

    assert cell.passed == 1
    assert SHIPS in judge.requests[0]["messages"][1]["content"]


def test_a_metric_of_passages_is_refused_where_nothing_gives_it_any(tmp_path, serve):
    workspace(tmp_path, serve().url, suite={"checks": [{"metric": "deepeval:Faithfulness", "judge": "m"}]})

    with pytest.raises(PactError, match="has no retriever"):
        grids.run(tmp_path)


def test_a_cases_own_passages_do_not_stand_in_for_those_that_a_retriever_missed(tmp_path, serve):
    suite = {"checks": [{"metric": "deepeval:ContextualRelevancy", "judge": "m"}]}
    cases = [{"input": "Any luck?", "retrieval_context": SHIPS}]

    (cell,) = grids.run(
        workspace(tmp_path, serve().url, cases, {"retrievers": {"post": {"documents": SHIPS}}}, suite)
    ).cells

    assert cell.failed == 1
