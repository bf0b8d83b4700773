"""Writes an embedder's ONNX weights that only look words up, so that they take no time and no download."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

_FLOAT, _INT64 = 1, 7


def write_embedder(folder: Path, words: Sequence[str], vectors: Any) -> None:
    """A text's vector is the mean of its words' rows in `vectors`. The first word stands for all unknown ones."""
    folder.mkdir(parents=True)
    tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate(words)}, words[0]))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    node = _field(1, b"table") + _field(1, b"input_ids") + _field(2, b"rows") + _field(4, b"Gather")
    shape = b"".join(_field(1, size) for size in vectors.shape)
    table = shape + _field(2, _FLOAT) + _field(8, b"table") + _field(9, vectors.astype("<f4").tobytes())
    ends = _field(11, _typed(b"input_ids", _INT64)) + _field(12, _typed(b"rows", _FLOAT))
    graph = _field(1, node) + _field(2, b"words") + _field(5, table) + ends
    (folder / "model.onnx").write_bytes(_field(1, 8) + _field(8, _field(2, 13)) + _field(7, graph))


def _typed(name: bytes, kind: int) -> bytes:
    return _field(1, name) + _field(2, _field(1, _field(1, kind)))


def _field(number: int, value: int | bytes) -> bytes:
    """A field of protobuf, by its number in `onnx.proto`."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
