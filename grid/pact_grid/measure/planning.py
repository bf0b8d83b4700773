"""Which cells are measured, and each one's plan."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, field_validator

from pact.errors import PactError, refusal
from pact.evals.cases import CaseSet, CaseSetBuilder, case_from
from pact.evals.check import JudgedCheck
from pact.ir.contract import HardwareLimit
from pact.ir.document import Document, invalid
from pact.ir.model import Limits, Serving
from pact.ir.profile import overlay
from pact.ir.quantities import Count
from pact.ir.settings import Settings
from pact.loader import LoadedWorkspace
from pact_grid.coordinator.execution import Options
from pact_grid.engines.weights import WeightsError, download_command, is_folder, size_on_disk
from pact_grid.measure.records import subject_of
from pact_grid.plan.matrix import Candidate, Selection, crossings
from pact_grid.plan.planner import Suites
from pact_grid.protocol.axes import CandidateKey
from pact_grid.runner.runs import PlannedRun, planned_cells
from pact_grid.workspaces import with_agent
from pact_hardware.host import probe_host

NO_RAY = Options(ray="off")
_LOWEST_CEILING = 16 * 2**20


class MeasureConditions(Document):
    """The ceiling and the load to measure under. What is left out comes from the contract."""

    ceiling: HardwareLimit | None = None
    context: Count | None = None
    concurrency: Annotated[int, Field(gt=0, le=1024)] | None = None
    cases: Count | None = None
    """Only the first so many, in the seeded order that every run shares."""

    @field_validator("ceiling")
    @classmethod
    def _holds_a_process(cls, ceiling: int | None) -> int | None:
        if ceiling and not _LOWEST_CEILING <= ceiling < 2**53:
            raise invalid(f"{ceiling:,} bytes is no ceiling that a process can run under", "write it like `4GiB`")
        return ceiling


@dataclass(frozen=True)
class MeasuredCell:
    """One cell, planned for a measurement."""

    planned: PlannedRun
    """Of one cell, at the stated load."""
    key: str
    portable_key: str
    """Both of the cell as `pact grid run` would plan it."""
    concurrency: int
    context: int | None
    """The length to fill its requests to, if one was stated."""
    judged: bool


def cells_to_measure(
    loaded: LoadedWorkspace, selection: Selection, asked: MeasureConditions, say: Callable[[str], None]
) -> list[MeasuredCell]:
    """Plans each cell that this machine serves, offline. Raises `PactError` if there is none, or one has a fault."""
    found, selection = [], replace(selection, fresh=True)
    for candidate, suite in measurable(loaded, selection, say):
        _require_on_disk(loaded, candidate.model)
        contract = loaded.workspace.agents[candidate.agent].contract
        usual = _plan(loaded, candidate, suite, selection, asked).plan
        if unsupported := usual.cells[0].unsupported:
            say(left_out(candidate, "; ".join(unsupported)))
            continue
        at_once = asked.concurrency or contract.slo.concurrency or loaded.profile.slo_concurrency or 1
        context = asked.context or contract.context
        loading = _under_load(loaded, candidate, at_once, context)
        planned = _plan(loading, _streaming(candidate), suite, selection, asked)
        if planned.plan.cells[0].unsupported or candidate.strategy.app:
            planned = _plan(loading, candidate, suite, selection, asked)
        _require_context(planned, context)
        keys = usual.cells[0].key, subject_of(usual, usual.cells[0])
        found.append(MeasuredCell(planned, *keys, at_once, context, _is_judged(loaded, suite)))
    if not found:
        raise nothing_to_measure()
    return found


def measurable(
    loaded: LoadedWorkspace, selection: Selection, say: Callable[[str], None]
) -> Iterator[tuple[Candidate, str]]:
    """The cells that run on one model which we serve. It tells of the others."""
    for candidate, suite in crossings(loaded, selection):
        if candidate.remote or not loaded.catalog[candidate.model].weights:
            say(left_out(candidate, "it does not run on this machine"))
        elif not candidate.strategy.needs_model:
            say(left_out(candidate, "its examples answer with no engine; `pact grid run` reports its memory"))
        elif loaded.cases[suite].scripted:
            say(left_out(candidate, "its simulated user would be measured too; `pact grid run` keeps the two apart"))
        elif candidate.other_models:
            say(left_out(candidate, "it runs on several models; `pact grid run` reports their memory together"))
        else:
            yield candidate, suite


def left_out(candidate: Candidate, why: str) -> str:
    return f"leaving out {candidate.agent} {CandidateKey.of(candidate).label}: {why}"


def nothing_to_measure() -> PactError:
    fix = "pass `--model` with a model that has `weights`, and that the agent's strategy can run on"
    return refusal("the matrix", "no cell runs on a model that we serve", "nothing-to-measure", fix)


def unjudged_suite(loaded: LoadedWorkspace, suite: str, asked: MeasureConditions) -> Suites:
    """The suite with no early stop and no judge, who would need the network or count against the memory."""
    settings = loaded.suite_settings(suite)
    checks = () if _is_judged(loaded, suite) else settings.checks
    settings = settings.model_copy(update={"confidence": None, "checks": checks})
    return {suite: (settings, _first(loaded.cases[suite], asked.cases))}


def _plan(
    loaded: LoadedWorkspace, candidate: Candidate, suite: str, selection: Selection, asked: MeasureConditions
) -> PlannedRun:
    suites = unjudged_suite(loaded, suite, asked)
    try:
        with planned_cells(loaded, [(candidate, suite)], suites, selection, NO_RAY) as planned:
            return planned
    except PactError as error:
        # Where there is room for the ceiling, the kernel says what is too large, and not our estimate.
        too_large = all(each.rule == "no-room" for each in error.diagnostics)
        if not (too_large and asked.ceiling and asked.ceiling <= probe_host().available_memory):
            raise
    capped = _with_model(loaded, candidate.model, Serving(memory=asked.ceiling), Limits())
    return _plan(capped, candidate, suite, selection, asked.model_copy(update={"ceiling": None}))


def _is_judged(loaded: LoadedWorkspace, suite: str) -> bool:
    return any(isinstance(check, JudgedCheck) for check in loaded.checks(suite))


def _streaming(candidate: Candidate) -> Candidate:
    """The candidate with streaming on, since only a stream shows when the first token came."""
    settings = overlay(candidate.strategy.settings, Settings(stream=True))
    return replace(candidate, strategy=candidate.strategy.model_copy(update={"settings": settings}))


def _under_load(loaded: LoadedWorkspace, candidate: Candidate, at_once: int, context: int | None) -> LoadedWorkspace:
    """The workspace with one engine that has room for that many requests of that length, and is sent as many."""
    contract = loaded.workspace.agents[candidate.agent].contract
    slo = contract.slo.model_copy(update={"concurrency": at_once})
    loaded = with_agent(loaded, candidate.agent, contract=contract.model_copy(update={"slo": slo}))
    load = {"concurrency": at_once} | ({"context": context} if context else {})
    serving = Serving(replicas=1).model_copy(update=load)
    return _with_model(loaded, candidate.model, serving, Limits(concurrency=at_once))


def _with_model(loaded: LoadedWorkspace, name: str, serving: Serving, limits: Limits) -> LoadedWorkspace:
    model = loaded.catalog[name]
    changed = {"serving": overlay(model.serving, serving), "limits": overlay(model.limits, limits)}
    return loaded.with_model(name, model.model_copy(update=changed))


def _first(cases: CaseSet, count: int | None) -> CaseSet:
    if count is None or count >= len(cases):
        return cases
    builder = CaseSetBuilder()
    for position in range(count):
        builder.restore(case_from(cases[position]))
    first = builder.finish()
    first.lock = cases.lock
    return first


def _require_on_disk(loaded: LoadedWorkspace, name: str) -> None:
    """Refuses weights that planning would ask the hub for. It is left to planning to say what is wrong with a path."""
    model = loaded.catalog[name]
    if not model.weights or is_folder(model.weights):
        return
    with suppress(WeightsError):
        if size_on_disk(model.weights, model.revision) is None:
            cause = f"`{name}` is not on disk, and a measurement runs offline"
            fix = f"run `{download_command(model.weights, model.revision)}` first"
            raise refusal("--model", cause, "model-unreachable", fix)


def _require_context(planned: PlannedRun, context: int | None) -> None:
    (binding,) = planned.plan.bindings.values()
    held = binding.launch and binding.launch.settings.get("context")
    if context and held and held < context:
        cause = f"`{binding.model}` holds {held:,} tokens, and {context:,} are asked for"
        raise refusal("--context", cause, "context-too-long", "ask for fewer, or leave this model out")
