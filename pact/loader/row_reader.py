"""Joins the parts of a row into what a case holds: the input as it is shown, the expected answer, and the fields."""

import re
from typing import Any

from pact.errors import Place
from pact.evals.cases import CHOICES, RIGHT_ANSWERS, TOOL_RESULTS, TURNS, USER_SCRIPT
from pact.evals.check import NEGATION
from pact.evals.text_checks import AgainstExpected, OneOf
from pact.evals.tool_checks import EXPECTED_TOOLS, ToolCheck
from pact.ir.functions import as_text
from pact.ir.suite import Columns
from pact.loader.case_fields import FieldReader
from pact.loader.cells import CellFault, cell_text, is_json, looks_printed, unprinted
from pact.loader.chat_rows import take_last_answer, take_last_calls
from pact.loader.choices import Choices
from pact.loader.columns import columns_in
from pact.loader.headers import folded
from pact.loader.turns import with_input

_ALTERNATIVES = "ideal"
"""The column in which, by the custom of OpenAI's evals, a list means that any of its entries is right."""
_ONLY_TEXT = re.compile(r"\.(?:csv|tsv|xlsx)(?:\.gz)?\Z", re.IGNORECASE)
"""The files whose cells have no other way to hold a list than as text."""
_OPENINGS = ("[", "(", "{", "array(")


class RowReader:
    """Reads the rows of one suite."""

    def __init__(self, columns: Columns, fields: FieldReader) -> None:
        comparing = [check for check in fields.checks if isinstance(check, AgainstExpected) and check.value is None]
        self.compares_text = any(not isinstance(check, OneOf) for check in comparing)
        """Whether some check takes `expected` for one text."""
        self._fields = fields
        self._expects_calls = EXPECTED_TOOLS in fields.kinds or any(
            isinstance(check, ToolCheck) and not check.metric.startswith(NEGATION) for check in fields.checks
        )
        self._column = columns.expected or ""
        self._is_template = columns_in(self._column) != [self._column]
        self._takes_list = any(isinstance(check, OneOf) and not check.values for check in comparing)
        self._lists_alternatives = self.compares_text and folded(self._column) == _ALTERNATIVES

    def read(self, parts: dict[str, Any], place: Place) -> tuple[str, str, dict[str, Any]]:
        """A case's input, `expected` and fields. An `expected` that is found to be a list becomes one in `parts`."""
        text, expected = parts.get("input"), parts.get("expected")
        if type(text) is str and type(expected) is str and len(parts) == 2 and not expected.startswith(_OPENINGS):
            return text, expected, {}
        if isinstance(text, list) and not parts.get(TURNS):
            parts[TURNS], text = text, ""
        expected = parts["expected"] = self._listed(expected, place)
        if isinstance(expected, list) and self._lists_alternatives:
            parts[RIGHT_ANSWERS] = parts.pop("expected")
        fields = self._fields.read(parts, place) if not parts.keys().isdisjoint(self._fields.kinds) else {}
        text, expected = as_text(text), _first_answer(as_text(parts.get("expected")), fields)
        if not text.strip() and (turns := fields.get(TURNS)) and turns[-1]["role"] == "assistant":
            expected, calls = take_last_answer(turns, expected, place)
            if self._expects_calls and not calls and fields.get(EXPECTED_TOOLS) != []:
                calls, results = take_last_calls(turns)
                fields |= {TOOL_RESULTS: results | fields.get(TOOL_RESULTS, {})} if results else {}
            if EXPECTED_TOOLS in self._fields.kinds:
                fields.setdefault(EXPECTED_TOOLS, calls)
        if isinstance(choices := parts.get(CHOICES), Choices):
            text = _with_choices(text, choices, fields)
        if USER_SCRIPT in fields and text.strip():
            fields.setdefault(TURNS, [])  # The input is the user's first message.
        elif USER_SCRIPT in fields and TURNS not in fields:
            text = fields[USER_SCRIPT]
        return with_input(fields, text, place) if TURNS in fields else text, expected, fields

    def _listed(self, expected: Any, place: Place) -> Any:
        """The list that a text spells, where a check would otherwise take all of it for one answer."""
        if not isinstance(expected, str) or not expected.startswith(_OPENINGS) or self._is_template:
            return expected
        is_cell = bool(_ONLY_TEXT.search(place.file))
        if self._lists_alternatives:
            may_be_list = is_cell
        elif self.compares_text:
            may_be_list = is_cell and expected[0] in "[a" and looks_printed(expected) and not is_json(expected)
        else:
            may_be_list = self._takes_list and not is_json(expected)
        try:
            listed = unprinted(expected, self._column) if may_be_list else None
        except CellFault as fault:
            raise fault.at(place) from None
        return [*map(cell_text, listed)] if isinstance(listed, list) else expected


def _first_answer(expected: str, fields: dict[str, Any]) -> str:
    """`expected`, or else the first of the right answers. The others stay in `fields`."""
    if RIGHT_ANSWERS not in fields:
        return expected
    answers = list(dict.fromkeys(filter(str.strip, [expected, *fields.pop(RIGHT_ANSWERS)])))
    if len(answers) > 1:
        fields[RIGHT_ANSWERS] = answers[1:]
    return answers[0] if answers else expected


def _with_choices(text: str, choices: Choices, fields: dict[str, Any]) -> str:
    """Shows the choices below the input, or else below the user's last turn, unless they are in it already."""

    def showing(asked: str) -> str:
        return asked if str(choices) in asked or not asked.strip() else f"{asked.rstrip()}\n\n{choices}"

    fields[CHOICES] = choices.by_letter()
    if not text.strip() and (asked := [turn for turn in fields.get(TURNS, ()) if turn["role"] == "user"]):
        asked[-1]["content"] = showing(asked[-1]["content"])
    return showing(text)
