"""Finds the objects in a text, written as JSON or loosely, like `{city: 'Oslo'}`."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from pact.ir.scalars import scalar

MAX_SEARCHED = 50_000


class AmbiguousJson(Exception):
    """The text has braces that some parsers would read as an object, and others would not."""


def _no_constant(word: str) -> None:
    raise ValueError(word)


STRICT = json.JSONDecoder(parse_int=float, parse_constant=_no_constant)
"""Every number is a double, as in JavaScript."""

_QUOTED = r""""(?:[^"\\\n{}]|\\["\\nt])*+"|'[^'"\\\n{}]*+'"""
_WORDS = r"[A-Za-z_][A-Za-z0-9_]*+(?: [A-Za-z0-9_]++)*+|-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]++)?"
# No more of YAML than all its parsers read alike.
_LOOSE = re.compile(rf"(?:(?:{_QUOTED}|{_WORDS})(?=:[ ]|[ \n]*+[,\]}}])|(?<=[\w\"']): |[ \n,\[\]{{}}])*+")


def objects_in(text: str) -> Iterator[Any]:
    """The outermost objects, in order. The last may lack its closing braces. Raises `AmbiguousJson`."""
    start = text.find("{")
    while start >= 0:
        try:
            found, end = STRICT.raw_decode(text, start)
        except (ValueError, RecursionError):
            found, end = _loose(text, start)
        if end > MAX_SEARCHED and text[:start].strip() + text[end:].strip():
            raise AmbiguousJson
        yield found
        start = text.find("{", end)


def _loose(text: str, start: int) -> tuple[Any, int]:
    depth, end = 0, len(text)
    for brace in re.compile("[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            end = brace.end()
            break
    block = text[start:end] + "}" * depth
    if (
        end > MAX_SEARCHED
        or end == start + 1
        or block.count("{") + block.count("[") > 40
        or not _LOOSE.fullmatch(block)
    ):
        raise AmbiguousJson
    try:
        return _value(yaml.compose(block, yaml.CSafeLoader)), end
    except yaml.YAMLError:
        raise AmbiguousJson from None


def _value(node: Any) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_value(item) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else scalar(node.value)
    pairs = [(_value(key), _value(value)) for key, value in node.value]
    if not all(isinstance(key, str) for key, _ in pairs):
        raise AmbiguousJson
    return dict(pairs)
