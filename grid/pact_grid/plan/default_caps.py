"""Tells a plan which of its caps on tokens are a tier's, and not the user's."""

from collections.abc import Iterable

from pact.digests import digest
from pact_grid.plan.cells import Plan
from pact_grid.plan.matrix import Candidate


def with_default_caps(plan: Plan, candidates: Iterable[Candidate]) -> Plan:
    """There is a candidate for each cell. A cell with such a cap reuses no answer that was cut off by the user's."""
    bindings, cells = dict(plan.bindings), []
    for cell, candidate in zip(plan.cells, candidates, strict=True):
        paths = [path for path, kit in candidate.kits.items() if kit.default_cap]
        for strategy in (each for path, each in candidate.strategy.cast() if path in paths):
            name = cell.others.get(strategy.model or "", cell.binding)
            bindings[name] = bindings[name].model_copy(update={"default_cap": strategy.settings.max_tokens})
        cells.append(cell.model_copy(update={"key": digest([cell.key, paths])}) if paths else cell)
    return plan.model_copy(update={"bindings": bindings, "cells": tuple(cells)})
