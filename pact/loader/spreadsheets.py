"""The rows of an Excel workbook, with each value as text."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl

from pact.errors import PactError, Place, refusal, suggestion
from pact.ir.suite import Row
from pact.loader.files import open_bytes, require_size
from pact.loader.headers import HEADER_WITHIN, Line, TableHints, filled, find_header, folded, named_rows

MAX_UNPACKED_BYTES = 256 * 2**20


class _ErrorValue(str):
    """What a failed formula left, such as `#N/A`."""


def workbook_rows(path: Path, name: str, reading: TableHints) -> Iterator[Row]:
    # They are about styles and extensions, which are not read.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        with open_bytes(path, name, MAX_UNPACKED_BYTES) as file:
            with zipfile.ZipFile(file) as archive:
                require_size(sum(part.file_size for part in archive.infolist()), name, MAX_UNPACKED_BYTES)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
                yield from _sheet_rows(_sheet(book.worksheets, name, reading), name, reading)
    except PactError:
        raise
    except Exception as error:  # A damaged workbook fails in openpyxl with errors of every kind.
        cause = f"this is no Excel workbook, or a damaged or locked one ({error})"
        raise refusal(name, cause, "syntax", "save it again as .xlsx with no password, or as CSV") from None


class Heading(NamedTuple):
    """Where a workbook's table starts."""

    sheet: str
    line: int
    names: list[str]
    """The header's cells, from the first column on."""


def heading_of(path: Path, reading: TableHints) -> Heading:
    """The header of the table that `workbook_rows` has read from this workbook."""
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
        top = _top(sheet := _sheet(book.worksheets, path.name, reading), path.name)
    place, cells = top[find_header(top, reading).position]
    return Heading(sheet.title, place.line or 1, [cell.strip() for cell in cells])


def _sheet(sheets: list[Any], name: str, reading: TableHints) -> Any:
    """The one that is named, or else the only visible one with wanted columns. One that lacks the input comes last."""
    if (wanted := reading.settings.sheet) is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == wanted.strip().casefold():
                return sheet
        fix = suggestion(wanted, (sheet.title for sheet in sheets))
        raise refusal(name, f"there is no sheet `{wanted}`", "unknown-sheet", fix)
    tops = {sheet: top for sheet in sheets if sheet.sheet_state == "visible" and (top := _top(sheet, name))}
    headers = {sheet: top[at.position][1] for sheet, top in tops.items() if (at := find_header(top, reading)).known}
    with_input = [sheet for sheet, names in headers.items() if reading.inputs.intersection(map(folded, names))]
    fitting = with_input or list(headers) or list(tops) or sheets[:1]
    if len(fitting) > 1 and reading.inputs and not with_input:
        found = "; ".join(f"`{sheet.title}` has {_column_names(tops[sheet], reading)}" for sheet in fitting)
        fix = "say in the suite which columns to read, with `columns: {input: NAME, expected: NAME}`"
        raise refusal(name, f"no sheet has the column of the input: {found}", "missing-column", fix)
    if len(fitting) > 1:
        cause = f"the rows could be in any of the sheets {', '.join(f'`{sheet.title}`' for sheet in fitting)}"
        raise refusal(name, cause, "ambiguous-sheet", "name one in the suite, with `columns: {sheet: NAME}`")
    return fitting[0]


def _column_names(top: list[Line], reading: TableHints) -> str:
    _, cells = top[find_header(top, reading).position]
    return ", ".join(f"`{cell.strip()[:40]}`" for cell in cells[:20] if cell.strip())


def _sheet_rows(sheet: Any, name: str, reading: TableHints) -> Iterator[Row]:
    top = _top(sheet, name)
    fix = "give the column a name in the header, or clear the cell"
    for place, row in named_rows(_lines(sheet, name), top, find_header(top, reading), fix):
        for column, value in row.items():
            if type(value) is _ErrorValue and folded(column) in reading.columns:
                raise refusal(place, f"`{column}` holds the error {value}", "cell-error", "mend its formula")
        yield place, row


def _top(sheet: Any, name: str) -> list[Line]:
    return list(islice(_lines(sheet, name), HEADER_WITHIN))


def _lines(sheet: Any, name: str) -> Iterator[Line]:
    # Some programs record a size that is too small, which would drop rows without a word.
    sheet.reset_dimensions()
    return filled((Place(name, number), list(map(_text, row))) for number, row in enumerate(sheet.iter_rows(), 1))


def _text(cell: Any) -> str:
    """What was typed, as far as the cell tells: `007` and `50%` are held as 7 and 0.5, with a format."""
    match value := cell.value:
        case None:
            return ""
        case str():
            return _ErrorValue(value) if cell.data_type == "e" else value.replace("_x000D_", "").replace("\r\n", "\n")
        case bool():
            return str(value).lower()
        case int() | float() if cell.number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        case int() | float():
            zeros = cell.number_format if not cell.number_format.strip("0") else ""
            return (str(value) if isinstance(value, int) else f"{value:.15g}").zfill(len(zeros))
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    return str(value)
