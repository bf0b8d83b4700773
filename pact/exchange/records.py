"""CSV, JSON lines and long JSON lists as nodes. Unlike in a suite's tables, only blank rows are passed over."""

import csv
import io
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pact.errors import PactError, Place, refusal
from pact.loader.nodes import Node
from pact.loader.tables import MAX_CELL_CHARACTERS
from pact.loader.yaml_nodes import MAX_DEPTH, duplicate, read_json, scalar

_LONG = 100_000
_BETWEEN_ROWS = re.compile(r"[ \t\n]*([,\]])[ \t\n]*")
_HALF_A_CHARACTER = re.compile(r"\\u(?:d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f])", re.IGNORECASE)


def read_csv(text: str, name: str) -> Node:
    """The first row names the columns. Commas part them, unless that row has none but has semicolons or tabs."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    head = text.lstrip("\n").partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=next((sign for sign in ",;\t" if sign in head), ","), strict=True)
    fix = 'start with the header; put double quotes around a value that holds a comma or a quote, and write that as ""'
    rows: list[Node] = []
    header: list[str] = []
    place = Place(name, 1)
    try:
        for cells in reader:
            if not header:
                header = [cell.strip() for cell in cells] if any(cells) else []
                if twice := next((each for each in header if each and header.count(each) > 1), None):
                    raise PactError(duplicate(twice, place, place))
            elif "".join(cells).strip():
                if len(cells) != len(header) or any(cell for key, cell in zip(header, cells, strict=True) if not key):
                    cause = f"the row's {len(cells)} values do not fit the {sum(map(bool, header))} named columns"
                    raise refusal(place, cause, "syntax", fix)
                rows.append(
                    Node({key: Node(cell, place) for key, cell in zip(header, cells, strict=True) if key}, place)
                )
            place = Place(name, reader.line_num + 1)
    except csv.Error as error:
        raise refusal(place, f"the row cannot be split: {error}", "syntax", fix) from None
    return Node(rows, Place(name, 1))


def read_any_json(text: str, name: str) -> Node:
    """A long list is read several times faster, and its values then have the line at which their row starts."""
    if len(text) > _LONG and (opening := re.match(r"[ \t\n]*\[[ \t\n]*", text)) and not _HALF_A_CHARACTER.search(text):
        with suppress(ValueError, RecursionError):  # The slow way says what is wrong, and where.
            rows, start, line = [], opening.end(), 1 + opening[0].count("\n")
            while True:
                value, end = _DECODER.raw_decode(text, start)
                rows.append(_row(value, Place(name, line)))
                if not (sign := _BETWEEN_ROWS.match(text, end)) or (sign[1] == "]") != (sign.end() == len(text)):
                    break
                if sign[1] == "]":
                    return Node(rows, Place(name, 1))
                start, line = sign.end(), line + text.count("\n", start, sign.end())
    return read_json(text, name)


class _Number(str):
    """As it was typed."""


_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=_Number, parse_float=_Number, parse_constant=str)


def _row(value: Any, place: Place, depth: int = 1) -> Node:
    """As `read_json` would give it, or else a `ValueError`."""
    if value is None or type(value) is str:
        return Node(value, place, value)
    if depth >= MAX_DEPTH:
        raise ValueError
    if type(value) is tuple:
        if len(entries := {key: _row(each, place, depth + 1) for key, each in value}) < len(value):
            raise ValueError
        return Node(entries, place)
    if type(value) is list:
        return Node([_row(each, place, depth + 1) for each in value], place)
    return Node(scalar(text := json.dumps(value) if type(value) is bool else str(value)), place, text)


def _line(text: str, place: Place) -> Node:
    with suppress(ValueError, RecursionError):
        if not _HALF_A_CHARACTER.search(text):
            return _row(_DECODER.decode(text), place)
    return _placed(read_json(text, place.file), place)


def read_jsonl(text: str, name: str) -> Node:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [_line(line, Place(name, number))] if line.strip() else []
        except PactError as error:
            moved = replace(error.diagnostics[0], place=Place(name, number), fix="write one JSON object a line")
            raise PactError(moved) from None
    return Node(rows, Place(name, 1))


def _placed(node: Node, place: Place) -> Node:
    node.place = place
    for child in (
        node.value.values() if isinstance(node.value, dict) else node.value if isinstance(node.value, list) else ()
    ):
        _placed(child, place)
    return node
