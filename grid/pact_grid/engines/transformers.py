"""The engine `transformers serve`.

It batches only at temperature 0, and not for weights whose `generation_config.json` samples with no `top_k`. `stop` is
emulated, and the penalties are refused.
"""

import json
from pathlib import Path
from typing import ClassVar

from pact.ir.quantities import GIB
from pact_grid.engines.engine import (
    GUARD,
    Command,
    Demand,
    Engine,
    Install,
    Launch,
    Say,
    Setup,
    Support,
    find_command,
    version_beside,
    version_printed,
)
from pact_grid.engines.installers import transformers as installer

_BLOCK = 32
_CPU_BATCH = 8
"""On a CPU, all requests share a cache of one context."""
_RUNTIME = GIB
"""Two Python processes with PyTorch: 0.8 to 1.0 GiB on the three SmolLM2 sizes."""

# It ignores `presence_penalty` and turns `frequency_penalty` into another penalty. It ignores `stop`
# when it batches, and otherwise leaves the stop text in the answer.
_LATTICE: dict[str, Support] = {
    **dict.fromkeys(("temperature", "top_p", "seed", "max_tokens", "stream", "tools"), "native"),
    "stop": "emulated",
}
_SAMPLING = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
"""In place of the weights' own config. A request's settings win over it."""


class Transformers(Engine):
    """The engine for safetensors weights that any machine can have."""

    priority = 20
    fast_on_cpu: ClassVar = {"bf16": ("avx512_bf16", "amx_bf16")}
    reads = "safetensors"
    media = ()
    splits_over_gpus = False

    def install(self, say: Say) -> Path:
        return installer.install(say)

    def find(self) -> Install | None:
        if (command := find_command("transformers", cached=installer.folder(), usable=_can_serve)) is None:
            return None
        torch = version_beside(command, "torch") or ""
        version = version_beside(command, "transformers") or version_printed(command, "version")
        return Install(command, version, ("cpu",) if torch.endswith("+cpu") else ("gpu", "cpu")) if version else None

    def setup(self, demand: Demand) -> Setup:
        # Its batches share one seed, and a request can change only what the weights' own config sets: temperature 0
        # becomes `top_k` 1, or is ignored. So a cell that would sample gets a server that takes one request at a time.
        greedy = demand.decoding.get("temperature") == 0 and not demand.weights.samples_from_all
        contexts = demand.concurrency or (16 if demand.device == "gpu" else 1)
        cache_tokens = demand.context * (contexts if greedy else 1)
        settings = {"dtype": demand.dtype or "auto", "context": demand.context, "batching": greedy}
        settings |= {"cache_blocks": cache_tokens // _BLOCK + 1} if greedy else {}
        memory = demand.weights.size(demand.dtype) + demand.weights.cache_size(cache_tokens, demand.dtype) + _RUNTIME
        if greedy:
            at_once = max(_CPU_BATCH, contexts) if demand.device == "cpu" else None
            return Setup(settings, memory, _LATTICE, concurrency=at_once)
        sample = {"generation_config": json.dumps(_SAMPLING)}
        return Setup(settings, memory, _LATTICE, sample, concurrency=1)

    def command(self, install: Install, launch: Launch, folder: Path, port: int) -> Command:
        settings = launch.settings
        arguments = [install.command, "serve", str(folder), "--host", "127.0.0.1", "--port", str(port)]
        arguments += ["--device", "auto" if launch.gpus else "cpu", "--dtype", settings["dtype"]]
        arguments += ["--max-model-len", str(settings["context"]), "--log-level", "warning"]
        if settings["batching"]:
            arguments += ["--continuous-batching", "--cb-block-size", str(_BLOCK)]
            arguments += ["--cb-num-blocks", str(settings["cache_blocks"]), "--cb-max-batch-tokens", "512"]
        return Command(arguments, {"OMP_WAIT_POLICY": "passive", "PYTHONPATH": GUARD, "PACT_GUARD_UVICORN": "1"})


def _can_serve(command: str) -> bool:
    """The library alone also brings this command. A wrapper script, with no environment to read, is trusted."""
    if (version := version_beside(command, "transformers")) is None:
        return True
    return not version.startswith("4.") and all(version_beside(command, name) for name in ("fastapi", "uvicorn"))
