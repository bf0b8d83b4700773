"""Whether a winner's test shows a gain."""

import math

from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import PairedComparison
from pact_grid.results.report import CellReport


def alpha_for(winners: int) -> float:
    """The significance level, shared among all winners tested on this test, so that trying again does not buy luck."""
    return ALPHA / winners


def fewest_gains(alpha: float) -> int:
    """How many cases must be won, with none lost, for the two-sided sign test to show a gain."""
    return math.floor(math.log2(2 / alpha)) + 1


def bar_met(cell: CellReport) -> str:
    """Why a fitted cascade is accepted."""
    proof = "proven" if cell.proven else "not proven"
    return f"it passes the test with {cell.score:.1%}, {proof}, and hands {cell.escalated:.1%} on"


def rejection_reason(
    pair: PairedComparison,
    baseline: CellReport,
    cell: CellReport,
    margin: float,
    alpha: float,
    hardware: int | None,
    is_fitted: bool = False,
) -> str | None:
    """Why the winner, whose results are `cell`, is not accepted. None if it is.

    A cascade that `is_fitted` to the bar must pass the test, and need gain nothing.
    """
    kept = {check.id for check in baseline.checks if check.verdict == "PASS"}
    if cell.violations:
        return f"it breaks the policy in {cell.violations:,} of the test's trials"
    if broken := next((result for result in cell.slo if not result.met), None):
        return f"it does not keep the SLO: {broken}"
    if missed := next((check for check in cell.checks if check.verdict == "FAIL" and check.id in kept), None):
        return f"it misses the bar of `{missed.id}`, which the baseline reaches"
    if hardware and cell.peak_bytes > hardware:
        return "it needs more memory than the contract allows"
    if is_fitted:
        why = "; ".join(cell.reasons) or f"it scores {cell.score or 0:.1%}, and {cell.min_score * 100:g}% is needed"
        return None if cell.verdict == "PASS" else f"it does not pass the test: {why}"
    if pair.difference < margin - 1e-9 or pair.better <= pair.worse:
        return f"it gains {pair.difference * 100:.1f} points on the test, and the margin is {margin * 100:g}"
    if pair.p_value >= alpha:
        chance = f"p = {pair.p_value:.3f}, not under {alpha:.3g}"
        return f"{pair.better} cases won and {pair.worse} lost could be noise ({chance})"
    return None
