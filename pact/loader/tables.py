"""Tables as streams of rows. Their values stay text: `007` is not 7."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from pact.errors import PactError, Place, refusal
from pact.ir.suite import Row, Rows
from pact.loader.cells import TypedFloat, TypedInt, as_cell
from pact.loader.files import MAX_TABLE_BYTES, format_of, is_gzipped, open_bytes, open_text
from pact.loader.headers import HEADER_WITHIN, Line, TableHints, filled, find_header, named_rows
from pact.loader.json_rows import json_rows, jsonl_rows, wraps_its_rows
from pact.loader.nodes import SourceNode
from pact.loader.yaml_nodes import duplicate

MAX_CELL_CHARACTERS = 2**24

_SEPARATORS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}
_NO_QUOTING = "if quotes are part of the texts, set `columns: {quotes: false}` in the suite"


def _separated_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    """The rows of CSV or TSV. The separator is the one under which a header shows, whatever the values hold."""
    settings = reading.settings
    quoting = csv.QUOTE_NONE if settings.quotes is False else csv.QUOTE_MINIMAL
    with open_text(path, name, MAX_TABLE_BYTES, settings.encoding) as file:
        order = sorted(_SEPARATORS, key=lambda sign: sign != ("\t" if format_of(path) == ".tsv" else ","))
        tops = {separator: _top(file, name, separator, quoting) for separator in order}
        if given := [(Place(name, 1), list(settings.header))] if settings.header else []:
            separator = max(order, key=lambda sign: sum(len(cells) == len(given[0][1]) for _, cells in tops[sign]))
            top = given
        else:
            separator = max(order, key=lambda sign: find_header(tops[sign], reading).rank)
            top = tops[separator]
        header = find_header(top, reading)
        names = top[header.position][1] if top else []
        if given and tops[separator]:
            spaced = all(cell.startswith(" ") for _, cells in tops[separator] for cell in cells[1:2])
        else:
            spaced = any(cell.startswith(" ") for cell in names)
        lines = separated_lines(file, name, separator, skipinitialspace=spaced, quoting=quoting, strict=True)
        if separator == "\t" or (len(names) == 1 and format_of(path) == ".tsv"):
            lines = _unmerged(lines, len(names)) if settings.quotes is None else lines
        if not top:
            next(lines, None)  # Raises whatever left the top empty.
        ragged_fix = f"put double quotes around a value that holds {_SEPARATORS[separator]}"
        yield from named_rows(chain(given, lines), top, header, ragged_fix)


def _top(file: TextIO, name: str, separator: str, quoting: int) -> list[Line]:
    top: list[Line] = []
    with suppress(PactError):
        top.extend(islice(separated_lines(file, name, separator, quoting=quoting), HEADER_WITHIN))
    return top


def _unmerged(lines: Iterator[Line], width: int) -> Iterator[Line]:
    """Refuses a row of TSV whose quotes may be part of its texts: much TSV is written with no quoting at all."""
    for place, cells in lines:
        text = "\t".join(cells)
        if "\n" in text:
            is_merged = all("\t" in line or width == 1 for line in text.split("\n") if line.strip())
        else:
            is_merged = len(cells) < width == text.count("\t") + 1
        if is_merged:
            fix = f"{_NO_QUOTING}; or, if they do enclose one value, `quotes: true`"
            raise refusal(place, "quotes here join what could be rows or values of their own", "stray-quote", fix)
        yield place, cells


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
            fix += f"; or, {_NO_QUOTING}" if separator == "\t" else ""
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

    from pact.loader.parquet_values import rows_in

    with open_bytes(path, name, MAX_TABLE_BYTES) as raw:
        try:
            with pyarrow.parquet.ParquetFile(raw, pre_buffer=False) as file:
                rows = (row for batch in file.iter_batches(1024, use_threads=False) for row in rows_in(batch))
                for number, row in enumerate(rows, 1):
                    if any(value is not None for value in row.values()):
                        yield Place(name, number), {column: as_cell(value) for column, value in row.items()}
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise refusal(name, f"not a readable Parquet file: {error}", "syntax", "write it again") from None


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
        self.path, self.name = path, name
        self.reading = TableHints()
        """How it was last read, which says where its header is."""

    def __iter__(self) -> Iterator[Row]:
        return self.read(TableHints())

    def read(self, reading: TableHints) -> Iterator[Row]:
        self.reading = reading
        return READERS[format_of(self.path)](self.path, self.name, reading)

    def holds_more_than_rows(self) -> bool:
        """Whether a new file of its rows would lose what JSON has beside them, or a workbook's other parts."""
        if format_of(self.path) == ".json":
            return wraps_its_rows(self.path, self.name, self.reading)
        return format_of(self.path) == ".xlsx" and is_gzipped(self.path)


def rows_of(node: SourceNode, reading: TableHints) -> Iterator[Row]:
    """The rows of a field, whether they were written inline, as a table or as a folder of either."""
    for item in node.value if isinstance(node.value, list) else [node]:
        if isinstance(item.value, Table):
            yield from item.value.read(reading)
        elif isinstance(item.value, dict):
            yield item.place, {key: _inline_cell(cell) for key, cell in item.value.items()}


def _inline_cell(node: SourceNode) -> Any:
    return _as_typed(node) if isinstance(node.value, dict | list) else node.as_text()


def _as_typed(node: SourceNode) -> Any:
    """The node's value, in which a number such as `007` or `1.10` remembers how it was written."""
    match node.value:
        case dict():
            return {key: _as_typed(each) for key, each in node.value.items()}
        case list():
            return [_as_typed(each) for each in node.value]
        case float() if node.text:
            return TypedFloat(node.text)
        case int() if node.text and not isinstance(node.value, bool) and node.text != str(node.value):
            return TypedInt(node.text)
    return node.plain(long_integers=True)
