from tests.support.commands import workspace
from tests.support.grids import run
from tests.support.model_server import question

CHECKED = {
    "start": "draft",
    "nodes": {
        "draft": {"next": [{"to": "mend", "when": "draft.text contains 'maybe'"}]},
        "mend": {"prompt": "Commit to it: {{ draft.text }}"},
    },
}


def hedges_on_odd_cases(request):
    if (said := question(request)).startswith("Commit to it"):
        return said.removeprefix("Commit to it: maybe ")
    return f"maybe {said}" if int(said.split()[-1]) % 2 else said


def test_a_loop_that_is_written_in_yaml_changes_the_score_and_takes_only_the_branch_that_holds(tmp_path, serve):
    server = serve(hedges_on_odd_cases)

    report = run(workspace(tmp_path, server.url, 10, {"variants": {"checked": {"loop": CHECKED}}}))

    found = [(cell.variant, cell.score, cell.verdict) for cell in report.cells]
    assert found == [("base", 0.5, "FAIL"), ("checked", 1, "PASS")]
    mended = sorted(question(request) for request in server.requests if "Commit" in question(request))
    assert mended == [f"Commit to it: maybe case {number}" for number in (1, 3, 5, 7, 9)]
