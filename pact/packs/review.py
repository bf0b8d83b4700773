"""All that a workspace would run or call, for a person to read before any of it does."""

import shlex
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel

from pact.ir.environment import Environment
from pact.ir.model import Model
from pact.ir.suite import CheckUse
from pact.ir.target import App, Remote
from pact.ir.tool import Http, Mcp, Program, Tool
from pact.loader import LoadedWorkspace
from pact.loader.validation import FieldPath
from pact.packs.manifest import PackRecord

Kind = Literal["command", "mcp", "app", "ref", "url", "model", "dependency", "code"]


class ExternalAccess(PackRecord):
    """A command, URL, model or piece of code that a workspace would run or call."""

    kind: Kind
    at: FieldPath
    place: str
    what: str
    words: tuple[str, ...] = ()
    """Those of a command."""
    variables: tuple[str, ...] = ()
    """The reader's environment variables whose values it would be given."""


def external_accesses(loaded: LoadedWorkspace) -> list[ExternalAccess]:
    """All that a workspace would run or call. They are found by type, since a tool may have any name."""
    workspace = loaded.workspace
    found = [(at, *access) for at, document in _documents(workspace, ()) for access in _accesses_of(document)]
    found += [(("dependencies", n), "dependency", each, ()) for n, each in enumerate(workspace.dependencies)]
    return [
        ExternalAccess(
            kind=kind,
            at=at,
            place=str(loaded.tree.place_of(at)),
            what=what if isinstance(what, str) else shlex.join(what),
            words=() if isinstance(what, str) else what,
            variables=tuple(filter(None, variables)),
        )
        for at, kind, what, variables in found
    ]


def _documents(value: Any, at: FieldPath) -> Iterator[tuple[FieldPath, BaseModel]]:
    children: Any = enumerate(value) if isinstance(value, tuple) else value.items() if isinstance(value, dict) else ()
    if isinstance(value, BaseModel):
        yield at, value
        children = ((name, getattr(value, name)) for name in type(value).model_fields)
    for key, child in children:
        yield from _documents(child, (*at, key))


def _accesses_of(document: BaseModel) -> Iterator[tuple[Kind, str | tuple[str, ...], tuple[str | None, ...]]]:
    match document:
        case Program():
            yield "command", document.run, document.env
        case App():
            yield "app", document.command, document.env
        case Mcp():
            yield "mcp", document.command or document.url or "", (*document.env, document.api_key_env)
        case Http():
            yield "url", f"{document.method} {document.url}", (document.api_key_env,)
        case Remote():
            yield "url", document.a2a or document.http or "", (document.api_key_env,)
        case Model() if source := document.endpoint or document.provider or document.weights:
            yield "model", source, (document.api_key_env,)
        case Tool() | Environment() if document.ref:
            yield "ref", document.ref, ()
        case CheckUse() if isinstance(ref := (document.model_extra or {}).get("ref"), str):
            yield "ref", ref, ()
