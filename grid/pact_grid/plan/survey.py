"""What each node has: room, engines, weights and keys. `survey_node` runs on the node itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pact.errors import Diagnostic, PactError
from pact.plugins import plugin_names
from pact.secrets import secret_in
from pact_grid.engines.engine import Install, find_install
from pact_grid.engines.lora import describe_lora
from pact_grid.engines.onnx_weights import describe_onnx
from pact_grid.engines.preparation import obstacle_to_preparing
from pact_grid.engines.weights import Weights, WeightsError, describe_weights
from pact_grid.plan.keys import signs_in_otherwise
from pact_grid.plan.routes import route_of
from pact_grid.protocol.onnx_layout import OnnxLayout
from pact_grid.protocol.plan import USABLE_GPU_MEMORY
from pact_grid.tap.provider import quiet_litellm
from pact_hardware.gpus import Gpu
from pact_hardware.host import platform_name, probe_host
from pact_hardware.processor import instruction_sets


@dataclass(frozen=True)
class ModelQuery:
    """One model, as far as a node must look into it."""

    weights: str | None = None
    revision: str | None = None
    provider: str | None = None
    api_key_env: str | None = None
    embeds: bool = False
    lora: str | None = None


@dataclass(frozen=True)
class ModelAvailability:
    """What one node found of one model."""

    weights: Weights | None = None
    fault: str | None = None
    """Why this node cannot reach the model."""
    missing_keys: tuple[str, ...] = ()
    settings: tuple[str, ...] | None = None
    """Those that the provider takes, where LiteLLM knows."""
    route: str | None = None
    obstacles: Mapping[str, str] = field(default_factory=dict)
    """For each engine here that would have to prepare its weights and cannot, the cause."""
    onnx: OnnxLayout | None = None
    lora_at_fault: bool = False


@dataclass(frozen=True)
class NodeSurvey:
    """One node's room, engines and models."""

    id: str
    cpus: int
    memory: int
    gpu_ids: tuple[str, ...] = ()
    gpu_memory: int | None = None
    """Of its smallest GPU."""
    labels: Mapping[str, str] = field(default_factory=dict)
    engines: Mapping[str, Install] = field(default_factory=dict)
    models: Mapping[str, ModelAvailability] = field(default_factory=dict)
    platform: str | None = None
    running: bool = True
    """False for a kind of node that the cluster's autoscaler can add."""
    gpu_room: Mapping[str, float] = field(default_factory=dict)
    """The share of each GPU that other programs leave for engines, where that is known."""
    broken_engines: Mapping[str, Diagnostic] = field(default_factory=dict)
    """The fault of each plug-in that could not look for its engine."""
    gpu_lacks_bf16: bool = False
    cpu_flags: frozenset[str] = frozenset()
    """Its processor's instructions, where they are known."""
    asked: Mapping[str, ModelQuery] = field(default_factory=dict)
    """What it was surveyed for, so that a node which joins later can be asked the same."""

    def free_gpus(self) -> dict[str, float]:
        return {gpu: self.gpu_room.get(gpu, 1) for gpu in self.gpu_ids}


def room_on(gpus: Sequence[Gpu]) -> dict[str, float]:
    """The largest share that an engine can reserve of each GPU whose memory is known."""
    return {gpu.id: min((gpu.free_memory or 0) / (USABLE_GPU_MEMORY * gpu.memory), 1) for gpu in gpus if gpu.memory}


def survey_node(wanted: Mapping[str, ModelQuery]) -> NodeSurvey:
    host = probe_host()
    serves = any(model.weights and not model.embeds for model in wanted.values())
    engines, broken = _find_engines() if serves else ({}, {})
    return NodeSurvey(
        id="this machine",
        cpus=host.cpus,
        memory=host.available_memory,
        gpu_ids=tuple(gpu.id for gpu in host.gpus),
        gpu_memory=min((gpu.memory for gpu in host.gpus if gpu.memory), default=None),
        gpu_lacks_bf16=any(gpu.lacks_bf16 for gpu in host.gpus),
        gpu_room=room_on(host.gpus),
        platform=platform_name(),
        engines=engines,
        broken_engines=broken,
        cpu_flags=frozenset(instruction_sets() if serves else ()),
        models={name: _look_for(model, engines) for name, model in wanted.items()},
        asked=wanted,
    )


def missing_keys(model: str, nodes: Sequence[NodeSurvey]) -> list[tuple[str, ...]]:
    """The variables that each running node lacks for a model."""
    return [node.models[model].missing_keys for node in nodes if node.running]


def _find_engines() -> tuple[dict[str, Install], dict[str, Diagnostic]]:
    engines, broken = {}, {}
    for name in plugin_names("engines"):
        try:
            if found := find_install(name):
                engines[name] = found
        except PactError as error:
            broken[name] = error.diagnostics[0]
    return engines, broken


def _look_for(model: ModelQuery, engines: Mapping[str, Install]) -> ModelAvailability:
    if model.weights:
        try:
            if model.embeds:
                return ModelAvailability(onnx=describe_onnx(model.weights, model.revision))
            weights = describe_weights(model.weights, model.revision)
        except WeightsError as error:
            return ModelAvailability(fault=str(error))
        try:
            weights = replace(weights, lora=describe_lora(model.lora) if model.lora else None)
        except WeightsError as error:
            return ModelAvailability(fault=str(error), lora_at_fault=True)
        causes = {name: obstacle_to_preparing(name, install, weights) for name, install in engines.items()}
        return ModelAvailability(weights, obstacles={name: cause for name, cause in causes.items() if cause})
    missing = (model.api_key_env,) if model.api_key_env and not secret_in(model.api_key_env) else ()
    if model.provider:
        return _ask_litellm(model.provider, model.api_key_env, missing)
    return ModelAvailability(missing_keys=missing)


def _ask_litellm(provider: str, api_key_env: str | None, missing: tuple[str, ...]) -> ModelAvailability:
    litellm = quiet_litellm()
    try:
        name, maker, key, api_base = litellm.get_llm_provider(provider)
    except litellm.BadRequestError:
        return ModelAvailability(fault=f"LiteLLM knows no provider for `{provider}`")
    signs_in = api_key_env or key or signs_in_otherwise(maker)
    if not signs_in and not (environment := litellm.validate_environment(provider))["keys_in_environment"]:
        # For some providers it lists all their variables once one is unset, and those that have a default too.
        unset = (each for each in environment["missing_keys"] if each not in os.environ)
        missing = tuple(each for each in unset if not each.endswith(("_BASE", "_VERSION")))
    settings = litellm.get_supported_openai_params(name, maker)
    if maker == "gemini":
        # It lists the penalties for every model, and leaves them out of the request for those that take none.
        penalties = {each: 1 for each in settings if each.endswith("_penalty")}
        sent = litellm.get_optional_params(name, custom_llm_provider=maker, **penalties)
        settings = [each for each in settings if each in sent or each not in penalties]
    route = route_of(maker, api_base)
    return ModelAvailability(missing_keys=missing, settings=tuple(settings) if settings else None, route=route)
