"""What must still be as it was planned, so that a run's later trials measure the same thing as its earlier ones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pact.errors import Place, refusal
from pact.evals.check import build_check
from pact.harness.reducer import HARNESS_VERSION
from pact.references import BadReference, load_reference, source_digest
from pact_grid.plan.bindings import reachable
from pact_grid.plan.keys import KeyCheck
from pact_grid.plan.needs import TrialNeed, bindings_needed
from pact_grid.plan.placement import may_stray, require_room
from pact_grid.plan.planner import installed_adapter
from pact_grid.plan.survey import NodeSurvey, missing_keys
from pact_grid.protocol.plan import Cell, Plan, are_planned_checks


def require_same_software(plan: Plan, needs: Sequence[bytearray], run: str) -> None:
    """Refuses to resume under another version of the harness, or of an adapter that has yet to answer."""
    place = Place(f"run {run}")
    if plan.harness_version != HARNESS_VERSION:
        cause = f"it began under version {plan.harness_version} of the harness, and this is {HARNESS_VERSION}"
        raise refusal(place, cause, "other-harness", "start anew with `pact grid run`; its report still opens")
    for cell in _unanswered(plan, needs):
        if cell.adapter_version and (version := installed_adapter(cell.adapter)[1]) != cell.adapter_version:
            cause = f"it began with the adapter `{cell.adapter}` at {cell.adapter_version}, and this is {version}"
            raise refusal(place, cause, "other-adapter", "install that again, or start anew with `pact grid run`")


def require_same_code(plan: Plan, needs: Sequence[bytearray], run: str) -> None:
    """Refuses to resume after an edit to a check or a live tool that the remaining trials need."""
    if edited := next(_edited_code(plan, needs), None):
        fix = "start anew with `pact grid run`, which reuses the answers that still hold; or undo the edit"
        raise refusal(Place(f"run {run}"), f"the code of {edited} has changed since it began", "other-code", fix)


def _edited_code(plan: Plan, needs: Sequence[bytearray]) -> Iterator[str]:
    """Code that does not load is left to the workers, which say why, and may have packages that are missing here."""
    if not plan.root:
        return
    ungraded = (cell for cell, row in zip(plan.cells, needs, strict=True) if max(row, default=0) >= TrialNeed.GRADE)
    for name in dict.fromkeys(cell.suite for cell in ungraded):
        with suppress(BadReference):
            if not are_planned_checks(plan, name, [build_check(use) for use in plan.suites[name].checks], plan.root):
                yield f"a check of the suite `{name}`"
    for toolset in dict.fromkeys(cell.toolset for cell in _unanswered(plan, needs) if cell.toolset):
        for bound in plan.toolsets[toolset].values():
            if bound.live and bound.code and bound.tool.ref and not bound.tool.host:
                with suppress(BadReference):
                    if bound.code != source_digest(load_reference(plan.root, bound.tool.ref), plan.root):
                        yield f"the tool `{bound.entry}`"


def require_same_serving(
    plan: Plan, needs: Sequence[bytearray], nodes: Sequence[NodeSurvey], max_gpus: float | None, run: str
) -> None:
    """Refuses to resume on other servers or engines, or on another platform where memory or time is measured."""
    place = Place(f"run {run}")
    for binding in (plan.bindings[name] for name in sorted(bindings_needed(plan, needs))):
        KeyCheck().require_on_nodes(binding.model, missing_keys(binding.model, nodes), place)
        found = reachable(binding.model, nodes, lambda _: place)
        if binding.route and binding.route != found.route:
            cause = f"the variables that say where the requests of `{binding.model}` go have changed since it began"
            raise refusal(place, cause, "other-server", "set them as they were, or start anew with `pact grid run`")
        if binding.onnx and binding.onnx != found.onnx:
            cause = f"the weights of `{binding.model}` have changed since it began"
            raise refusal(place, cause, "other-weights", "put them back, or start anew with `pact grid run`")
        if binding.launch:
            require_room(binding.model, binding.launch, nodes, max_gpus, place)
    for cell in _unanswered(plan, needs):
        is_measured = cell.platform and not cell.elsewhere and (cell.hardware_limit or cell.slo.is_timed)
        if is_measured and may_stray(cell.model, plan.bindings[cell.binding].launch, nodes, cell.platform):
            cause = f"`{cell.agent}` is measured on {cell.platform}, and here `{cell.model}` may be served on another"
            raise refusal(place, cause, "other-platform", "resume it there, or start anew with `pact grid run`")


def _unanswered(plan: Plan, needs: Sequence[bytearray]) -> list[Cell]:
    return [cell for cell, row in zip(plan.cells, needs, strict=True) if TrialNeed.ANSWER in row]
