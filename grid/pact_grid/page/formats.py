"""Writes a run's report in any format."""

from typing import BinaryIO

from pact_grid.results.report import Report
from pact_grid.store.store import Store


def write_report(store: Store, report: Report, form: str, file: BinaryIO, view: str = "cells") -> None:
    """`form` is as for `--format`, and `view` what CSV and Parquet hold. A format's libraries load only for it."""
    match form:
        case "csv" | "parquet":
            from pact_grid.report.exports import write_table

            return write_table(store, report.run, view, form, file)
        case "html":
            from pact_grid.page import report_page

            text = report_page(store, report)
        case "md":
            from pact_grid.report.pull_request import report_markdown

            text = report_markdown(report)
        case "junit":
            from pact_grid.report.junit import report_junit

            text = report_junit(report)
        case "json":
            text = report.to_json() + "\n"
        case _:
            from pact_grid.report.terminal import show_report

            text = show_report(report).plain + "\n"
    file.write(text.encode())
    return None
