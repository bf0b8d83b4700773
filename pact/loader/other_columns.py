"""The columns of a row that reports can be sliced by. They reach no agent and no check."""

from collections.abc import Iterator, Sequence
from typing import Any

from pact.evals.cases import APPROVALS, CHOICES, GIVEN_OUTPUT, MEDIA, TOOL_RESULTS, TURNS
from pact.ir.suite import Columns
from pact.loader.cells import as_cell, cell_text
from pact.loader.chat_rows import CHAT_COLUMNS, SYSTEM
from pact.loader.headers import folded

LONGEST_VALUE = 200
"""A longer value is a text and no category, and is left out."""
MOST_COLUMNS = 50
_PARTS = (TURNS, TOOL_RESULTS, MEDIA, APPROVALS, CHOICES, GIVEN_OUTPUT)


def other_names(names: Sequence[str], columns: Columns) -> list[str]:
    """Those of a row's columns that are no part of the case as they stand."""
    parts = {*map(folded, [*columns.parts(_PARTS).values(), *columns.choice_columns()]), *CHAT_COLUMNS, SYSTEM}
    return [name for name in names if name.strip() and folded(name) not in parts]


def other_values(row: dict[str, Any], names: Sequence[str]) -> dict[str, str]:
    """The short values of these columns, as text. The keys of a map are columns too, like `meta.topic`."""
    found: dict[str, str] = {}
    for column in names:
        for name, value in _opened(column.strip(), row[column]):
            if len(found) < MOST_COLUMNS and (text := _short_text(value)) and _is_text(name + text):
                found.setdefault(name, text)
    return found


def _opened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((f"{name}.{key}", each) for key, each in value.items() if not isinstance(each, dict))
    else:
        yield name, value


def _short_text(value: Any) -> str:
    if isinstance(value, list) and len(value) <= LONGEST_VALUE and all(map(_is_plain, value)):
        value = ", ".join(map(cell_text, value))
    text = cell_text(value).strip() if _is_plain(value) else ""
    return text if len(text) <= LONGEST_VALUE else ""


def _is_plain(value: Any) -> bool:
    return isinstance(as_cell(value), str | bool)


def _is_text(text: str) -> bool:
    """False for half a character, which JSON can spell and no file can hold."""
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)
