"""What a LoRA is, known without loading it: a folder that PEFT saved, or a GGUF file made of one."""

import json
import math
from dataclasses import replace
from pathlib import Path

from pact.digests import digest
from pact_grid.engines.digests import part_of
from pact_grid.engines.weights import Lora, WeightsError, header_of, read_json
from pact_grid.protocol.plan import Launch

_CONFIG, _TENSORS = "adapter_config.json", "adapter_model.safetensors"
_LONGEST_HEADER = 2**26
_FEATURES = (
    *("use_rslora", "rank_pattern", "alpha_pattern", "use_dora", "use_qalora", "lora_bias", "modules_to_save"),
    *("trainable_token_indices", "layer_replication", "alora_invocation_tokens", "target_parameters"),
)
"""PEFT's options that change what the tensors mean. An engine that does not know one may ignore it without a word."""
_CHANGES_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")
"""Values of `init_lora_weights` that take a part out of the base weights."""


def describe_lora(path: str) -> Lora:
    """Raises `WeightsError` unless `path` is a whole LoRA on this node."""
    place = Path(path)
    try:
        parts = [*map(part_of, lora_files(place))]
        shape = _packed_shape(place) if place.is_file() else _peft_shape(place)
    except OSError as error:
        lacking = Path(error.filename or place).name
        raise WeightsError(f"its LoRA cannot be read (`{lacking}`: {error.strerror}){_hint(place)}") from None
    content = digest([part["sha256"] for part in parts])
    return replace(shape, digest=content, stored_bytes=sum(part["bytes"] for part in parts))


def lora_files(place: Path) -> list[Path]:
    """All that an engine reads of it."""
    return [place] if place.suffix.lower() == ".gguf" else [place / _CONFIG, place / _TENSORS]


def fetch_lora(launch: Launch) -> Path | None:
    """Where the launch's LoRA lies, if it has one. Raises `WeightsError` unless that is the one that was planned."""
    if "lora" not in launch.settings:
        return None
    if not launch.lora:
        raise WeightsError("this store does not say where its LoRA lies; start a new run, which reuses what holds")
    if describe_lora(launch.lora).digest != launch.settings["lora"]:
        raise WeightsError("its LoRA's files changed since the run was planned")
    return Path(launch.lora)


def _hint(place: Path) -> str:
    if (place / "adapter_model.bin").is_file():
        return "; save it with `safe_serialization=True`, since a `.bin` file can run code"
    if inner := sorted(each.parent.name for each in place.glob(f"*/{_CONFIG}")):
        return f"; name one of the folders in it, such as `{inner[-1]}`"
    return f"; `lora` names a folder with `{_CONFIG}` and `{_TENSORS}`, or a GGUF file"


def _packed_shape(file: Path) -> Lora:
    if header_of(file).values.get("adapter.type") != "lora":
        raise WeightsError(f"`{file.name}` is no LoRA; whole weights go under `weights`")
    return Lora(memory=file.stat().st_size, is_gguf=True)


def _peft_shape(folder: Path) -> Lora:
    config = read_json(folder / _CONFIG)
    if (kind := config.get("peft_type", "LORA")) != "LORA" or not isinstance(rank := config.get("r"), int) or rank < 1:
        raise WeightsError(f"`{_CONFIG}` is of no LoRA (`peft_type: {kind}`); merge it, and name that under `weights`")
    features = [name for name in _FEATURES if config.get(name)]
    features += ["bias"] if config.get("bias", "none") != "none" else []
    features += ["init_lora_weights"] if str(config.get("init_lora_weights")).startswith(_CHANGES_THE_BASE) else []
    return Lora(memory=4 * _values_in(folder / _TENSORS), rank=rank, features=tuple(features))


def _values_in(file: Path) -> int:
    try:
        with file.open("rb") as stream:
            length = int.from_bytes(stream.read(8), "little")
            header = json.loads(stream.read(min(length, _LONGEST_HEADER)))
        tensors = [each for name, each in header.items() if name != "__metadata__"]
        if 8 + length + max(each["data_offsets"][1] for each in tensors) <= file.stat().st_size:
            return sum(math.prod(each["shape"]) for each in tensors)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise WeightsError(f"`{file.name}` of its LoRA is cut short or holds no tensors; copy it, or save it, again")
