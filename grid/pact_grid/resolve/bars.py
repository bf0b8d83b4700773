"""The score that a candidate must reach on each suite, which a baseline changes."""

import math

from pact.ir.profile import overlay
from pact.ir.suite import Bar
from pact.loader import Loaded
from pact_grid.plan.cells import Plan
from pact_grid.resolve.result import Baseline


def bars_of(loaded: Loaded, agent: str, profile: str | None, against_baseline: bool) -> dict[str, Bar]:
    """Against a baseline, a suite that sets no `min_score` has none, in place of the built-in 100%."""
    profiles = (loaded.workspace.profiles.get(name or "") for name in ("default", profile))
    defaults, bars = [each.suite for each in profiles if each], {}
    for name in loaded.workspace.agents[agent].contract.evals:
        bar = overlay(loaded.profile.suite, suite := loaded.workspace.evals[name])
        if against_baseline and all(each.min_score is None for each in (suite, *defaults)):
            bar = bar.model_copy(update={"min_score": 0.0, "confidence": None})
        bars[name] = bar
    return bars


def held_to(plan: Plan, agent: str, baseline: Baseline) -> Plan:
    """So that the run's report names the baseline, and passes nothing that fell short of it."""
    suites = dict(plan.suites)
    for name in suites.keys() & baseline.scores.keys():
        # Cut at 12 digits, so that a score of exactly that share passes. The 0.01 takes up the product's own error.
        share = min(math.floor(baseline.retain * baseline.scores[name] * 1e12 + 0.01) / 1e12, 1)
        suites[name] = suites[name].model_copy(update={"baseline_bar": max(suites[name].baseline_bar or 0, share)})
    return plan.model_copy(update={"suites": suites, "warnings": (*plan.warnings, f"for `{agent}`, {baseline}")})
