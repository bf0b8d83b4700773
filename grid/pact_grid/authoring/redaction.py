"""Applies `policies.redact`. A value becomes a numbered placeholder, so what was equal stays equal."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count, pairwise
from typing import Any, TypeVar, get_args

from pact.evals.cases import CASE_TOOLS, LABELLED_BY, PROMOTED_FROM, TOOL_RESULTS, TURNS, VARIABLES
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.harness.replies import arguments_in, respelled
from pact.ir.policy import Kind, Redact
from pact.secrets import held_secrets, pattern_of
from pact.secrets.sensitive import as_statement, digits_of, found_by, found_in, kind_under, names_a_key
from pact_grid.authoring.suite_files import DATA_URL

T = TypeVar("T")
_NAMING = ("name", "key", "field", "label", "type")
_HOLDING = ("value", "new", "old", "current", "code")


class Redactor:
    """Replaces sensitive values by placeholders, in one numbering. `replaced` counts the distinct values by kind."""

    def __init__(self, policy: Redact, secrets: Iterable[str] | None = None) -> None:
        """`secrets` are by default those that the environment holds."""
        secrets = held_secrets() if secrets is None else secrets
        self._own = [(name, re.compile(pattern), str) for name, pattern in policy.patterns.items()]
        self._kinds = policy.kinds
        self._placeholder_form = _placeholder_form(*policy.patterns)
        self._named: dict[str, str] = dict.fromkeys(secrets if "key" in policy.kinds else (), "key")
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

    def know(self, key: str) -> None:
        """Replaces this key wherever it stands from now on."""
        self._named[key] = "key"

    def hear(self, question: str, reply: str) -> None:
        """Notes a secret that `question` asks for and `reply` gives, though no word beside it names it."""
        self.overhear(as_statement(question, reply))

    def overhear(self, text: str) -> None:
        """Notes the secrets in a text, for other texts that hold them with no word beside them."""
        self._remember(text, list(self._found(text)))

    def thoroughly(self, redact: Callable[[], T]) -> T:
        """Redacts again if a field's name or a sentence gave away a value, which an earlier text may hold too."""
        known = len(self._named)
        redacted = redact()
        return redacted if len(self._named) == known else redact()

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
        if not (found := sorted(self._found(text))):
            return text
        pieces, done = [], 0
        self._remember(text, found)
        for start, end, kind in found:
            pieces += [text[done:start], self._placeholder(kind, text[start:end])]
            done = end
        return "".join(pieces) + text[done:]

    def _remember(self, text: str, found: list[tuple[int, int, str]]) -> None:
        self._named |= {text[start:end]: kind for start, end, kind in found if kind == "key" and end - start >= 4}

    def _found(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and kind of each value in a text. Of a match that overlaps an earlier one, what sticks out."""
        named = [(kind, pattern_of(value), str) for value, kind in self._named.items() if value in text]
        if not ((built_in := found_in(text, self._kinds)) or named or self._own):
            return
        covered = bytearray(len(text))
        for match in self._placeholder_form.finditer(text):
            covered[match.start() : match.end()] = b"\1" * len(match[0])
        for start, end, kind in (*found_by(self._own, text), *built_in, *found_by(named, text)):
            for part in re.finditer(b"\0+", covered[start:end]):
                yield start + part.start(), start + part.end(), kind
            covered[start:end] = b"\1" * (end - start)

    def _placeholder(self, kind: str, value: str) -> str:
        if (identity := _identity(kind, value)) in self._spared:
            return value
        if identity not in self._placeholders:
            self.replaced[kind] += 1
            names = (f"[{kind}-{number}]" for number in count(self.replaced[kind]))
            self._placeholders[identity] = next(name for name in names if name not in self._taken)
            self._taken.add(self._placeholders[identity])
        return self._placeholders[identity]


@cache
def _placeholder_form(*own_kinds: str) -> re.Pattern[str]:
    names = "|".join(map(re.escape, (*own_kinds, *get_args(Kind))))
    return re.compile(rf"\[(?:{names})-\d{{1,6}}\]")


def _field_of(key: str, holder: dict[str, Any], above: str) -> str:
    """The name that says what an entry is: `password`, also for the `value` of `{name: password, value: …}`."""
    names = (above, *(str(holder.get(each, "")) for each in _NAMING)) if key in _HOLDING else ()
    return next(filter(names_a_key, names), key)


def _identity(kind: str, value: str) -> tuple[str, str]:
    return kind, digits_of(value) if kind in ("card", "phone") else value if kind == "key" else value.casefold()


def redacted_case(redactor: Redactor, parts: dict[str, Any]) -> dict[str, Any]:
    """A case's values by the part that they are, redacted."""
    return {part: _redacted_part(redactor, part, value) for part, value in parts.items()}


def _redacted_turn(redactor: Redactor, turn: dict[str, Any]) -> dict[str, Any]:
    def redacted(function: dict[str, str]) -> dict[str, str]:
        arguments = arguments_in(written := function["arguments"])
        return function | {"arguments": redactor(written) if arguments is None else respelled(redactor(arguments))}

    calls = [call | {"function": redacted(call["function"])} for call in turn.get("tool_calls", ())]
    return turn | {"content": redactor(turn["content"])} | ({"tool_calls": calls} if calls else {})


def _redacted_part(redactor: Redactor, part: str, value: Any) -> Any:
    """One part of a case, redacted. Names and roles are ours, and a pattern must not rewrite them."""
    if part == TURNS:
        for before, turn in pairwise(value):
            if before["role"] == "assistant":
                redactor.hear(before["content"], turn["content"])
        return [_redacted_turn(redactor, turn) for turn in value]
    if part == VARIABLES:
        return {name: redactor(text, name) for name, text in value.items()}
    if part == TOOL_RESULTS:
        return {name: [{key: redactor(v) for key, v in e.items()} for e in listed] for name, listed in value.items()}
    if part == EXPECTED_TOOLS and all(isinstance(call, dict) for call in value):
        return [{key: each if key == "name" else redactor(each) for key, each in call.items()} for call in value]
    is_file = isinstance(value, str) and DATA_URL.fullmatch(value)
    return value if is_file or part in (PROMOTED_FROM, LABELLED_BY, CASE_TOOLS) else redactor(value, part)
