"""Writes what a run measured back into the workspace's catalogue, with the run as its source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from pact import __version__
from pact.edits import editing
from pact.errors import refusal
from pact.ir.model import Benchmark, Figures, Model, Speed
from pact.ir.precision import BITS
from pact.loader import LoadedWorkspace
from pact.loader.yaml_text import as_yaml
from pact_grid.protocol.plan import Binding, Cell, CellKind, cell_kind
from pact_grid.protocol.text import counted
from pact_grid.results.history import History
from pact_grid.results.report import CellReport
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace, require_folder

_CONTAMINATION = "The workspace's own cases. Whether the model was trained on them is not known."


@dataclass(frozen=True)
class RecordedFigures:
    """The figures that were taken from a run, and the file that holds them."""

    run: str
    file: str
    figures: Mapping[str, Figures]


def record_figures(loaded: LoadedWorkspace, store: Store, run: str | None = None) -> RecordedFigures:
    """Saves for each model its best score on each suite, named for the suite, and how fast its calls were."""
    require_folder(loaded)
    report = store.report(run := store.find(run))
    history = History(store.log(run))
    calls: defaultdict[str, list[ModelCall]] = defaultdict(list)
    plan = history.plan
    # The figures are those of the model's id, so of several precisions the widest counts.
    widest = {cell.model: cell.precision for cell in sorted(plan.cells, key=_bits)}
    whole = ((number, cell) for number, cell in enumerate(plan.cells) if not plan.suites[cell.suite].part_of)
    counting = {number: cell for number, cell in whole if cell.precision == widest[cell.model]}
    for record in (each for each in history.attempts() if each.cell in counting):
        calls[plan.cells[record.cell].model] += filter(_is_timed, record.calls_by(Role.AGENT))
    origin = {"source": f"run {run}", "date": report.started.date().isoformat()}
    figures = {}
    for name, binding in {cell.model: plan.bindings[cell.binding] for cell in counting.values()}.items():
        if (model := loaded.catalog.get(name)) and _is_bound_to(name, model, binding):
            scores = _scores([report.cells[n] for n, cell in counting.items() if cell.model == name], origin)
            if (speed := _speed(calls[name], binding, origin)) or scores:
                figures[name] = Figures(of=model.digest(), benchmarks=scores, slo=speed)
    if not figures:
        cause = "it has no finished cell of a whole suite, on a model that the catalogue still has"
        raise refusal(f"run {run}", cause, "no-figures", "name another run, or finish it with `pact grid resume`")
    path = Path("models", "figures", f"{run}.yaml")
    text = as_yaml({name: each.data() for name, each in figures.items()})
    if loaded.workspace.models.figures.get(run) != figures:
        with editing() as edit:
            (edit.replace if (loaded.root / path).exists() else edit.create)(loaded.root / path, text)
            open_workspace(loaded.source, store=store.path, host=loaded.host)
    return RecordedFigures(run, path.as_posix(), figures)


def _is_timed(call: ModelCall) -> bool:
    clean = call.tries == 1 and not call.shared and call.error is None
    return bool(clean and call.seconds and call.output_tokens)


def _bits(cell: Cell) -> float:
    return 0 if cell.unsupported else BITS.get(cell.precision or "", 1)


def _is_bound_to(name: str, model: Model, binding: Binding) -> bool:
    if model.weights:
        return binding.weights in (model.weights, Path(model.weights).name) and bool(model.lora) == bool(binding.lora)
    own = model.endpoint, model.provider, model.name or (name if model.endpoint else None), model.revision
    return own == (binding.endpoint, binding.provider, binding.name, binding.revision)


def _scores(cells: Sequence[CellReport], origin: Mapping[str, str]) -> dict[str, Benchmark]:
    """The best score on each suite. An early stop came on a streak, so gives no figure; nor do a model's labels."""
    whole = [c for c in cells if c.cases and not (c.errors or c.pending or c.stopped_early)]
    whole = [cell for cell in whole if not cell.model_labelled and cell_kind(adapter=cell.adapter) != CellKind.GIVEN]
    scores = {}
    for suite in dict.fromkeys(cell.suite for cell in whole):
        rivals = [cell for cell in whole if cell.suite == suite]
        best = max(rivals, key=lambda cell: cell.score or 0)
        tried = f"{best.agent}/{best.variant} through {best.adapter}, {counted(best.cases, 'case')}"
        tried += f" at {best.precision}" if best.precision else ""
        harness = f"PACT {__version__}: {tried}" + (f", the best of {len(rivals)} cells" if len(rivals) > 1 else "")
        score = round((best.score or 0) * 100, 2)
        scores[suite] = Benchmark(score=score, harness=harness, contamination=_CONTAMINATION, **origin)
    return scores


def _speed(calls: Sequence[ModelCall], binding: Binding, origin: Mapping[str, Any]) -> Speed:
    if not calls:
        return Speed()
    seconds = sum(call.seconds for call in calls)
    # A second that eight requests share is an eighth of a second of the hardware for each.
    busy = sum(call.seconds / call.load for call in calls)
    firsts = [call.first_token for call in calls if call.first_token]
    engine = f" on {binding.launch.engine} {binding.launch.version}" if binding.launch else ""
    return Speed(
        ttft=round(median(firsts), 6) if firsts else None,
        throughput=float(f"{sum(call.output_tokens or 0 for call in calls) / seconds:.4g}"),
        concurrency=round(seconds / busy, 2),
        harness=f"PACT {__version__}: {counted(len(calls), 'call')}{engine}",
        **origin,
    )
