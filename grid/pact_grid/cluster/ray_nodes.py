"""Surveys a cluster's nodes, and the kinds of node that its autoscaler can add."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
import yaml
from pydantic import BaseModel, ValidationError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pact.errors import PactError, refusal
from pact.ir.quantities import read_size
from pact_grid.isolation.privacy import scrub
from pact_grid.plan.survey import ModelQuery, NodeSurvey, room_on, survey_node
from pact_grid.protocol.job_variables import USER_HOME
from pact_hardware.gpus import visible_gpus

GPU_MEMORY_LABEL = "pact.dev/gpu-memory"
"""A node's label, such as `24GiB`, for where NVML cannot be asked: on a node that does not run yet."""
NODE_TYPES = "PACT_NODE_TYPES"
"""Names a file with the autoscaler's `available_node_types`, where Ray's cluster launcher has not left one."""


class _NodeType(BaseModel):
    """A kind of node in the autoscaler's configuration."""

    resources: dict[str, float] = {}
    labels: dict[str, str] = {}
    max_workers: int | None = None


class _Autoscaling(BaseModel):
    """The autoscaler's configuration. None tells the cluster what it can add: `get_cluster_config` stays empty."""

    available_node_types: dict[str, _NodeType] = {}
    head_node_type: str | None = None


def restore_user_home() -> None:
    os.environ["HOME"] = os.environ.get(USER_HOME) or str(Path.home())


def on_node(node: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def living_nodes() -> dict[str, dict[str, Any]]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def survey_this_node(wanted: Mapping[str, ModelQuery]) -> tuple[NodeSurvey, str | None]:
    """Surveys the node that it runs on, and gives the autoscaler's configuration if this node holds it."""
    config = Path(os.environ.get(NODE_TYPES) or "~/ray_bootstrap_config.yaml").expanduser()
    restore_user_home()
    # Ray can be set to hide all GPUs from a task that reserves none. Any other value is the node's own choice of them.
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return survey_node(wanted), config.read_text() if config.is_file() else None


def given_gpus() -> dict[str, float]:
    """The GPUs that Ray has given this task, each with the share of it that is free, or 1 where NVML cannot say."""
    return dict.fromkeys(map(str, ray.get_gpu_ids()), 1.0) | room_on(visible_gpus())


def _ask(node: str, wanted: Mapping[str, ModelQuery]) -> Any:
    return ray.remote(max_retries=0, max_calls=1)(survey_this_node).options(**on_node(node)).remote(wanted)


async def survey_newcomer(node: Mapping[str, Any], wanted: Mapping[str, ModelQuery]) -> NodeSurvey:
    """Surveys a node that joined in mid-run. One that PACT does not run on has no room, and stops nothing."""
    try:
        found, _ = await _ask(node["NodeID"], wanted)
        return _sized(found, node["NodeID"], node["Resources"], node["Labels"])
    except (ray.exceptions.RayError, PactError):
        return NodeSurvey(node["NodeID"], 0, 0)


def survey_cluster(wanted: Mapping[str, ModelQuery]) -> list[NodeSurvey]:
    asked = [(node, _ask(name, wanted)) for name, node in living_nodes().items()]
    nodes, configs = [], []
    for node, answer in asked:
        try:
            found, config = ray.get(answer)
        except (ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError):
            continue
        except ray.exceptions.RayError as error:
            cause = f"PACT does not run on the node {node['NodeID'][:8]}: {scrub(str(error).strip().splitlines()[-1])}"
            fix = "install PACT on every node, or use `pact grid submit`"
            raise refusal("--ray", cause, "node-unfit", fix) from None
        nodes.append(_sized(found, node["NodeID"], node["Resources"], node["Labels"]))
        configs += [config] if config else []
    return nodes + [kind for config in dict.fromkeys(configs) for kind in _growable(config, nodes)]


def _sized(found: NodeSurvey, name: str, resources: Mapping[str, float], labels: Mapping[str, str]) -> NodeSurvey:
    """The node with the room that Ray hands out, which may be less than the machine has."""
    try:
        labelled = read_size(labels[GPU_MEMORY_LABEL]) if GPU_MEMORY_LABEL in labels else None
    except ValueError:
        cause = f"its label `{GPU_MEMORY_LABEL}` is `{labels[GPU_MEMORY_LABEL]}`, which is no size"
        raise refusal(f"the node {name[:24]}", cause, "node-unfit", "write it like `24GiB`") from None
    return replace(
        found,
        id=name,
        cpus=int(resources.get("CPU", 0)),
        memory=int(resources.get("memory", 0)),
        gpu_ids=tuple(map(str, range(int(resources.get("GPU", 0))))),
        gpu_memory=labelled or found.gpu_memory,
        # What Ray's other jobs hold now may be free by our turn, so a GPU is looked at when it is reserved.
        gpu_room={},
        labels=dict(labels),
    )


def _growable(config: str, running: list[NodeSurvey]) -> list[NodeSurvey]:
    """The kinds of node that can be added. Each is taken to have any running node's software and weights."""
    try:
        scaling = _Autoscaling.model_validate(yaml.safe_load(config) or {})
    except (yaml.YAMLError, ValidationError):
        fix = "give each of its `available_node_types` its `resources`, `labels` and `max_workers`"
        raise refusal(NODE_TYPES, "the autoscaler's configuration cannot be read", "node-unfit", fix) from None
    models = {name: min((n.models[name] for n in running), key=lambda f: bool(f.fault)) for name in running[0].models}
    kinds = []
    for name, kind in scaling.available_node_types.items():
        if name != scaling.head_node_type and kind.max_workers != 0:
            device = "gpu" if kind.resources.get("GPU") else "cpu"
            engines = {e: found for node in running for e, found in node.engines.items() if device in found.devices}
            like = NodeSurvey(name, 0, 0, engines=engines, models=models, running=False)
            # Outside Kubernetes a kind of node seldom states its memory, which is then no reason to refuse.
            kinds.append(_sized(like, name, {"memory": 2**50, **kind.resources}, kind.labels))
    return kinds
