"""Finds a table's header among the rows that people put above it, and names each row's values by it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pact.errors import Place, refusal
from pact.ir.suite import Columns, Row

HEADER_WITHIN = 30
"""How many rows that are not empty may come before the header."""

Line = tuple[Place, list[str]]


@dataclass(frozen=True)
class TableHints:
    """What is known of a table before it is opened."""

    columns: frozenset[str] = frozenset()
    """The folded names of the columns that will be read. The header is the row that has most of them."""
    inputs: frozenset[str] = frozenset()
    """The folded names of the columns that could hold a case's input."""
    settings: Columns = field(default_factory=Columns)
    """What the suite says of its files, such as the sheet and the encoding."""


class TableHeader(NamedTuple):
    """A row that could be a table's header, and how well it fits."""

    known: int
    """How many of the wanted columns it has."""
    width: int
    position: int
    wanted: frozenset[str] = frozenset()

    @property
    def rank(self) -> tuple[int, bool, int, int]:
        """Its order of preference. Of rows with as many wanted columns, the first with several values beats a title."""
        return self.known, self.width > 1, -self.position, self.width


def folded(name: str) -> str:
    """A column's name, normalised for letter case, spaces, hyphens and underscores."""
    return "_".join(name.casefold().replace("-", " ").replace("_", " ").split())


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if (cells := line[1]) and (cells[0].strip() or any(map(str.strip, cells))))


def find_header(top: Sequence[Line], reading: TableHints) -> TableHeader:
    rows = [
        TableHeader(len(reading.columns.intersection(map(folded, cells))), sum(map(bool, cells)), position)
        for position, (_, cells) in enumerate(top)
    ]
    return max(rows, key=lambda row: row.rank, default=TableHeader(0, 0, 0))._replace(wanted=reading.columns)


def named_rows(lines: Iterator[Line], top: Sequence[Line], header: TableHeader, ragged_fix: str) -> Iterator[Row]:
    """The rows below the header, by column. `top` is the table's first filled lines, and `lines` is all of them."""
    if not top:
        return
    place, written = top[header.position]
    names = [cell.strip() for cell in written]
    for index, name in enumerate(names):
        if name and name in names[:index] and (folded(name) in header.wanted or not header.wanted):
            raise refusal(place, f"there are two columns called `{name}`", "duplicate-key", "rename one of them")
    if header.position and header.known:
        _refuse_case_above(top[header.position - 1], place, names)
    while not names[-1]:
        names.pop()
    width = len(names)
    # Columns with no name, or with another's, are told apart by spaces, so that a row keeps the values of each.
    keys = [name if name and name not in names[:index] else name + " " * index for index, name in enumerate(names)]
    for _ in range(header.position + 1):
        next(lines)
    for place, cells in lines:
        if len(cells) != width:
            if any(map(str.strip, cells[width:])):
                cause = f"the row has {len(cells)} values, and the header has {width} names"
                raise refusal(place, cause, "ragged-row", f"{ragged_fix}; or give the last column a name")
            cells = (cells + [""] * width)[:width]
        # Files that were joined end to end repeat the header.
        if cells != names or width == 1:
            row: dict[str, Any] = dict(zip(keys, cells, strict=True))
            yield place, row


def _refuse_case_above(line: Line, header: Place, names: list[str]) -> None:
    """Refuses a full row right above the header. Sorting a sheet can move the header below some cases."""
    place, cells = line
    full = sum(map(bool, cells)) >= max(sum(map(bool, names)), 2)
    if full and place.line == (header.line or 0) - 1:
        fix = "move the header to the top; or, if this row is a title, leave an empty row below it"
        raise refusal(place, "a full row stands right above the header", "row-above-header", fix)
