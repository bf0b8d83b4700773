"""Typed Expansion backwards: lays a document out as files, guided by shapes alone.

A document with an index file becomes a folder. Its prose, tables, payloads and lists of documents become files in it,
and all else stays in the index file. So does a key that the loader would skip as a file's name, such as `readme`.
"""

from pathlib import Path, PurePosixPath
from typing import Any

from charset_normalizer.utils import identify_sig_or_bom

from pact.errors import Diagnostic
from pact.ir.document import Form
from pact.loader.contents import Inliner, binary_at, tables_in
from pact.loader.expansion import is_always_skipped
from pact.loader.files import GZIP, format_of, is_gzipped
from pact.loader.nodes import SourceNode
from pact.loader.shapes import ANYTHING, Shape
from pact.loader.tables import Table
from pact.loader.yaml_text import as_yaml
from pact.portable import fault_in_name, identity

_At = tuple[str, ...]
_GONE = object()
"""In place of a value that has gone into files."""


class Layout:
    """The files that a document is written as. `root` is the folder that `tree` was read from."""

    def __init__(self, tree: SourceNode, shape: Shape, root: Path) -> None:
        self.files: dict[str, str | Path] = {}
        """Each one's text, or the file to copy."""
        self.faults: list[Diagnostic] = []
        self.inliner = Inliner(root)
        self._root = root
        self._taken: dict[str, _At] = {}
        self._folder(tree, shape, ())

    def _folder(self, node: SourceNode, shape: Shape, at: _At) -> None:
        index = str(shape.document and shape.document.index_file)
        fields = self._map(node, shape, at, index) if node.value else {}
        self.files["/".join((*at, f"{index}.yaml"))] = as_yaml(fields)

    def _map(self, node: SourceNode, shape: Shape, at: _At, index: str | None = None) -> dict[str, Any]:
        """Gives what stays inline."""
        rest = {key: self._place(each, shape.child(key), (*at, key), index) for key, each in node.value.items()}
        return {key: value for key, value in rest.items() if value is not _GONE}

    def _place(self, node: SourceNode, shape: Shape | None, at: _At, index: str | None) -> Any:
        """Puts a value into files, or gives it back to stay inline. `index` is given for a document's own field."""
        value = node.value
        if shape is None or shape == ANYTHING or shape.form is Form.NONE or at[-1] == index or _is_skipped(at[-1]):
            return self.inliner.value(node)
        if shape.form is Form.PAYLOAD:
            if not self._is_files(node):
                return self.inliner.value(node)
            self._payload(node, at, ".md")
        elif _is_folder(node, shape) or (value is None and _has_index(shape) and not index):
            self._folder(node, shape, self._claim(node, at))
        elif isinstance(value, Table):
            self._file(node, at, format_of(value.path) + (GZIP if is_gzipped(value.path) else ""), value.path)
        elif isinstance(value, list) and (tables_in(node) or any(_is_folder(each, shape.items) for each in value)):
            self._list(node, shape.items or ANYTHING, self._claim(node, at))
        elif isinstance(value, dict) and value:
            return self._map(node, shape, at) or _GONE
        elif index and shape.prose and _is_plain_text(value):
            self._file(node, at, ".md", value.rstrip("\n") + "\n")
        elif index and isinstance(value, list) and value and (shape.rows or _is_record(shape.items)):
            self._file(node, at, ".yaml", as_yaml(self.inliner.value(node)))
        else:
            return self.inliner.value(node)
        return _GONE

    def _list(self, node: SourceNode, shape: Shape, at: _At) -> None:
        for number, entry in enumerate(node.value, 1):
            order = f"{number:0{max(len(str(len(node.value))), 2)}}"
            if isinstance(table := entry.value, Table):
                name = order + table.path.name.lstrip("0123456789")
                self._file(entry, (*at, name), "", table.path)
            elif _is_folder(entry, shape):
                self._folder(entry, shape, (*at, order))
            else:
                self._file(entry, (*at, order), ".yaml", as_yaml([self.inliner.value(entry)]))

    def _is_files(self, node: SourceNode) -> bool:
        if isinstance(node.value, dict):
            parts = (self._is_files(each) and not _is_skipped(name) for name, each in node.value.items())
            return bool(binary_at(node, self._root) or (node.value and all(parts)))
        return isinstance(node.value, str) and "\0" not in node.value

    def _payload(self, node: SourceNode, at: _At, extension: str = "") -> None:
        if binary := binary_at(node, self._root):
            self._file(node, at, extension and binary.suffix, binary)
        elif isinstance(node.value, dict):
            for name, each in node.value.items():
                self._payload(each, (*self._claim(node, at), name))
        else:
            # A file that is copied keeps its right to be run.
            source = self._root / node.place.file
            is_whole = node.place.line is None and source.is_file() and source.read_bytes() == node.value.encode()
            self._file(node, at, extension, source if is_whole else node.value)

    def _file(self, node: SourceNode, at: _At, extension: str, content: str | Path) -> None:
        self.files["/".join(self._claim(node, at, extension)) + extension] = content

    def _claim(self, node: SourceNode, at: _At, extension: str = "") -> _At:
        """Reserves a path. Each key on it must be a name that every system keeps apart."""
        for depth in range(1, len(at) + 1):
            keys = at[:depth]
            name = keys[-1] + extension if depth == len(at) else keys[-1]
            if (first := self._taken.get(path := identity("\0".join(keys)))) == keys:
                continue
            self._taken.setdefault(path, keys)
            fault = fault_in_name(keys[-1]) or fault_in_name(name)
            if fault or (first and first[-1] != keys[-1]):
                fault = fault or f"is the same name as `{first and first[-1]}` where letter case is ignored"
                cause = f"`{'.'.join(keys)}` cannot be a file: `{keys[-1]}` {fault}"
                self.faults.append(Diagnostic(node.place, cause, "unportable-key", "rename it, or keep it in one file"))
        return at


def _is_skipped(key: str) -> bool:
    """Whether it is a good name for a file or folder, but one that the loader passes over."""
    return not fault_in_name(key) and is_always_skipped(PurePosixPath("_", key), is_folder=True)


def _has_index(shape: Shape | None) -> bool:
    return bool(shape and shape.document and shape.document.index_file)


def _is_folder(node: SourceNode, shape: Shape | None) -> bool:
    return isinstance(node.value, dict) and _has_index(shape)


def _is_record(shape: Shape | None) -> bool:
    return bool(shape and shape.document and not shape.document.open_ended)


def _is_plain_text(value: Any) -> bool:
    """Whether a text file gives it back unchanged. Reading one drops its byte-order mark and carriage returns."""
    if not isinstance(value, str) or not value.strip() or set(value) & {"\r", "\0"}:
        return False
    return identify_sig_or_bom(value[:4].encode())[0] is None
