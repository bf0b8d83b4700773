"""A source that keeps account of what is taken from it. What nobody takes is reported, so nothing can drop silently."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from pact.errors import PactError, Place, refusal
from pact.exchange.loss import Keys, LossEntry, pointer
from pact.loader.nodes import SourceNode

DispositionKind = Literal["mapped", "preserved", "lost"]
_MANY_ROWS = 100
_KINDS = {dict: "a map", list: "a list", str: "text", bool: "`true` or `false`", int: "a whole number"}


class Disposition(NamedTuple):
    """Whether a part of a source was mapped, preserved or lost, where it went, and why."""

    outcome: DispositionKind
    to: str | None
    reason: str | None


@dataclass(eq=False)
class Source:
    """One parsed file, and the disposition of each of its parts."""

    tree: SourceNode
    file: str | None = None
    """See `LossEntry.file`."""
    fates: dict[Keys, Disposition] = field(default_factory=dict)
    reasons: dict[Keys, str] = field(default_factory=dict)
    restrictions: dict[Keys, "Part"] = field(default_factory=dict)
    """The parts that limit what the agent may do or say."""
    homes: dict[Keys, tuple[dict[str, Any], str]] = field(default_factory=dict)
    """For a part, the document of the result that preserves what is left of it, and the pointer to that."""

    @property
    def root(self) -> "Part":
        return Part(self, (), self.tree, self.tree.place)

    def untaken(self, apart: frozenset[Keys] = frozenset()) -> list["Part"]:
        """The largest parts with no fate in or above them, and with nothing of `apart` below them."""
        above = {keys[:-1] for keys in (*self.fates, *self.reasons, *apart) if keys}
        opened = {keys[:depth] for keys in above for depth in range(len(keys) + 1)} | apart

        def walk(part: Part) -> Iterator[Part]:
            if part.keys in opened and (names := part.names()):
                for name in names:
                    if (*part.keys, name) not in self.fates:
                        yield from walk(part[name])
            else:
                yield part

        return [] if () in self.fates else list(walk(self.root))

    def unenforced(self) -> list["Part"]:
        """The restrictions of which something is not mapped. Every part must have its fate by now."""
        left = (keys for keys, each in self.fates.items() if each.outcome != "mapped") if self.restrictions else ()
        affected = {keys[:depth] for keys in left for depth in range(len(keys) + 1)}
        return [part for keys, part in self.restrictions.items() if keys in affected]

    def listed(self, outcome: DispositionKind) -> list[LossEntry]:
        """The report's entries for one outcome. In a table with many rows, all that is mapped in a row has one."""
        found = {keys: each for keys, each in self.fates.items() if each.outcome == outcome}
        if outcome == "mapped" and isinstance(self.tree.value, list) and len(self.tree.value) > _MANY_ROWS:
            found = self._by_row(found)
        return [
            LossEntry(path=pointer(keys), file=self.file, to=to, reason=why) for keys, (_, to, why) in found.items()
        ]

    def _by_row(self, mapped: dict[Keys, Disposition]) -> dict[Keys, Disposition]:
        places: dict[Keys, set[str]] = {}
        for keys, each in mapped.items():
            places.setdefault(keys if keys[:1] in self.fates else keys[:1], set()).add(each.to or "")
        return {keys: Disposition("mapped", _shared(each), None) for keys, each in places.items()}


def _is_off(value: Any) -> bool:
    if not isinstance(value, dict):
        return not value
    return value.get("enabled") is False or all(isinstance(each, dict) and _is_off(each) for each in value.values())


def _shared(pointers: set[str]) -> str:
    """The longest pointer above them all."""
    steps = zip(*(each.split("/") for each in pointers), strict=False)
    return "/".join(alike[0] for alike in takewhile(lambda step: len(set(step)) == 1, steps))


# Not frozen, which would make it several times slower to build, and a table has one for each cell.
@dataclass(slots=True)
class Part:
    """What lies at one path of a source. It is false where that is absent or null, and can still be indexed."""

    source: Source
    keys: Keys
    node: SourceNode | None
    place: Place

    def __bool__(self) -> bool:
        return self.node is not None and self.node.value is not None

    def __getitem__(self, key: str | int) -> "Part":
        child = self.node.child(key) if self.node else None
        return Part(self.source, (*self.keys, key), child, child.place if child else self.place)

    def __iter__(self) -> Iterator["Part"]:
        """A list's entries."""
        self._require(list)
        return map(self.__getitem__, self.names())

    def items(self) -> list[tuple[str, "Part"]]:
        """A map's entries."""
        self._require(dict)
        return [(str(child.keys[-1]), child) for child in self.children()]

    def names(self) -> Collection[str | int]:
        """A map's keys, or a list's positions."""
        value = self.node.value if self.node else None
        return value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()

    def children(self) -> list["Part"]:
        return [self[key] for key in self.names()]

    @property
    def value(self) -> Any:
        """Its plain value. Reading this does not count as taking it."""
        return self.node.plain() if self.node else None

    @property
    def where(self) -> Place:
        """Its place without the folders, for a note, which must mean the same on any machine."""
        return Place(self.source.file or PurePath(self.place.file).name, self.place.line)

    def is_a(self, kind: type) -> bool:
        return self.node is not None and type(self.node.value) is kind

    def text(self) -> str | None:
        """A scalar as it was typed: `007`, not 7. Refuses a map or a list."""
        if self.is_a(dict) or self.is_a(list):
            self._require(str)
        return str(self.node.as_text()) if self.node and self else None

    def take(self, to: str) -> Any:
        """Records that it is mapped to the pointer `to` of the result, and gives its value."""
        self.settle("mapped", to=to)
        return self.value

    def take_text(self, to: str) -> str | None:
        self.settle("mapped", to=to)
        return self.text()

    def take_unset(self, to: str) -> None:
        """Takes those of a map's entries that are null or empty text."""
        if self.node:
            unset = [(*self.keys, key) for key, child in self.node.entries().items() if child.value in (None, "")]
            self.source.fates.update(dict.fromkeys(unset, Disposition("mapped", to, None)))

    def preserve(self, to: str, reason: str | None = None) -> Any:
        """Records that it is carried to the pointer `to` of the result with no effect, and gives its value."""
        self.settle("preserved", to, reason)
        return self.value

    def lose(self, reason: str) -> None:
        self.settle("lost", reason=reason)

    def explain(self, reason: str) -> None:
        """Records why it has no mapping, or how the result behaves without it, for the report if it is not taken."""
        if self.node:
            self.source.reasons[self.keys] = reason

    def restricts(self, reason: str) -> None:
        """Marks a permission or a guardrail. Unless it is off or wholly taken, an import needs `--allow-loss`."""
        self.explain(reason)
        if not _is_off(self.value):
            self.source.restrictions[self.keys] = self

    def settle(self, outcome: DispositionKind, to: str | None = None, reason: str | None = None) -> None:
        if self.node:
            if not reason and outcome != "mapped":
                above = (self.source.reasons.get(self.keys[:depth]) for depth in range(len(self.keys), -1, -1))
                reason = next(filter(None, above), None)
            self.source.fates[self.keys] = Disposition(outcome, to, reason)

    def refusal(self, cause: str, fix: str) -> PactError:
        return refusal(self.place, f"`{pointer(self.keys) or '/'}` {cause}", "bad-source", fix)

    def _require(self, kind: type) -> None:
        if self and not self.is_a(kind):
            raise self.refusal(f"must be {_KINDS[kind]}", "mend it, or name the file's format with `--from`")
