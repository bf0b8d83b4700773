"""Loads workspaces in-process."""

import pytest

from pact.errors import PactError
from pact_grid.workspaces import open_workspace
from tests.support.commands import write

AGENT = "instructions: Route it.\nmodel: smollm2-135m\ncontract: {evals: [main]}\n"
BASE = {"workspace.yaml": "name: test\n", "agents/bot/agent.yaml": AGENT, "evals/main/suite.yaml": "min_score: 0.5\n"}
CASES = {"evals/main/cases.csv": "input,expected\nhello,hi\n"}


def loaded(root, files):
    """A file whose content is None is left out."""
    return open_workspace(write(root, {name: content for name, content in files.items() if content is not None}))


def faults(root, files):
    with pytest.raises(PactError) as caught:
        loaded(root, files)
    return caught.value.diagnostics


def refusal_of(function, *arguments, **options):
    with pytest.raises(PactError) as caught:
        function(*arguments, **options)
    return caught.value.diagnostics[0]


def cases_of(workspace):
    return list(workspace.cases["main"].every_case())
