"""The engine `llama-server`, of llama.cpp.

Its own `top_k` and `min_p` are turned off, and `LLAMA_*` variables are not passed on. The frequency and presence
penalties are degraded, since they count the prompt's tokens too. A code fence that the model puts around JSON is no
part of the answer, but counts towards `max_tokens`. A model with recurrent layers has one slot. A build for CUDA is
given one GPU. Metal and Vulkan are not used, since their memory cannot be read.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import ClassVar

from pact_grid.engines.engine import (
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
)
from pact_grid.engines.gguf_conversion import GgufConversion
from pact_grid.engines.installers import llama_cpp as installer
from pact_grid.engines.installers import transformers
from pact_grid.engines.llama_cpp_tools import converter_python
from pact_grid.tap.shared_cache import SHARED_SLOTS

_RUNTIME = {"cpu": 2**28, "gpu": 2**30}
"""Besides weights and cache. On a GPU it is an allowance."""
_GPU_SLOTS = 4
_SHARED_SLOTS = 16
"""On CPUs, so many requests share the cache of one context."""
_KEY = "LLAMA_API_KEY"
_LIBRARIES = ("libllama*", "libggml*")

# Its penalties count the prompt's tokens too, where OpenAI's count only the answer's. It makes the parser
# for tool calls from the chat template.
_LATTICE: dict[str, Support] = {
    **dict.fromkeys(("temperature", "top_p", "seed", "max_tokens", "stop", "stream", "structured_output"), "native"),
    **dict.fromkeys(("frequency_penalty", "presence_penalty"), "degraded"),
    **dict.fromkeys(("tools", "extra_body"), "native"),
}
# Left alone it samples at 0.8 from the top 40, and cuts by `top_p` and `min_p` unasked.
_SAMPLING = ["--temp", "1", "--top-k", "0", "--top-p", "1", "--min-p", "0", "--repeat-penalty", "1"]
# Left alone it cuts before it applies the temperature, and so keeps other tokens than other engines do.
_SAMPLING += ["--samplers", "penalties;dry;temperature;top_n_sigma;top_k;typ_p;top_p;min_p;xtc"]
# Left alone it keeps up to 8 GiB of old prompts, and shrinks what does not fit.
_MEMORY = ["--cache-ram", "0", "--fit", "off"]
# Threads that sleep at once lose time at each step of each layer. Those that spin for long stall on a busy machine.
_WAITING = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "10000"}
# Mapped weights would count against whichever cgroup read them first, and under a ceiling be read again for each
# token. `--load-mode` has replaced `--no-mmap`: a build refuses the other's flag, and ignores the other's variable.
_UNMAPPED = ["LLAMA_ARG_MMAP=0", "LLAMA_ARG_LOAD_MODE=none"]


class LlamaCpp(Engine):
    """The engine for GGUF weights."""

    priority = 15
    cpu_priority = 5
    preparer = GgufConversion()
    fast_on_cpu: ClassVar = {"bf16": ("avx512_bf16",), "f16": ("f16c", "asimdhp")}
    reads = "GGUF"
    media = ()
    splits_over_gpus = False
    program = "llama-server"

    def install(self, say: Say) -> Path:
        command = installer.install(say)
        if not converter_python():
            say("llama.cpp: its converter needs PyTorch, and shares that of the engine `transformers`")
            transformers.install(say)
        return command

    def find(self) -> Install | None:
        if (command := find_command("llama.cpp", self.program, installer.folder())) is None:
            return None
        # conda-forge's build calls itself build 1.
        home = Path(command).resolve().parent
        packaged = next(home.parent.glob("conda-meta/llama.cpp-*.json"), None)
        described = packaged.name if packaged else _output_of(command, "--version")
        numbered = re.search(r"version: \S+ \(build (\d+), commit (\w+)", described)
        if not (version := numbered or re.search(r"(?:llama\.cpp-|version: )(\w[\w.]*)", described)):
            return None
        on_gpu = re.search(r"^\s+CUDA\d+:", _output_of(command, "--list-devices"), re.MULTILINE)
        devices: tuple[Device, ...] = ("gpu", "cpu") if on_gpu else ("cpu",)
        files = (file for folder in (home, home.parent / "lib") for name in _LIBRARIES for file in folder.glob(name))
        return Install(
            command, "-".join(version.groups()), devices, tuple(sorted({str(file.resolve()) for file in files}))
        )

    def lora_obstacle(self, lora: Lora, weights: Weights) -> str | None:
        if weights.format == "GGUF" and not lora.is_gguf:
            return f"over GGUF weights its LoRA must be GGUF too, which `{installer.LORA_CONVERTER}` makes"
        # It scales each tensor by `lora_alpha` over that tensor's own rank.
        lacking = [name for name in lora.features if name != "rank_pattern"]
        return f"it does not honour `{lacking[0]}`, which its LoRA sets" if lacking else None

    def setup(self, demand: Demand) -> Setup:
        slots = demand.concurrency or (_GPU_SLOTS if demand.device == "gpu" else 1)
        settings = {"quantization": demand.weights.quantization, "context": demand.context, "slots": slots}
        # Recurrent layers keep a state for each slot, which cannot be cut back to a shared prefix.
        shares = demand.concurrency is None and demand.device == "cpu" and not demand.weights.state_bytes
        settings |= {SHARED_SLOTS: _SHARED_SLOTS} if shares else {}
        cache = demand.weights.cache_size(demand.context * slots, "float16")
        memory = demand.weights.stored_bytes + demand.weights.lora_memory + cache + _RUNTIME[demand.device]
        template, lattice = demand.weights.template, dict(_LATTICE)
        if template and template.thinking_switch:
            lattice["reasoning_effort"] = "native"
        return Setup(
            settings,
            memory,
            lattice,
            concurrency=_SHARED_SLOTS if shares else slots,
            constrains="grammar",
            parses_reasoning=True,
            parses_tools=bool(template and template.carries_tools()),
        )

    def command(self, install: Install, launch: Launch, folder: Path, port: int) -> Command:
        context, slots = launch.settings["context"], launch.settings["slots"]
        # Any of its options can be set by a variable, which would change answers behind the trial's key.
        unset = [word for name in os.environ if name.startswith("LLAMA_") and name != _KEY for word in ("-u", name)]
        arguments = ["env", *unset, *_UNMAPPED, install.command, "--model", str(folder), "--alias", str(folder)]
        arguments += ["--host", "127.0.0.1", "--port", str(port), "--offline", "--no-webui", "--no-slots", "--jinja"]
        arguments += ["--ctx-size", str(context * slots), "--threads", str(launch.cpus)]
        if shared := launch.settings.get(SHARED_SLOTS):
            # A sliding window would drop the prefix that is copied between them.
            arguments += ["--parallel", str(shared), "--kv-unified", "--swa-full"]
        else:
            arguments += ["--parallel", str(slots)]
        arguments += ["--repeat-last-n", str(context)]
        arguments += ["--lora", launch.lora] if launch.lora else []
        arguments += ["--gpu-layers", "999"] if launch.gpus else ["--device", "none"]
        return Command(
            [*arguments, *_SAMPLING, *_MEMORY],
            dict(_WAITING),
            _KEY,
            "--slot-save-path" if shared else None,
        )


def _output_of(*command: str) -> str:
    try:
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
