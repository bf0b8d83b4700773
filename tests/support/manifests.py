"""Imports and exports manifests in this process."""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support.commands import write

SOURCES = Path(__file__).parents[1] / "exchange" / "sources"
_numbers = count()


def source(name):
    return yaml.safe_load((SOURCES / name).read_text())


@dataclass
class Imported:
    root: Path
    report: object

    @property
    def workspace(self):
        return open_workspace(self.root, gradable=False).written.model_dump(mode="json", exclude_unset=True)

    @property
    def agent(self):
        (agent,) = self.workspace["agents"].values()
        return agent

    @property
    def notes(self):
        return "\n".join(self.report.notes)

    @property
    def text(self):
        return "".join(path.read_text() for path in self.root.rglob("*") if path.is_file())

    def edit(self, file, change):
        change(data := yaml.safe_load((self.root / file).read_text()))
        write(self.root, {file: data})


def imported(folder, document, name="source.yaml", **options):
    """The format is recognised."""
    folder = folder / str(next(_numbers))
    write(folder, {name: document})
    return Imported(folder / "w", import_source(str(folder / name), folder / "w", **options))


def exported(root, format, agent=None, **choice):
    """The document, and the loss report."""
    result = export_agent(open_workspace(root, gradable=False), format, ExportChoice(agent, **choice), allow_loss=True)
    return (json.loads if format in ("a2a", "bud-record") else yaml.safe_load)(result.text), result.report


def reasons(fates):
    return {fate.path: fate.reason for fate in fates}


def native(tmp_path, **agent):
    """A workspace of the one agent `bot`, which no import made."""
    models = {"m": {"provider": "openai/gpt-4o"}}
    agents = {"bot": {"instructions": "Help.", "model": "m"} | agent}
    return write(tmp_path / "native", {"workspace.yaml": {"agents": agents, "models": {"catalog": models}}})
