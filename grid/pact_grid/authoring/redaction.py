"""Applies `policies.redact`. A value becomes a numbered placeholder, so what was equal stays equal."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeVar, get_args

from pact.ir.policy import Kind, Redact
from pact.secrets import held_secrets, pattern_of
from pact.secrets.sensitive import as_statement, digits_of, kind_under, names_a_key, rules_for

T = TypeVar("T")
_NAMING = ("name", "key", "field", "label", "type")
_HOLDING = ("value", "new", "old", "current", "code")


class Redactor:
    """Replaces sensitive values by placeholders, in one numbering. `replaced` counts the distinct values by kind."""

    def __init__(self, policy: Redact) -> None:
        self._own = [(name, re.compile(pattern), str) for name, pattern in policy.patterns.items()]
        self._kinds = policy.kinds
        names = "|".join(map(re.escape, (*policy.patterns, *get_args(Kind))))
        self._placeholder_form = re.compile(rf"\[(?:{names})-\d{{1,6}}\]")
        self._named: dict[str, str] = dict.fromkeys(held_secrets() if "key" in policy.kinds else (), "key")
        """The kind of each value that a variable, a field or a sentence gave away. It is then replaced in any text."""
        self._placeholders: dict[tuple[str, str], str] = {}
        self._spared: set[tuple[str, str]] = set()
        self._taken: set[str] = set()
        self.replaced: Counter[str] = Counter()

    def reserve(self, text: str) -> None:
        """Keeps the placeholders in `text` from being given to other values."""
        self._taken.update(self._placeholder_form.findall(text))

    def spare(self, text: str, whole: bool = False) -> None:
        """Leaves the values in `text` as they are from now on; with `whole`, also `text` itself under any field."""
        self.reserve(text)
        self._spared.update(_identity(kind, text[start:end]) for start, end, kind in self._found(text))
        self._spared.update(_identity(kind, text) for kind in ("key", "phone") if whole)

    def hear(self, question: str, reply: str) -> None:
        """Notes a secret that `question` asks for and `reply` gives, though no word beside it names it."""
        statement = as_statement(question, reply)
        self._remember(statement, list(self._found(statement)))

    def thoroughly(self, redact: Callable[[], T]) -> T:
        """Redacts twice, since a field's name or a sentence may give away a value that an earlier text holds too."""
        redact()
        return redact()

    def __call__(self, value: Any, field: str = "") -> Any:
        """Redacts any JSON value, its keys included. `field` is the key that it lies under."""
        if isinstance(value, dict):
            return {self(key): self(each, _field_of(key, value, field)) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self(each, field) for each in value]
        if value is None or isinstance(value, bool):
            return value
        text = str(value)
        kind = kind_under(field, text)
        if kind and kind in self._kinds and not self._placeholder_form.search(text):
            self._named[text] = kind
            redacted = self._placeholder(kind, text)
        else:
            redacted = self._text(self._as_json(text))
        return value if redacted == text else redacted

    def _as_json(self, text: str) -> str:
        """JSON's escapes would hide a value from a pattern, and a placeholder for a number needs quotes."""
        try:
            parsed = json.loads(text) if text.lstrip().startswith(("{", "[")) else None
            return text if (redacted := self(parsed)) == parsed else json.dumps(redacted, ensure_ascii=False)
        except (ValueError, RecursionError):
            return text

    def _text(self, text: str) -> str:
        pieces, done, found = [], 0, sorted(self._found(text))
        self._remember(text, found)
        for start, end, kind in found:
            pieces += [text[done:start], self._placeholder(kind, text[start:end])]
            done = end
        return "".join(pieces) + text[done:]

    def _remember(self, text: str, found: list[tuple[int, int, str]]) -> None:
        self._named |= {text[start:end]: kind for start, end, kind in found if kind == "key" and end - start >= 4}

    def _found(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and kind of each value in a text. Of a match that overlaps an earlier one, what sticks out."""
        covered = bytearray(len(text))
        for match in self._placeholder_form.finditer(text):
            covered[match.start() : match.end()] = b"\1" * len(match[0])
        named = [(kind, pattern_of(value), str) for value, kind in self._named.items() if value in text]
        for kind, pattern, confirm in (*self._own, *rules_for(text, self._kinds), *named):
            at = 0
            while at < len(text) and (found := pattern.search(text, at)):
                start, end = found.span("value" if found.groupdict().get("value") else 0)
                end = start + len(confirm(text[start:end]))
                for part in re.finditer(b"\0+", covered[start:end]):
                    yield start + part.start(), start + part.end(), kind
                covered[start:end] = b"\1" * (end - start)
                at = end if end > start else found.start() + 1

    def _placeholder(self, kind: str, value: str) -> str:
        if (identity := _identity(kind, value)) in self._spared:
            return value
        if identity not in self._placeholders:
            self.replaced[kind] += 1
            names = (f"[{kind}-{number}]" for number in count(self.replaced[kind]))
            self._placeholders[identity] = next(name for name in names if name not in self._taken)
            self._taken.add(self._placeholders[identity])
        return self._placeholders[identity]


def _field_of(key: str, holder: dict[str, Any], above: str) -> str:
    """The name that says what an entry is: `password`, also for the `value` of `{name: password, value: …}`."""
    names = (above, *(str(holder.get(each, "")) for each in _NAMING)) if key in _HOLDING else ()
    return next(filter(names_a_key, names), key)


def _identity(kind: str, value: str) -> tuple[str, str]:
    return kind, digits_of(value) if kind in ("card", "phone") else value if kind == "key" else value.casefold()
