"""A live object as a plain tree. What is not data stays in it as an `Opaque` leaf, so that it is reported."""

import dataclasses
import inspect
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from types import CodeType
from typing import Any

from pydantic import BaseModel, SecretStr

from pact.secrets.keys import KEY_NAME, NEVER_COPIED, PRIVATE_MAP, keys_among, without_keys

_SCALARS = (bool, int, float, str)
_DEEPEST = 32


@dataclass(frozen=True, eq=False)
class Opaque:
    """A leaf of a described object that is no data, such as code."""

    reason: str
    """Why it is lost, unless a translator takes it."""


@dataclass(frozen=True, eq=False)
class OpaqueSecret(Opaque):
    """A key, which is never copied."""

    reason: str = NEVER_COPIED
    text: str = field(default="", repr=False)


@dataclass(frozen=True, eq=False)
class OpaqueGuard(Opaque):
    """Code that can stop what the agent does or says."""


@dataclass(frozen=True)
class Verbatim:
    """Data in which no name has a meaning to us and nothing empty may go, such as a JSON Schema."""

    value: Any


def code(value: Any) -> Opaque:
    name = value.__name__ if inspect.isroutine(value) or inspect.isclass(value) else type(value).__name__
    return Opaque(f"`{name}` is code, which PACT does not run")


def guard(value: Any) -> OpaqueGuard:
    """As `code`, for code that can stop the agent."""
    return OpaqueGuard(code(value).reason)


def is_a(value: Any, *classes: str) -> bool:
    """`isinstance` that imports nothing. A class is written `package.Name`."""
    return any(f"{each.__module__.partition('.')[0]}.{each.__name__}" in classes for each in type(value).__mro__)


def differing(value: Any, default: Any = None, skip: Collection[str] = ()) -> dict[str, Any]:
    """Its attributes, less a leading `_`, that are not as in `default`, or else as its class declares them.

    Those that a later version of the framework adds are among them, and so are methods that the user overrode.
    """
    on_the_class = {name.removeprefix("_"): each for name, each in vars(type(value)).items()}
    usual = on_the_class | (_attributes(default) if default is not None else _declared(type(value)))
    found = {
        name: Verbatim(each) if _is_empty(each) else each
        for name, each in _attributes(value).items()
        if name not in skip and not (_alike(each, usual[name]) if name in usual else _is_empty(each))
    }
    return found | overrides(value)


def overrides(value: Any) -> dict[str, Any]:
    packages = ("agents", "autogen_", "claude_agent_sdk", "langchain", "langgraph", "pydantic")
    classes = type(value).__mro__
    theirs = next((each for each in classes if each.__module__.startswith(packages)), object)
    own = {name: member for each in classes[: classes.index(theirs)] for name, member in vars(each).items()}
    changed = (name for name in own if hasattr(theirs, name) and not name.startswith(("__", "model_post_init")))
    methods = {name: code(own[name]) for name in changed if inspect.isfunction(own[name])}
    return {"overrides": methods} if methods else {}


def plain(value: Any, key: str = "", depth: int = 0, verbatim: bool = False) -> Any:
    """A value as maps, lists, scalars and `Opaque`. A map loses its empty entries, unless they are `Verbatim`."""
    if isinstance(value, Verbatim):
        return plain(value.value, key, depth, True)
    if isinstance(value, Enum | PurePath):
        value = value.value if isinstance(value, Enum) else str(value)
    if isinstance(value, SecretStr):
        return OpaqueSecret(text=value.get_secret_value())
    if isinstance(value, str):
        named = not verbatim and KEY_NAME.search(key)
        return OpaqueSecret(text=value) if named or without_keys(value) != value else str.__str__(value)
    if value is None or type(value) in _SCALARS or isinstance(value, Opaque):
        return value
    if depth > _DEEPEST:
        return Opaque("it lies too deep, or holds itself")
    if isinstance(value, Mapping):
        if not verbatim and PRIVATE_MAP.fullmatch(key) and all(isinstance(each, str) for each in value.values()):
            return {str(name): OpaqueSecret(text=each) for name, each in value.items()}
        made = {str(name): (each, plain(each, str(name), depth + 1, verbatim)) for name, each in value.items()}
        return {n: e for n, (raw, e) in made.items() if verbatim or isinstance(raw, Verbatim) or not _is_empty(e)}
    if isinstance(value, list | tuple | set | frozenset):
        ordered = value if isinstance(value, list | tuple) else sorted(value, key=str)
        secrets = keys_among([str(each) for each in ordered]) if key == "args" and not verbatim else []
        return [
            OpaqueSecret(text=each) if each in secrets else plain(each, key, depth + 1, verbatim) for each in ordered
        ]
    return code(value)


def enclosed(function: Any) -> dict[str, Any]:
    """The variables of a function's closure."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def reached_by(function: Any) -> list[Any]:
    """The values that it names from outside itself, and those that functions of its module name in turn."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    pending, reached = [function] if inspect.isfunction(function) else [], dict[int, Any]()
    while pending:
        each = pending.pop()
        named = [each.__globals__[name] for name in _names(each.__code__) if name in each.__globals__]
        for value in (value for value in (*enclosed(each).values(), *named) if id(value) not in reached):
            reached[id(value)] = value
            pending += [value] if inspect.isfunction(value) and value.__globals__ is function.__globals__ else []
    return list(reached.values())


def _names(body: CodeType) -> list[str]:
    return [*body.co_names, *(name for each in body.co_consts if isinstance(each, CodeType) for name in _names(each))]


def _attributes(value: Any) -> dict[str, Any]:
    given = getattr(value, "__dict__", {}) | (value.model_extra or {} if isinstance(value, BaseModel) else {})
    return {name.removeprefix("_"): each for name, each in given.items() if not name.startswith("__")}


def _declared(kind: type) -> dict[str, Any]:
    if issubclass(kind, BaseModel):
        fields = {name: each for name, each in kind.model_fields.items() if not each.is_required()}
        return {name: each.get_default(call_default_factory=True, validated_data={}) for name, each in fields.items()}
    return {
        each.name.removeprefix("_"): each.default_factory() if callable(each.default_factory) else each.default
        for each in (dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ())
        if callable(each.default_factory) or each.default is not dataclasses.MISSING
    }


def _is_empty(value: Any) -> bool:
    return value is None or (type(value) in (dict, list, tuple, set) and not value)


def _alike(one: Any, other: Any, depth: int = 6) -> bool:
    """Equal, or made in the same way: two new locks are alike."""
    if one is other or not depth:
        return True
    if type(one) is not type(other) or inspect.isclass(one):
        return False
    if isinstance(one, (*_SCALARS, bytes, set, frozenset, PurePath, Enum)):
        return bool(one == other)
    if inspect.isroutine(one):
        return getattr(one, "__code__", one) is getattr(other, "__code__", other)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(_alike(*pair, depth - 1) for pair in zip(one, other, strict=True))
    first, second = (each if isinstance(each, dict) else _attributes(each) for each in (one, other))
    return first.keys() == second.keys() and all(_alike(first[name], second[name], depth - 1) for name in first)
