"""Picks the parts of a case out of a row, by the names that the suite's `columns` give."""

import re
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from operator import itemgetter
from typing import Any

from pact.errors import Place, refusal
from pact.evals.cases import TURNS
from pact.ir.functions import as_text
from pact.ir.suite import Columns
from pact.loader.headers import TableHints, folded

Picker = Callable[[dict[str, Any]], Any]

_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")


def columns_in(wanted: str) -> list[str]:
    """The columns that a part is made of: one, or those of its template."""
    return _PLACEHOLDER.findall(wanted) or [wanted]


def hints_for(columns: Columns, further: Iterable[str] = ()) -> TableHints:
    names = [name for wanted in columns.parts(further).values() for name in columns_in(wanted)]
    return TableHints(frozenset(map(folded, names)), columns.sheet, columns.encoding)


def pickers(names: Iterable[str], columns: Columns, place: Place, further: Collection[str] = ()) -> dict[str, Picker]:
    """How to get each part that a row with these column names has."""
    names = list(names)
    unused = [name for name in names if folded(name) not in hints_for(columns, further).columns]
    found: dict[str, Picker] = {}
    for part, wanted in columns.parts(further).items():
        pieces = _PLACEHOLDER.split(wanted)
        if len(pieces) > 1:
            pieces[1::2] = [
                _column(piece, names, place) or _missing(part, piece, names, place) for piece in pieces[1::2]
            ]
            found[part] = _template(pieces)
        elif column := _column(wanted, names, place):
            found[part] = itemgetter(column)
        elif (part == "input" and not _column(TURNS, names, place)) or (
            part in columns.model_fields_set and part != "input"
        ):
            _missing(part, wanted, names, place)
        elif (
            part not in further
            and len(wanted) > 2
            and (close := get_close_matches(wanted, map(folded, unused), n=1, cutoff=0.8))
        ):
            # Passing over a misspelt `split` would score the training cases.
            fix = f"rename it; or set `columns: {{{part}: null}}` in the suite, if it means something else"
            raise refusal(place, f"the column `{close[0]}` looks like a misspelt `{wanted}`", "missing-column", fix)
    return found


def _column(wanted: str, names: list[str], place: Place) -> str | None:
    """The row's own name for it, matched whatever its letter case and spaces."""
    found = [wanted] if wanted in names else [name for name in names if folded(name) == folded(wanted)]
    if len(found) > 1:
        raise refusal(place, f"`{found[0]}` and `{found[1]}` are one name", "duplicate-key", "rename one of them")
    return found[0] if found else None


def _missing(part: str, wanted: str, names: list[str], place: Place) -> str:
    if any("\0" in name for name in names):
        fix = "save it as UTF-8, or name its encoding in the suite: `columns: {encoding: utf-16-le}`"
        raise refusal(place, "the file is not utf-8 text", "encoding", fix)
    shown = ", ".join(f"`{name[:40]}`" for name in names[:20] if name.strip()) or "none"
    fix = f"name it so in the header, or say which column it is in the suite, with `columns: {{{part}: NAME}}`"
    raise refusal(place, f"there is no column `{wanted}`, only {shown}", "missing-column", fix)


def _template(pieces: list[str]) -> Picker:
    def fill(row: dict[str, Any]) -> str:
        filled = pieces.copy()
        filled[1::2] = values = [as_text(row[column]) for column in pieces[1::2]]
        return "".join(filled) if any(map(str.strip, values)) else ""

    return fill
