"""llama.cpp's prepare step: its own converter writes safetensors as GGUF, and its own quantiser narrows that."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

from pact.ir.precision import BITS, DTYPES
from pact_grid.engines.engine import Install, PrepareStep, Weights
from pact_grid.engines.installers.llama_cpp import CONVERTER, LORA_CONVERTER
from pact_grid.engines.llama_cpp_tools import (
    CONVERTER_NEEDS,
    converter_command,
    lora_converter_command,
    quantizer_command,
)

_MIXED_BITS = {"q5_k_m": 5.8, "q5_k_s": 5.6, "q4_k_m": 5.0, "q4_k_s": 4.7, "q4_0": 4.6, "iq4_nl": 4.7, "iq4_xs": 4.5}
_MIXED_BITS |= {"q3_k_l": 4.4, "q3_k_m": 4.1, "q3_k_s": 3.6, "q2_k": 3.3}
"""With the matrices that a quantisation keeps wider than its name says."""
_SHORT_ROW_BITS = {"q6_k": 8.5, "q5_k_m": 6.5, "q5_k_s": 6.1, "q4_k_m": 6.1, "q4_k_s": 5.7}
_SHORT_ROW_BITS |= {"q3_k_l": 5.3, "q3_k_m": 5.1, "q3_k_s": 4.6, "q2_k": 4.8, "iq4_xs": 4.7}
"""Where rows do not divide into blocks of 256, the quantiser falls back on types with blocks of 32."""
_NOT_CONVERTIBLE = "NotImplementedError|is not supported|Can not map tensor"
_BESIDE_THE_MATRICES = 2**24
"""The tokenizer, and the norms, which stay in float32."""


class GgufConversion:
    """Makes the GGUF file of one precision, for any architecture that the installed llama.cpp knows."""

    reads = ("safetensors",)
    precisions = tuple(BITS)
    about_tools = (
        f"The converter needs `pip install {' '.join(CONVERTER_NEEDS)}`.",
        f"PACT's copy is ../{CONVERTER}, from the folder of llama-server.",
    )

    def obstacle(self, install: Install, weights: Weights) -> str | None:
        if weights.precision not in DTYPES:
            return f"its weights are quantised already ({weights.precision})"
        if not ((converter := converter_command(install)) and quantizer_command(install)):
            return "this build lacks the converter or quantiser, which `pact engine install llama.cpp --force` has"
        if weights.lora and not weights.lora.is_gguf and not lora_converter_command(install):
            return f"this build lacks `{LORA_CONVERTER}`, which `pact engine install llama.cpp --force` has"
        if not (names := weights.architectures):
            return "its `config.json` names no architecture"
        if not any(f'"{name}"' in _registry(Path(converter[-1])) for name in names):
            return f"the converter of llama.cpp {install.version} does not know the architecture `{names[0]}`"
        return None

    def prepared(self, weights: Weights, precision: str) -> Weights:
        bits = _MIXED_BITS.get(precision, BITS[precision])
        if weights.row_multiple % 256:
            bits = _SHORT_ROW_BITS.get(precision, bits) if weights.row_multiple % 32 == 0 else max(bits, 16)
        values = weights.stored_bytes // weights.width
        # The embeddings are a large part of a small model, and keep up to 8.5 bits.
        embeddings = min(weights.embedding_values, values)
        size = math.ceil((embeddings * max(bits, BITS["q8_0"]) + (values - embeddings) * bits) / 8)
        return replace(weights, stored_bytes=size + _BESIDE_THE_MATRICES, quantization=precision.upper())

    def steps(self, install: Install, weights: Weights, precision: str) -> list[PrepareStep]:
        is_here = Path(install.command).is_absolute()  # An export asks for the steps of any machine.
        converter = (is_here and converter_command(install)) or ["python", "convert_hf_to_gguf.py"]
        quantizer = (is_here and quantizer_command(install)) or ["llama-quantize"]
        whole = precision if precision in DTYPES else weights.precision
        convert = partial(_convert, converter, whole)
        steps = [PrepareStep(f"converting to GGUF at {whole}", f"{whole}.gguf", convert, _NOT_CONVERTIBLE)]
        if precision != whole:
            quantise = partial(_quantise, quantizer, precision)
            steps.append(PrepareStep(f"quantising to {precision}", f"{precision}.gguf", quantise))
        return steps

    def lora_step(self, install: Install, weights: Path) -> PrepareStep:
        """In float32, which keeps a LoRA's values whatever the precision of the weights under it."""
        tool = (Path(install.command).is_absolute() and lora_converter_command(install)) or ["python", LORA_CONVERTER]
        return PrepareStep("converting its LoRA to GGUF", "lora.gguf", partial(_convert_lora, tool, weights))


def _convert_lora(tool: list[str], weights: Path, folder: Path, target: Path) -> list[str]:
    return [*_convert(tool, "f32", folder, target), "--base", str(weights)]


def _convert(tool: list[str], precision: str, folder: Path, target: Path) -> list[str]:
    return [*tool, str(folder), "--outtype", precision, "--outfile", str(target)]


def _quantise(tool: list[str], precision: str, whole: Path, target: Path) -> list[str]:
    return [*tool, str(whole), str(target), precision.upper()]


def _registry(script: Path) -> str:
    """The source that names the converter's architectures. Asking the converter would take seconds, to load PyTorch."""
    files = (script, script.parent / "conversion" / "__init__.py")
    return "".join(file.read_text("utf-8", "replace") for file in files if file.is_file())
