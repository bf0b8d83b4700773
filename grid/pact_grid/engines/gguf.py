"""The header of a GGUF file, and which of a repository's files make up one quantisation.

Every plan reads a header. The `gguf` package takes seconds over a tokenizer's lists, and cannot read a file's start.
"""

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from mmap import mmap
from typing import Any

_MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")
_LONGEST_LIST = 4_000_000
_MOST_KEYS = 10_000
_NUMBERS_KEPT = 1024
_TEXT_KEPT = 2**20
# `general.file_type`, as in llama.h. A dash is a number that is no longer used.
_FILE_TYPES = """F32 F16 Q4_0 Q4_1 - - - Q8_0 Q5_0 Q5_1 Q2_K Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K
IQ2_XXS IQ2_XS Q2_K_S IQ3_XS IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ3_M IQ2_S IQ2_M IQ4_XS IQ1_M BF16 - - - TQ1_0 TQ2_0
MXFP4_MOE NVFP4 Q1_0"""
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)


@dataclass(frozen=True)
class GgufHeader:
    """The metadata at the start of a GGUF file."""

    values: dict[str, Any]
    tokenizer: tuple[slice, ...]
    """Where the tokenizer and its chat template lie in the file."""

    @property
    def quantization(self) -> str:
        names = {number: name for number, name in enumerate(_FILE_TYPES.split()) if name != "-"}
        return names.get(self.number("general.file_type", -1), "unknown")

    @property
    def is_recurrent(self) -> bool:
        """Whether some layers keep a state. Granite's plain models have the keys of its hybrid ones, and do not."""
        is_plain = self.values.get("general.architecture") in ("granite", "granitemoe")
        return not is_plain and any(re.search(r"\.(ssm|wkv|shortconv|kda)\.", key) for key in self.values)

    def number(self, key: str, default: int = 0) -> int:
        """A whole number, or the largest of one for each layer. `{}` in the key stands for the architecture."""
        value = self.values.get(key.format(self.values.get("general.architecture")))
        value = max(value, default=None) if isinstance(value, tuple) else value
        return value if isinstance(value, int) else default


def read_header(data: bytes | mmap) -> GgufHeader:
    """Parses a header, or raises ValueError. `data` may be only a file's start."""
    with memoryview(data) as view:
        if len(view) < 24 or view[:4] != _MAGIC:
            raise ValueError("it does not start as a GGUF file does; it may be a Git LFS pointer or an error page")
        version, _, count = struct.unpack_from("<IQQ", view, 4)
        if version not in (2, 3) or count > _MOST_KEYS:
            raise ValueError("it is not little-endian GGUF of version 2 or 3")
        values, tokenizer, end = {}, [], 24
        try:
            for _ in range(count):
                key, at = _value(view, start := end, _STRING)
                values[key], end = _value(view, at + 4, *struct.unpack_from("<I", view, at))
                if key.startswith("tokenizer."):
                    tokenizer.append(slice(start, end))
        except (struct.error, KeyError, OverflowError):
            end = len(view) + 1
        if end > len(view):
            raise ValueError("its header is damaged or cut off")
    return GgufHeader(values, tuple(tokenizer))


def _value(view: memoryview, at: int, kind: int) -> tuple[Any, int]:
    """Reads one value, and gives it with where it ends. Long texts and lists are passed over."""
    if kind == _STRING:
        end = at + 8 + _LENGTH.unpack_from(view, at)[0]
        return str(view[at + 8 : min(end, at + _TEXT_KEPT)], "utf-8", "replace"), end
    if kind != _ARRAY:
        return struct.unpack_from(form := f"<{_SCALARS[kind]}", view, at)[0], at + struct.calcsize(form)
    kind, count = struct.unpack_from("<IQ", view, at)
    if count > _LONGEST_LIST:
        raise OverflowError
    at += 12
    if kind == _STRING:
        for _ in range(count):
            at += 8 + _LENGTH.unpack_from(view, at)[0]
        return None, at
    form = f"<{count}{_SCALARS[kind]}"
    return struct.unpack_from(form, view, at) if count <= _NUMBERS_KEPT else None, at + struct.calcsize(form)


def parts_of(name: str) -> list[str]:
    """The files of a model that was split, first to last, given any one of them."""
    count = int(match[1]) if (match := _PART.search(name)) else 0
    return [_PART.sub(f"-{part:05}-of-{count:05}", name) for part in range(1, count + 1)] or [name]


def models_among(names: Iterable[str], wanted: str = "") -> list[str]:
    """The first file of each model whose name ends in the quantisation `wanted`, or is `wanted`."""
    ending = re.compile(rf"(^|[-./]){re.escape(wanted)}(\.gguf)?$" if wanted else "", re.IGNORECASE)
    files = (name for name in names if name.lower().endswith(".gguf") and "mmproj" not in name.lower())
    return sorted({parts_of(name)[0] for name in files if name == wanted or ending.search(_PART.sub("", name))})
