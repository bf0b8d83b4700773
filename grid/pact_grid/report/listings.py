"""A store's runs, and the rows of a query, as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from pact_grid.report.terminal import stacked, styled, table
from pact_grid.store.listing import RunSummary


def show_runs(runs: Sequence[RunSummary]) -> Text:
    """A row for each run."""
    if not runs:
        return Text("There are no runs yet.")
    lines = table([["run", "state", "trials", "model calls", "verdicts"], *map(_row, runs)], right=(2, 3))
    if away := next((each.run for each in runs if each.state == "submitted"), None):
        hint = f"`pact grid status {away}` says how it stands there, and `pact grid fetch {away}` brings it here."
        lines += [Text(), styled(hint)]
    return stacked(lines)


def _row(summary: RunSummary) -> list[str]:
    if summary.state == "submitted":
        return [summary.run, "on a cluster", "–", "–", "not fetched"]
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in summary.verdicts.items())
    return [summary.run, summary.state, f"{summary.trials:,}", f"{summary.model_calls:,}", verdicts]


def show_rows(rows: Any) -> Text:
    """An Arrow table, such as `query` gives, in aligned columns."""
    columns = (["" if value is None else str(value) for value in column.to_pylist()] for column in rows.columns)
    return stacked(table([rows.column_names, *zip(*columns, strict=True)]))
