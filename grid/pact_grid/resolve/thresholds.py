"""The score that a candidate must reach on each suite, which a baseline changes."""

import math
from collections.abc import Mapping

from pact.ir.profile import overlay
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.verdicts.intervals import LEVEL
from pact_grid.protocol.plan import Plan
from pact_grid.resolve.result import Baseline


def suite_settings_for(
    loaded: LoadedWorkspace, agent: str, profile: str | None, against_baseline: bool
) -> dict[str, SuiteSettings]:
    """Against a baseline, a suite that sets no `min_score` has none, in place of the built-in 100%."""
    profiles = (loaded.workspace.profiles.get(name or "") for name in ("default", profile))
    defaults, bars = [each.suite for each in profiles if each], {}
    for name in loaded.workspace.agents[agent].contract.evals:
        bar = overlay(loaded.profile.suite, suite := loaded.workspace.evals[name])
        if against_baseline and all(each.min_score is None for each in (suite, *defaults)):
            bar = bar.model_copy(update={"min_score": 0.0, "confidence": None})
        bars[name] = bar
    return bars


def at_levels(plan: Plan, levels: Mapping[tuple[str, str, str, str], float]) -> Plan:
    """With each option's part of the 5%, by its agent, variant, model and adapter. No suite stops short of a proof."""
    cells = (c.model_copy(update={"level": levels[c.agent, c.variant, c.model, c.adapter]}) for c in plan.cells)
    sure = {
        name: suite.model_copy(update={"confidence": max(suite.confidence, LEVEL)})
        for name, suite in plan.suites.items()
        if suite.confidence
    }
    return plan.model_copy(update={"cells": tuple(cells), "suites": plan.suites | sure})


def with_baseline(plan: Plan, agent: str, baseline: Baseline) -> Plan:
    """So that the run's report names the baseline, and passes nothing that fell short of it."""
    # Cut at 12 digits, so that a score of exactly that share passes. The 0.01 takes up the product's own error.
    bars = {name: math.floor(baseline.retain * score * 1e12 + 0.01) / 1e12 for name, score in baseline.scores.items()}
    cells = tuple(
        cell.model_copy(update={"baseline_bar": min(bars[cell.suite], 1)}) if cell.agent == agent else cell
        for cell in plan.cells
    )
    return plan.model_copy(update={"cells": cells, "warnings": (*plan.warnings, f"for `{agent}`, {baseline}")})
