"""The columns of a row that reports can be sliced by. They reach no agent and no check."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from pact.evals.cases import APPROVALS, CHOICES, GIVEN_OUTPUT, MEDIA, TOOL_RESULTS, TURNS
from pact.ir.suite import Columns
from pact.loader.cell_paths import Picker
from pact.loader.cells import as_cell, cell_text
from pact.loader.chat_rows import CHAT_COLUMNS, SYSTEM
from pact.loader.headers import folded

LONGEST_VALUE = 200
"""A longer value is a text and no category, and is left out."""
MOST_COLUMNS = 50
_PARTS = (TURNS, TOOL_RESULTS, MEDIA, APPROVALS, CHOICES, GIVEN_OUTPUT)


def _other_names(names: Sequence[str], columns: Columns) -> list[str]:
    """Those of a row's columns that are no part of the case as they stand."""
    parts = {*map(folded, [*columns.parts(_PARTS).values(), *columns.choice_columns()]), *CHAT_COLUMNS, SYSTEM}
    return [name for name in names if name.strip() and folded(name) not in parts]


def others_picker(names: Sequence[str], columns: Columns) -> Picker | None:
    """How to get the other columns' values from rows with these names, if they have any."""
    others = _other_names(names, columns)
    return partial(_other_values, others, set(columns.parts(_PARTS).values())) if others else None


def _other_values(names: Sequence[str], taken: Collection[str], row: dict[str, Any]) -> dict[str, str]:
    """The short values of these columns, as text. The keys of a map are columns too, like `meta.topic`.

    `taken` are the paths that are parts of the case.
    """
    found: dict[str, str] = {}
    for column in names:
        held, start = row[column], column.strip()
        for key, value in held.items() if isinstance(held, dict) else [(None, held)]:
            if (name := start if key is None else f"{start}.{key}") in taken or name in found:
                continue
            text = (str(value) if type(value) in (str, int) else _as_text(value)).strip()
            fits = 0 < len(text) <= LONGEST_VALUE and len(found) < MOST_COLUMNS
            if fits and ((both := name + text).isascii() or _is_text(both)):
                found[name] = text
    return found


def _as_text(value: Any) -> str:
    """A plain value, or a short list of such. Anything else is empty."""
    entries = value if isinstance(value, list) and len(value) <= LONGEST_VALUE else [value]
    try:
        return ", ".join(entries)  # Most lists hold only text.
    except TypeError:
        is_plain = all(isinstance(as_cell(entry), str | bool) for entry in entries)
        return ", ".join(map(cell_text, entries)) if is_plain else ""


def _is_text(text: str) -> bool:
    """False for half a character, which JSON can spell and no file can hold."""
    return not any("\ud800" <= char <= "\udfff" for char in text)
