"""What a suite does without: code, and a judge."""

import pytest

from pact_adapters.conformance import GOLDEN
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.files import EXAMPLES
from tests.support.grids import run, two_in_three


@pytest.mark.parametrize("folder", [*EXAMPLES, GOLDEN], ids=lambda path: path.name)
def test_no_suite_that_is_shipped_needs_code(folder):
    loaded = open_workspace(folder)
    bars = (loaded.profile.suite, *loaded.workspace.evals.values())

    assert loaded.workspace.evals and not list(folder.glob("evals/**/*.py"))
    assert "python" not in {use.metric for bar in bars for use in bar.checks or ()}


def test_a_suite_of_deterministic_checks_never_calls_the_workspaces_judge(tmp_path, serve):
    judge, checks = serve(), ["equals", "number", {"metric": "regex", "pattern": "^case"}]
    models = {"m": serve(two_in_three).url, "j": judge.url}
    workspace(tmp_path, models, 6, suite={"checks": checks}, matrix={"models": ["m"]})

    (cell,) = run(write(tmp_path, {"models/judge.txt": "j"})).cells

    assert (cell.passed, cell.failed, judge.requests) == (4, 2, [])
