"""The golden agents' suites, on a model that is right or wrong by every word that it is shown."""

import csv
import json
import shutil
import zlib

from pact_adapters.conformance import GOLDEN
from pact_grid.coordinator.execution import Options
from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import run_grid
from pact_grid.workspaces import open_workspace
from tests.support.commands import write
from tests.support.grids import store_of
from tests.support.model_server import question

# Not the Claude Agent SDK, which adds a sentence to the instructions, and declares that.
FRAMEWORKS = ["pydantic-ai", "langchain", "langgraph", "autogen", "openai-agents", "vercel-ai", "goose"]


def test_each_golden_agent_scores_under_each_framework_as_under_reference(tmp_path, serve):
    tables = (path.read_text("utf-8").splitlines() for path in GOLDEN.glob("evals/*/cases.csv"))
    rows = [row for table in tables for row in csv.DictReader(table)]
    known = {row.get("input") or json.loads(row["turns"])[-1]: row["expected"] for row in rows}

    def model(request):
        shown = [(message["role"], message["content"]) for message in request["messages"]]
        return known.get(question(request), "Noted.") if zlib.crc32(repr(shown).encode()) % 3 else "?"

    root = shutil.copytree(GOLDEN, tmp_path / "golden", ignore=shutil.ignore_patterns(".pact"))
    write(root, {"models/catalog.yaml": {"m": {"endpoint": serve(model).url}}})
    selection = Selection(models=["m"], adapters=["reference", *FRAMEWORKS])

    cells = run_grid(open_workspace(root), store_of(root), selection, Options("off")).cells

    def scores(adapter):
        return {cell.agent: (cell.passed, cell.failed, cell.errors) for cell in cells if cell.adapter == adapter}

    reference = scores("reference")
    assert len(reference) == len(list(GOLDEN.glob("evals/*/")))
    assert all(passed and failed and not errors for passed, failed, errors in reference.values()), reference
    assert {name: scores(name) for name in FRAMEWORKS} == dict.fromkeys(FRAMEWORKS, reference)


def test_the_framework_that_may_score_otherwise_says_so_for_each_agent_before_any_call(tmp_path, serve, command):
    server = serve()
    root = shutil.copytree(GOLDEN, tmp_path / "golden", ignore=shutil.ignore_patterns(".pact"))
    write(root, {"models/catalog.yaml": {"m": {"endpoint": server.url}}})
    planning = ["grid", "plan", root, "--model=m", "--adapter=reference", "--adapter=claude-agent-sdk"]

    cells = command(*planning, "--json").json["cells"]

    told = {(cell["adapter"], "instructions" in cell["degraded"]) for cell in cells}
    assert (told, server.requests) == ({("reference", False), ("claude-agent-sdk", True)}, [])
    assert "instructions degraded" in command(*planning).out
