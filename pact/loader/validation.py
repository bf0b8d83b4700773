"""Turns nodes into typed documents, and every fault into a diagnostic with its place."""

import re
import unicodedata
from functools import reduce
from operator import getitem
from pathlib import PurePosixPath
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pact.errors import Diagnostic, PactError, Place, suggestion
from pact.ir.document import Document
from pact.ir.scalars import scalar
from pact.ir.suite import Rows
from pact.loader.expansion import EXTENSIONS, Expander
from pact.loader.files import GZIP, format_of, is_gzipped
from pact.loader.headers import TableHints
from pact.loader.nodes import SourceNode
from pact.loader.shapes import ANYTHING, Shape, fields_of, shape_of
from pact.loader.tables import READERS, Table, rows_of
from pact.loader.yaml_nodes import duplicate

D = TypeVar("D", bound=Document)
FieldPath = tuple[str | int, ...]

_TEXT_FILE = re.compile(r"\S+\.(md|txt)")
_WANTED = {
    "string_type": "text",
    "dict_type": "a map of `name: value` lines",
    "model_type": "a map of `field: value` lines",
    "tuple_type": "a list of `- entry` lines",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "bool_type": "`true` or `false`",
    "bool_parsing": "`true` or `false`",
    "float_type": "a number, with a point for decimals",
    "float_parsing": "a number, with a point for decimals",
}


def validate(
    node: SourceNode, document: type[D], diagnostics: list[Diagnostic], lost: list[FieldPath] | None = None
) -> D | None:
    """Builds a document, adding its faults to `diagnostics`. With `lost`, fields at fault are left out and listed."""
    value = _ValueBuilder(diagnostics).value(node, shape_of(document))
    first = True
    while True:
        try:
            return document.model_validate(value)
        except ValidationError as error:
            # What fails in a later round fails only for what was left out.
            diagnostics += explain(error, node) if first else []
            first = False
            fields = {_field_on(value, _path(node, fault)) for fault in error.errors()}
            if lost is None or () in fields:
                return None
            for *above, field in sorted(fields, key=len, reverse=True):
                del reduce(getitem, above, value)[field]
            lost += fields


def _field_on(value: Any, path: FieldPath) -> FieldPath:
    """The last field that is there on the way to `path`. A list is one field, so that no entry moves."""
    for depth, key in enumerate(path):
        if not isinstance(value, dict) or key not in value:
            return path[:depth]
        value = value[key]
    return path


def explain(error: ValidationError, node: SourceNode) -> list[Diagnostic]:
    """Pydantic's errors as diagnostics. Of a union's alternatives, only the one that got furthest is reported."""
    faults = [(_path(node, fault), fault) for fault in error.errors() if fault["input"] is not Expander.UNREAD]
    furthest: dict[FieldPath, ErrorDetails] = {}
    for path, fault in faults:
        deeper = any(other[: len(path)] == path and (other != path or f["type"] == "pact") for other, f in faults[:200])
        if fault["type"] == "pact" or not deeper:
            furthest.setdefault(path, fault)
    return [_diagnostic(node.place_of(path), path, fault) for path, fault in furthest.items()]


def validated(node: SourceNode, kind: type[D]) -> D:
    """Builds a document, or raises `PactError` with all its faults."""
    diagnostics: list[Diagnostic] = []
    document = validate(node, kind, diagnostics)
    if document is None or diagnostics:
        raise PactError(*diagnostics)
    return document


def validate_flags(model: type[D], values: dict[str, str], flag: str) -> D:
    """Validates what was typed on the command line."""
    place = Place(flag)
    fields = {key: SourceNode(scalar(text), place, text) for key, text in values.items()}
    return validated(SourceNode(fields, place), model)


def _path(node: SourceNode, fault: ErrorDetails) -> FieldPath:
    """The fault's location, less the names that pydantic gives to a union's alternatives."""
    path: list[str | int] = []
    for key in fault["loc"]:
        if (child := node.child(key)) is not None:
            node = child
            path.append(key)
    return (*path, fault["loc"][-1]) if fault["type"] == "missing" else tuple(path)


def _diagnostic(place: Place, path: FieldPath, fault: ErrorDetails) -> Diagnostic:
    field = next((f"`{key}`" for key in reversed(path) if isinstance(key, str)), "the document")
    if fault["type"] == "pact":
        context = fault["ctx"]
        return Diagnostic(place, f"{field}: {context['cause']}", context["rule"], context["fix"])
    if fault["type"] == "missing":
        fix = f"give each entry its `{path[-1]}: …`" if any(isinstance(key, int) for key in path) else ""
        fix = fix or f"add {field}, inline or as a file beside it"
        return Diagnostic(place, f"{field} is missing", "missing-field", fix)
    if wanted := _WANTED.get(fault["type"]):
        return Diagnostic(place, f"{field} is {_found(fault['input'])}", "wrong-type", f"write it as {wanted}")
    rule = "give it at least one entry" if fault["type"] == "too_short" else fault["msg"]
    rule = rule.replace("Input should", "it should")
    if fault.get("ctx", {}).get("le", fault.get("ctx", {}).get("lt")) == 1:
        rule += "; a share is written like `0.8` or `80%`"
    return Diagnostic(place, f"{field} cannot be {_found(fault['input'])}", "invalid-value", rule)


def _found(value: Any) -> str:
    if value is None or (isinstance(value, str | list | tuple) and not value):
        return "empty"
    if isinstance(value, dict | list | BaseModel | Rows):
        return "a list" if isinstance(value, list | Rows) else "a map"
    return f"`{str(value)[:60]}`"


class _ValueBuilder:
    """Converts nodes to the plain values that pydantic validates, guided by their shapes."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        self._diagnostics = diagnostics

    def value(self, node: SourceNode, shape: Shape) -> Any:
        if isinstance(node.value, list) and shape.rows:
            return self._rows(node)
        if isinstance(node.value, list):
            return [self.value(item, shape.items or ANYTHING) for item in node.value]
        if isinstance(node.value, dict) and (shape.document or shape.values):
            return self._mapping(node.value, shape)
        return node.as_text() if shape.text else node.plain()

    def _rows(self, node: SourceNode) -> Rows:
        for item in node.value:
            if not isinstance(item.value, dict | Table) and item.value is not Expander.UNREAD:
                fix = "write it as `input: …` and `expected: …`"
                self._diagnostics.append(Diagnostic(item.place, "a row must be a map", "wrong-type", fix))
        return Rows(
            *(item.value if isinstance(item.value, Table) else [*rows_of(item, TableHints())] for item in node.value)
        )

    def _mapping(self, entries: dict[str, SourceNode], shape: Shape) -> dict[str, Any]:
        result: dict[str, Any] = {}
        seen: dict[str, SourceNode] = {}
        for written, node in entries.items():
            key = unicodedata.normalize("NFC", written)
            if (first := seen.setdefault(key.casefold(), node)) is not node and not _verbatim(shape):
                self._diagnostics.append(duplicate(key, first.place, node.place))
            elif (child := shape.child(key)) is None:
                fields = fields_of(shape.document) if shape.document else {}
                is_entry = node.place.line is None and node.text is None
                fix = _entry_meant(PurePosixPath(node.place.file), fields) if is_entry else _field_meant(key, fields)
                self._diagnostics.append(Diagnostic(node.place, f"unknown field `{key}`", "unknown-field", fix))
            elif node.value is None and shape.values and child.document:
                result[key] = {}
            elif node.value is None and _is_map(child) and not _is_lost(node, child):
                continue
            elif node.value is None and not node.text and shape.document and child != ANYTHING:
                fix = "give it a value, or remove it"
                fix += "" if node.text is None else "; quote text that starts with `#`"
                self._diagnostics.append(Diagnostic(node.place, f"`{key}` is empty", "empty-value", fix))
                result[key] = Expander.UNREAD
            elif shape.document and shape.document.index_file and child.text and _TEXT_FILE.fullmatch(node.text or ""):
                cause = f"`{key}` would be the words `{node.text}`, and not that file's text"
                fix = f"remove this line, and save the text as `{key}.md` beside `{shape.document.index_file}.yaml`"
                self._diagnostics.append(Diagnostic(node.place, cause, "invalid-value", fix))
            elif isinstance(node.value, bool) and child.number:
                cause = f"`{key}` is `{node.text}`"
                self._diagnostics.append(Diagnostic(node.place, cause, "wrong-type", "write a number"))
            else:
                result[key] = self.value(node, child)
        return result


def _entry_meant(entry: PurePosixPath, fields: dict[str, Shape]) -> str:
    tables = [name for name, shape in fields.items() if shape.rows]
    if tables and format_of(entry) in READERS:
        fix = f"call it `{tables[0]}{format_of(entry) + GZIP if is_gzipped(entry) else entry.suffix}`"
    elif entry.suffix and entry.suffix.lower() not in EXTENSIONS:
        fix = f"save it as one of {', '.join(EXTENSIONS)}" if entry.stem in fields else "move it away"
    else:
        fix = _field_meant(entry.stem, fields)
    return f"{fix} (or name it in `.pactignore`)"


def _field_meant(key: str, fields: dict[str, Shape]) -> str:
    for name, shape in fields.items():
        if shape.document and key in fields_of(shape.document):
            return f"write it under `{name}`"
    return suggestion(key, fields)


def _is_map(shape: Shape) -> bool:
    return bool(shape.document or shape.values) and not shape.is_list_or_document


def _is_lost(empty: SourceNode, shape: Shape) -> bool:
    """Whether it is an empty file or an empty schema, which would drop a part of the contract unseen."""
    return empty.text is None or (_verbatim(shape) and not empty.text)


def _verbatim(shape: Shape) -> bool:
    """Whether the keys are another format's, which may tell `a` from `A`."""
    return shape.values == ANYTHING
