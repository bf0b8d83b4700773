"""A source that keeps account of what is taken from it. What nobody takes is reported, so nothing can drop silently."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pact.errors import PactError, Place, refusal
from pact.exchange.loss import Fate, Keys, pointer
from pact.loader.nodes import Node

Outcome = Literal["mapped", "preserved", "lost"]
_KINDS = {dict: "a map", list: "a list", str: "text", bool: "`true` or `false`", int: "a whole number"}


@dataclass
class Source:
    tree: Node
    file: str | None = None
    """See `Fate.file`."""
    fates: dict[Keys, tuple[Outcome, Fate]] = field(default_factory=dict)
    reasons: dict[Keys, str] = field(default_factory=dict)

    @property
    def root(self) -> "Part":
        return Part(self, (), self.tree, self.tree.place)

    def untaken(self, apart: frozenset[Keys] = frozenset()) -> list["Part"]:
        """The largest parts with no fate in or above them, and with nothing of `apart` below them."""
        opened = {keys[:depth] for keys in (*self.fates, *self.reasons, *apart) for depth in range(len(keys))}

        def walk(part: Part) -> Iterator[Part]:
            if part.keys in self.fates:
                return
            if children := part.children() if part.keys in opened or part.keys in apart else []:
                for child in children:
                    yield from walk(child)
            else:
                yield part

        return list(walk(self.root))

    def listed(self, outcome: Outcome) -> list[Fate]:
        return [fate for kind, fate in self.fates.values() if kind == outcome]


@dataclass(frozen=True)
class Part:
    """What lies at one path of a source. It is false where that is absent or null, and can still be indexed."""

    source: Source
    keys: Keys
    node: Node | None
    place: Place

    def __bool__(self) -> bool:
        return self.node is not None and self.node.value is not None

    def __getitem__(self, key: str | int) -> "Part":
        child = self.node.child(key) if self.node else None
        return Part(self.source, (*self.keys, key), child, child.place if child else self.place)

    def __iter__(self) -> Iterator["Part"]:
        """A list's entries."""
        self._require(list)
        return iter(self.children())

    def items(self) -> list[tuple[str, "Part"]]:
        """A map's entries."""
        self._require(dict)
        return [(str(child.keys[-1]), child) for child in self.children()]

    def children(self) -> list["Part"]:
        value = self.node.value if self.node else None
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        return [self[key] for key in keys]

    @property
    def value(self) -> Any:
        """Looking takes nothing."""
        return self.node.plain() if self.node else None

    def is_a(self, kind: type) -> bool:
        return self.node is not None and type(self.node.value) is kind

    def text(self) -> str | None:
        """A scalar as it was typed: `007`, not 7. Refuses a map or a list."""
        if self.is_a(dict) or self.is_a(list):
            self._require(str)
        return str(self.node.as_text()) if self.node and self else None

    def take(self, to: str) -> Any:
        """Its value, all of which means the same at the pointer `to` of the result."""
        self.settle("mapped", to=to)
        return self.value

    def take_text(self, to: str) -> str | None:
        self.settle("mapped", to=to)
        return self.text()

    def lose(self, reason: str) -> None:
        self.settle("lost", reason=reason)

    def explain(self, reason: str) -> None:
        """Why it has no mapping, or how the result behaves without it. The report says so, if it is not taken."""
        if self.node:
            self.source.reasons[self.keys] = reason

    def settle(self, outcome: Outcome, to: str | None = None, reason: str | None = None) -> None:
        if self.node:
            above = (self.source.reasons.get(self.keys[:depth]) for depth in range(len(self.keys), -1, -1))
            reason = reason or (next(filter(None, above), None) if outcome != "mapped" else None)
            fate = Fate(path=pointer(self.keys), file=self.source.file, to=to, reason=reason)
            self.source.fates[self.keys] = outcome, fate

    def refusal(self, cause: str, fix: str) -> PactError:
        return refusal(self.place, f"`{pointer(self.keys) or '/'}` {cause}", "bad-source", fix)

    def _require(self, kind: type) -> None:
        if self and not self.is_a(kind):
            raise self.refusal(f"must be {_KINDS[kind]}", "mend it, or name the file's format with `--from`")
