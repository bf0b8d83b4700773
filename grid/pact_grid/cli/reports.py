"""Commands that read runs."""

import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pact.edits import replacing
from pact.errors import refusal
from pact_grid.cli import flags
from pact_grid.cli.output import end, fields_of, print_result, show, show_json, tell
from pact_grid.protocol.text import escape_controls

_MOST_ROWS = 1000


class ReportFormat(StrEnum):
    TERMINAL = "terminal"
    JSON = "json"
    HTML = "html"
    MD = "md"
    JUNIT = "junit"
    CSV = "csv"
    PARQUET = "parquet"


class TableChoice(StrEnum):
    CELLS = "cells"
    TRIALS = "trials"
    CALLS = "calls"
    FLAKY = "flaky"


class DiffFormat(StrEnum):
    TERMINAL = "terminal"
    MD = "md"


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
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Print a run's Portability Report."""
    from pact_grid.page.formats import write_report
    from pact_grid.report.terminal import show_report
    from pact_grid.workspaces import require_outside_workspace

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
        require_outside_workspace(where.folder, output)
    kept = where.store()
    found = kept.report(where.find_readable(run))
    if output := output or (kept.log(found.run).with_name("report.html") if browse else None):
        with replacing(output) as file:
            write_report(kept, found, form.value, file, view.value)
        if browse:
            _open(output)
    elif form in (ReportFormat.TERMINAL, ReportFormat.JSON):
        print_result(found, form is ReportFormat.JSON, show_report)
    else:
        write_report(kept, found, form.value, sys.stdout.buffer, view.value)
    if gate:
        end(found.finished, not found.passes_gate)


def _open(page: Path) -> None:
    import webbrowser

    tell(f"{'opened' if webbrowser.open(page.resolve().as_uri()) else 'no browser was found to open'} {page}")


def diff(
    *,
    before: Annotated[str, typer.Argument(metavar="RUN", help="The earlier run.")],
    after: flags.RunId = None,
    form: Annotated[DiffFormat, typer.Option("--format", help="How to write it.")] = DiffFormat.TERMINAL,
    gate: Annotated[
        bool,
        typer.Option("--gate", help="Exit with 1 on a regression or a lost PASS, and 3 if something was not compared."),
    ] = False,
    allow_uncompared: Annotated[
        bool, typer.Option("--allow-uncompared", help="Let the gate pass other checks, a lower bar, or what is gone.")
    ] = False,
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Compare two runs: what was edited, which cases flipped, and whether that shows a change."""
    from pact_grid.report.diff import diff_runs
    from pact_grid.report.diff_text import diff_sections

    first, second = (where.find_readable(run) for run in (before, after))
    if first == second:
        raise refusal("RUN", f"both are the run {first}", "same-run", "name two; `pact grid runs` lists them")
    found = diff_runs(where.store(), first, second)
    if as_json:
        show_json(fields_of(found))
    elif form is DiffFormat.MD:
        print(diff_sections(found, allow_uncompared).markdown())
    else:
        show(diff_sections(found, allow_uncompared).text())
    if gate:
        seen = found.finished and (allow_uncompared or not found.uncompared)
        end(seen or bool(found.regressions), bool(found.regressions))


def runs(*, where: flags.Around, as_json: flags.Json = False) -> None:
    """List the runs, latest first."""
    from rich.text import Text

    from pact_grid.report.terminal import table

    found = where.all_runs()
    if as_json:
        show_json([asdict(each) for each in found])
        return
    rows = [["run", "state", "trials", "model calls", "verdicts"]]
    for each in found:
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in each.verdicts.items())
        here = [each.state, f"{each.trials:,}", f"{each.model_calls:,}", verdicts]
        rows.append([each.run, *(["on a cluster", "–", "–", "not fetched"] if each.state == "submitted" else here)])
    lines = table(rows, right=(2, 3))
    if away := next((each.run for each in found if each.state == "submitted"), None):
        into = ", with the same `--store`," * bool(where.store_folder)
        hint = f"`pact grid status {away}` says how it stands there, and `pact grid fetch {away}`{into} brings it here."
        lines += [Text(), Text(escape_controls(hint))]
    show(Text("\n").join(lines) if found else Text("There are no runs yet."))


def sql(
    *,
    text: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB's SQL, over runs, cells, trials and more.")],
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Query every run."""
    from rich.text import Text

    from pact_grid.report.terminal import table
    from pact_grid.store.sql import query

    result = query(where.store(), text)
    if as_json:
        show_json(result.to_pylist())
        return
    shown = result.slice(0, _MOST_ROWS)
    rows = zip(
        *(["" if value is None else str(value) for value in column.to_pylist()] for column in shown.columns),
        strict=True,
    )
    show(Text("\n").join(table([result.column_names, *rows])))
    if result.num_rows > _MOST_ROWS:
        tell(f"These are the first {_MOST_ROWS:,} of {result.num_rows:,} rows; `--json` prints all.")
