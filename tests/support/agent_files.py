"""Imports and exports agent files through the Python API, and runs what was imported on a scripted model."""

from pathlib import Path

from pact_grid.coordinator.execution import Options
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.exchange.importing import import_source
from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import run_grid
from pact_grid.workspaces import open_workspace, with_agent
from tests.support.commands import write
from tests.support.grids import store_of

SOURCES = Path(__file__).parents[1] / "exchange" / "sources"


def imported(folder, files, format=None, **options):
    """Writes `files` below `folder`, and imports the first into `folder/dest`."""
    write(folder / "source", files)
    return import_source(str(folder / "source" / next(iter(files))), folder / "dest", format, **options)


def agent_in(root, name):
    return open_workspace(root, gradable=False).workspace.agents[name].data()


def exported(root, format, agent=None, **choice):
    """As `--allow-loss` would."""
    return export_agent(open_workspace(root, gradable=False), format, ExportChoice(agent, **choice), allow_loss=True)


def paths(fates):
    return {(fate.file or "") + fate.path: fate.reason for fate in fates}


def graded(root, agent, server, inputs, checks=("equals",), allowed=()):
    """The report of `agent` on the scripted model, with the answer `yes` expected of every input."""
    cases = [{"input": text, "expected": "yes"} for text in inputs]
    suite = {"checks": list(checks), "cases": cases}
    write(root, {"models/catalog/scripted.yaml": {"endpoint": server.url}, "evals/main/suite.yaml": suite})
    loaded = open_workspace(root)
    contract = loaded.workspace.agents[agent].contract.model_copy(update={"evals": ("main",)})
    selection = Selection([agent], models=["scripted"], allowed_tools=allowed)
    return run_grid(with_agent(loaded, agent, contract=contract), store_of(root), selection, Options("off"), None)
