"""The page of a workspace's fields and the checks' parameters, from their JSON Schemas."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from pact.evals.assertions import Assertion
from pact.evals.check import Check, check_class
from pact.ir.host import HostEntries
from pact.ir.schemas import described_schema
from pact.ir.workspace import Workspace
from pact.plugins import plugin_names
from scripts.reference.markdown import blocks, link, table

Schema = dict[str, Any]

_OPENING = """# Fields

This page lists every field of a workspace, and every parameter of the [built-in checks](#checks).
[Workspace format](../format.md) says how fields map to files and folders. Where a field shows no default, it is unset,
or a profile gives its value: `pact check --explain FIELD` says which.

## Workspace fields"""
_ON_CHECKS = """## Checks

Write a check in a suite's `checks` by its name, or as `{metric: NAME, …}` with its parameters.
[DeepEval's metrics](metrics.md) have a page of their own. Every check takes these parameters:"""
_WORDS = {"string": "text", "boolean": "true or false", "object": "map", "array": "list"}


def page() -> str:
    roots = [described_schema(Workspace), described_schema(HostEntries)]
    common = described_schema(Check)
    checks = {name: described_schema(check_class(name)) for name in plugin_names("checks") if name != "deepeval"}
    types = {name: each for schema in (*roots, *checks.values()) for name, each in schema.get("$defs", {}).items()}
    types |= {root["title"]: root for root in roots}
    listed: set[str] = set()
    parts = [_OPENING, *_sections([root["title"] for root in roots], types, listed)]
    parts += [_ON_CHECKS, _table(common, types)]
    for name, schema in checks.items():
        inherited = [field for field, each in common["properties"].items() if schema["properties"][field] == each]
        parts += [f"### `{name}`", schema.get("description", ""), _table(schema, types, without=inherited)]
        parts += _sections(_references(schema), types, listed)
    # No parameter refers to it, since assertions are written in the cases.
    parts += _sections([Assertion.__name__], described_schema(Assertion)["$defs"], listed)
    return blocks(parts)


def _sections(names: list[str], types: dict[str, Schema], listed: set[str]) -> Iterator[str]:
    """A section for each type that is not yet `listed`, followed by those of the types that it uses."""
    for name in names:
        if name not in listed and "properties" in types[name]:
            listed.add(name)
            yield blocks([f"### `{name}`", types[name].get("description", ""), _table(types[name], types)])
            yield from _sections(_references(types[name]), types, listed)


def _references(schema: Schema) -> list[str]:
    return re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema["properties"]))


def _table(schema: Schema, types: dict[str, Schema], without: Collection[str] = ()) -> str:
    rows = []
    for name, field in schema["properties"].items():
        if name not in without:
            default = "required" if name in schema.get("required", ()) else _default(field.get("default"))
            rows.append([f"`{name}`", _type(field, types), default, field.get("description", "")])
    return table(["Field", "Type", "Default", "Meaning"], rows)


def _default(value: object) -> str:
    return "" if value in (None, "", [], {}) else _value(value)


def _value(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}`"


def _type(schema: Any, types: dict[str, Schema]) -> str:
    """A schema's type in words, with a link to each type that has a section."""
    match schema:
        case {"$ref": reference}:
            name = reference.rpartition("/")[2]
            return link(name) if "properties" in types[name] else _type(types[name], types)
        case {"const": value}:
            return _value(value)
        case {"enum": values}:
            return ", ".join(map(_value, values))
        case {"anyOf": options} | {"oneOf": options}:
            words = dict.fromkeys(_type(each, types) for each in options if each.get("type") != "null")
            # The shortest form first, so that no option reads as a part of a list's items.
            return " or ".join(sorted(words, key=lambda each: " of " in each))
        case {"type": [*kinds]}:
            return _type({"anyOf": [schema | {"type": kind} for kind in kinds]}, types)
        case {"type": "array", "items": item} if item:
            return f"list of {_part(item, types)}"
        case {"type": "object", "additionalProperties": dict(entry)} if entry:
            return f"map of {_part(entry, types)}"
        case {"type": str(kind)}:
            return _WORDS.get(kind, kind)
    return "anything"


def _part(schema: Any, types: dict[str, Schema]) -> str:
    words = _type(schema, types)
    return f"({words})" if " or " in words or ", " in words else words
