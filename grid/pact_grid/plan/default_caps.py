"""Tells a plan which of its caps on tokens are a tier's, and not the user's."""

from collections.abc import Iterable

from pact.digests import digest
from pact_grid.plan.matrix import Candidate
from pact_grid.protocol.plan import Plan


def with_default_caps(plan: Plan, candidates: Iterable[Candidate]) -> Plan:
    """There is a candidate for each cell. A cell's key tells a limit of ours from the same one by the user."""
    bindings, cells = dict(plan.bindings), []
    for cell, candidate in zip(plan.cells, candidates, strict=True):
        paths = [path for path, kit in candidate.kits.items() if kit.default_cap]
        for strategy in (each for path, each in candidate.strategy.cast() if path in paths):
            name = cell.others.get(strategy.model or "", cell.binding)
            bindings[name] = bindings[name].model_copy(update={"default_cap": strategy.settings.max_tokens})
        is_uncapped = any("max_tokens" not in settings for _, settings in candidate.strategy.decodings())
        contexts = [is_uncapped and bindings[name].default_context for name in cell.bindings]
        key = digest([cell.key, paths, contexts]) if paths or any(contexts) else cell.key
        cells.append(cell.model_copy(update={"key": key}))
    return plan.model_copy(update={"bindings": bindings, "cells": tuple(cells)})
