"""What must still be as it was planned, so that a run's later trials measure the same thing as its earlier ones."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from pact.errors import Place, refusal
from pact.harness.reducer import HARNESS_VERSION
from pact_grid.plan.bindings import reachable
from pact_grid.plan.needs import TrialNeed, bindings_needed
from pact_grid.plan.placement import may_stray, require_room
from pact_grid.plan.planner import installed_adapter
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import Cell, Plan


@contextmanager
def resumed_on(
    plan: Plan,
    needs: Sequence[bytearray],
    survey: AbstractContextManager[Sequence[NodeSurvey]],
    max_gpus: float | None,
    run: str,
) -> Iterator[Sequence[NodeSurvey]]:
    """The nodes of `survey`. Raises `PactError` unless the rest of the run can go on there as it was planned."""
    unanswered = [cell for cell, row in zip(plan.cells, needs, strict=True) if TrialNeed.ANSWER in row]
    _require_same_software(plan, unanswered, place := Place(f"run {run}"))
    with survey as nodes:
        _require_reachable(plan, bindings_needed(plan, needs), nodes, max_gpus, place)
        _require_same_platform(plan, unanswered, nodes, place)
        yield nodes


def _require_same_software(plan: Plan, unanswered: Iterable[Cell], place: Place) -> None:
    if plan.harness_version != HARNESS_VERSION:
        cause = f"it began under version {plan.harness_version} of the harness, and this is {HARNESS_VERSION}"
        raise refusal(place, cause, "other-harness", "start anew with `pact grid run`; its report still opens")
    for cell in unanswered:
        if cell.adapter_version and (version := installed_adapter(cell.adapter)[1]) != cell.adapter_version:
            cause = f"it began with the adapter `{cell.adapter}` at {cell.adapter_version}, and this is {version}"
            raise refusal(place, cause, "other-adapter", "install that again, or start anew with `pact grid run`")


def _require_same_platform(plan: Plan, unanswered: Iterable[Cell], nodes: Sequence[NodeSurvey], place: Place) -> None:
    """Refuses another platform where memory or time decides a verdict, and was to be measured on the contract's."""
    for cell in unanswered:
        is_measured = cell.platform and not cell.elsewhere and (cell.hardware_limit or cell.slo.is_timed)
        if is_measured and may_stray(cell.model, plan.bindings[cell.binding].launch, nodes, cell.platform):
            cause = f"`{cell.agent}` is measured on {cell.platform}, and here `{cell.model}` may be served on another"
            raise refusal(place, cause, "other-platform", "resume it there, or start anew with `pact grid run`")


def _require_reachable(
    plan: Plan, names: set[str], nodes: Sequence[NodeSurvey], max_gpus: float | None, place: Place
) -> None:
    for binding in (plan.bindings[name] for name in sorted(names)):
        found = reachable(binding.model, nodes, lambda _: place)
        if binding.route and binding.route != found.route:
            cause = f"the variables that say where the requests of `{binding.model}` go have changed since it began"
            raise refusal(place, cause, "other-server", "set them as they were, or start anew with `pact grid run`")
        if binding.launch:
            require_room(binding.model, binding.launch, nodes, max_gpus, place)
