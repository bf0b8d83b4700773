"""Runs a grid from Python, and gives its results as Arrow tables."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

from pact.errors import Place
from pact.loader.nodes import node_of
from pact.loader.validation import validated
from pact_grid import api
from pact_grid.protocol.text import escape_controls
from pact_grid.report.terminal import closing_lines, suite_tables


@dataclass(frozen=True)
class Results:
    """One run, which displays as its report's table of cells.

    Each Arrow table is read when it is asked for, and has the columns of the `pact sql` view of its name.
    """

    store: api.Store
    report: api.Report

    @property
    def cells(self) -> Any:
        return self.sql("FROM cells")

    @property
    def trials(self) -> Any:
        return self.sql("FROM trials")

    @property
    def calls(self) -> Any:
        return self.sql("FROM calls")

    def sql(self, text: str) -> Any:
        return api.query(self.store, text, [self.report.run])

    def __repr__(self) -> str:
        return api.show_report(self.report).plain

    def _repr_html_(self) -> str:
        parts = []
        for title, (header, *rows) in suite_tables(self.report):
            parts += ["<table>", _element("caption", title), _row("th", header)]
            parts += [*(_row("td", row) for row in rows), "</table>"]
        parts += [_element("p", line) for line in closing_lines(self.report)]
        # The classes keep Jupyter from reading the text between two prices as a formula.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def run(
    workspace: str | Path = ".",
    *,
    agents: Sequence[str] = (),
    variants: Sequence[str] = (),
    models: Sequence[str] = (),
    precisions: Sequence[str] = (),
    adapters: Sequence[str] = (),
    suites: Sequence[str] = (),
    cases: Sequence[str] = (),
    limit: int | None = None,
    failed: bool = False,
    engine: str = "auto",
    settings: Mapping[str, object] | None = None,
    judge: str | None = None,
    allowed_tools: Sequence[str] = (),
    fresh: bool = False,
    profile: str | None = None,
    ray: str | None = None,
    workers: int | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    max_gpus: float | None = None,
    store: str | Path | None = None,
    host: str | Path | api.Host | None = None,
) -> Results:
    """Runs the grid, as `pact grid run` does with the flags of these names. `settings` is its `--set`.

    Raises `PactError` for bad input. A run that was cut short has `report.finished` false.
    """
    runs = _store(workspace, store)
    overrides = validated(node_of(dict(settings), Place("settings")), api.Settings) if settings else None
    axes = _names(agents), _names(variants), _names(models), _names(adapters), _names(suites)
    selection = api.Selection(
        *axes, engine, overrides, fresh, judge, _names(allowed_tools), precisions=_names(precisions)
    )
    selection = replace(selection, cases=_names(cases), limit=limit, failed=failed)
    options = api.Options(ray, workers, api.Budget(max_calls, max_cost), max_gpus)
    bound_to = api.Host.read(Path(host)) if isinstance(host, str | Path) else host
    loaded = api.open_workspace(Path(workspace), profile, runs.path, host=bound_to)
    with _outside_any_loop():
        return Results(runs, api.run_grid(loaded, runs, selection, options))


def read(workspace: str | Path = ".", run: str | None = None, *, store: str | Path | None = None) -> Results:
    """Opens a run that is in the store; by default, the latest."""
    runs = _store(workspace, store)
    return Results(runs, runs.report(runs.find(run)))


@contextmanager
def _outside_any_loop() -> Iterator[None]:
    """Hides the event loop that a notebook's cells run in. A thread would do, but an interrupt would not reach it."""
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if outer:
            asyncio.set_event_loop(outer)


def _names(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _store(workspace: str | Path, store: str | Path | None) -> api.Store:
    return api.Project(Path(workspace), Path(store) if store else None).store()


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(escape_controls(text))}</{tag}>"


def _row(tag: str, texts: Sequence[str]) -> str:
    return f"<tr>{''.join(_element(tag, text) for text in texts)}</tr>"
