"""JSON lines, and a JSON list of any length: as rows for a suite, or as nodes for an import."""

import io
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from pact.errors import PactError, Place, refusal, suggestion
from pact.ir.scalars import scalar, whole_number
from pact.ir.suite import Row
from pact.loader.cells import TypedFloat
from pact.loader.files import MAX_DOCUMENT_BYTES, MAX_TABLE_BYTES, open_text
from pact.loader.headers import TableHints, folded
from pact.loader.nodes import SourceNode
from pact.loader.yaml_nodes import MAX_DEPTH, read_json

_Keys = tuple[str, ...]

_DEEPEST_LIST = 4
_CHUNK = 2**16
_LONG = 100_000
_SPACE = re.compile(r"\s*")
_HALF_A_CHARACTER = re.compile(r"\\u(?:d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f])", re.IGNORECASE)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise KeyError(next(key for key, value in pairs if entries.pop(key, pairs) is pairs))
    return entries


# Data frames write a missing value as NaN. A whole number past 64 bits stays text.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=TypedFloat,
    parse_int=lambda digits: int(digits) if len(digits) < 19 else whole_number(digits) or digits,
    parse_constant=lambda word: None if word == "NaN" else word,
)
_AS_TYPED = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=TypedFloat, parse_float=TypedFloat, parse_constant=str
)


def jsonl_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    with open_text(path, name, MAX_TABLE_BYTES, reading.settings.encoding) as file:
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


def holds_rows(path: Path, name: str) -> bool:
    """Whether a JSON file holds a list or an object."""
    # Only the first sign matters, and the suite may yet name another encoding.
    with open_text(path, name, MAX_TABLE_BYTES, "latin-1") as file:
        return _Stream(file, name).next_sign() in ("[", "{")


def json_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    """The rows of a list, of the list inside an object, or of objects that follow each other."""
    with open_text(path, name, MAX_TABLE_BYTES, reading.settings.encoding) as file:
        keys = _keys_of_rows(_Stream(file, name), reading)
        file.seek(0)
        if keys == ():
            entries = _list_entries(file, name, _DECODER)
        else:
            entries = _Stream(file, name).values() if keys is None else _entries_at(_Stream(file, name), keys)
        for place, value in entries:
            yield place, _row(value, place)


def wraps_its_rows(path: Path, name: str, reading: TableHints) -> bool:
    with open_text(path, name, MAX_TABLE_BYTES, reading.settings.encoding) as file:
        return bool(_keys_of_rows(_Stream(file, name), reading))


def _keys_of_rows(stream: "_Stream", reading: TableHints) -> _Keys | None:
    """The keys that lead to the file's list of rows. None where its outermost objects are the rows themselves."""
    if stream.next_sign() != "{":
        return ()
    start, outline = stream.place(), dict(_outline(stream))
    if stream.next_sign():
        return None
    lists = {".".join(keys): keys for keys, columns in outline.items() if columns}
    if (named := reading.settings.rows_at) in lists:
        return lists[named]
    fitting = [name for name, keys in lists.items() if not reading.inputs.isdisjoint(map(folded, outline[keys]))]
    own = {folded(keys[0]) for keys in outline if ".".join(keys) not in fitting}
    if not reading.inputs.isdisjoint(own) or not lists:
        return None
    if named is not None:
        raise refusal(start, f"there is no list of objects at `{named}`", "missing-column", suggestion(named, lists))
    if len(names := fitting or list(lists)) > 1:
        cause = f"the rows could be in any of the lists {', '.join(f'`{name[:40]}`' for name in names[:10])}"
        raise refusal(start, cause, "ambiguous-list", "name one in the suite, with `columns: {rows_at: KEY}`")
    return lists[names[0]]


def _outline(stream: "_Stream", keys: _Keys = ()) -> Iterator[tuple[_Keys, list[str]]]:
    """Passes over a value. Gives the keys of all in it but objects, each with its columns if it lists objects."""
    if stream.next_sign() == "{" and len(keys) < _DEEPEST_LIST:
        for key in stream.each_key():
            yield from _outline(stream, (*keys, key))
    elif stream.next_sign() == "[":
        columns: list[str] = []
        for _, entry in stream.entries(_DECODER):
            columns = columns or (list(entry) if isinstance(entry, dict) else [])
        yield keys, columns
    else:
        stream.value(_DECODER)
        yield keys, []


def _entries_at(stream: "_Stream", keys: _Keys) -> Iterator[tuple[Place, Any]]:
    for wanted in keys:
        for key in stream.each_key():
            if key == wanted:
                break
            deque(_outline(stream), maxlen=0)
    return stream.entries(_DECODER)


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
    yield from stream.entries(decoder)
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

    def entries(self, decoder: json.JSONDecoder) -> Iterator[tuple[Place, Any]]:
        """Each value of the list that comes next, at the line where it begins."""
        return ((self.place(), self.value(decoder)) for _ in self._members("[", "]"))

    def each_key(self) -> Iterator[str]:
        """Each key of the object that comes next. The caller takes its value."""
        seen = set()
        for _ in self._members("{", "}"):
            if self.next_sign() != '"':
                raise refusal(self.place(), "not valid JSON: a key in double quotes is missing", "syntax", self._FIX)
            if (key := self.value(_DECODER)) in seen:
                raise _fault(KeyError(key), self.place(), self._FIX)
            seen.add(key)
            self._take(":")
            yield key

    def values(self) -> Iterator[tuple[Place, Any]]:
        """Each value that is left in the file."""
        while self.next_sign():
            yield self.place(), self.value(_DECODER)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.next_sign() != closing:
            yield
            if self.next_sign() != closing:
                self._take(",", f" or `{closing}`")
        self._take(closing)

    def _take(self, sign: str, other: str = "") -> None:
        if self.next_sign() != sign:
            raise refusal(self.place(), f"not valid JSON: `{sign}`{other} is missing", "syntax", self._FIX)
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
                # The window may end inside a number, as after the `1` or `1e-` of `1e-5`.
                if end + 2 < len(self._text) or not self._widen():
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
        if type(cell) is int or type(cell) is TypedFloat:
            value[key] = cell.text if isinstance(cell, TypedFloat) else str(cell)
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
    text = value.text if isinstance(value, TypedFloat) else json.dumps(value)
    return SourceNode(scalar(text), place, text)


def _fault(error: Exception, place: Place, fix: str) -> PactError:
    if isinstance(error, KeyError):
        return refusal(place, f"`{error.args[0]}` is given twice in one object", "duplicate-key", "keep one of them")
    if isinstance(error, json.JSONDecodeError):
        return refusal(place, f"not valid JSON: {error.msg.removesuffix(' at')}", "syntax", fix)
    return refusal(place, "a value is nested too deep, or a number is too long", "too-large", "write it as text")
