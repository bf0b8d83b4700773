"""The tool calls of a trial, and what answered them."""

from collections.abc import Iterator
from typing import Any

from pact.evals.cases import TOOL_RESULTS
from pact.evals.matching import includes
from pact.harness.events import CallTool, Replied, ToolReturned, ToolUse
from pact.ir.strategy import below
from pact_grid.protocol.plan import BoundTool
from pact_grid.report.trials import PastTrial


def outside_uses(trial: PastTrial) -> Iterator[tuple[ToolUse, BoundTool | None]]:
    """The calls that were answered from outside the case, each with its tool if a live system did."""
    if not trial.cell.toolset:
        return
    own = trial.case.fields.get(TOOL_RESULTS, {})
    for by, use, source in _sourced(trial):
        in_case = any(includes(entry.get("arguments", {}), use.arguments or {}) for entry in own.get(use.name, ()))
        if source not in ("missing", "environment") and not in_case:
            yield use, trial.plan.toolsets[trial.cell.toolset][below(by, use.name)] if source == "live" else None


def as_canned(use: ToolUse) -> dict[str, Any]:
    return {"arguments": use.arguments, "result": use.result} | ({"error": True} if use.failed else {})


def _sourced(trial: PastTrial) -> Iterator[tuple[str, ToolUse, str]]:
    past = trial.replayed()
    for effect in past.steps:
        event = past.events.get(effect.id)
        if isinstance(effect, CallTool) and isinstance(event, ToolReturned):
            yield effect.by, ToolUse(effect.name, effect.arguments, event.text, event.failed), event.source
        elif isinstance(event, Replied) and event.reply.delegated:
            yield from (("", use, _source(trial, use)) for use in event.reply.delegated.uses)


def _source(trial: PastTrial, use: ToolUse) -> str:
    """Where a result came from. A framework's own loop does not record that, so this follows the toolbox's order."""
    bound, arguments = trial.plan.toolsets.get(trial.cell.toolset or "", {}).get(use.name), use.arguments or {}
    if bound is None or use.result is None or trial.reducer().compiled.own_result(use.name, use.arguments):
        return "missing"
    canned = any(includes(each.arguments, arguments) for each in bound.tool.canned or ())
    if canned or bound.recorded_for(arguments):
        return "canned"
    return bound.source if bound.live else "missing"
