"""What a workspace's nodes say, as values that can be written again and read back the same."""

from pathlib import Path
from typing import Any

from pact.digests import digest_bytes
from pact.errors import Place, refusal
from pact.loader.cells import TypedFloat
from pact.loader.files import MAX_DOCUMENT_BYTES
from pact.loader.nodes import SourceNode
from pact.loader.tables import Table
from pact.loader.yaml_text import AsTyped

_BINARY = {"$file", "contentType", "size", "digest"}


def binary_at(node: SourceNode, root: Path) -> Path | None:
    """The file that a binary's description stands for, if that is there as described."""
    if not (isinstance(node.value, dict) and node.value.keys() == _BINARY):
        return None
    name, digest = Path(str(node.value["$file"].value)), node.value["digest"].value
    inside = not name.is_absolute() and ".." not in name.parts and (root / name).is_file()
    return root / name if inside and digest_bytes((root / name).read_bytes()) == digest else None


def tables_in(node: SourceNode) -> list[Table]:
    nodes = node.value if isinstance(node.value, list) else [node]
    return [each.value for each in nodes if isinstance(each.value, Table)]


class Inliner:
    """Converts nodes to plain values, with the rows of their tables written in place."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._room = MAX_DOCUMENT_BYTES
        self.binaries: list[str] = []
        """Those that the values describe, relative to the root."""

    def value(self, node: SourceNode) -> Any:
        """A node's value. A table becomes its rows, with every column."""
        if path := binary_at(node, self._root):
            self.binaries.append(path.relative_to(self._root).as_posix())
        if isinstance(node.value, Table):
            return [self._cell(row, place) for place, row in node.value.read(node.value.reading)]
        if isinstance(node.value, dict):
            return {key: self.value(each) for key, each in node.value.items()}
        if isinstance(node.value, list):
            return [one for each in node.value for one in self._entries(each)]
        return node.value if node.text is None or isinstance(node.value, str) else AsTyped(node.text)

    def _entries(self, node: SourceNode) -> list[Any]:
        return list(self.value(node)) if isinstance(node.value, Table) else [self.value(node)]

    def _cell(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {self._cell(key, place): self._cell(each, place) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._cell(each, place) for each in value]
        if isinstance(value, bytes):
            raise refusal(place, "a value is binary, which YAML cannot hold", "encoding", "drop that column")
        self._room -= len(str(value)) + 3
        if self._room < 0:
            raise refusal(
                place, "with this row, the cases are more than one file may hold", "too-large", "keep the tree"
            )
        if isinstance(value, TypedFloat):
            return AsTyped(value.text)
        return float(value) if isinstance(value, float) else value if isinstance(value, int | None) else str(value)
