"""Keeps another platform's peak memory from being reused: a cell's key leaves the platform out."""

from collections.abc import Sequence

from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.store.store import Store


def without_foreign_peaks(plan: Plan, nodes: Sequence[NodeSurvey], store: Store) -> Plan:
    """A cell whose memory decides its verdict reuses nothing, if it was last served on another platform."""
    if plan.fresh or not any(_is_judged_by_memory(plan, cell) for cell in plan.cells):
        return plan
    # As a run record's `platformId` spells them.
    here = {node.platform.replace("aarch64", "arm64").replace("_", "-") for node in nodes if node.platform}
    cells = []
    with store.reuse_index() as index:
        for cell in plan.cells:
            facts = index.engine(cell.key) if index and _is_judged_by_memory(plan, cell) else None
            foreign = facts and facts["host"]["platformId"] not in here
            cells.append(cell.model_copy(update={"reusable": False}) if foreign else cell)
    return plan.model_copy(update={"cells": tuple(cells)})


def _is_judged_by_memory(plan: Plan, cell: Cell) -> bool:
    return bool(cell.hardware_limit and not cell.elsewhere and plan.bindings[cell.binding].launch)
