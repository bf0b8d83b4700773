"""Typed Expansion: folds files and folders into one tree of nodes, guided by shapes alone."""

import mimetypes
import re
import unicodedata
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from pact.digests import digest_bytes
from pact.errors import Diagnostic, PactError, Place, refusal
from pact.ir.document import Form
from pact.loader import tables
from pact.loader.files import MAX_TABLE_BYTES, format_of, is_gzipped, read_text, require_size, unpacked_name
from pact.loader.headers import TableHints, folded
from pact.loader.json_rows import holds_rows
from pact.loader.nodes import SourceNode, node_of
from pact.loader.shapes import ANYTHING, Shape, fields_of
from pact.loader.yaml_nodes import MAX_DEPTH, duplicate, read_document

DOCUMENTS = (".yaml", ".yml", ".json")
TEXTS = (".md", ".txt")
EXTENSIONS = tuple(dict.fromkeys((*DOCUMENTS, *TEXTS, *tables.READERS)))
IGNORE_FILE = ".pactignore"

# Besides ours: the lock and backup files that office programs and editors leave beside an open file.
_ALWAYS_SKIPPED = [".*", "[Rr][Ee][Aa][Dd][Mm][Ee]", "[Rr][Ee][Aa][Dd][Mm][Ee].*", "pact.lock", "__pycache__/"]
_ALWAYS_SKIPPED += ["~$*", "*~", "Thumbs.db", "desktop.ini"]
_ALWAYS_SKIPPED += ["/measurements/", "*.gguf"]  # Read by `resolve`, and by an engine.
_ORDERED = re.compile(r"(\d+)(-.*)?")


def is_always_skipped(path: PurePosixPath, is_folder: bool) -> bool:
    return _always_skipped().match_file(f"{path}/" if is_folder else str(path))


@cache
def _always_skipped() -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(_ALWAYS_SKIPPED)


def key_of(path: Path) -> str:
    """The key that a file or folder stands for. Only a file loses an extension, and only a known one."""
    name = unpacked_name(path).stem if format_of(path) in EXTENSIONS and not path.is_dir() else path.name
    return unicodedata.normalize("NFC", name)


def is_index(path: Path, stem: str | None) -> bool:
    return path.stem.casefold() == stem and path.suffix.lower() in DOCUMENTS and path.is_file()


class Expander:
    """Reads the files below `root` into nodes. Faults gather in `diagnostics`, and what they spoil becomes `UNREAD`."""

    UNREAD = object()

    def __init__(self, root: Path, outputs: tuple[Path, ...] = ()) -> None:
        self.root = root
        self.diagnostics: list[Diagnostic] = []
        self.files: list[str] = []
        self.strays: list[str] = []
        self._outputs = {path.resolve() for path in outputs}
        self._skipped = _always_skipped()
        if (ignore := root / IGNORE_FILE).is_file():
            patterns = _ALWAYS_SKIPPED + read_text(ignore, ignore.name).splitlines()
            self.files.append(ignore.name)
            try:
                self._skipped = GitIgnoreSpec.from_lines(patterns)
            except ValueError as error:
                raise refusal(ignore.name, str(error), "syntax", "write it as you would in `.gitignore`") from None

    def expand(self, path: Path, shape: Shape) -> SourceNode:
        place = Place(self._name(path))
        try:
            if shape.form is Form.NONE:
                raise refusal(place, "this field cannot be a file of its own", "inline-only", "write it inline")
            if not (path.is_file() or path.is_dir()):
                raise refusal(place, "this is a broken link or no plain file", "unreadable", "mend or remove it")
            if path.is_file():
                return self._payload(path) if shape.form is Form.PAYLOAD else self._file(path, shape)
            holds_itself = path.is_symlink() and path.resolve() in path.parent.resolve().parents
            if holds_itself or len(path.relative_to(self.root).parts) > MAX_DEPTH:
                raise refusal(place, "the folder holds itself, or lies too deep", "too-large", "remove the link")
            if shape.form is Form.PAYLOAD:
                return SourceNode({entry.name: self.expand(entry, shape) for entry in self._entries(path)}, place)
            is_list = shape.items and not (shape.values or shape.document)
            if shape.is_list_or_document:
                is_list = not any(shape.child(key_of(entry)) for entry in self._entries(path))
            return self._list(path, shape) if is_list else self._map(path, shape)
        except PactError as error:
            self.diagnostics += error.diagnostics
        except OSError as error:
            self.diagnostics.append(Diagnostic(place, f"cannot read it: {error.strerror}", "unreadable", "check it"))
        return SourceNode(self.UNREAD, place)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _entries(self, folder: Path) -> list[Path]:
        return [
            entry
            for entry in sorted(folder.iterdir())
            if not self._skipped.match_file(self._name(entry) + ("/" if entry.is_dir() else ""))
            and not (self._outputs and entry.exists() and entry.resolve() in self._outputs)
        ]

    def _file(self, path: Path, shape: Shape) -> SourceNode:
        name, extension = self._name(path), format_of(path) if shape.rows else path.suffix.lower()
        if extension not in EXTENSIONS:
            fix = f"save it as one of {', '.join(EXTENSIONS)}, or name it in `.pactignore`"
            raise refusal(name, "this kind of file cannot be read here", "unknown-file", fix)
        self.files.append(name)
        is_table = (shape.rows and holds_rows(path, name)) if extension == ".json" else extension in tables.READERS
        if is_table:
            table = tables.Table(path, name)
            return SourceNode(table if shape.rows else _entries_of(table, shape.items or ANYTHING), Place(name))
        text = read_text(path, name)
        return SourceNode(text.rstrip("\n"), Place(name, 1)) if extension in TEXTS else read_document(text, name)

    def _payload(self, path: Path) -> SourceNode:
        name = self._name(path)
        require_size(path.stat().st_size, name, MAX_TABLE_BYTES)
        self.files.append(name)
        content = path.read_bytes()
        with suppress(UnicodeDecodeError):
            if b"\0" not in content:
                return SourceNode(content.decode(), Place(name))
        kind = mimetypes.MimeTypes().guess_type(name)[0] or "application/octet-stream"
        binary = {"$file": name, "contentType": kind, "size": len(content), "digest": digest_bytes(content)}
        return node_of(binary, Place(name))

    def _map(self, folder: Path, shape: Shape) -> SourceNode:
        merged = SourceNode({}, Place(self._name(folder)))
        index = shape.document.index_file if shape.document else None
        spoiled = None
        for entry in sorted(self._entries(folder), key=lambda entry: not is_index(entry, index)):
            key = key_of(entry)
            if is_index(entry, index):
                fields = self.expand(entry, ANYTHING)
                merged.place = fields.place
                if isinstance(fields.value, dict | None):
                    self._unite(merged, fields.value or {}, shape)
                else:
                    spoiled = fields
            elif folder == self.root and _is_stray(entry, shape):
                self.strays.append(entry.name)
            elif (child := shape.child(key) or shape.child(key := key.casefold())) is not None:
                self._unite(merged, {key: self.expand(entry, child)}, shape)
            else:
                self._unite(merged, {key_of(entry): SourceNode(None, Place(self._name(entry)))}, shape)
        return spoiled or merged

    def _unite(self, into: SourceNode, entries: dict[str, SourceNode], shape: Shape) -> None:
        for key, node in entries.items():
            if key not in into.value:
                into.value[key] = node
            elif _may_unite(shape.child(key), into.value[key], node):
                # `variants:` inline beside `variants/` is one map, as long as the two are disjoint.
                first = into.value[key] = SourceNode(dict(into.value[key].value), into.value[key].place)
                self._unite(first, node.value, shape.child(key) or ANYTHING)
            else:
                self.diagnostics.append(duplicate(key, into.value[key].place, node.place))

    def _list(self, folder: Path, shape: Shape) -> SourceNode:
        ordered: dict[int, Path] = {}
        for entry in self._entries(folder):
            place, match = Place(self._name(entry)), _ORDERED.fullmatch(key_of(entry))
            if match is None:
                fix = f"name it like `01-{entry.name}`"
                self.diagnostics.append(Diagnostic(place, "a list's entry must carry its order", "list-order", fix))
            elif (tied := ordered.setdefault(int(match[1]), entry)) != entry:
                cause = f"it has the same number as {self._name(tied)}"
                self.diagnostics.append(Diagnostic(place, cause, "list-order", "renumber one of them"))
        items: list[SourceNode] = []
        for _, entry in sorted(ordered.items()):
            node = self.expand(entry, (shape.items or ANYTHING) if entry.is_dir() else shape)
            items += node.value if isinstance(node.value, list) else [node]
        return SourceNode(items, Place(self._name(folder)))


def _is_stray(entry: Path, shape: Shape) -> bool:
    """Whether it has nothing to do with the document. A near miss, such as `profile/`, is a mistake instead."""
    key, fields = key_of(entry).casefold(), fields_of(shape.document) if shape.document else {}
    close = [key] if key in fields else get_close_matches(key, fields, n=1, cutoff=0.85)
    if is_gzipped(entry):
        return True
    if not close:
        return shape.child(key) is None
    if entry.is_file() and entry.suffix.lower() in TEXTS:
        return not fields[close[0]].text  # `AGENTS.md` is not the field `agents`.
    if entry.is_dir() and key not in fields:
        return not any(is_index(path, path.stem.casefold()) for path in (*entry.glob("*"), *entry.glob("*/*")))
    return key not in fields and entry.suffix.lower() not in EXTENSIONS


def _entries_of(table: tables.Table, shape: Shape) -> list[SourceNode]:
    """A table as a list of documents, whose fields its columns name in any letter case."""
    fields = {folded(field): field for field in fields_of(shape.document)} if shape.document else {}
    return [
        node_of({fields.get(folded(name), name): value for name, value in row.items() if name.strip()}, place)
        for place, row in table.read(TableHints(frozenset(fields)))
    ]


def _may_unite(shape: Shape | None, *nodes: SourceNode) -> bool:
    """Whether two sources may give one map. A document with an index file may be joined only by its annex."""
    if shape is None or not all(isinstance(node.value, dict) for node in nodes):
        return False
    if (document := shape.document) is None:
        return bool(shape.values)
    return not document.index_file or any(node.value.keys() == {document.annex} for node in nodes)
