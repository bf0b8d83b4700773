"""JSON lines, and a JSON list of any length: as rows for a suite, or as nodes for an import."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TextIO

from pact.errors import PactError, Place, refusal
from pact.ir.scalars import scalar
from pact.ir.suite import Row
from pact.loader.files import MAX_DOCUMENT_BYTES, MAX_TABLE_BYTES, open_text
from pact.loader.headers import TableHints
from pact.loader.nodes import SourceNode
from pact.loader.yaml_nodes import MAX_DEPTH, read_json

_CHUNK = 2**16
_LONG = 100_000
_SPACE = re.compile(r"\s*")
_HALF_A_CHARACTER = re.compile(r"\\u(?:d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f])", re.IGNORECASE)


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
_AS_TYPED = json.JSONDecoder(object_pairs_hook=_object, parse_int=_Typed, parse_float=_Typed, parse_constant=str)


def jsonl_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    with open_text(path, name, MAX_TABLE_BYTES, reading.encoding) as file:
        for place, line in _filled_lines(file, name):
            try:
                value = _DECODER.decode(line)
            except (ValueError, KeyError, RecursionError) as error:
                raise _fault(error, place, "write one JSON object a line; a list belongs in `.json`") from None
            yield place, _row(value, place)


def jsonl_tree(text: str, name: str) -> SourceNode:
    """JSON lines as a list of nodes."""
    return SourceNode(
        [_line_node(line, place) for place, line in _filled_lines(text.split("\n"), name)], Place(name, 1)
    )


def _filled_lines(lines: Iterable[str], name: str) -> Iterator[tuple[Place, str]]:
    return ((Place(name, number), line) for number, line in enumerate(lines, 1) if line.strip())


def holds_list(path: Path, name: str) -> bool:
    # Only the first sign matters, and the suite may yet name another encoding.
    with open_text(path, name, MAX_TABLE_BYTES, "latin-1") as file:
        return _Stream(file, name).next_sign() == "["


def json_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    with open_text(path, name, MAX_TABLE_BYTES, reading.encoding) as file:
        for place, value in _list_entries(file, name, _DECODER):
            yield place, _row(value, place)


def json_tree(text: str, name: str) -> SourceNode:
    """As `read_json`, but several times faster for a long list, whose values then have the line of their row."""
    if len(text) > _LONG and not _HALF_A_CHARACTER.search(text):
        with suppress(PactError, ValueError):  # The slow way reads what is no list, or says what is wrong, and where.
            entries = _list_entries(io.StringIO(text), name, _AS_TYPED)
            return SourceNode([_node(value, place) for place, value in entries], Place(name, 1))
    return read_json(text, name)


def _list_entries(file: TextIO, name: str, decoder: json.JSONDecoder) -> Iterator[tuple[Place, Any]]:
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


def _line_node(text: str, place: Place) -> SourceNode:
    with suppress(ValueError, KeyError, RecursionError):
        if not _HALF_A_CHARACTER.search(text):
            return _node(_AS_TYPED.decode(text), place)
    try:
        row = read_json(text, place.file)
    except PactError as error:
        raise PactError(replace(error.diagnostics[0], place=place, fix="write one JSON object a line")) from None
    for node in row.walk():
        node.place = place
    return row


def _node(value: Any, place: Place, depth: int = 1) -> SourceNode:
    """The node that `read_json` would give for a decoded value. Raises ValueError where that would refuse it."""
    if value is None or isinstance(value, str):
        return SourceNode(value, place, value)
    if depth >= MAX_DEPTH:
        raise ValueError
    if isinstance(value, dict):
        return SourceNode({key: _node(each, place, depth + 1) for key, each in value.items()}, place)
    if isinstance(value, list):
        return SourceNode([_node(each, place, depth + 1) for each in value], place)
    text = value.text if isinstance(value, _Typed) else json.dumps(value)
    return SourceNode(scalar(text), place, text)


def _fault(error: Exception, place: Place, fix: str) -> PactError:
    if isinstance(error, KeyError):
        return refusal(place, f"`{error.args[0]}` is given twice in one object", "duplicate-key", "keep one of them")
    if isinstance(error, json.JSONDecodeError):
        return refusal(place, f"not valid JSON: {error.msg.removesuffix(' at')}", "syntax", fix)
    return refusal(place, "a value is nested too deep, or a number is too long", "too-large", "write it as text")
