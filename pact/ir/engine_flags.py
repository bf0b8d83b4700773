"""The flags of an engine that `serving.flags` cannot set, since a run rests on its own values for them."""

from collections.abc import Sequence
from itertools import pairwise

from pact.ir.document import invalid

_RESERVED = {
    "PACT sets where an engine listens, and its key": (
        "--host --port --uds --api-key --api-key-file --middleware --api-prefix --root-path --grpc "
        "--ssl-keyfile --ssl-certfile --ssl-key-file --ssl-cert-file"
    ),
    "give the file's flags one by one": "--config --models-preset",
    "name the model in `weights` and `revision`": (
        "--model -m --model-url -mu --models-dir --hf-repo -hf -hfr --hf-file -hff --docker-repo -dr --revision "
        "--alias -a --served-model-name"
    ),
    "name the LoRA in `lora`": "--lora --lora-scaled --lora-modules --lora-init-without-apply",
    "flags are written to the run's log, so set HF_TOKEN": "--hf-token -hft",
    "set `serving.context`": "--max-model-len --ctx-size -c",
    "set `serving.concurrency`": "--parallel -np",
    "use `--precision`, or set `serving.dtype`": "--dtype",
    "set `serving.gpus`": "--tensor-parallel-size -tp --gpu-memory-utilization",
}


def flag_names(words: Sequence[str]) -> list[str]:
    """The flags among a command's words, without their values. Engines read `_` as `-`."""
    return [word.partition("=")[0].replace("_", "-") for word in words if word.startswith("-")]


def quantization_in(words: Sequence[str]) -> str | None:
    """The method by which these flags have an engine quantise weights as it loads them, such as `fp8`."""
    parts = [part for word in words for part in word.split("=", 1)]
    return next((value.lower() for flag, value in pairwise(parts) if flag in ("--quantization", "-q")), None)


def require_free_flags(words: Sequence[str]) -> None:
    """Refuses a reserved flag, also by the start of its name, which vLLM takes for the whole."""
    if (words and not words[0].startswith("-")) or any(len(name.split()) > 1 for name in flag_names(words)):
        raise invalid("each flag and each value must be an item of its own", "write it like `[--seed, 7]`")
    for name in flag_names(words):
        for fix, flags in _RESERVED.items():
            if any(flag == name or (name.startswith("--") and flag.startswith(name)) for flag in flags.split()):
                raise invalid(f"`{name}` cannot be passed to an engine", f"remove it: {fix}")
