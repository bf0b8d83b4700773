"""CSV, JSON lines and long JSON lists as nodes. Unlike in a suite's tables, only blank rows are passed over."""

import io
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pact.errors import PactError, Place, refusal
from pact.loader.json_rows import list_entries
from pact.loader.nodes import SourceNode
from pact.loader.tables import separated_lines
from pact.loader.yaml_nodes import MAX_DEPTH, duplicate, read_json, scalar

_LONG = 100_000
_HALF_A_CHARACTER = re.compile(r"\\u(?:d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f])", re.IGNORECASE)


def read_csv(text: str, name: str) -> SourceNode:
    """The first row names the columns. Commas part them, unless that row has none but has semicolons or tabs."""
    head = text.lstrip("\n").partition("\n")[0]
    lines = separated_lines(io.StringIO(text), name, next((sign for sign in ",;\t" if sign in head), ","), strict=True)
    fix = 'start with the header; put double quotes around a value that holds a comma or a quote, and write that as ""'
    rows: list[SourceNode] = []
    header: list[str] = []
    for place, cells in lines:
        if not header:
            header = [cell.strip() for cell in cells]
            if twice := next((each for each in header if each and header.count(each) > 1), None):
                raise PactError(duplicate(twice, place, place))
        elif len(cells) != len(header) or any(cell for key, cell in zip(header, cells, strict=True) if not key):
            cause = f"the row's {len(cells)} values do not fit the {sum(map(bool, header))} named columns"
            raise refusal(place, cause, "syntax", fix)
        else:
            rows.append(
                SourceNode(
                    {key: SourceNode(cell, place) for key, cell in zip(header, cells, strict=True) if key}, place
                )
            )
    return SourceNode(rows, Place(name, 1))


def read_any_json(text: str, name: str) -> SourceNode:
    """A long list is read several times faster, and its values then have the line at which their row starts."""
    if len(text) > _LONG and not _HALF_A_CHARACTER.search(text):
        with suppress(PactError, ValueError):  # The slow way reads what is no list, or says what is wrong, and where.
            entries = list_entries(io.StringIO(text), name, _DECODER)
            return SourceNode([_row(value, place) for place, value in entries], Place(name, 1))
    return read_json(text, name)


class _Number(str):
    """As it was typed."""


_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=_Number, parse_float=_Number, parse_constant=str)


def _row(value: Any, place: Place, depth: int = 1) -> SourceNode:
    """As `read_json` would give it, or else a `ValueError`."""
    if value is None or type(value) is str:
        return SourceNode(value, place, value)
    if depth >= MAX_DEPTH:
        raise ValueError
    if type(value) is tuple:
        if len(entries := {key: _row(each, place, depth + 1) for key, each in value}) < len(value):
            raise ValueError
        return SourceNode(entries, place)
    if type(value) is list:
        return SourceNode([_row(each, place, depth + 1) for each in value], place)
    return SourceNode(scalar(text := json.dumps(value) if type(value) is bool else str(value)), place, text)


def _line(text: str, place: Place) -> SourceNode:
    with suppress(ValueError, RecursionError):
        if not _HALF_A_CHARACTER.search(text):
            return _row(_DECODER.decode(text), place)
    row = read_json(text, place.file)
    for node in row.walk():
        node.place = place
    return row


def read_jsonl(text: str, name: str) -> SourceNode:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [_line(line, Place(name, number))] if line.strip() else []
        except PactError as error:
            moved = replace(error.diagnostics[0], place=Place(name, number), fix="write one JSON object a line")
            raise PactError(moved) from None
    return SourceNode(rows, Place(name, 1))
