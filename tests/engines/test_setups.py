"""What an engine is started with, and which GPUs are measured for it. No engine runs."""

import json
import os
from itertools import pairwise
from pathlib import Path

import pytest

from pact_grid.cluster import ray_nodes
from pact_grid.engines.engine import Demand, Install
from pact_grid.engines.transformers import Transformers
from pact_grid.engines.vllm import Vllm
from pact_grid.engines.weights import describe_weights
from pact_grid.protocol.plan import Launch
from tests.support.commands import write
from tests.support.stand_in_engine import weights


def command(engine, folder, gpus=0):
    described = describe_weights(weights(folder)["weights"], None)
    setup = engine.setup(Demand(described, "gpu" if gpus else "cpu", 2048, None, {"temperature": 0}))
    room = {"memory": setup.memory, "cpus": 1, "gpus": gpus}
    launch = Launch(engine="any", version="any", revision="abc", settings=setup.settings, start_timeout=1, **room)
    return engine.command(Install("engine", "any", ("cpu", "gpu")), launch, Path("/weights"), 8123)


@pytest.mark.parametrize(
    ("config", "batches"),
    [({}, True), ({"do_sample": True, "top_k": 20}, True), ({"do_sample": True, "top_p": 0.9}, False)],
)
def test_transformers_batches_only_weights_that_it_can_then_decode_greedily(tmp_path, config, batches):
    write(tmp_path, {"generation_config.json": json.dumps(config)})

    assert ("--continuous-batching" in command(Transformers(), tmp_path).arguments) == batches


@pytest.mark.parametrize(("gpus", "size"), [(0, None), (0.25, str(2**30)), (1, None), (2, None)])
def test_vllm_is_told_the_size_of_its_cache_on_a_gpu_that_it_shares(tmp_path, gpus, size):
    words = command(Vllm(), tmp_path, gpus).arguments

    assert dict(pairwise(words)).get("--kv-cache-memory-bytes") == size


@pytest.mark.parametrize(("given", "seen"), [("2,3", "2,3"), ("", None)])
def test_a_node_is_surveyed_on_the_gpus_that_ray_was_started_with(tmp_path, monkeypatch, given, seen):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    monkeypatch.setattr(ray_nodes, "survey_node", lambda _: os.environ.get("CUDA_VISIBLE_DEVICES"))

    assert ray_nodes.survey_this_node({})[0] == seen
