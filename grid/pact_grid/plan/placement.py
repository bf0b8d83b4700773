"""Chooses an engine and a device for weights, and works out what a replica reserves."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pact.errors import PactError, Place, refusal, suggestion
from pact.ir.engine_flags import quantization_in
from pact.ir.model import Serving
from pact.ir.precision import BITS, DTYPES, precision_name
from pact.ir.quantities import GIB, show_size
from pact.plugins import plugin_names, require_result
from pact_grid.engines.engine import (
    Demand,
    Device,
    Engine,
    Setup,
    engine_named,
    install_fix,
    obstacle_to_lora,
    preparer_of,
    variable_for,
    working_engines,
)
from pact_grid.engines.weights import Weights
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.plan import USABLE_GPU_MEMORY, Launch

_GPU_SHARES = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16)
_BESIDE_A_GPU = 4 * GIB
"""Main memory, for each GPU process of an engine."""


@dataclass(frozen=True)
class PlacementRequest:
    """A model to be served, and what the user has asked of its serving."""

    model: str
    place: Place
    weights: Weights
    serving: Serving
    context: int
    decoding: Mapping[str, Any]
    engine: str
    max_gpus: float | None
    precision: str | None = None
    """The one asked for. Weights that have only their own get that."""
    media: Sequence[str] = ()
    """The kinds of binary that the model takes."""
    lora: str | None = None
    """The path of the weights' LoRA."""


def choose_launch(request: PlacementRequest, nodes: Sequence[NodeSurvey]) -> tuple[Launch, Setup]:
    """Picks how to serve a model: GPUs before CPUs, then by the engines' priority, then on nodes that already run."""
    for name in (request.serving.flags or {}).keys() - set(plugin_names("engines")):
        cause = f"`serving.flags` of `{request.model}` names `{name}`, which is no engine"
        raise refusal(request.place, cause, "unknown-engine", suggestion(name, plugin_names("engines")))
    if request.engine != "auto" and request.weights.format not in _formats_of(request.engine):
        reads = engine_named(request.engine).reads
        cause = f"`{request.model}` has {request.weights.format} weights, and {request.engine} is for {reads}"
        fix = f"use `--engine auto` or `--engine {_engines_for(request, 'cpu')[0]}`, or give the model {reads} weights"
        raise refusal(request.place, cause, "wrong-format", fix)
    wanted = request.serving.node_labels or {}
    labelled = [node for node in nodes if wanted.items() <= node.labels.items()]
    if not labelled:
        cause = f"no node has the labels that `{request.model}` asks for: {wanted}"
        raise refusal(request.place, cause, "no-room", "label a node, or change `serving.node_labels`")
    options, preferred = [], sorted(labelled, key=lambda node: (not node.running, -(node.gpu_memory or 0)))
    for launch, setup, node in _options(request, preferred):
        options.append((launch, setup, node))
        if holds(node, [launch], [request.model]) and (request.max_gpus is None or launch.gpus <= request.max_gpus):
            return launch, setup
    if not options:
        raise _no_engine(request, labelled)
    if having := [option for option in options if not option[2].models[request.model].fault]:
        raise _too_big(request, having)
    fault = options[0][2].models[request.model].fault
    cause = f"the nodes that could serve `{request.model}` lack its weights: {fault}"
    raise refusal(request.place, cause, "model-unreachable", "put the weights on those nodes, or on a shared volume")


def holds(node: NodeSurvey, launches: Sequence[Launch], models: Sequence[str]) -> bool:
    """Whether the node, when idle, can serve all of them at once."""
    for launch, model in zip(launches, models, strict=True):
        install, found = node.engines.get(launch.engine), node.models.get(model)
        if install is None or install.version != launch.version or found is None or found.fault:
            return False
        if launch.prepared and launch.engine in found.obstacles:
            return False
        if not launch.node_labels.items() <= node.labels.items():
            return False
        if launch.gpus and launch.gpu_memory not in (None, node.gpu_memory):
            return False
    return (
        sum(launch.memory for launch in launches) <= node.memory
        and max((launch.cpus for launch in launches), default=0) <= node.cpus
        and assign_gpus(node.free_gpus(), launches) is not None
    )


def assign_gpus(free: Mapping[str, float], launches: Sequence[Launch]) -> list[list[str]] | None:
    """Each engine's GPUs, or None if they do not fit the `free` shares. The largest chooses first, and the emptiest."""
    left = dict(free)
    assigned: list[list[str]] = [[] for _ in launches]
    for number, launch in sorted(enumerate(launches), key=lambda each: -each[1].gpus):
        share, count = min(launch.gpus, 1), math.ceil(launch.gpus)
        emptiest = sorted(left, key=lambda gpu: -round(left[gpu], 6))
        assigned[number] = [gpu for gpu in emptiest if left[gpu] + 1e-9 >= share][:count]
        if len(assigned[number]) < count:
            return None
        left |= {gpu: left[gpu] - share for gpu in assigned[number]}
    return assigned


def may_stray(model: str, launch: Launch | None, nodes: Sequence[NodeSurvey], platform: str | None) -> bool:
    """Whether a node of another platform could serve it."""
    return bool(launch and any(node.platform != platform and holds(node, [launch], [model]) for node in nodes))


def require_room(model: str, launch: Launch, nodes: Sequence[NodeSurvey], max_gpus: float | None, place: Place) -> None:
    """Refuses to resume a run unless a node can serve `model` just as it was planned."""
    if not any(holds(node, [launch], [model]) for node in nodes) or (max_gpus is not None and launch.gpus > max_gpus):
        room = f"{launch.gpus:g} GPUs" if launch.gpus else f"{launch.cpus} cores and {show_size(launch.memory)}"
        cause = f"`{model}` was planned for {launch.engine} {launch.version} on {room}, which is not to be had here"
        raise refusal(place, cause, "no-room", "bring that back, or start a new run, which reuses what still holds")


def _formats_of(name: str) -> tuple[str, ...]:
    engine, preparer = engine_named(name), preparer_of(name)
    return engine.reads, *getattr(engine, "also_reads", ()), *(preparer.reads if preparer else ())


def _engines_for(request: PlacementRequest, device: Device) -> list[str]:
    """The engines that read its weights, the fastest on that device first."""

    def priority(name: str) -> int:
        engine = engine_named(name)
        return getattr(engine, "cpu_priority", engine.priority) if device == "cpu" else engine.priority

    return sorted((name for name in working_engines() if request.weights.format in _formats_of(name)), key=priority)


def _asked_precision(request: PlacementRequest) -> str | None:
    asked = request.precision if request.precision in BITS else request.serving.dtype
    return precision_name(asked) if asked and not request.weights.is_fixed else None


def _usual_precision(weights: Weights, engine: Engine, device: Device, node: NodeSurvey) -> str:
    """The weights' own, unless the device lacks the instructions for it."""
    own = weights.precision
    if weights.is_fixed:
        return own
    if device == "gpu":
        return "f16" if own == "bf16" and node.gpu_lacks_bf16 else own
    # Every half-precision value is a float32 too.
    return "f32" if node.cpu_flags.isdisjoint(getattr(engine, "fast_on_cpu", {}).get(own, ())) else own


def _setup(request: PlacementRequest, name: str, device: Device, node: NodeSurvey) -> tuple[Setup, str, bool] | None:
    """How an engine would serve it on a node, at which precision, and whether by its prepare step.

    None if it cannot serve the LoRA, or give the precision that was asked for.
    """
    engine, preparer, weights, serving = engine_named(name), preparer_of(name), request.weights, request.serving
    if obstacle_to_lora(name, weights):
        return None
    asked = _asked_precision(request)
    precision = asked or _usual_precision(weights, engine, device, node)
    beside_fixed_weights = serving.dtype or ("float32" if device == "cpu" else None)
    dtype = beside_fixed_weights if weights.is_fixed else DTYPES.get(precision)
    is_prepared = bool(preparer and weights.format in preparer.reads)
    if preparer and is_prepared:
        if precision not in preparer.precisions or name in node.models[request.model].obstacles:
            return None
        weights, dtype = preparer.prepared(weights, precision), None
    demand = Demand(weights, device, request.context, dtype, request.decoding, serving.tool_parser, serving.concurrency)
    setup = engine.setup(demand)
    require_result("engines", name, "setup", setup, Setup)
    # An engine that honours the `dtype` has it among its settings. Any other serves the weights as they are.
    served = precision if is_prepared or (dtype and dtype in setup.settings.values()) else weights.precision
    if by_flag := quantization_in(serving.flags_for(name)):
        return (setup, by_flag, is_prepared) if request.precision in (None, by_flag) else None
    return (setup, served, is_prepared) if asked in (None, served) else None


def _falls_short(request: PlacementRequest, name: str, setup: Setup) -> bool:
    """Whether the engine lacks a setting, a kind of input or the user's flags, which a slower one may have."""
    if request.serving.flags and name not in request.serving.flags:
        return True
    has_media = set(request.media) <= set(engine_named(name).media)
    return not has_media or any(setup.lattice.get(each, "unsupported") == "unsupported" for each in request.decoding)


def _options(request: PlacementRequest, nodes: Sequence[NodeSurvey]) -> Iterator[tuple[Launch, Setup, NodeSurvey]]:
    serving, lora = request.serving, request.weights.lora
    devices: tuple[Device, ...] = ("gpu", "cpu") if serving.gpus is None else ("gpu",) if serving.gpus else ("cpu",)
    for device in devices:
        second_best = []
        for name in [request.engine] if request.engine != "auto" else _engines_for(request, device):
            engine, flags = engine_named(name), serving.flags_for(name)
            for node in nodes:
                if (install := node.engines.get(name)) is None or device not in install.devices or not node.cpus:
                    continue
                if device == "gpu" and not node.gpu_ids and serving.gpus is None:
                    continue
                if not (found := _setup(request, name, device, node)):
                    continue
                setup, precision, is_prepared = found
                needed = serving.memory or setup.memory
                room: dict[str, Any] = {"memory": needed, "cpus": min(serving.cpus or 1, node.cpus)}
                if device == "gpu":
                    gpus = serving.gpus or _gpus_for(needed, node, request.weights.heads)
                    if gpus > 1 and not engine.splits_over_gpus:
                        continue
                    beside = min(needed, _BESIDE_A_GPU * math.ceil(gpus))
                    room = {"memory": beside, "cpus": 1, "gpus": gpus, "gpu_memory": node.gpu_memory}
                launch = Launch(
                    engine=name,
                    version=install.version,
                    revision=request.weights.revision,
                    settings=setup.settings
                    | ({"flags": flags} if flags else {})
                    | ({"lora": lora.digest} if lora else {}),
                    lora=request.lora,
                    precision=precision,
                    prepared=is_prepared,
                    weights_bytes=request.weights.stored_bytes + (lora.stored_bytes if lora else 0),
                    replicas=serving.replicas or 1,
                    node_labels=serving.node_labels or {},
                    start_timeout=serving.start_timeout or math.inf,
                    **room,
                )
                if _falls_short(request, name, setup):
                    second_best.append((launch, setup, node))
                else:
                    yield launch, setup, node
        yield from second_best


def _gpus_for(needed: int, node: NodeSurvey, heads: int) -> float:
    """The least share of a GPU, or number that divides the attention heads. One of unknown size is taken whole."""
    if node.gpu_memory is None:
        return 1
    share = needed / (USABLE_GPU_MEMORY * node.gpu_memory)
    usual = next((n for n in _GPU_SHARES if n >= share and (n <= 1 or heads % n == 0)), 2 * _GPU_SHARES[-1])
    # Beside another program there may be room for what it needs, and not for the next usual share.
    least, room = math.ceil(share * 100) / 100, max(node.free_gpus().values(), default=1)
    return least if least <= room < usual else usual


def _too_big(request: PlacementRequest, options: list[tuple[Launch, Setup, NodeSurvey]]) -> PactError:
    """The error for a model that does not fit: for each device, what the node that comes nearest lacks."""

    def nearness(option: tuple[Launch, Setup, NodeSurvey]) -> tuple[float, int]:
        launch, _, node = option
        return min(len(node.gpu_ids) / launch.gpus, 1) if launch.gpus else 1, node.memory

    shortfalls = {}
    where = "the largest node" if len({node.id for _, _, node in options}) > 1 else "this machine"
    for launch, setup, node in sorted(options, key=nearness):
        gpus = f"{launch.gpus:g} GPUs for about {show_size(request.serving.memory or setup.memory)}"
        memory = f"about {show_size(launch.memory)} of memory, and {where} has {show_size(node.memory)} free"
        if not launch.gpus:
            shortfalls["cpu"] = memory
        elif launch.gpus > len(node.gpu_ids):
            shortfalls["gpu"] = f"{gpus}, and no node has more than {len(node.gpu_ids)} of that size"
        elif assign_gpus(node.free_gpus(), [launch]) is None:
            busy = ", ".join(f"{1 - room:.0%} of GPU {gpu}" for gpu, room in node.free_gpus().items() if room < 1)
            shortfalls["gpu"] = f"{gpus}, and other programs hold {busy}"
        elif request.max_gpus is not None and launch.gpus > request.max_gpus:
            shortfalls["gpu"] = f"{gpus}, and `--max-gpus` is {request.max_gpus:g}"
        else:
            shortfalls["gpu"] = f"{gpus} and, beside them, {memory}"
    smaller = "fewer bits" if request.weights.is_fixed else "fewer bits (`--precision`)"
    return refusal(
        request.place,
        f"`{request.model}` does not fit: it needs " + "; or ".join(shortfalls.values()),
        "no-room",
        f"take a smaller model or a larger machine, or give the model {smaller} and a shorter `serving.context`",
    )


def _may_give(name: str, precision: str | None) -> bool:
    preparer = preparer_of(name)
    return precision is None or precision in (preparer.precisions if preparer else DTYPES)


def _no_engine(request: PlacementRequest, nodes: Sequence[NodeSurvey]) -> PactError:
    """The error that names what the asked engine lacks, or else the one that would suit best."""
    asked, name = _asked_precision(request), request.engine
    on_gpu = request.serving.gpus or (request.serving.gpus is None and any(node.gpu_ids for node in nodes))
    able = [each for each in _engines_for(request, "gpu" if on_gpu else "cpu") if _may_give(each, asked)]
    unable = {each: cause for each in able if (cause := obstacle_to_lora(each, request.weights))}
    able = [each for each in able if each not in unable]
    if unable and (name in unable or not able):
        causes = [f"{each}: {cause}" for each, cause in unable.items() if each == name or not able]
        fix = f"use `--engine {able[0]}`" if able else "merge the LoRA into the weights, and name those under `weights`"
        return refusal(request.place, f"`{request.model}` cannot be served by {'; '.join(causes)}", "no-engine", fix)
    name = (able or ["llama.cpp"])[0] if name == "auto" else name
    faults = {each: fault for node in nodes for each, fault in node.broken_engines.items()}
    if name in faults:
        return PactError(faults[name])
    install = next((node.engines[name] for node in nodes if name in node.engines), None)
    others = [each for each in able if each != name]
    if obstacle := next(filter(None, (node.models[request.model].obstacles.get(name) for node in nodes)), None):
        fix = f"use `--engine {others[-1]}`, or name GGUF weights" if others else "name GGUF weights of that precision"
        fix += "" if others else ", or ask for no precision, so that another engine can serve it"
        return refusal(request.place, f"{name} cannot serve `{request.model}`: {obstacle}", "no-engine", fix)
    has_device = install and ("gpu" if request.serving.gpus else "cpu") in install.devices
    if request.precision and (by_flag := quantization_in(request.serving.flags_for(name))):
        cause = f"`serving.flags` has {name} serve `{request.model}` at {by_flag}"
        return refusal(request.place, cause, "wrong-precision", "remove that flag, or ask for no precision")
    if asked and others and (name not in able or has_device):
        cause = f"{name} cannot serve `{request.model}` at {asked}"
        return refusal(request.place, cause, "wrong-precision", f"use `--engine {others[0]}`, or another precision")
    why = f"{name} {install.version} serves on {' and '.join(install.devices).upper()} only" if install else None
    cause = f"no engine can serve `{request.model}`: {why or f'{name} is not installed'}"
    fix = install_fix(name)
    if install:
        fix = f"use another `--engine`, or set {variable_for(name)} to a build for the other device"
        if hasattr(engine_named(name), "install"):
            fix += f"; `pact engine install {name} --force` installs the one for this machine"
    missing = refusal(request.place, cause, "no-engine", fix)
    return PactError(*missing.diagnostics, *(faults.values() if request.engine == "auto" else ()))
