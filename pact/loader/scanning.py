"""Finds the workspaces, lone agents and single-file agents below a folder."""

import os
import re
from collections import deque
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pact.errors import Diagnostic, PactError, Place
from pact.ir.agent import Agent
from pact.ir.document import is_extension
from pact.ir.workspace import FORMAT, Workspace
from pact.loader.expansion import DOCUMENTS, is_index, key_of
from pact.loader.files import read_text
from pact.loader.yaml_nodes import MAX_DEPTH, read_document

MAX_ENTRIES = 500_000

_FOREIGN = ("node_modules", "__pycache__", "site-packages")
_FIELDS = frozenset({*Workspace.model_fields, *Agent.model_fields})
_SURE = {"instructions", "agents", "teams"}
_POSSIBLE = {"model", "remote", "app", "members"}
_ANY_KEY = re.compile(rf"""\b({"|".join(_SURE | _POSSIBLE)})["']? *:""")
_OUTERMOST_KEY = re.compile(r"^([\w-]+) *:", re.MULTILINE)


class ScanHit(NamedTuple):
    """A file or folder that looks like a workspace or an agent."""

    path: Path
    sure: bool = True
    """False for a file, such as one with only `app`, that is taken for another program's unless it loads."""


class Scan:
    """A breadth-first search, with links last: each folder is seen once, under its real name where it has one here."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self.unread: list[Diagnostic] = []
        """Folders that were not looked into."""

    def __iter__(self) -> Iterator[ScanHit]:
        folders, links, seen, room = deque([self._top]), deque[Path](), set(), MAX_ENTRIES
        while folders or links:
            folder = (folders or links).popleft()
            try:
                status = folder.stat()
                if (identity := (status.st_dev, status.st_ino)) in seen:
                    continue
                seen.add(identity)
                with os.scandir(folder) as listing:
                    entries = list(islice(listing, room + 1))
            except OSError as error:
                self._leave(folder, f"cannot read it: {error.strerror}", "unreadable", "check its owner")
                continue
            if (room := room - len(entries)) < 0:
                cause = f"the search ended here, after {MAX_ENTRIES:,} files and folders"
                self._leave(folder, cause, "too-large", "name a folder further down")
                return
            entries = sorted((e for e in entries if e.name[0] != "." and e.name not in _FOREIGN), key=lambda e: e.name)
            if fields := _fields_read_in(folder, entries):
                yield ScanHit(folder)
            for entry in entries:
                if fields and key_of(Path(entry)).casefold() in fields:
                    continue
                if not os.path.isdir(entry):  # noqa: PTH112 - it never raises, whatever a link leads to
                    yield from _hits_in(Path(entry)) if entry.name.lower().endswith(DOCUMENTS) else ()
                elif len(folder.parts) - len(self._top.parts) >= MAX_DEPTH:
                    self._leave(Path(entry), f"it lies over {MAX_DEPTH} deep", "too-large", "name it itself")
                else:
                    (links if entry.is_symlink() else folders).append(Path(entry))

    def _leave(self, folder: Path, cause: str, rule: str, fix: str) -> None:
        self.unread.append(Diagnostic(Place(folder.relative_to(self._top).as_posix()), cause, rule, fix))


def _fields_read_in(folder: Path, entries: list[os.DirEntry[str]]) -> set[str]:
    """The entries that belong to the folder's own document. None do, if it is none."""
    names = {entry.name for entry in entries}
    for document in (Workspace, Agent):
        if any(f"{document.index_file}{extension}" in names for extension in DOCUMENTS):
            return {str(document.index_file), *document.model_fields}
    # Many programs have a folder `agents`. It is ours if it holds nothing but agents.
    inside = [path for name in names & {"agents", "teams"} for path in (folder / name).glob("[!.]*")]
    parts = [path for path in inside if path.stem.casefold() != "readme"]
    return set(Workspace.model_fields) if parts and all(map(_is_agent, parts)) else set()


def _is_agent(path: Path) -> bool:
    if path.is_dir():
        return any(is_index(each, stem) for each in path.glob("*.*") for stem in ("agent", "team"))
    return path.suffix.lower() in DOCUMENTS and any(_hits_in(path))


def _hits_in(path: Path) -> Iterator[ScanHit]:
    """The file, if it names our format, or if each of its keys is one of our fields or close to one."""
    try:
        if not path.is_file() or not _ANY_KEY.search(text := read_text(path, path.name)):
            return
        is_json = text.lstrip().startswith("{")
        keys = set(read_document(text, path.name).value if is_json else _OUTERMOST_KEY.findall(text))
    except PactError:
        return
    odd = (key for key in keys - _FIELDS if not is_extension(key))
    says_so = "format" in keys and FORMAT in text
    if keys & (_SURE | _POSSIBLE) and (says_so or all(get_close_matches(key, _FIELDS, 1, 0.8) for key in odd)):
        yield ScanHit(path, says_so or bool(keys & _SURE))
