"""Finds the cells that do worse than less would: the raw model, or a framework left to itself."""

from collections.abc import Iterator, Sequence

from pact.harness.adapter import NATIVE
from pact.ir.agent import RAW
from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import compare
from pact.verdicts.tally import Tally
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.results.report import Comparison


def worse_than(plan: Plan, tallies: Sequence[Tally]) -> list[tuple[Comparison, ...]]:
    """For each cell, the baselines that beat it. Tests are corrected for their number, so that few do by chance."""
    tests = list(_tests(plan))
    found: list[tuple[Comparison, ...]] = [()] * len(plan.cells)
    for number, name, baseline in tests:
        if (pair := compare(tallies[number], tallies[baseline])).is_worse(ALPHA / len(tests)):
            found[number] += (Comparison.of(name, pair),)
    return found


def _task(cell: Cell) -> tuple[str | None, ...]:
    """What a cell shares with its baselines."""
    return cell.agent, cell.model, cell.precision, cell.suite


def _tests(plan: Plan) -> Iterator[tuple[int, str, int]]:
    # A suite with `confidence` stops where its answers say, so its sample was not fixed beforehand.
    # A part of one may have been chosen for its failures.
    fair = {name for name, suite in plan.suites.items() if not (suite.confidence or suite.part_of)}
    cells = [(number, cell) for number, cell in enumerate(plan.cells) if not cell.unsupported and cell.suite in fair]
    raw = {_task(cell): number for number, cell in cells if cell.raw}
    named = {(*_task(cell), cell.variant, cell.adapter): number for number, cell in cells}
    for number, cell in cells:
        task = _task(cell)
        if task in raw and not cell.raw:
            yield number, RAW, raw[task]
        if (native := named.get((*task, cell.variant, cell.adapter + NATIVE))) is not None:
            yield number, cell.adapter + NATIVE, native
