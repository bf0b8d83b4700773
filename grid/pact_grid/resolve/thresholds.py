"""The score that a candidate must reach on each suite, which a baseline changes."""

import math
from collections.abc import Callable

from pact.ir.profile import overlay
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.verdicts.intervals import LEVEL
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.resolve.result import Baseline


def suite_settings_for(
    loaded: LoadedWorkspace, agent: str, profile: str | None, against_baseline: bool
) -> dict[str, SuiteSettings]:
    """The settings of an agent's suites. Against a baseline, an unset `min_score` is 0, and not the built-in 100%."""
    profiles = (loaded.workspace.profiles.get(name or "") for name in ("default", profile))
    defaults, by_suite = [each.suite for each in profiles if each], {}
    for name in loaded.workspace.agents[agent].contract.evals:
        settings = overlay(loaded.profile.suite, suite := loaded.workspace.evals[name])
        if against_baseline and all(each.min_score is None for each in (suite, *defaults)):
            settings = settings.model_copy(update={"min_score": 0.0, "confidence": None})
        by_suite[name] = settings
    return by_suite


def at_levels(plan: Plan, level_of: Callable[[Cell], float]) -> Plan:
    """The plan with each candidate's part of the 5% on its cells, and no suite that stops short of a proof."""
    cells = (cell.model_copy(update={"level": level_of(cell)}) for cell in plan.cells)
    sure = {
        name: suite.model_copy(update={"confidence": max(suite.confidence, LEVEL)})
        for name, suite in plan.suites.items()
        if suite.confidence
    }
    return plan.model_copy(update={"cells": tuple(cells), "suites": plan.suites | sure})


def with_baseline(plan: Plan, agent: str, baseline: Baseline) -> Plan:
    """The plan with the baseline's scores as a threshold, so that its report passes nothing that fell short of them."""
    # Cut at 12 digits, so that a score of exactly that share passes. The 0.01 takes up the product's own error.
    least = {name: math.floor(baseline.retain * score * 1e12 + 0.01) / 1e12 for name, score in baseline.scores.items()}
    cells = tuple(
        cell.model_copy(update={"baseline_bar": min(least[cell.suite], 1)}) if cell.agent == agent else cell
        for cell in plan.cells
    )
    return plan.model_copy(update={"cells": cells, "warnings": (*plan.warnings, f"for `{agent}`, {baseline}")})
