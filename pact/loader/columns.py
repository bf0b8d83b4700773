"""Picks the parts of a case out of a row, by the names that the suite's `columns` give."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

from pact.evals.cases import CHOICES, GIVEN_OUTPUT, RIGHT_ANSWERS, TURNS
from pact.ir.functions import as_text
from pact.ir.suite import Columns
from pact.loader.cell_paths import Picker, located, path_picker, splits_of
from pact.loader.cells import CellFault
from pact.loader.chat_rows import CHAT_COLUMNS, SYSTEM, chat_picker
from pact.loader.choices import choices_in, choices_of_columns, refusing_places
from pact.loader.headers import TableHints, folded
from pact.loader.task_columns import USER

_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_INSTRUCTION = "instruction"
"""The column in which Alpaca's rows have the task. Their `input` is only what it is done on."""


def columns_in(wanted: str) -> list[str]:
    """The columns that a part is made of: one, or those of its template."""
    return _PLACEHOLDER.findall(wanted) or [wanted]


def _folded_names(wanted: Iterable[str]) -> frozenset[str]:
    """Every column that these names, paths and templates could start in."""
    return frozenset(folded(name) for each in wanted for path in columns_in(each) for name, _ in splits_of(path))


def hints_for(columns: Columns, further: Iterable[str] = ()) -> TableHints:
    parts = columns.parts(further := list(further))
    if CHOICES not in (*columns.model_fields_set, *further):
        del parts[CHOICES]
    names = _folded_names([*parts.values(), *columns.choice_columns()])
    inputs = _folded_names(
        [columns.input, parts.get(TURNS, TURNS), parts.get(USER, TURNS), _INSTRUCTION, *CHAT_COLUMNS]
    )
    return TableHints(names, inputs, columns)


def pickers(names: Sequence[str], columns: Columns, further: Collection[str] = ()) -> dict[str, Picker]:
    """How to get each part that a row with these column names has. It and its pickers raise `CellFault`."""
    parts, read = columns.parts(further), hints_for(columns, further).columns
    unused = [folded(name) for name in names if folded(name) not in read]
    found: dict[str, Picker] = {}
    shown: dict[str, Picker] = {}
    # A check or an agent that reads a column of this name gets it as it is.
    if CHOICES in parts and CHOICES not in further:
        column = parts.pop(CHOICES)
        is_placed = folded(column) in map(folded, _PLACEHOLDER.findall(columns.input))
        if choices := _choices_picker(column, names, columns, is_read=folded(column) in read and not is_placed):
            found[CHOICES], cell = choices, path_picker(column, names)
            shown = dict.fromkeys(
                (CHOICES, folded(column)), lambda row: str(choices(row) or as_text(cell and cell(row)))
            )
    if "expected" not in columns.model_fields_set and folded(parts.get(RIGHT_ANSWERS, "")) == "expected":
        del parts["expected"]
    for part, wanted in parts.items():
        if pick := _picker(part, wanted, names, shown if part == "input" else {}):
            found[part] = pick
        elif part == "input":
            continue
        elif part in columns.model_fields_set:
            _missing(part, wanted, names)
        elif part not in further and len(wanted) > 2 and (close := get_close_matches(wanted, unused, 1, 0.8)):
            # Passing over a misspelt `split` would score the training cases.
            fix = f"rename it; or set `columns: {{{part}: null}}` in the suite, if it means something else"
            raise CellFault(f"the column `{close[0]}` looks like a misspelt `{wanted}`", "missing-column", fix)
    if "expected" in found and CHOICES not in (*found, *columns.model_fields_set, *further):
        found["expected"] = refusing_places(found["expected"], names)
    is_alpaca = _INSTRUCTION in unused and GIVEN_OUTPUT in (known := [*map(folded, names)]) and "expected" not in known
    if is_alpaca and "input" not in columns.model_fields_set:
        found["input"] = _joined([path_picker(_INSTRUCTION, names), found.get("input")])
    return _with_conversation(found, parts, names, "input" in columns.model_fields_set)


def _picker(part: str, wanted: str, names: Sequence[str], given: dict[str, Picker]) -> Picker | None:
    """The picker of a column, a path or a template. `given` fills placeholders in place of the row."""
    pieces = _PLACEHOLDER.split(wanted)
    if len(pieces) == 1:
        return path_picker(wanted, names)
    picks = [
        given.get(folded(path)) or path_picker(path, names) or _missing(part, path, names) for path in pieces[1::2]
    ]

    def fill(row: dict[str, Any]) -> str:
        filled = pieces.copy()
        filled[1::2] = values = [as_text(pick(row)) for pick in picks]
        return "".join(filled) if any(map(str.strip, values)) else ""

    return fill


def _joined(picks: Sequence[Picker | None]) -> Picker:
    """Picks the texts that are not blank, as paragraphs."""
    return lambda row: "\n\n".join(text for pick in picks if pick and (text := as_text(pick(row))).strip())


def _choices_picker(column: str, names: Sequence[str], columns: Columns, is_read: bool) -> Picker | None:
    """Without being named in the suite, `choices` counts only where it holds a list and no other part reads it."""
    is_named = CHOICES in columns.model_fields_set
    several = columns.choice_columns()
    if several and (located(several[0], names) or not located(column, names)):
        picks = {path: path_picker(path, names) or _missing(CHOICES, path, names) for path in several}
        return lambda row: choices_of_columns({path: pick(row) for path, pick in picks.items()})
    if (pick := path_picker(column, names)) is None:
        return _missing(CHOICES, column, names) if is_named else None
    return (lambda row: choices_in(pick(row), is_named)) if is_named or not is_read else None


def _with_conversation(
    found: dict[str, Picker], parts: dict[str, str], names: Sequence[str], names_input: bool
) -> dict[str, Picker]:
    """Reads a column like `messages` as a conversation: where the suite names it, or the row has no other input."""
    system = path_picker(SYSTEM, names) if SYSTEM not in map(folded, parts.values()) else None
    for part in ("input", TURNS):
        if part in found and folded(parts[part]) in CHAT_COLUMNS:
            found[part] = chat_picker(found[part], system)
    if found.keys().isdisjoint(("input", TURNS, USER)):
        chats = [] if names_input or TURNS not in parts else [path_picker(name, names) for name in CHAT_COLUMNS]
        found[TURNS] = chat_picker(next(filter(None, chats), None) or _missing("input", parts["input"], names), system)
    return found


def _missing(part: str, wanted: str, names: Sequence[str]) -> NoReturn:
    if any("\0" in name for name in names):
        fix = "save it as UTF-8, or name its encoding in the suite: `columns: {encoding: utf-16-le}`"
        raise CellFault("the file is not utf-8 text", "encoding", fix)
    shown = ", ".join(f"`{name[:40]}`" for name in names[:20] if name.strip()) or "none"
    fix = f"name it so in the header, or say which column it is in the suite, with `columns: {{{part}: NAME}}`"
    raise CellFault(f"there is no column `{wanted}`, only {shown}", "missing-column", fix)
