"""Engines and workers as Ray actors. Ray's own retries are off: the coordinator alone reassigns work."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from pact_grid.cluster.executor import STOP_TIMEOUT, NoRoom, ProcessLost
from pact_grid.cluster.gpu_choice import LONGEST_CHOICE, GpuChoice, Gpus
from pact_grid.cluster.gpu_pool import GpuPool
from pact_grid.cluster.ray_nodes import (
    GPU_MEMORY_LABEL,
    given_gpus,
    living_nodes,
    on_node,
    restore_user_home,
    survey_newcomer,
)
from pact_grid.engines.host import EngineHost
from pact_grid.plan.placement import holds
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.garbage import collect_less_often
from pact_grid.protocol.job_variables import JOB_ROOT
from pact_grid.protocol.plan import Binding, Launch
from pact_grid.workers.worker import Worker

_SLOTS_PER_WORKER = 256
_PATIENCE = 5
_NODE_ID = "ray.io/node-id"


def enter_job() -> None:
    """Gives one of Ray's processes the user's home, and the workspace's folder in the job."""
    restore_user_home()
    os.chdir(os.environ.get(JOB_ROOT, "."))


class WorkerActor(Worker):
    """A worker as a Ray actor, in the job's folder."""

    def __init__(self) -> None:
        collect_less_often()
        enter_job()
        super().__init__()


class EngineActor(EngineHost):
    """An engine's host as a Ray actor."""

    def __init__(self, launch: Launch, source: str, gpu_ids: str | None) -> None:
        restore_user_home()
        super().__init__(launch, source, gpu_ids)


def _require_ray() -> None:
    """Raises once Ray has stopped: tasks can outlive it after a second interrupt, and a call might start it anew."""
    if not ray.is_initialized():
        raise ProcessLost("Ray has stopped")


async def _result_of(call: Any, what: str) -> Any:
    try:
        return await call
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError:
        raise ProcessLost(f"{what} or its node died") from None


class _ActorProxy:
    """Calls an actor's methods as if it were here."""

    def __init__(self, actor: Any, what: str) -> None:
        self._actor = actor
        self._what = what

    def __getattr__(self, method: str) -> Callable[..., Any]:
        async def call(*arguments: Any) -> Any:
            _require_ray()
            return await _result_of(getattr(self._actor, method).remote(*arguments), self._what)

        return call


@asynccontextmanager
async def _actor(kind: type, what: str, last_call: str, options: dict[str, Any], *arguments: Any) -> AsyncIterator[Any]:
    _require_ray()
    actor = ray.remote(kind).options(max_restarts=0, max_task_retries=0, **options).remote(*arguments)
    remote = _ActorProxy(actor, what)
    try:
        yield remote
    finally:
        try:
            with suppress(ProcessLost, TimeoutError):
                await asyncio.wait_for(getattr(remote, last_call)(), STOP_TIMEOUT)
        finally:
            if ray.is_initialized():
                ray.kill(actor)


@dataclass
class _RayReservation:
    """Room on one node: a placement group, if it has engines."""

    node: str
    where: str = ""
    launches: Sequence[Launch] = ()
    group: Any = None
    gpu_ids: Sequence[str] = ()
    """Each engine's GPUs, unless Ray chooses them."""

    def engine(self, number: int, source: str) -> Any:
        gpu_ids = self.gpu_ids[number] if self.gpu_ids else None
        room = self._room_of(number)
        return _actor(EngineActor, "an engine's owner", "stop", room, self.launches[number], source, gpu_ids)

    async def call(self, function: Callable[..., Any], *arguments: Any, number: int = 0) -> Any:
        """Calls `function` in a process of its own, which takes the room of the engine of that `number`."""
        task = ray.remote(max_retries=0, max_calls=1)(function).options(**self._room_of(number))
        return await _result_of(task.remote(*arguments), "a task")

    async def gpus(self) -> Gpus:
        """Asks the node which GPUs Ray has chosen."""
        gpus: dict[tuple[str, str], bool] = {}
        for number, launch in enumerate(self.launches):
            given = await self.call(given_gpus, number=number) if launch.gpus else {}
            gpus |= {(self.node, gpu): room >= min(launch.gpus, 1) for gpu, room in given.items()}
        return gpus

    def _room_of(self, number: int) -> dict[str, Any]:
        bundle = _bundles(self.launches)[number]
        return {
            "num_cpus": bundle.get("CPU", 0),
            "num_gpus": bundle.get("GPU", 0),
            "memory": bundle["memory"],
            "scheduling_strategy": PlacementGroupSchedulingStrategy(self.group, number),
        }

    def worker(self) -> Any:
        return _actor(WorkerActor, "a worker", "close", on_node(self.node))


class RayExecutor:
    """Places engines on the nodes that can hold them, and spreads other workers over the nodes."""

    def __init__(self, nodes: Sequence[NodeSurvey], say: Callable[[str], None], gpus: GpuPool | None = None) -> None:
        """A Ray that is ours alone is given `gpus`, which then names each engine's GPUs in Ray's place."""
        self._nodes = list(nodes)
        self._surveying = asyncio.Lock()
        self._gpus = gpus
        self._choice = GpuChoice()
        self.choosing_time = LONGEST_CHOICE if not gpus and any(node.gpu_ids for node in nodes) else 0.0
        self._say = say
        self._workers: Counter[str] = Counter()

    def workers_for(self, slots: int) -> int:
        nodes = _for_workers(living_nodes()).values()
        cores = sum(int(node["Resources"].get("CPU", 0)) for node in nodes)
        return max(len(nodes), min(cores - 1, -(-slots // _SLOTS_PER_WORKER)))

    @asynccontextmanager
    async def reserve(self, served: Sequence[Binding], spare: bool) -> AsyncIterator[_RayReservation]:
        _require_ray()
        if not served:
            node = min(_for_workers(living_nodes()), key=lambda node: self._workers[node])
            self._workers[node] += 1
            try:
                yield _RayReservation(node)
            except ProcessLost:
                # Until Ray notices a dead node it is still listed, and its count keeps the next worker off it.
                self._workers[node] += 1
                raise
            finally:
                self._workers[node] -= 1
            return
        launches = [binding.launch for binding in served if binding.launch]

        def ask(is_further: bool) -> AbstractAsyncContextManager[_RayReservation]:
            return self._placed(served, launches, spare or is_further)

        if self._gpus:
            async with self._gpus.take(launches) as gpu_ids, ask(False) as reservation:
                yield replace(reservation, gpu_ids=gpu_ids)
        else:
            fitting = await self._fitting(served, launches)
            async with self._choice.best(ask, sum(len(node.gpu_ids) for node in fitting)) as reservation:
                yield reservation

    @asynccontextmanager
    async def _placed(
        self, served: Sequence[Binding], launches: Sequence[Launch], spare: bool
    ) -> AsyncIterator[_RayReservation]:
        """Waits for a placement group. It asks anew whenever the nodes to choose from change."""
        can_grow = any(not node.running for node in await self._fitting(served, launches))
        grows, bundles = can_grow and not spare, _bundles(launches)
        group, asked = None, None
        try:
            for waited in count(1):
                fitting = await self._fitting(served, launches)
                selector = self._any_like(fitting, launches) if grows else _any_living(fitting)
                if selector is None and not can_grow:
                    raise NoRoom(f"no living node can hold {' and '.join(binding.model for binding in served)}")
                if selector is not None and selector != asked:
                    if group:
                        ray.util.remove_placement_group(group)
                    asked, selectors = selector, [selector] * len(bundles)
                    group = ray.util.placement_group(bundles, "STRICT_PACK", bundle_label_selector=selectors)
                if group and (table := ray.util.placement_group_table(group))["state"] == "CREATED":
                    break
                await asyncio.sleep(0.02 if waited <= 10 else 0.5)
                _require_ray()
                if waited == 10 + 2 * _PATIENCE and not spare:
                    self._say(f"{served[0].model} waits for {'a node to be added' if grows else 'its turn'}")
            node = table["bundles_to_node_id"][0]
            yield _RayReservation(node, f" on node {node[:8]}" if len(self._nodes) > 1 else "", launches, group)
        finally:
            if group and ray.is_initialized():
                ray.util.remove_placement_group(group)

    async def _fitting(self, served: Sequence[Binding], launches: Sequence[Launch]) -> list[NodeSurvey]:
        """The nodes and kinds of node that can hold these engines. Any that has joined since is surveyed first."""
        async with self._surveying:
            known = {node.id for node in self._nodes}
            new = [node for name, node in living_nodes().items() if name not in known]
            self._nodes += await asyncio.gather(*(survey_newcomer(node, self._nodes[0].asked) for node in new))
        return [node for node in self._nodes if holds(node, launches, [binding.model for binding in served])]

    def _any_like(self, fitting: Sequence[NodeSurvey], launches: Sequence[Launch]) -> dict[str, str]:
        """Selects nodes by their labels and by not being unfit, since one that is yet to be added has no id."""
        selector = {label: value for launch in launches for label, value in launch.node_labels.items()}
        if unfit := [node.id for node in self._nodes if node.running and node not in fitting]:
            selector[_NODE_ID] = f"!in({','.join(unfit)})"
        if any(launch.gpus for launch in launches) and all(GPU_MEMORY_LABEL in node.labels for node in fitting):
            sizes = {node.labels[GPU_MEMORY_LABEL] for node in fitting}
            selector[GPU_MEMORY_LABEL] = f"in({','.join(sorted(sizes))})"
        return selector


def _any_living(fitting: Sequence[NodeSurvey]) -> dict[str, str] | None:
    """Selects those of the fitting nodes that are alive."""
    living = living_nodes()
    names = [node.id for node in fitting if node.id in living]
    return {_NODE_ID: f"in({','.join(names)})"} if names else None


def _bundles(launches: Sequence[Launch]) -> list[dict[str, float]]:
    """Each engine's resources. Those of one reservation share their cores."""
    bundles = [{"CPU": 0, "GPU": launch.gpus, "memory": launch.memory} for launch in launches]
    bundles[0]["CPU"] = max(launch.reserved_cpus for launch in launches)
    return [{name: amount for name, amount in bundle.items() if amount} for bundle in bundles]


def _for_workers(nodes: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Nodes with CPUs and no GPU; failing that, any with CPUs; failing that, the head."""
    with_cpus = {name: node for name, node in nodes.items() if node["Resources"].get("CPU")}
    return {name: node for name, node in with_cpus.items() if not node["Resources"].get("GPU")} or with_cpus or nodes
