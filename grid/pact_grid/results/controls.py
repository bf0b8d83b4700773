"""Sets a cell beside the answers that need no language model."""

from typing import Any

from pact.verdicts.paired import compare
from pact.verdicts.tally import Outcome, Tally
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.results.report import ControlGain


def control_fields(plan: Plan, cell: Cell, tally: Tally) -> dict[str, Any]:
    """The fields of a cell's report that tell of its controls."""
    planned = plan.controls.get(cell.suite)
    written = {"nothing": cell.passed_by_nothing or ""} | (planned.passes if planned else {})
    passes = {name: bytes.fromhex(text) for name, text in written.items() if text}
    scores = {name: each.count(1) / len(each) for name, each in passes.items()}
    fields: dict[str, Any] = {"controls": scores, "controls_lacking": planned.lacking if planned else None}
    if planned and planned.passes and not cell.unsupported:
        best, suite = max(planned.passes, key=scores.__getitem__), plan.suites[cell.suite]
        if (pair := compare(tally, _tally_of(passes[best], tally))).cases:
            # A cell that may stop early, or chosen cases, make a sample that was not fixed beforehand.
            interval = None if suite.confidence or suite.part_of else pair.interval
            fields["over_control"] = ControlGain.of(best, pair).model_copy(update={"interval": interval})
    return fields


def _tally_of(passes: bytes, beside: Tally) -> Tally:
    """A control's outcomes on the cases that count for a cell."""
    tally = Tally(0, beside.repeats, 0)
    outcomes = (Outcome.PASSED if passed else Outcome.FAILED for passed in passes for _ in range(beside.repeats))
    tally.outcomes = bytearray(outcomes)[: len(beside.counted())]
    return tally
