"""Fills in cells of a user's workbook by editing its XML in place, so that all else in it stays byte for byte.

A library that loads and saves a workbook drops its formulas' values, and whatever else it has no model of.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from pact.loader.spreadsheets import Heading

_PREFIX = r"(?:\w+:)?"
_TEXT_FORMAT = "49"
_AFTER_CALCULATION = "oleSize|customWorkbookViews|pivotCaches|smartTagPr|webPublishing|fileRecoveryPr|extLst"


def _elements(name: str) -> re.Pattern[str]:
    """Matches an element that holds none of its own kind, with its `start` tag and its `body`."""
    start = rf"""<(?P<prefix>{_PREFIX}){name}(?:\s+[\w:]+\s*=\s*(?:"[^"]*"|'[^']*'))*\s*"""
    return re.compile(rf"(?P<start>{start})(?:/>|>(?P<body>.*?)</{_PREFIX}{name}>)", re.DOTALL)


_ROW, _CELL, _FORMULA = _elements("row"), _elements("c"), _elements("f")


def _attribute(start: str, name: str) -> str:
    found = re.search(rf"""\s{name}\s*=\s*["']([^"']*)""", start)
    return found[1] if found else ""


def _with(element: str, name: str, value: object) -> str:
    """The element, or its start tag, with that attribute."""
    start, end, rest = re.split(r"(/?>|\Z)", element, maxsplit=1)
    without = re.sub(rf"""\s{name}\s*=\s*("[^"]*"|'[^']*')""", "", start)
    return f'{without.rstrip()} {name}="{value}"{end}{rest}'


def _cells(row: re.Match[str]) -> dict[int, re.Match[str]]:
    """A row's cells by column. A cell that does not say where it is follows the one before it."""
    cells, column = {}, 0
    for cell in _CELL.finditer(row["body"] or ""):
        column = coordinate_to_tuple(place)[1] if (place := _attribute(cell["start"], "r")) else column + 1
        cells[column] = cell
    return cells


class WorkbookEditor:
    """The table of cases in one workbook, whose cells are named by their line and their column's header."""

    def __init__(self, path: Path, heading: Heading) -> None:
        with zipfile.ZipFile(path) as archive:
            self._parts = {name: archive.read(name) for name in archive.namelist()}
        self._heading = heading
        self._book = next(iter(self._related("", "officeDocument").values()))
        sheets = ElementTree.fromstring(self._parts[self._book]).iterfind("{*}sheets/{*}sheet")
        entry = next(sheet for sheet in sheets if sheet.get("name") == heading.sheet)
        relation = next(value for name, value in entry.items() if name.endswith("}id"))
        self._sheet = self._related(self._book, "worksheet")[relation]
        self._xml = self._parts[self._sheet].decode()
        self._rows: dict[int, re.Match[str]] = {}
        line = 0
        for row in _ROW.finditer(self._xml):
            line = int(_attribute(row["start"], "r") or line + 1)
            self._rows[line] = row
        self._columns = {name: column for column, name in enumerate(heading.names, 1) if name}
        spanning = (*_elements("mergeCell").finditer(self._xml), *_FORMULA.finditer(self._xml))
        self._spans = [
            range_boundaries(cells)
            for each in spanning
            if (cells := _attribute(each["start"], "ref")) and _attribute(each["start"], "t") != "shared"
        ]

    def is_writable(self, line: int, name: str) -> bool:
        """False for a cell that holds a formula or a part of its result, or that is merged with others."""
        if (column := self._columns.get(name)) is None:
            return True
        cell = _cells(self._rows[line]).get(column)
        spanned = any(left <= column <= right and top <= line <= bottom for left, top, right, bottom in self._spans)
        return not (spanned or (cell and _FORMULA.search(cell["body"] or "")))

    def amended(self, changes: Mapping[int, Mapping[str, str]]) -> bytes:
        """The workbook with these texts. A new column goes right of all that is there. Empty text clears no cell."""
        header, last = self._heading.line, self._last_column()
        names = dict.fromkeys(name for cells in changes.values() for name in cells if name not in self._columns)
        added = {name: column for column, name in enumerate(names, last + 1)}
        columns, parts = self._columns | added, dict(self._parts)
        styles = next(iter(self._related(self._book, "styles").values()), None)
        formats = _TextFormats(parts[styles].decode() if styles else "")
        pieces, done = [], 0
        for line, texts in sorted({header: {name: name for name in added}, **changes}.items()):
            row = self._rows[line]
            filled = _filled(row, line, {columns[name]: text for name, text in texts.items()}, formats)
            pieces += [self._xml[done : row.start()], filled]
            done = row.end()
        sheet = "".join(pieces) + self._xml[done:]
        if added:
            sheet = _widened(sheet, "dimension", None, last, len(added))
            sheet = _widened(sheet, "autoFilter", header, last, len(added))
            for table in self._related(self._sheet, "table").values():
                parts[table] = _with_columns(parts[table].decode(), header, last, list(added)).encode()
        parts |= {self._sheet: sheet.encode(), self._book: _recalculating(parts[self._book].decode()).encode()}
        parts |= {styles: formats.styles().encode()} if styles else {}
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, part in parts.items():
                archive.writestr(name, part)
        return content.getvalue()

    def _last_column(self) -> int:
        """The last column that holds anything, in the header's line or below it."""
        rows = (row for line, row in self._rows.items() if line >= self._heading.line)
        used = [column for row in rows for column, cell in _cells(row).items() if cell["body"]]
        return max(used + [right for _, _, right, bottom in self._spans if bottom >= self._heading.line])

    def _related(self, part: str, kind: str) -> dict[str, str]:
        """The names of the parts of one kind that `part` refers to, by their ids."""
        folder, name = posixpath.split(part)
        listed = self._parts.get(posixpath.join(folder, "_rels", f"{name}.rels"), b"<none/>")
        return {
            each.attrib["Id"]: posixpath.normpath(posixpath.join(folder, each.attrib["Target"])).lstrip("/")
            for each in ElementTree.fromstring(listed)
            if each.attrib["Type"].endswith(f"/{kind}")
        }


class _TextFormats:
    """A workbook's cell formats, with a copy for text of each that is asked for, so that a typed `007` stays so."""

    def __init__(self, xml: str) -> None:
        self._xml, self._list = xml, _elements("cellXfs").search(xml)
        self._formats = [each[0] for each in _elements("xf").finditer(self._list["body"] or "")] if self._list else []

    def like(self, number: int) -> int:
        """The number of a format for text that is otherwise like that one."""
        if number >= len(self._formats) or _attribute(self._formats[number], "numFmtId") == _TEXT_FORMAT:
            return number
        copy = _with(_with(self._formats[number], "numFmtId", _TEXT_FORMAT), "applyNumberFormat", 1)
        if copy not in self._formats:
            self._formats.append(copy)
        return self._formats.index(copy)

    def styles(self) -> str:
        """The XML, with the formats that were added."""
        if not (old := self._list):
            return self._xml
        new = f"{_with(old['start'], 'count', len(self._formats))}>{''.join(self._formats)}</{old['prefix']}cellXfs>"
        return self._xml[: old.start()] + new + self._xml[old.end() :]


def _filled(row: re.Match[str], line: int, texts: Mapping[int, str], formats: _TextFormats) -> str:
    old, prefix = _cells(row), row["prefix"]
    cells = {column: _with(cell[0], "r", f"{get_column_letter(column)}{line}") for column, cell in old.items()}
    for column, text in texts.items():
        if text or column not in old:
            style = formats.like(int(_attribute(old[column]["start"], "s") or 0) if column in old else 0)
            start = f'<{prefix}c r="{get_column_letter(column)}{line}" s="{style}"'
            held = f'<{prefix}is><{prefix}t xml:space="preserve">{escape(text)}</{prefix}t></{prefix}is>'
            cells[column] = f'{start} t="inlineStr">{held}</{prefix}c>' if text else f"{start}/>"
    # `spans` is an optional hint of which columns have cells.
    start = re.sub(r"""\sspans=["'][^"']*["']""", "", row["start"])
    after = _CELL.sub("", row["body"] or "")
    return f"{start}>{''.join(cells[column] for column in sorted(cells))}{after}</{prefix}row>"


def _widened(xml: str, name: str, line: int | None, last: int, more: int) -> str:
    """Adds `more` columns to each element `name` whose range ends at the column `last`, and starts on `line`."""

    def wider(element: re.Match[str]) -> str:
        left, top, right, bottom = range_boundaries(_attribute(element["start"], "ref") or "A1")
        if not (left and right and top) or (line and (top, right) != (line, last)):
            return element[0]
        cells = f"{get_column_letter(left)}{top}:{get_column_letter(max(right, last + more))}{bottom}"
        return _with(element[0], "ref", cells)

    return _elements(name).sub(wider, xml)


def _with_columns(table: str, line: int, last: int, names: list[str]) -> str:
    """A formatted table takes in the new columns, or sorting it would part them from their rows."""
    wider = _widened(table, "table", line, last, len(names))
    if wider == table:
        return table

    def longer(listed: re.Match[str]) -> str:
        prefix = listed["prefix"]
        ids = [int(_attribute(each["start"], "id")) for each in _elements("tableColumn").finditer(listed["body"])]
        new = (f'<{prefix}tableColumn id="{n}" name={quoteattr(name)}/>' for n, name in enumerate(names, max(ids) + 1))
        start = _with(listed["start"], "count", len(ids) + len(names))
        return f"{start}>{listed['body']}{''.join(new)}</{prefix}tableColumns>"

    return _elements("tableColumns").sub(longer, _widened(wider, "autoFilter", line, last, len(names)))


def _recalculating(book: str) -> str:
    """Has a spreadsheet program work out the formulas when it opens the file, since some may read the new cells."""
    marked, count = _elements("calcPr").subn(lambda found: _with(found[0], "fullCalcOnLoad", 1), book)
    following = rf"(?=<({_PREFIX})(?:{_AFTER_CALCULATION})\b|</({_PREFIX})workbook>)"
    return marked if count else re.sub(following, r'<\1\2calcPr fullCalcOnLoad="1"/>', book, count=1)
