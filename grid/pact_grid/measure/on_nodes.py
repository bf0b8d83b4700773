"""`pact measure` in a job on a cluster's head: each cell is measured on a node that a run would serve it on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pact.edits import atomic_file
from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact.loader.hosts import Host
from pact_grid.cluster.executor import NoRoom, ProcessLost
from pact_grid.cluster.ray_executor import RayExecutor, enter_job
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.engines.weights import WeightsError, fetch_weights
from pact_grid.measure.measuring import measure
from pact_grid.measure.planning import MeasureConditions, left_out, measurable, nothing_to_measure, unjudged_suite
from pact_grid.measure.records import Measurement, keep
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import Binding
from pact_grid.runner.series import open_series
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace


@dataclass(frozen=True)
class _Order:
    """One cell for a node to measure. Its paths start at the workspace, which each node unpacks for itself."""

    source: Path
    host: Path | None
    profile: str | None
    selection: Selection
    conditions: MeasureConditions
    weights: str
    revision: str


class _Lines(Progress):
    """Keeps what a node says, for the head to show."""

    def __init__(self) -> None:
        self.said: list[str] = []

    def say(self, text: str) -> None:
        self.said.append(text)


def measure_on_nodes(
    loaded: LoadedWorkspace,
    store: Store,
    selection: Selection,
    conditions: MeasureConditions,
    profile: str | None,
    progress: Progress,
) -> Iterator[Measurement]:
    """What `measure_on_cluster` runs on the head. It gives each measurement once `store` has it."""
    say, cells = progress.say, list(measurable(loaded, selection, progress.say))
    host = Path(os.path.relpath(loaded.host.source, loaded.root)) if loaded.host and loaded.host.source else None
    models = dict.fromkeys(candidate.model for candidate, _ in cells)
    with open_series(loaded, models, replace(selection, fresh=True), Options(ray="auto")) as series:
        orders = []
        for candidate, suite in cells:
            planned = series.plan(loaded, [(candidate, suite)], unjudged_suite(loaded, suite, conditions))
            cell, name = planned.plan.cells[0], f"{candidate.agent} {CandidateKey.of(candidate).label}"
            if cell.unsupported:
                say(left_out(candidate, "; ".join(cell.unsupported)))
                continue
            binding = planned.plan.bindings[cell.binding]
            assert binding.launch
            only = replace(_only(selection, candidate, suite), engine=binding.launch.engine)
            weights = planned.wanted[binding.model].weights or "", binding.launch.revision
            source = loaded.source.relative_to(loaded.root)
            orders.append((name, binding, _Order(source, host, profile, only, conditions, *weights)))
        if not orders:
            raise nothing_to_measure()
        executor = RayExecutor(series.environment.nodes, say)
        for number, (name, binding, order) in enumerate(orders, 1):
            doing = f"measuring {number} of {len(orders)}: {name}"
            found, log = series.environment.run(_send(executor, binding, order, doing, progress))
            with store.writing():
                store.log(found.run).parent.mkdir()
                with atomic_file(store.log(found.run)) as file:
                    file.write(log)
                keep(found, store)
            yield found


def _only(selection: Selection, candidate: Candidate, suite: str) -> Selection:
    return replace(
        selection,
        agents=[candidate.agent],
        variants=[candidate.variant],
        models=[candidate.model],
        precisions=[candidate.precision] if candidate.precision else [],
        adapters=[candidate.adapter],
        suites=[suite],
    )


async def _send(
    executor: RayExecutor, binding: Binding, order: _Order, doing: str, progress: Progress
) -> tuple[Measurement, bytes]:
    try:
        async with executor.reserve([binding], spare=False) as reservation:
            progress.say(f"{doing}{reservation.where}")
            found, log, said = await reservation.call(_measure_here, order)
    except (NoRoom, ProcessLost, WeightsError) as error:
        cause = f"`{binding.model}` could not be measured on its node: {error}"
        raise refusal("--address", cause, "cluster-error", "check the cluster's nodes, and measure it again") from None
    for line in said:
        progress.say(line)
    return found, log


def _measure_here(order: _Order) -> tuple[Measurement, bytes, list[str]]:
    """Runs on the node. Returns the measurement, its run's log, and what else there was to tell."""
    enter_job()
    fetch_weights(order.weights, order.revision)
    loaded = open_workspace(order.source, order.profile, host=Host.read(order.host) if order.host else None)
    with TemporaryDirectory() as folder:
        store, lines = Store(Path(folder)), _Lines()
        (found,) = measure(loaded, store, order.selection, order.conditions, lines)
        return found, store.log(found.run).read_bytes(), lines.said
