"""What a table's cell holds: a value as it was typed, or a list or map in JSON or as Python prints it."""

import ast
import json
import math
import re
import warnings
from datetime import date, time
from decimal import Decimal
from typing import Any, Self

import orjson

from pact.errors import PactError, Place, refusal
from pact.ir.functions import as_text

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(
    rf"""u?'(?:[^'\\\n]|\\.)*'|u?"(?:[^"\\\n]|\\.)*"|{_NUMBER}|,\s*dtype=(?:'[^']*'|\w+)|[A-Za-z][\w.]*\(?|\S"""
)
_WORDS = {"True": True, "False": False, "None": None, "nan": None}
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_WRAPPER = re.compile(r"(?:array|list|np\.\w+)\(")
_PRINTED = re.compile(
    r"""\s*(?:array\()?[\[({](?:\s|[\[{]|array\(|list\(|np\.\w+\()*+u?['"‘’“”].*[\])}]\s*""", re.DOTALL
)
_NUMBERS = re.compile(rf"\s*(?:array\()?\[\s*(?:np\.\w+\()?(?>{_NUMBER})[\w\s.,()+-]*\](?:, dtype=\w+)?\)?\s*")


class TypedFloat(float):
    """A number that remembers how it was written, since `1.10` is not `1.1` to a check."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class TypedInt(int):
    """A whole number that remembers how it was written, such as `007`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class CellFault(Exception):
    """A value cannot be read. Its arguments are the cause, the rule and the fix."""

    def at(self, place: Place) -> PactError:
        return refusal(place, *self.args)


def as_cell(value: Any) -> Any:
    """A number or a date as text, and any other value as it is."""
    if isinstance(value, (str, bool)):
        return value
    match value:
        case TypedFloat() | TypedInt():
            return value.text
        case float():
            # A data frame turns a column of whole numbers into floats as soon as one value is missing.
            return None if math.isnan(value) else repr(value).removesuffix(".0")
        case int() | Decimal():
            return str(value)
        case date() | time():
            return value.isoformat()
    return value


def cell_text(value: Any) -> str:
    return as_text(as_cell(value))


def is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True


def looks_printed(text: str) -> bool:
    """Whether it starts and ends like a list or map of texts, as JSON, Python or NumPy writes one."""
    return bool(_PRINTED.fullmatch(text))


def unprinted(value: Any, name: str) -> Any:
    """The list or map that a text looks like, or else the value itself. Raises `CellFault`."""
    if isinstance(value, str) and (looks_printed(value) or _NUMBERS.fullmatch(value) or value.strip() == "[]"):
        return structure_in(value, name)
    return value


def structure_in(text: str, name: str) -> Any:
    """The value that the column `name` spells as JSON, Python or NumPy. Raises `CellFault`."""
    try:
        return json.loads(text, parse_float=TypedFloat, parse_constant=lambda word: None if word == "NaN" else word)
    except (ValueError, RecursionError) as error:
        why = error.msg if isinstance(error, json.JSONDecodeError) else "it is too deep or too long"
    tokens = _TOKEN.findall(text)[::-1]
    try:
        if isinstance(value := _printed_value(tokens), list | dict) and not tokens:
            return value
    except (ValueError, SyntaxError, IndexError, RecursionError):
        pass
    fix = "mend the cell" + ("; NumPy puts `...` for what it leaves out" if " ... " in text else "")
    raise CellFault(f"`{name}` is not JSON, nor a list as Python prints it: {why}", "syntax", fix)


def _printed_value(tokens: list[str]) -> Any:
    """Takes one value from the end of `tokens`. Python's own parser would join NumPy's `['a' 'b']` into one text."""
    token = tokens.pop()
    if token in _CLOSING:
        return _printed_entries(tokens, _CLOSING[token])
    if _WRAPPER.fullmatch(token):
        value = _printed_value(tokens)
        if "dtype=" in tokens[-1]:
            tokens.pop()
        _take(tokens, ")")
        return value
    if token in _WORDS:
        return _WORDS[token]
    if token[-1] in "'\"":
        with warnings.catch_warnings(action="error"):  # An unknown escape, which Python would not have printed.
            return ast.literal_eval(token)
    if not re.fullmatch(_NUMBER, token):
        raise ValueError(token)
    if token.lstrip("+-").isdecimal():
        return TypedInt(token) if len(token) < 19 else token
    return TypedFloat(token.removesuffix("."))


def _printed_entries(tokens: list[str], closing: str) -> list[Any] | dict[str, Any]:
    values, pairs, commas = [], {}, set()
    while tokens[-1] != closing:
        value = _printed_value(tokens)
        if tokens[-1] == ":":
            tokens.pop()
            pairs[cell_text(value)] = _printed_value(tokens)
        else:
            values.append(value)
        if tokens[-1] != closing:
            commas.add(tokens[-1] == ",")
            if tokens[-1] == ",":
                tokens.pop()
    tokens.pop()
    # Only NumPy's arrays go without commas, and those have none at all.
    lacks_a_comma = False in commas and (True in commas or closing != "]")
    if lacks_a_comma or (pairs and (values or closing != "}")):
        raise ValueError(closing)
    return pairs if pairs or (closing == "}" and not values) else values


def _take(tokens: list[str], sign: str) -> None:
    if tokens.pop() != sign:
        raise ValueError(sign)
