"""A workspace as entities that are packed one by one, such as an agent or a model, and settings that hold for all."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from pact.ir.document import Form, is_extension
from pact.ir.workspace import Workspace
from pact.loader import LoadedWorkspace
from pact.loader.expansion import is_index, key_of
from pact.loader.shapes import ANYTHING, Shape, shape_of

Keys = tuple[str, ...]

_SETTINGS = {("profiles",), ("matrix",), ("policies", "redact")}
_SETTINGS |= {("models", role) for role in ("judge", "user", "optimizer")}


def shape_at(keys: Keys) -> Shape:
    shape = shape_of(Workspace)
    for key in keys:
        shape = shape.child(key) or ANYTHING
    return shape


def is_group(keys: Keys) -> bool:
    """Whether entities lie below it."""
    if keys in ((), ("models",), ("policies",)):
        return True
    return keys not in _SETTINGS and keys[:-1] in ((), ("models",), ("policies",)) and bool(shape_at(keys).values)


def entity_of(keys: Keys) -> Keys | None:
    """The entity that `keys` lie in, if any. A team is an agent."""
    above = next((keys[:depth] for depth in range(len(keys) + 1) if not is_group(keys[:depth])), ())
    if len(above) < 2 or above in _SETTINGS or (len(above) == 2 and above[0] == "models" and is_extension(above[1])):
        return None
    return ("agents", *above[1:]) if above[0] == "teams" else above


class FileLocation(NamedTuple):
    """The part of the workspace that a file gives."""

    keys: Keys
    """What the file gives. An index file's are its folder's."""
    is_payload: bool


def locate(loaded: LoadedWorkspace, name: str) -> FileLocation:
    """The part of the workspace that a file or folder gives, which the loader must have expanded."""
    keys: Keys = ()
    path, shape = loaded.root, shape_of(Workspace)
    for part in Path(name).parts if loaded.source.is_dir() else ():
        path /= part
        if shape.form is Form.PAYLOAD or is_index(path, shape.document.index_file if shape.document else None):
            break
        if shape.items and not (shape.values or shape.document):
            keys, shape = (*keys, key_of(path)), shape.items
        else:
            keys += (key_of(path) if shape.child(key_of(path)) else key_of(path).casefold(),)
            shape = shape.child(keys[-1]) or ANYTHING
    return FileLocation(keys, shape.form is Form.PAYLOAD)


def parts_of(loaded: LoadedWorkspace) -> dict[Keys, Any]:
    """The canonical form, entity by entity and setting by setting."""

    def below(keys: Keys, value: Any) -> Iterator[tuple[Keys, Any]]:
        if is_group(keys) and isinstance(value, dict):
            for key, child in value.items():
                yield from below((*keys, key), child)
        else:
            yield keys, value

    return dict(below((), orjson.loads(loaded.canonical)))
