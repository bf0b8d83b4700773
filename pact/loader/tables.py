"""Tables as streams of rows. Their values stay text: `007` is not 7."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from pact.errors import PactError, Place, refusal
from pact.ir.suite import Row, Rows
from pact.loader.files import MAX_TABLE_BYTES, open_text, require_size
from pact.loader.headers import HEADER_WITHIN, Line, TableHints, filled, find_header, named_rows
from pact.loader.json_rows import json_rows, jsonl_rows
from pact.loader.nodes import SourceNode
from pact.loader.yaml_nodes import duplicate

MAX_CELL_CHARACTERS = 2**24

_SEPARATORS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}


def _separated_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    """The rows of CSV or TSV. The separator is the one under which a header shows, whatever the values hold."""
    with open_text(path, name, MAX_TABLE_BYTES, reading.encoding) as file:
        order = sorted(_SEPARATORS, key=lambda sign: sign != ("\t" if path.suffix.lower() == ".tsv" else ","))
        tops = {separator: _top(file, name, separator) for separator in order}
        headers = {separator: find_header(top, reading) for separator, top in tops.items()}
        separator = max(order, key=lambda sign: headers[sign].rank)
        top, header = tops[separator], headers[separator]
        spaced = bool(top) and any(cell.startswith(" ") for cell in top[header.position][1])
        lines = separated_lines(file, name, separator, skipinitialspace=spaced, strict=True)
        if not top:
            next(lines, None)  # Raises whatever left the top empty.
        yield from named_rows(
            lines, top, header, f"put double quotes around a value that holds {_SEPARATORS[separator]}"
        )


def _top(file: TextIO, name: str, separator: str) -> list[Line]:
    top: list[Line] = []
    with suppress(PactError):
        top.extend(islice(separated_lines(file, name, separator), HEADER_WITHIN))
    return top


def separated_lines(file: TextIO, name: str, separator: str, **dialect: Any) -> Iterator[Line]:
    """Each row that is not blank, from the file's start, at the line where it begins."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    file.seek(0)
    reader = csv.reader(file, delimiter=separator, **dialect)

    def placed() -> Iterator[Line]:
        line = 1
        try:
            for cells in reader:
                yield Place(name, line), cells
                line = reader.line_num + 1
        except csv.Error as error:
            fix = 'close each quote, and write a quote inside a quoted value as ""'
            raise refusal(Place(name, line), f"the row cannot be split: {error}", "syntax", fix) from None

    return filled(placed())


def csv_tree(text: str, name: str) -> SourceNode:
    """CSV as nodes, for an import, which may pass over nothing: the first row is the header, and every row must fit."""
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


def _workbook_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    from pact.loader.spreadsheets import workbook_rows

    return workbook_rows(path, name, reading)


def _parquet_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        require_size(path.stat().st_size, name, MAX_TABLE_BYTES)
        with pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Place(name, number), {column: _parquet_value(value) for column, value in row.items()}
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise refusal(name, f"not a readable Parquet file: {error}", "syntax", "write it again") from None


def _parquet_value(value: Any) -> Any:
    match value:
        case float():
            # A data frame turns a column of whole numbers into floats as soon as one value is missing.
            return None if math.isnan(value) else repr(value).removesuffix(".0")
        case bool():
            return value
        case int() | Decimal():
            return str(value)
        case date() | time():
            return value.isoformat()
    return value


READERS: dict[str, Callable[[Path, str, TableHints], Iterator[Row]]] = {
    ".csv": _separated_rows,
    ".tsv": _separated_rows,
    ".xlsx": _workbook_rows,
    ".parquet": _parquet_rows,
    ".jsonl": jsonl_rows,
    ".ndjson": jsonl_rows,
    ".json": json_rows,
}


class Table(Rows):
    """The rows of a file, which is read each time that they are iterated."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.reading = TableHints()
        """How it was last read, which says where its header is."""
        self._name = name

    def __iter__(self) -> Iterator[Row]:
        return self.read(TableHints())

    def read(self, reading: TableHints) -> Iterator[Row]:
        self.reading = reading
        return READERS[self.path.suffix.lower()](self.path, self._name, reading)


def rows_of(node: SourceNode, reading: TableHints) -> Iterator[Row]:
    """The rows of a field, whether they were written inline, as a table or as a folder of either."""
    for item in node.value if isinstance(node.value, list) else [node]:
        if isinstance(item.value, Table):
            yield from item.value.read(reading)
        elif isinstance(item.value, dict):
            yield item.place, {key: cell.as_text() for key, cell in item.value.items()}
