"""Commands that read runs."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.output import TextFormatChoice, end, fields_of, print_result, show, show_json, show_sections, tell

_MOST_ROWS = 1000


class ReportFormat(StrEnum):
    """The values of `pact report --format`."""

    TERMINAL = "terminal"
    JSON = "json"
    HTML = "html"
    MD = "md"
    JUNIT = "junit"
    CSV = "csv"
    PARQUET = "parquet"


class TableChoice(StrEnum):
    """The values of `--table`."""

    CELLS = "cells"
    TRIALS = "trials"
    CALLS = "calls"
    FLAKY = "flaky"


_BY_SUFFIX = {f".{form}": form for form in ReportFormat} | {
    ".xml": ReportFormat.JUNIT,
    ".htm": ReportFormat.HTML,
    ".txt": ReportFormat.TERMINAL,
}


def report(
    *,
    run: flags.RunId = None,
    form: Annotated[
        ReportFormat | None, typer.Option("--format", help="How to write it. By default, as FILE's ending says.")
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write it here.")] = None,
    view: Annotated[TableChoice, typer.Option("--table", help="The rows of csv and parquet.")] = TableChoice.CELLS,
    browse: Annotated[bool, typer.Option("--open", help="Write the page, and open it in a browser.")] = False,
    gate: flags.Gate = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Print a run's Portability Report."""
    by_name = _BY_SUFFIX.get(output.suffix.lower()) if output else None
    if output and output.suffix and not (by_name or form or as_json or browse):
        raise refusal(
            "-o", f"no format ends in `{output.suffix}`", "bad-flag", "add `--format`, or take another ending"
        )
    form = ReportFormat.JSON if as_json else form or (ReportFormat.HTML if browse else by_name or ReportFormat.TERMINAL)
    if browse and form is not ReportFormat.HTML:
        raise refusal("--open", f"it opens the page, and the format is {form}", "bad-flag", "leave one of them out")
    if view is not TableChoice.CELLS and form not in (ReportFormat.CSV, ReportFormat.PARQUET):
        raise refusal("--table", "it chooses the rows of CSV or Parquet", "bad-flag", "add `--format csv`")
    if form is ReportFormat.PARQUET and not output:
        raise refusal("--format", "Parquet is not text", "bad-flag", "add `-o FILE`")
    if output:
        project.require_outside(output)
    store = project.store()
    found = store.report(project.find_readable(run))
    if output := output or (store.log(found.run).with_name("report.html") if browse else None):
        api.save_report(store, found, form.value, output, view.value)
        if browse:
            _open(output)
    elif form in (ReportFormat.TERMINAL, ReportFormat.JSON):
        print_result(found, form is ReportFormat.JSON, api.show_report)
    else:
        api.write_report(store, found, form.value, sys.stdout.buffer, view.value)
    if gate:
        end(found.finished, not found.passes_gate)


def _open(page: Path) -> None:
    import webbrowser

    tell(f"{'opened' if webbrowser.open(page.resolve().as_uri()) else 'no browser was found to open'} {page}")


def diff(
    *,
    before: Annotated[str, typer.Argument(metavar="RUN", help="The earlier run.")],
    after: flags.RunId = None,
    form: flags.TextFormat = TextFormatChoice.TERMINAL,
    gate: Annotated[
        bool,
        typer.Option("--gate", help="Exit with 1 on a regression or a lost PASS, and 3 if something was not compared."),
    ] = False,
    allow_uncompared: Annotated[
        bool, typer.Option("--allow-uncompared", help="Let the gate pass other checks, a lower bar, or what is gone.")
    ] = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Compare two runs: what was edited, which cases flipped, and whether that shows a change."""
    first, second = (project.find_readable(run) for run in (before, after))
    if first == second:
        raise refusal("RUN", f"both are the run {first}", "same-run", "name two; `pact grid runs` lists them")
    found = api.diff_runs(project.store(), first, second)
    if as_json:
        show_json(fields_of(found))
    else:
        show_sections(api.diff_sections(found, allow_uncompared), form)
    if gate:
        seen = found.finished and (allow_uncompared or not found.uncompared)
        end(seen or bool(found.regressions), bool(found.regressions))


def runs(*, project: flags.ProjectFlags, as_json: flags.Json = False) -> None:
    """List the runs, latest first."""
    found = project.all_runs()
    if as_json:
        show_json([asdict(each) for each in found])
    else:
        show(api.show_runs(found, store_named=bool(project.store_folder)))


def sql(
    *,
    text: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB's SQL, over runs, cells, trials and more.")],
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Query every run."""
    result = api.query(project.store(), text)
    if as_json:
        show_json(result.to_pylist())
        return
    show(api.show_rows(result.slice(0, _MOST_ROWS)))
    if result.num_rows > _MOST_ROWS:
        tell(f"These are the first {_MOST_ROWS:,} of {result.num_rows:,} rows; `--json` prints all.")
