"""Writes a run's report to a file."""

from pathlib import Path

from pact.edits import replacing
from pact_grid.page.formats import write_report
from pact_grid.results.report import Report
from pact_grid.store.store import Store


def save_report(store: Store, report: Report, form: str, path: Path, view: str = "cells") -> None:
    """Writes what `write_report` does to the file at `path`, which appears whole or not at all."""
    with replacing(path) as file:
        write_report(store, report, form, file, view)
