"""Counts the looks at a locked test: the more there are, the more a choice among them has been fitted to it."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pact.errors import PactError
from pact_grid.protocol.plan import Plan
from pact_grid.results.history import History
from pact_grid.store.store import Store


def looks_in(store: Store) -> dict[str, set[str]]:
    """For each suite with a locked test, the runs that scored it. A run remembers those before it, deleted or not."""
    looks: dict[str, set[str]] = {}
    for run in store.runs():
        with suppress(PactError):
            for name, earlier in _looks_before(store.log(run)).items():
                looks.setdefault(name, set()).update(earlier, [run])
    return looks


@cache
def _looks_before(log: Path) -> dict[str, tuple[str, ...]]:
    """A plan never changes, and a search asks about every run before each of its own."""
    return {name: suite.looks for name, suite in History(log).plan.suites.items() if suite.looks is not None}


def with_looks(plan: Plan, store: Store) -> Plan:
    """Adds the store's runs to those that the workspace's campaigns have on record."""
    locked = {name: suite for name, suite in plan.suites.items() if suite.looks is not None}
    stored = looks_in(store) if locked else {}
    counted = {
        name: suite.model_copy(update={"looks": tuple(sorted({*(suite.looks or ()), *stored.get(name, ())}))})
        for name, suite in locked.items()
    }
    return plan.model_copy(update={"suites": plan.suites | counted})
