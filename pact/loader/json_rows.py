"""JSON lines, and a JSON list of any length, as rows."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, TextIO

from pact.errors import PactError, Place, refusal
from pact.ir.suite import Row
from pact.loader.files import MAX_DOCUMENT_BYTES, MAX_TABLE_BYTES, open_text
from pact.loader.headers import TableHints

_CHUNK = 2**16
_SPACE = re.compile(r"\s*")


class _Typed(float):
    """A number that remembers how it was written, since `1.10` is not `1.1` to a check."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise KeyError(next(key for key, value in pairs if entries.pop(key, pairs) is pairs))
    return entries


# Data frames write a missing value as NaN. A whole number past 64 bits stays text.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=_Typed,
    parse_int=lambda digits: int(digits) if len(digits) < 19 else digits,
    parse_constant=lambda word: None if word == "NaN" else word,
)


def jsonl_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    with open_text(path, name, MAX_TABLE_BYTES, reading.encoding) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                place = Place(name, number)
                try:
                    value = _DECODER.decode(line)
                except (ValueError, KeyError, RecursionError) as error:
                    raise _fault(error, place, "write one JSON object a line; a list belongs in `.json`") from None
                yield place, _row(value, place)


def holds_list(path: Path, name: str) -> bool:
    # Only the first sign matters, and the suite may yet name another encoding.
    with open_text(path, name, MAX_TABLE_BYTES, "latin-1") as file:
        return _Stream(file, name).next_sign() == "["


def json_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    with open_text(path, name, MAX_TABLE_BYTES, reading.encoding) as file:
        for place, value in list_entries(file, name, _DECODER):
            yield place, _row(value, place)


def list_entries(file: TextIO, name: str, decoder: json.JSONDecoder) -> Iterator[tuple[Place, Any]]:
    """Each value of the JSON list that the file holds, at the line where it begins."""
    stream = _Stream(file, name)
    stream.take("[")
    while stream.next_sign() != "]":
        yield stream.place(), stream.value(decoder)
        if stream.next_sign() != "]":
            stream.take(",")
    stream.take("]")
    if stream.next_sign():
        raise refusal(stream.place(), "not valid JSON: more follows the list", "syntax", "keep one list in a file")


class _Stream:
    """A window on the file, which holds the value being read and little more."""

    _FIX = "write a list of objects with commas between them, in double quotes and with no comments"

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = "", 0, 1

    def place(self) -> Place:
        return Place(self._name, self._line)

    def next_sign(self) -> str:
        """The next character that is no space, without taking it. Empty at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._at < len(self._text) or not self._widen():
                return self._text[self._at : self._at + 1]

    def take(self, sign: str) -> None:
        if self.next_sign() != sign:
            raise refusal(self.place(), f"not valid JSON: `{sign}` or `]` is missing", "syntax", self._FIX)
        self._at += 1

    def value(self, decoder: json.JSONDecoder) -> Any:
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._at)
            except (ValueError, KeyError, RecursionError) as error:
                if not isinstance(error, json.JSONDecodeError):
                    raise _fault(error, self.place(), self._FIX) from None
                if len(self._text) > MAX_DOCUMENT_BYTES or not self._widen():
                    self._move_to(error.pos)
                    raise _fault(error, self.place(), self._FIX) from None
            else:
                self._move_to(end)
                return value

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _widen(self) -> bool:
        if more := self._file.read(max(_CHUNK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _row(value: Any, place: Place) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise refusal(place, "the row is not a JSON object", "syntax", 'write it like {"input": "…"}')
    for key, cell in value.items():
        if type(cell) is int or type(cell) is _Typed:
            value[key] = cell.text if isinstance(cell, _Typed) else str(cell)
    return value


def _fault(error: Exception, place: Place, fix: str) -> PactError:
    if isinstance(error, KeyError):
        return refusal(place, f"`{error.args[0]}` is given twice in one object", "duplicate-key", "keep one of them")
    if isinstance(error, json.JSONDecodeError):
        return refusal(place, f"not valid JSON: {error.msg.removesuffix(' at')}", "syntax", fix)
    return refusal(place, "a value is nested too deep, or a number is too long", "too-large", "write it as text")
