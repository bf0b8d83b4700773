"""The engine `vllm serve`. PyPI's wheel serves on GPUs only; a build for CPUs has a version that ends in `+cpu`."""

import json
import math
import sys
from pathlib import Path
from typing import ClassVar

from pact.ir.quantities import GIB
from pact.ir.settings import Settings
from pact_grid.engines.engine import (
    GUARD,
    USABLE_GPU_MEMORY,
    Command,
    Demand,
    Device,
    Engine,
    Install,
    Launch,
    Lora,
    Say,
    Setup,
    Support,
    Weights,
    find_command,
    version_beside,
    version_printed,
)
from pact_grid.engines.installers import vllm as installer

_RUNTIME = {"cpu": 3 * GIB // 2, "gpu": 2 * GIB}
"""Besides weights and cache. On CPUs it is three processes, measured; on a GPU it is an allowance."""
_GPU_CONTEXTS = 4
"""The cache of a GPU engine holds at least this many requests of full length."""
_HYBRID_SEQUENCES = 32
"""How many requests a model with recurrent layers works on at once. Each needs a state of its own in the cache."""
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""Those that it can set memory aside for."""
_BASE = "base"

_LATTICE: dict[str, Support] = dict.fromkeys((*Settings.model_fields, "structured_output"), "native")


class Vllm(Engine):
    """The preferred engine for safetensors weights, and the only one that splits them over GPUs."""

    priority = 10
    fast_on_cpu: ClassVar = {"bf16": ("avx512_bf16", "amx_bf16")}
    reads = "safetensors"
    also_reads = ("Mistral",)
    media = ("image", "audio", "video")
    splits_over_gpus = True
    devices: tuple[Device, ...] = ("gpu",)

    def install(self, say: Say) -> Path:
        return installer.install(say)

    def find(self) -> Install | None:
        if (command := find_command("vllm", cached=installer.folder())) is None:
            return None
        version = version_beside(command, "vllm") or version_printed(command, "--version")
        return Install(command, version, ("cpu",) if "+cpu" in version else self.devices) if version else None

    def lora_obstacle(self, lora: Lora, weights: Weights) -> str | None:
        if lora.is_gguf or lora.rank > _LORA_RANKS[-1]:
            return f"it serves a LoRA only from PEFT's folder, and up to a rank of {_LORA_RANKS[-1]}"
        lacking = [name for name in lora.features if name != "use_rslora"]
        return f"it does not honour `{lacking[0]}`, which its LoRA sets" if lacking else None

    def setup(self, demand: Demand) -> Setup:
        dtype, weights = demand.dtype, demand.weights
        contexts = demand.concurrency or (1 if demand.device == "cpu" else _GPU_CONTEXTS)
        is_hybrid = weights.state_bytes and demand.device == "gpu"
        sequences = (demand.concurrency or _HYBRID_SEQUENCES) if is_hybrid else None
        cache_bytes = weights.cache_size(demand.context * contexts, dtype) + weights.state_bytes * (sequences or 0)
        cache = math.ceil(cache_bytes / GIB) or 1
        settings = {"dtype": dtype or "auto", "context": demand.context, "generation_config": "vllm"}
        settings["cache_gib" if demand.device == "cpu" else "shared_gpu_cache_gib"] = cache
        if sequences:
            settings["sequences"] = sequences
        if parser := _reasoning_parser(weights):
            settings["reasoning_parser"] = parser
        lattice = dict(_LATTICE)
        if (template := weights.template) and not (template.thinking_switch or "reasoning_effort" in template.options):
            del lattice["reasoning_effort"]
        form = template.tool_form() if template else None
        if tool_parser := demand.tool_parser or (form and form.vllm_parser):
            settings["tool_parser"], lattice["tools"] = tool_parser, "native"
        memory = weights.size(dtype) + cache * GIB + _RUNTIME[demand.device]
        if lora := weights.lora:
            settings["lora_rank"] = rank = next(each for each in _LORA_RANKS if each >= lora.rank)
            memory += lora.memory + lora.memory * rank // lora.rank  # As it is loaded, and padded to that rank.
        return Setup(
            settings, memory, lattice, concurrency=sequences, parses_reasoning=bool(parser), parses_tools=bool(form)
        )

    def command(self, install: Install, launch: Launch, folder: Path, port: int) -> Command:
        settings = launch.settings
        arguments = [install.command, "serve", str(folder), "--host", "127.0.0.1", "--port", str(port)]
        arguments += ["--dtype", settings["dtype"], "--max-model-len", str(settings["context"])]
        # By the weights' own config it would cut by `top_k`, penalise and stop unasked, as no other engine does.
        arguments += ["--generation-config", settings.get("generation_config", "auto")]
        arguments += ["--override-generation-config", json.dumps({"max_new_tokens": settings["context"]})]
        if "tool_parser" in settings:
            arguments += ["--enable-auto-tool-choice", "--tool-call-parser", settings["tool_parser"]]
        if "reasoning_parser" in settings:
            arguments += ["--reasoning-parser", settings["reasoning_parser"]]
        if "sequences" in settings:
            # It does not start unless its cache has a state for each, and by default asks for up to 1,024.
            arguments += ["--max-num-seqs", str(settings["sequences"])]
        if launch.lora:
            # A request for the weights' own name would be answered without the LoRA, so the LoRA takes that name.
            arguments += ["--enable-lora", "--max-lora-rank", str(settings["lora_rank"]), "--served-model-name", _BASE]
            arguments += ["--lora-modules", json.dumps({"name": str(folder), "path": launch.lora})]
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        environment = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        # Its own key leaves some routes open, among them `/invocations`, which gives completions.
        arguments += ["--middleware", "pact_guard.RequireKey"]
        environment["PYTHONPATH"] = GUARD
        if 0 < launch.gpus < 1:
            # Left to size its cache, it counts as its own whatever its neighbours load meanwhile, and finds no room.
            arguments += ["--kv-cache-memory-bytes", str(settings["shared_gpu_cache_gib"] * GIB)]
        if launch.gpus:
            arguments += ["--gpu-memory-utilization", f"{USABLE_GPU_MEMORY * min(launch.gpus, 1):.4f}"]
            arguments += ["--tensor-parallel-size", str(math.ceil(launch.gpus)), "--distributed-executor-backend", "mp"]
        else:
            # With the default block of 128 tokens, a short shared prefix never fills one, and is not cached.
            arguments += ["--enforce-eager", "--block-size", "32"]
            environment |= {"VLLM_CPU_KVCACHE_SPACE": str(settings["cache_gib"]), "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
        return Command(arguments, environment, "VLLM_API_KEY", base_model=_BASE if launch.lora else None)


def _reasoning_parser(weights: Weights) -> str | None:
    """The parser for reasoning that every reply starts in. It would take any other reply for reasoning too."""
    marks = weights.template.always_opens() if weights.template else None
    return marks.vllm_parser if marks and {marks.openings[0], marks.closing} <= set(weights.added_tokens) else None
