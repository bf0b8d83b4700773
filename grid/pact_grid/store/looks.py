"""Counts the looks at a locked test: the more there are, the more a choice among them has been fitted to it.

A run is no look if earlier looks had all its cells, on the same cases and checks, and it only reused their results.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pact.errors import PactError
from pact_grid.protocol.plan import Plan
from pact_grid.results.history import History
from pact_grid.store.store import Store


class _TestRun(NamedTuple):
    """What a run's plan says of one suite with a locked test."""

    suite: str
    earlier: tuple[str, ...]
    seen_before: bool
    cells: frozenset[tuple[str | int | None, ...]]
    """Equal for cells that give the same marks from the same answers."""


def looks_in(store: Store) -> dict[str, set[str]]:
    """For each suite with a locked test, the runs that scored it. A run remembers those before it, deleted or not."""
    looks: dict[str, set[str]] = {}
    for run, each in _stored(store):
        looks.setdefault(each.suite, set()).update(each.earlier, [run] if _is_look(store, run, each) else [])
    return looks


def latest_on_tests(store: Store) -> dict[str, str]:
    """For each suite with a locked test, the latest run on it, which remembers all the looks."""
    return {each.suite: run for run, each in _stored(store)}


def with_looks(plan: Plan, store: Store) -> Plan:
    """Adds the store's runs to those that the workspace's campaigns have on record."""
    if not (locked := _test_runs(plan)):
        return plan
    stored, seen, counted = looks_in(store), defaultdict[str, set[object]](set), {}
    for _, each in _stored(store):
        seen[each.suite] |= each.cells
    for each in locked:
        looks = tuple(sorted({*each.earlier, *stored.get(each.suite, ())}))
        seen_before = bool(looks) and each.cells <= seen[each.suite]
        counted[each.suite] = plan.suites[each.suite].model_copy(update={"looks": looks, "seen_before": seen_before})
    return plan.model_copy(update={"suites": plan.suites | counted})


def _stored(store: Store) -> Iterator[tuple[str, _TestRun]]:
    for run in store.runs():
        with suppress(PactError):
            yield from ((run, each) for each in _logged(store.log(run)))


def _is_look(store: Store, run: str, planned: _TestRun) -> bool:
    """Only its report tells whether a run asked anew, as it does when a server has changed. In doubt it counts."""
    if planned.seen_before:
        with suppress(PactError):
            cells = (cell for cell in store.report(run).cells if cell.suite == planned.suite)
            return any(cell.test_looks > len(planned.earlier) for cell in cells)
    return True


@cache
def _logged(log: Path) -> list[_TestRun]:
    """A plan never changes, and a search asks about every run before each of its own."""
    return _test_runs(History(log).plan)


def _test_runs(plan: Plan) -> list[_TestRun]:
    found = []
    for name, suite in plan.suites.items():
        if suite.looks is not None:
            graded = suite.cases_digest, suite.checks_key, suite.repeats
            cells = frozenset((cell.key, *graded) for cell in plan.cells if cell.suite == name and not cell.unsupported)
            found.append(_TestRun(name, suite.looks, suite.seen_before, cells))
    return found
