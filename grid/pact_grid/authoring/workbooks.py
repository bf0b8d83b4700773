"""Writes rows for a spreadsheet program. Every value is a text cell: in a CSV, `=1+1` would run and `007` become 7."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import openpyxl
from openpyxl.styles import Alignment, Font

from pact.ir.functions import as_text

_MOST_ROWS = 1_048_575
_MOST_CHARACTERS = 32_767
_ALTERED = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_x[0-9A-Fa-f]{4}_")
_WIDEST = 60
_WRAPPED = Alignment(wrap_text=True, vertical="top")


def fits_a_cell(text: str) -> bool:
    return len(text.encode("utf-16-le", "surrogatepass")) <= 2 * _MOST_CHARACTERS and not _ALTERED.search(text)


def fits_a_sheet(rows: Sequence[Mapping[str, Any]]) -> bool:
    texts = (as_text(value) for row in rows for pair in row.items() for value in pair)
    return len(rows) <= _MOST_ROWS and all(map(fits_a_cell, texts))


def new_workbook(rows: Sequence[Mapping[str, Any]], title: str | None) -> bytes:
    """A workbook of the rows, with every column that any has. Lists and maps are written as JSON."""
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = re.sub(r"[][\\*?:/]", "_", title or "cases"), "A2"
    for column, name in enumerate(dict.fromkeys(name for row in rows for name in row), 1):
        texts = [name.strip(), *(as_text(row.get(name)) for row in rows)]
        for line, text in enumerate(texts, 1):
            _put(sheet, line, column, text)
        header = sheet.cell(1, column)
        header.font = Font(bold=True)
        sheet.column_dimensions[header.column_letter].width = min(max(map(len, texts)), _WIDEST) + 3
    book.save(content := io.BytesIO())
    return content.getvalue()


def _put(sheet: Any, line: int, column: int, text: str) -> None:
    """Writes a text cell. The format `@` also keeps what a person then types there as text."""
    cell = sheet.cell(line, column)
    cell.value = text
    cell.data_type, cell.number_format = "s", "@"
    if len(text) > _WIDEST or "\n" in text:
        cell.alignment = _WRAPPED
