"""Writes a run's report in any format."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pact.edits import replacing
from pact_grid.report.junit import report_junit
from pact_grid.report.pull_request import report_markdown
from pact_grid.report.terminal import show_report
from pact_grid.results.report import Report
from pact_grid.store.store import Store

_AS_TEXT: dict[str, Callable[[Report], str]] = {
    "terminal": lambda report: show_report(report).plain + "\n",
    "json": lambda report: report.to_json() + "\n",
    "md": report_markdown,
    "junit": report_junit,
}


def write_report(store: Store, report: Report, form: str, file: BinaryIO, view: str = "cells") -> None:
    """`form` is as for `--format`, and `view` what CSV and Parquet hold. DuckDB loads only for those and the page."""
    if form in ("csv", "parquet"):
        from pact_grid.report.exports import write_table

        write_table(store, report.run, view, form, file)
    elif form == "html":
        from pact_grid.page.content import report_page

        file.write(report_page(store, report).encode())
    else:
        file.write(_AS_TEXT.get(form, _AS_TEXT["terminal"])(report).encode())


def save_report(store: Store, report: Report, form: str, path: Path, view: str = "cells") -> None:
    """Writes what `write_report` does to the file at `path`, which appears whole or not at all."""
    with replacing(path) as file:
        write_report(store, report, form, file, view)
