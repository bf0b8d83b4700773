"""Which GPUs are found, and which of them and which nodes an engine is given. NVML and Ray are stand-ins."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pynvml
import pytest
import ray

from pact.errors import PactError
from pact.ir.quantities import GIB
from pact_grid.cluster.executor import NoRoom
from pact_grid.cluster.gpu_choice import GpuChoice
from pact_grid.cluster.gpu_pool import GpuPool
from pact_grid.cluster.ray_executor import RayExecutor
from pact_grid.plan.survey import ModelAvailability, NodeSurvey, survey_node
from tests.support.serving import VLLM, bound


@pytest.fixture
def machine(monkeypatch):
    """Surveys a machine from each device's total and free GiB, or the error that NVML gives for them."""

    def survey(devices, visible=None):
        def memory(name):
            if isinstance(devices[name], int):
                raise pynvml.NVMLError(devices[name])
            return SimpleNamespace(total=devices[name][0] * GIB, free=devices[name][1] * GIB)

        calls = {"Init": lambda: None, "Shutdown": lambda: None, "DeviceGetMemoryInfo": memory}
        calls |= {"DeviceGetCount": lambda: sum(map(str.isdigit, devices)), "DeviceGetName": str}
        for name, call in (calls | {"DeviceGetHandleByIndex": str, "DeviceGetHandleByUUID": str}).items():
            monkeypatch.setattr(pynvml, f"nvml{name}", call)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return survey_node({})

    return survey


def test_a_gpu_whose_memory_is_not_told_is_taken_whole(tmp_path, machine):
    node = machine({"0": pynvml.NVML_ERROR_NOT_SUPPORTED})

    assert bound(tmp_path, gpu_ids=node.gpu_ids, gpu_memory=node.gpu_memory).binding.launch.gpus == 1


def test_a_mig_slice_has_its_own_memory(machine):
    node = machine({"0": pynvml.NVML_ERROR_NO_PERMISSION, "MIG-0a": (10, 10)}, "MIG-0a")

    assert (node.gpu_ids, node.gpu_memory) == (("MIG-0a",), 10 * GIB)


def test_replicas_pass_over_a_busy_gpu_and_take_idle_ones_first(tmp_path, machine):
    pool, launch = GpuPool(machine({"0": (80, 4), "1": (80, 79), "2": (80, 80)})), bound(tmp_path).binding.launch

    async def take(count):
        async with AsyncExitStack() as stack:
            return [await stack.enter_async_context(pool.take([launch])) for _ in range(count)]

    assert asyncio.run(take(3)) == asyncio.run(take(3)) == [["1"], ["2"], ["1"]]


def test_on_a_cluster_halves_take_idle_gpus_then_shared_ones_and_a_full_one_last():
    halves, choice = {"0": 2, "1": 2, "2": 2}, GpuChoice()

    @asynccontextmanager
    async def ask(is_further):
        """Fills one GPU before the next, as Ray does. Another program fills the first."""
        if not (gpu := next(filter(halves.get, halves), None)):
            raise NoRoom
        halves[gpu] -= 1
        yield SimpleNamespace(id=gpu, gpus=lambda: asyncio.sleep(0, {("node", gpu): gpu != "0"}))
        halves[gpu] += 1

    async def take(count):
        async with AsyncExitStack() as stack:
            taken = [(await stack.enter_async_context(choice.best(ask, 3))).id for _ in range(count)]
            return "".join(taken), sum(halves.values())

    assert asyncio.run(take(5)) == asyncio.run(take(5)) == ("12120", 1)


def test_a_model_takes_what_it_needs_of_a_gpu_that_is_partly_in_use(tmp_path):
    assert bound(tmp_path, size=40 * GIB, gpu_room={"0": 0.8}).binding.launch.gpus == 0.6


def test_a_refusal_says_that_other_programs_hold_the_gpu(tmp_path):
    with pytest.raises(PactError, match="other programs hold 98% of GPU 0"):
        bound(tmp_path, gpu_room={"0": 0.02})


def test_a_further_replica_asks_for_no_node_and_takes_one_that_has_been_added(tmp_path, monkeypatch):
    binding, labels, asked = bound(tmp_path).binding, {"pool": "gpu"}, []
    head = NodeSurvey("head", 0, GIB)
    kind = NodeSurvey("gpu", 8, 64 * GIB, ("0",), 80 * GIB, labels, {"vllm": VLLM}, {"m": ModelAvailability()})
    nodes = [{"NodeID": name, "Alive": True} for name in ("head", "other", "added")]

    async def survey(node, _):
        return replace(kind if node["NodeID"] == "added" else head, id=node["NodeID"])

    monkeypatch.setattr("pact_grid.cluster.ray_executor.survey_newcomer", survey)
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    monkeypatch.setattr(ray.util, "placement_group", lambda *_, **options: asked.append(options) or "group")
    placed = {"state": "CREATED", "bundles_to_node_id": ["added"]}
    monkeypatch.setattr(ray.util, "placement_group_table", lambda _: placed)
    monkeypatch.setattr(ray.util, "remove_placement_group", lambda _: None)
    monkeypatch.setattr(GpuChoice, "best", lambda _, ask, gpus: ask(False))

    async def reserve():
        async with RayExecutor([head, replace(kind, running=False)], print).reserve([binding], spare=True):
            return asked

    assert asyncio.run(reserve()) == [{"bundle_label_selector": [{"ray.io/node-id": "in(added)"}]}]
