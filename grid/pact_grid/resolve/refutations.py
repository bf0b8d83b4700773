"""What the runs in a store say against a lock's entry."""

from collections.abc import Iterator
from contextlib import suppress

from pact.errors import PactError
from pact.rules import RULES
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.resolve.lock import LockEntry
from pact_grid.results.history import History
from pact_grid.results.report_builder import cells_as_written
from pact_grid.store.store import Store


def refutations(entry: LockEntry, store: Store) -> Iterator[str]:
    """Why its verdict or its proof no longer stands. Nothing where the store lacks its run, or cannot be read."""
    if entry.run not in (runs := store.runs()):
        return
    with suppress(PactError):
        history = History(store.log(entry.run))
        if entry.rules < RULES:
            for judged in cells_as_written(history.fold()):
                if judged.verdict != "PASS" or (entry.proven and not judged.proven):
                    why = "; ".join((*judged.doubts.values(), *judged.reasons)) or "it is not proven"
                    yield f"its PASS on `{judged.suite}` does not hold by today's rules: {why}"
        untested = {_task(history.plan, cell) for cell in history.plan.cells}
        for run in reversed(runs[runs.index(entry.run) + 1 :]):
            plan = History(store.log(run)).plan
            for number, cell in enumerate(plan.cells):
                if _task(plan, cell) in untested and (found := store.report(run).cells[number]).verdict != "UNDECIDED":
                    untested.remove(_task(plan, cell))
                    if found.verdict == "FAIL":
                        yield f"it has since failed `{cell.suite}`, in the run {run}"


def _task(plan: Plan, cell: Cell) -> tuple[object, ...]:
    """Equal for cells that run the same binding on the same cases, against the same bar."""
    suite = plan.suites[cell.suite]
    return cell.agent, cell.key, cell.baseline_bar, suite.cases_digest, suite.checks_key, suite.min_score
