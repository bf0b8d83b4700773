"""Values as they were written, each with its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pact.errors import Place


@dataclass(slots=True)
class SourceNode:
    """A value of a YAML or JSON file, with the place where it was written."""

    value: Any
    """A dict or list of nodes, a scalar, or `Rows`."""
    place: Place
    text: str | None = None
    """A scalar as it was typed, for a field that wants text: `007`, not 7."""
    long_integer: int | None = None
    """An unquoted whole number whose `value` is text, since a document's canonical JSON could not carry it."""

    def plain(self, long_integers: bool = False) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain(long_integers) for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain(long_integers) for node in self.value]
        return self.long_integer if long_integers and self.long_integer else self.value

    def as_text(self) -> Any:
        return self.plain() if self.text is None or self.value is None else self.text

    def entries(self) -> dict[str, "SourceNode"]:
        """A map's entries, and none for any other value."""
        return self.value if isinstance(self.value, dict) else {}

    def walk(self) -> Iterator["SourceNode"]:
        """Itself and all below it."""
        yield self
        for child in self.value if isinstance(self.value, list) else self.entries().values():
            yield from child.walk()

    def child(self, key: str | int) -> "SourceNode | None":
        if isinstance(self.value, dict):
            return self.value.get(key)
        listed = isinstance(self.value, list) and isinstance(key, int) and key < len(self.value)
        return self.value[key] if listed else None

    def at(self, path: Sequence[str | int]) -> "SourceNode":
        """What lies at `path`, or the nearest thing above it."""
        node = self
        for key in path:
            if (child := node.child(key)) is None:
                break
            node = child
        return node

    def place_of(self, path: Sequence[str | int]) -> Place:
        return self.at(path).place


def node_of(value: Any, place: Place) -> SourceNode:
    if isinstance(value, dict):
        return SourceNode({key: node_of(item, place) for key, item in value.items()}, place)
    if isinstance(value, list):
        return SourceNode([node_of(item, place) for item in value], place)
    return SourceNode(value, place)
