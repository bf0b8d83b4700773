"""Counts the looks at a locked test: the more there are, the more a choice among them has been fitted to it."""

from contextlib import suppress

from pact.errors import PactError
from pact_grid.protocol.plan import Plan
from pact_grid.results.history import History
from pact_grid.store.store import Store


def with_looks(plan: Plan, store: Store) -> Plan:
    """Adds the store's runs to those that the workspace's campaigns have on record."""
    looks = {name: set(suite.looks) for name, suite in plan.suites.items() if suite.looks is not None}
    for run in store.runs() if looks else ():
        with suppress(PactError):
            for name, suite in History(store.log(run)).plan.suites.items():
                if name in looks and suite.looks is not None:
                    looks[name].add(run)
    counted = {
        name: plan.suites[name].model_copy(update={"looks": tuple(sorted(runs))}) for name, runs in looks.items()
    }
    return plan.model_copy(update={"suites": plan.suites | counted})
