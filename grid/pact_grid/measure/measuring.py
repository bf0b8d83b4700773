"""`pact measure`: each cell as a run of its own, in fresh processes, one after another."""

from collections.abc import Callable, Iterator

from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact_grid.coordinator.progress import Progress
from pact_grid.engines.preparation import ProgressLines, prepare_ahead
from pact_grid.engines.weights import WeightsError
from pact_grid.measure.claims import RunMetrics, build_measurement
from pact_grid.measure.monitor import watch
from pact_grid.measure.planning import NO_RAY, MeasureConditions, MeasuredCell, cells_to_measure
from pact_grid.measure.records import Measurement, keep
from pact_grid.plan.matrix import Selection
from pact_grid.protocol.axes import CandidateKey
from pact_grid.runlog.chain import LogWriter
from pact_grid.runlog.records import MeasuredRecord, encode
from pact_grid.runner.runs import open_run
from pact_grid.store.store import Store, new_run_id
from pact_hardware.ceiling import NoCeiling, prove_ceilings_hold


def measure(
    loaded: LoadedWorkspace,
    store: Store,
    selection: Selection = Selection(),
    conditions: MeasureConditions | None = None,
    progress: Progress | None = None,
) -> Iterator[Measurement]:
    """Measures each cell, and gives it once it is stored. Raises `PactError` before anything is run or written."""
    say, conditions = (progress or Progress()).say, conditions or MeasureConditions()
    planned = cells_to_measure(loaded, selection, conditions, say)
    no_ceiling = None
    try:
        if conditions.ceiling:
            prove_ceilings_hold()
    except NoCeiling as error:
        say(f"no ceiling can be enforced: {(no_ceiling := str(error))}")
    for number, measured in enumerate(planned, 1):
        cell = measured.planned.plan.cells[0]
        say(f"measuring {number} of {len(planned)}: {cell.agent} {CandidateKey.of(cell).label}")
        _prepare(measured, say)
        yield _measure(measured, store, conditions.ceiling, no_ceiling, say)


def _prepare(measured: MeasuredCell, say: Callable[[str], None]) -> None:
    """Runs the engine's prepare step here, so that it counts neither in the peak nor against a ceiling."""
    plan = measured.planned.plan
    binding = plan.bindings[plan.cells[0].binding]
    assert binding.launch
    source = measured.planned.wanted[binding.model].weights or ""
    try:
        prepare_ahead(binding.launch, source, ProgressLines(binding.model, say))
    except WeightsError as error:
        fix = "measure again once `pact grid run` can serve it"
        raise refusal(f"the model `{binding.model}`", str(error), "model-unreachable", fix) from None


def _measure(
    measured: MeasuredCell, store: Store, ceiling: int | None, no_ceiling: str | None, say: Callable[[str], None]
) -> Measurement:
    plan, run, filling = measured.planned.plan, new_run_id("measure"), new_run_id("context")
    on_gpu = any(binding.launch and binding.launch.gpus for binding in plan.bindings.values())
    if ceiling and on_gpu:
        no_ceiling = "a cgroup does not limit a GPU's memory"
    open_run(measured.planned, store, NO_RAY, run)
    order = {
        "store": str(store.path.absolute()),
        "run": run,
        "filling": filling,
        "context": measured.context,
        "concurrency": measured.concurrency,
        "offline": not any(
            tool.live and not tool.is_method for tools in plan.toolsets.values() for tool in tools.values()
        ),
    }
    try:
        usage = watch(order, None if no_ceiling else ceiling, on_gpu, say)
    except NoCeiling as error:
        usage, no_ceiling = watch(order, None, on_gpu, say), str(error)
    runs = [RunMetrics.of(store.log(each)) for each in (run, filling) if store.log(each).exists()]
    found = build_measurement(measured, usage, runs, ceiling, no_ceiling)
    with store.writing(), LogWriter(store.log(run)) as log:
        log.continue_after(runs[0].history.last)
        log.append([encode(MeasuredRecord(0, found.data()))])
        keep(found, store)
    return found
