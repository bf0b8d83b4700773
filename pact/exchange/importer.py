"""The seam to importers, under the entry point group `pact.importers`. An importer is built with no arguments."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from pact.errors import refusal
from pact.exchange.loss import Keys, pointer
from pact.exchange.source import Part, Source
from pact.exchange.target_map import TargetMap
from pact.ir.document import is_extension
from pact.loader.expansion import DOCUMENTS
from pact.loader.files import format_of, read_text
from pact.loader.json_rows import json_tree, jsonl_tree
from pact.loader.nodes import SourceNode, node_of
from pact.loader.tables import csv_tree
from pact.loader.yaml_nodes import read_yaml
from pact.secrets.keys import NEVER_COPIED, is_key, keys_among

_READERS: dict[str, Callable[[str, str], SourceNode]] = {".json": json_tree, ".jsonl": jsonl_tree, ".csv": csv_tree}
FRONT_MATTER = re.compile(r"\A(\s*---[ \t]*\n.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
"""Its group starts where the file does, so that a fault in it has the file's line."""


@dataclass
class Given:
    """The file that the user named."""

    path: Path

    @property
    def is_document(self) -> bool:
        """Whether it is named as YAML or JSON."""
        return format_of(self.path) in DOCUMENTS

    @cached_property
    def text(self) -> str:
        return read_text(self.path, str(self.path))

    @cached_property
    def tree(self) -> SourceNode:
        """The parsed file. CSV and JSONL give rows; Markdown gives its `frontmatter`, and the rest as `body`."""
        name, extension = str(self.path), format_of(self.path)
        if extension != ".md":
            return _READERS.get(extension, read_yaml)(self.text, name)
        found = FRONT_MATTER.match(self.text)
        head = read_yaml(found[1] if found else "", name)
        body = node_of(self.text[found.end() if found else 0 :].strip("\n"), head.place)
        return SourceNode({"frontmatter": head, "body": body}, head.place)

    def look(self) -> Part:
        """The file's root, for recognising its format. Nothing that is taken from this counts as mapped."""
        return Source(self.tree).root


@dataclass
class Draft:
    """The workspace that an importer fills in."""

    format: str
    name: str
    """For what the source leaves unnamed."""
    workspace: dict[str, Any] = field(default_factory=dict)
    """As it would be written in `workspace.yaml`."""
    files: dict[str, str | bytes] = field(default_factory=dict)
    """Further ones, by their paths in the workspace: tables, code, a skill's folder."""
    notes: list[str] = field(default_factory=list)
    """What the user must do or know before the first run."""
    known_models: dict[str, Any] = field(default_factory=dict)
    """The catalogue of the workspace that it joins."""
    folders: list[Path] = field(default_factory=list)
    """Those whose files may be read: the source's own, and any that the user allows."""
    sources: list[Source] = field(default_factory=list)

    def read(self, tree: SourceNode) -> Part:
        """Starts to track what is taken from a tree. The first is the source itself; others are files that it names."""
        self.sources.append(Source(tree, tree.place.file if self.sources else None))
        return self.sources[-1].root

    def require_inside(self, path: Path, at: Part) -> None:
        """Refuses a file that the source names at `at`, if it lies outside `folders`. Links are followed."""
        real = Path(os.path.realpath(path))
        if not any(real.is_relative_to(folder.resolve()) for folder in self.folders):
            cause = f"`{pointer(at.keys) or '/'}` leads to `{real}`, outside the source's folder"
            folder = real if os.path.isdir(real) else real.parent  # noqa: PTH112 (a path may be too long)
            fix = f"if that may be copied into the workspace, pass `--allow-dir {folder}`"
            raise refusal(at.place, cause, "outside-folder", fix)

    def note(self, text: str) -> None:
        """Adds a note for the user, once."""
        if text not in self.notes:
            self.notes.append(text)

    def home(self, part: Part, *at: str | int) -> dict[str, Any]:
        """The document at `at` in the workspace, made if need be. It preserves whatever in `part` is not taken."""
        document: Any = self.workspace
        for key in at:
            document = document[key] if isinstance(key, int) else document.setdefault(key, {})
        return TargetMap(pointer(at), document).at_home(part).data

    def model(self, provider_id: str, **entry: Any) -> str:
        """The id for an agent's `model`: a LiteLLM id, or with `endpoint=` the name that a server knows it by."""
        name = portable_name(provider_id)
        given = {"name": provider_id} if "endpoint" in entry else {"provider": provider_id}
        catalog = self.workspace.setdefault("models", {}).setdefault("catalog", {})
        entry = given | entry
        while self.known_models.get(name, entry) != entry or catalog.setdefault(name, entry) != entry:
            name += "-2"
        return name

    def preserve_the_rest(self) -> None:
        """Keeps all that was not taken under `x-FORMAT` of the nearest `home`. An `x-` field keeps its name."""
        owners = {id(self.workspace): 0}
        for number, source in enumerate(self.sources):
            homes = {(): (self.workspace, "")} | source.homes
            left = source.untaken(frozenset(homes))
            secrets = [keys for part in left if part.node for keys in _keys_in(part.node, part.keys)]
            for keys_of_one in secrets:
                reduce(getitem, keys_of_one, source.root).lose(f"{NEVER_COPIED}; if it is needed, use a variable")
            for part in source.untaken(frozenset(homes)) if secrets else left:
                depth = next(depth for depth in range(len(part.keys), -1, -1) if part.keys[:depth] in homes)
                (document, at), keys = homes[part.keys[:depth]], [*map(str, part.keys[depth:])]
                if not (len(keys) == 1 and is_extension(keys[0]) and keys[0] not in (f"x-{self.format}", *document)):
                    # Where several files share a home, or one is a bare value, each keeps to a key of its own.
                    apart = owners.setdefault(id(document), number) != number or not keys
                    keys = [f"x-{self.format}", *([f"file-{number}"] if apart else []), *keys]
                for key in keys[:-1]:
                    document = document.setdefault(key, {})
                document[keys[-1]] = part.preserve(at + pointer(keys))


def _keys_in(node: SourceNode, at: Keys) -> Iterator[Keys]:
    """The paths of the secrets in a tree. A command's arguments count as one, since the rest would mean nothing."""
    name, holder = (str(key) for key in ("", "", *at)[:-3:-1])
    if isinstance(value := node.value, str):
        if is_key(value, name, holder):
            yield at
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _keys_in(child, (*at, key))
    elif isinstance(value, list):
        if name in ("args", "command") and keys_among([str(child.value) for child in value]):
            yield at
        else:
            for number, child in enumerate(value):
                yield from _keys_in(child, (*at, number))


def portable_name(text: str, otherwise: str = "agent") -> str:
    """A key that can name a file anywhere."""
    name = re.sub(r"[^a-z0-9._]+", "-", text.casefold()).strip("-._")[:56].rstrip("-._") or otherwise
    return f"{otherwise}-{name}" if re.match(r"(readme|con|prn|aux|nul|com\d|lpt\d)(\.|$)", name) else name


@runtime_checkable
class FileImporter(Protocol):
    """Imports a file in another format."""

    def recognises(self, given: Given) -> bool:
        """Whether the file is of this format. It runs no code, and at most one importer may say yes to a file."""

    def read(self, given: Given, draft: Draft) -> None:
        """Fills in the draft from the file. Raises `PactError`."""


@dataclass(frozen=True)
class Named:
    """An object in the user's code, as `module:name`."""

    module: str
    """A dotted name, or a file's path."""
    name: str
    folder: Path
    """Where `module` is looked for."""


@runtime_checkable
class LiveImporter(Protocol):
    """Imports an agent from an object in the user's code."""

    def holds(self, named: Named) -> bool:
        """Whether the object is this framework's. This runs the user's code."""

    def translate(self, named: Named, draft: Draft) -> None:
        """Fills in the draft from the object. Raises `PactError`."""
