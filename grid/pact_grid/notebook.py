"""Runs a grid from Python, and gives its results as Arrow tables."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.plan.matrix import Selection
from pact_grid.results.report import Report
from pact_grid.store.sql import query
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace, store_path


@dataclass(frozen=True)
class Results:
    """One run. Each table is read when it is asked for, and has the columns of the `pact sql` view of its name."""

    store: Store
    report: Report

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
        return query(self.store, text, [self.report.run])


def run(
    workspace: str | Path = ".",
    *,
    agents: Sequence[str] = (),
    variants: Sequence[str] = (),
    models: Sequence[str] = (),
    adapters: Sequence[str] = (),
    engine: str = "auto",
    fresh: bool = False,
    ray: str | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    store: str | Path | None = None,
) -> Results:
    """As `pact grid run`. Raises `PactError` for bad input; a run that was cut short has `report.finished` false."""
    from pact_grid.runner.runs import run_grid

    kept = _store(workspace, store)
    selection = Selection(_names(agents), _names(variants), _names(models), _names(adapters), (), engine, fresh=fresh)
    loaded = open_workspace(Path(workspace), store=kept.path)
    with _outside_any_loop():
        return Results(kept, run_grid(loaded, kept, selection, Options(ray, budget=Budget(max_calls, max_cost))))


def read(workspace: str | Path = ".", run: str | None = None, *, store: str | Path | None = None) -> Results:
    """A run that is in the store; by default, the latest."""
    kept = _store(workspace, store)
    return Results(kept, kept.report(kept.find(run)))


@contextmanager
def _outside_any_loop() -> Iterator[None]:
    """A notebook runs its cells inside an event loop. A thread would do too, but an interrupt would not reach it."""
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


def _store(workspace: str | Path, store: str | Path | None) -> Store:
    return Store(store_path(Path(workspace), Path(store) if store else None))
