"""The result of an import or an export, filled in from a source's parts."""

from dataclasses import dataclass, field
from typing import Any

from pact.exchange.loss import pointer
from pact.exchange.source import Part


@dataclass(frozen=True)
class TargetMap:
    """A map of the result that is being filled in, and the pointer to it."""

    at: str
    data: dict[str, Any] = field(default_factory=dict)

    def to(self, *keys: str | int) -> str:
        return self.at + pointer(keys)

    def below(self, *keys: str) -> "TargetMap":
        data = self.data
        for key in keys:
            data = data.setdefault(key, {})
        return TargetMap(self.to(*keys), data)

    def appended(self, key: str) -> "TargetMap":
        """A new entry of the list at `key`."""
        entries = self.data.setdefault(key, [])
        entries.append({})
        return TargetMap(self.to(key, len(entries) - 1), entries[-1])

    def put(self, value: Any, *keys: str) -> None:
        self.below(*keys[:-1]).data[keys[-1]] = value

    def copy(self, part: Part, *keys: str) -> None:
        if part:
            self.put(part.take(self.to(*keys)), *keys)

    def copy_text(self, part: Part, *keys: str) -> None:
        if part and (text := part.take_text(self.to(*keys))):
            self.put(text, *keys)

    def at_home(self, part: Part) -> "TargetMap":
        """Makes it the document that preserves what is left of `part`."""
        part.source.homes[part.keys] = self.data, self.at
        return self
