"""Commands that read runs."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Argument, Option

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import (
    end,
    print_as,
    print_next,
    print_result,
    print_sections,
    show,
    show_json,
    tell,
)

_MOST_ROWS = 1000

_Format = Literal["terminal", "json", "html", "md", "junit", "csv", "parquet"]
_Table = Literal["cells", "trials", "marks", "calls", "flaky"]
_BY_SUFFIX: dict[str, _Format] = {f".{form}": form for form in get_args(_Format)}
_BY_SUFFIX |= {".xml": "junit", ".htm": "html", ".txt": "terminal"}


def report(
    *,
    run: flags.RunId = None,
    form: Annotated[
        _Format | None,
        Option("--format", help="By default, the format that the ending of `-o FILE` names, or else `terminal`."),
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="The file to write. By default, standard output.")
    ] = None,
    view: Annotated[_Table, Option("--table", help="Which rows the formats csv and parquet hold.")] = "cells",
    by: Annotated[
        str | None, Option("--by", metavar="COLUMN", help="Score each cell by the values of this column of the cases.")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            "--baseline",
            metavar="MODEL",
            help="With `--by`: the model to compare with. By default, the agent's own, or else the best cell.",
        ),
    ] = None,
    browse: Annotated[bool, Option("--open", help="Write the HTML report, and open it in a browser.")] = False,
    gate: flags.Gate = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Print a run's report, or write it as HTML, Markdown, JUnit, CSV or Parquet."""
    by_name = _BY_SUFFIX.get(output.suffix.lower()) if output else None
    if output and output.suffix and not (by_name or form or as_json or browse):
        raise refusal(
            "-o", f"no format ends in `{output.suffix}`", "bad-flag", "add `--format`, or take another ending"
        )
    form = "json" if as_json else form or ("html" if browse else by_name or "terminal")
    if browse and form != "html":
        raise refusal("--open", f"it opens the page, and the format is {form}", "bad-flag", "leave one of them out")
    if view != "cells" and form not in ("csv", "parquet"):
        raise refusal("--table", "it chooses the rows of CSV or Parquet", "bad-flag", "add `--format csv`")
    if baseline is not None and by is None:
        raise refusal("--baseline", "it is what slices are held against", "bad-flag", "add `--by COLUMN`")
    if by is not None and form in ("csv", "parquet", "junit"):
        raise refusal("--by", f"{form} has no slices", "bad-flag", "use `--json`, or group `trials` in `pact sql`")
    if form == "parquet" and not output:
        raise refusal("--format", "Parquet is not text", "bad-flag", "add `-o FILE`")
    if output:
        project.require_outside(output)
    store = project.store()
    found = store.report(project.find_readable(run))
    if by is not None:
        found = api.sliced(store, found, by, baseline)
    if output := output or (store.log(found.run).with_name("report.html") if browse else None):
        api.save_report(store, found, form, output, view)
        if browse:
            _open(output)
        else:
            tell(f"wrote {output}")
    elif form in ("terminal", "json"):
        print_result(found, form == "json", api.show_report)
        print_next(next_command.after_report(typed, found), form == "json")
    else:
        api.write_report(store, found, form, sys.stdout.buffer, view)
    if gate:
        end(found.finished, not found.passes_gate)


def _open(page: Path) -> None:
    import webbrowser

    tell(f"{'opened' if webbrowser.open(page.resolve().as_uri()) else 'no browser was found to open'} {page}")


def diff(
    *,
    before: Annotated[
        str | None,
        Argument(metavar="[RUN]", help="The earlier run. By default, the last one that has a cell like the latest's."),
    ] = None,
    after: flags.RunId = None,
    form: flags.TextFormat = "terminal",
    gate: Annotated[
        bool,
        Option("--gate", help="Exit with 1 on a regression or a lost PASS, and 3 if something was not compared."),
    ] = False,
    allow_uncompared: Annotated[
        bool,
        Option(
            "--allow-uncompared",
            help="Let the gate pass what could not be compared: changed checks, a lower bar, or what is gone.",
        ),
    ] = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Compare two runs: what was edited, which cases flipped, and whether that shows a change."""
    if gate and before is None:
        cause = "the last run may already have the regression, so a gate needs the run to hold against"
        raise refusal("--gate", cause, "bad-flag", "name it, as in `pact diff RUN --gate`")
    second = project.find_readable(after)
    first = api.run_before(project.store(), second) if before is None else project.find_readable(before)
    if first == second:
        raise refusal("RUN", f"both are the run {first}", "same-run", "name two; `pact grid runs` lists them")
    found = api.diff_runs(project.store(), first, second)
    as_sections = partial(api.diff_sections, allow_uncompared=allow_uncompared)
    print_sections(found, "json" if as_json else form, as_sections)
    if gate:
        seen = found.finished and (allow_uncompared or not found.uncompared)
        end(seen or bool(found.regressions), bool(found.regressions))


def runs(*, project: flags.ProjectFlags, as_json: flags.Json = False) -> None:
    """List the runs, latest first."""
    print_result(project.all_runs(), as_json, api.show_runs)


def prune(
    *,
    keep: Annotated[int, Option("--keep", metavar="N", help="How many of the latest runs stay.")] = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go, and delete nothing.")] = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Delete old runs.

    Those that a lock, a seal, a campaign or a kept run depends on are kept.
    """
    pruned = api.prune(project, keep, dry_run)
    print_as(as_json, pruned, pruned.lines())


def sql(
    *,
    text: Annotated[
        str, Argument(metavar="QUERY", help="DuckDB's SQL, over the views runs, cells, trials, marks, calls and flaky.")
    ],
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Query all runs with SQL.

    It prints the first 1,000 rows, or with `--json` all. `DESCRIBE trials` lists a view's columns.
    """
    result = api.query(project.store(), text)
    if as_json:
        show_json(result.to_pylist())
        return
    show(api.show_rows(result.slice(0, _MOST_ROWS)), verbatim=True)
    if result.num_rows > _MOST_ROWS:
        tell(f"These are the first {_MOST_ROWS:,} of {result.num_rows:,} rows; `--json` prints all.")
