"""Counts the looks at a locked test: the more there are, the more a choice among them has been fitted to it."""

from contextlib import suppress

from pact.errors import PactError
from pact_grid.protocol.plan import Plan
from pact_grid.results.history import History
from pact_grid.store.store import Store


def looks_in(store: Store) -> dict[str, set[str]]:
    """For each suite with a locked test, the runs that scored it. A run remembers those before it, deleted or not."""
    looks: dict[str, set[str]] = {}
    for run in store.runs():
        with suppress(PactError):
            for name, suite in History(store.log(run)).plan.suites.items():
                if suite.looks is not None:
                    looks.setdefault(name, set()).update(suite.looks, [run])
    return looks


def with_looks(plan: Plan, store: Store) -> Plan:
    """Adds the store's runs to those that the workspace's campaigns have on record."""
    locked = {name: suite for name, suite in plan.suites.items() if suite.looks is not None}
    stored = looks_in(store) if locked else {}
    counted = {
        name: suite.model_copy(update={"looks": tuple(sorted({*(suite.looks or ()), *stored.get(name, ())}))})
        for name, suite in locked.items()
    }
    return plan.model_copy(update={"suites": plan.suites | counted})
