"""JSON Schemas that users write, for a tool's arguments or an agent's answer."""

import json
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BeforeValidator

from pact.ir.document import invalid

_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
"""Those that `jsonschema` checks alike wherever it is installed."""
_OF_ANY_TYPE = ("$ref", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else")
"""The keywords, besides `type` and `enum`, that can refuse null."""
_NOTES = ("title", "description", "default", "example")


def _checked(schema: Any) -> Any:
    """Validates a schema. `{city: string}` stands for an object that needs those fields."""
    from jsonschema import SchemaError

    if not isinstance(schema, dict):
        return schema
    if _lists_fields(schema):
        return {"type": "object", "properties": {k: {"type": v} for k, v in schema.items()}, "required": list(schema)}
    try:
        _draft_of(schema).check_schema(schema)
    except SchemaError as error:
        where = ".".join(map(str, error.absolute_path))
        fix = f"use one of {', '.join(_TYPES)}" if where.split(".")[-1] == "type" else f"mend `{where}`"
        if error.instance in _TYPES:
            fix += f"; as a schema, that is `{{type: {error.instance}}}`"
        raise invalid(f"this is no JSON Schema: at `{where}`, {error.message[:200]}", fix, "bad-schema") from None
    if schema and not schema.keys() & _draft_of(schema).VALIDATORS.keys():
        fix = "write `type: object` and `properties`, or map each field to a type, like `{city: string}`"
        raise invalid("this has no keyword of JSON Schema, so it would allow anything", fix, "bad-schema")
    _require_targets(schema)
    return schema


def _lists_fields(schema: dict[str, Any]) -> bool:
    """Whether it maps fields to types. A field may be called `type`, but `{type: array, items: string}` is a schema."""
    is_container = schema.get("type") in ("array", "object")
    return bool(schema.keys() - {"type"}) and not is_container and all(value in _TYPES for value in schema.values())


def _draft_of(schema: dict[str, Any]) -> Any:
    """The validator for the draft that `$schema` names. A later draft would pass over some of its keywords."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    return validator_for(schema if isinstance(schema.get("$schema"), str) else {}, Draft202012Validator)


def _require_targets(schema: dict[str, Any]) -> None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    for target in _references(schema):
        try:
            Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(target)
        except (Unresolvable, ValueError, TypeError):
            cause = f"the `$ref` `{target[:80]}` points outside the schema, or at nothing in it"
            raise invalid(cause, "copy that part in, under `$defs`", "bad-schema") from None


def _references(value: Any) -> list[str]:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    own = [value["$ref"]] if isinstance(value, dict) and isinstance(value.get("$ref"), str) else []
    return own + [target for child in children for target in _references(child)]


def _spelt_right(schema: dict[str, Any]) -> dict[str, Any]:
    """Refuses a misspelt keyword. JSON Schema passes over one, so `requried` would require nothing."""
    from jsonschema import Draft202012Validator
    from referencing.jsonschema import DRAFT202012

    keywords = {word.casefold(): word for word in Draft202012Validator.VALIDATORS if not word.startswith("$")}
    for word in schema.keys() - keywords.values() - {"minContains", "maxContains"}:
        if not word.startswith("x-") and (close := get_close_matches(word.casefold(), keywords, 1, 0.8)):
            raise invalid(
                f"`{word}` is no keyword of JSON Schema", f"did you mean `{keywords[close[0]]}`?", "bad-schema"
            )
        is_note = word in _NOTES and schema.keys() & keywords.values()
        if schema[word] in _TYPES and not (is_note or word.startswith(("x-", "$"))):
            fix = f"write `type: object` and `properties: {{{word}: {{type: {schema[word]}}}}}`"
            raise invalid(f"here `{word}: {schema[word]}` names no field, and would check nothing", fix, "bad-schema")
    for part in DRAFT202012.subresources_of(schema):
        if isinstance(part, dict):
            _spelt_right(part)
    return schema


GivenSchema = Annotated[dict[str, Any], BeforeValidator(_checked)]
"""One that a server or a signature may have made, with keywords of its own."""
Schema = Annotated[GivenSchema, AfterValidator(_spelt_right)]


def choices_of(schema: dict[str, Any]) -> list[str]:
    """The allowed answers, where the schema is a list of texts."""
    listed = schema.get("enum", [])
    return listed if all(isinstance(choice, str) for choice in listed) else []


def with_null_types(schema: dict[str, Any], inside_only: bool = False) -> dict[str, Any]:
    """The schema with OpenAPI's `nullable: true` said in JSON Schema's own words, which validators and servers read."""
    if '"nullable": true' not in (written := json.dumps(schema)):
        return schema
    from referencing.jsonschema import DRAFT202012, specification_with

    copy: dict[str, Any] = json.loads(written)
    draft, pending = specification_with(str(copy.get("$schema")), DRAFT202012), [copy]
    while pending:
        part = pending.pop()
        pending += (each for each in draft.subresources_of(part) if isinstance(each, dict))
        if part.get("nullable") is True and not (inside_only and part is copy):
            _allow_null(part)
    return copy


def _allow_null(part: dict[str, Any]) -> None:
    del part["nullable"]
    if refusing := {word: part.pop(word) for word in _OF_ANY_TYPE if word in part}:
        part["anyOf"] = [refusing, {"type": "null"}]
    for word, null in (("type", "null"), ("enum", None)):
        if word in part and null not in (listed := part[word] if isinstance(part[word], list) else [part[word]]):
            part[word] = [*listed, null]


def schema_fault(schema: dict[str, Any], value: Any) -> str | None:
    """The first way in which `value` breaks the schema, in words."""
    return _judge_for(json.dumps(schema))(value)


@lru_cache(maxsize=1024)
def _judge_for(schema: str) -> Callable[[Any], str | None]:
    from jsonschema import FormatChecker
    from jsonschema.exceptions import best_match
    from referencing import Registry

    parsed = with_null_types(json.loads(schema))
    # An empty registry: a `$ref` is never fetched.
    validator = _draft_of(parsed)(parsed, registry=Registry(), format_checker=FormatChecker(_FORMATS))

    def fault(value: Any) -> str | None:
        error = best_match(validator.iter_errors(value))
        return None if error is None else f"{error.json_path}: {error.message[:300]}"

    return fault


def unfenced(text: str) -> str:
    text = text.strip()
    return text[3:-3].removeprefix("json").strip() if text.startswith("```") and text.endswith("```") else text


def json_in(text: str) -> Any:
    """The JSON that an answer consists of, bare or in a Markdown fence. Raises ValueError."""
    return orjson.loads(unfenced(text))
