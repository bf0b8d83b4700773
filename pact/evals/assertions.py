"""`assertions`: each case says for itself what must hold of its answer. Text is compared exactly."""

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, ValidationError, field_validator, model_validator

from pact.evals.cases import Case
from pact.evals.check import Check, ColumnKind, Mark, Objection, quoted
from pact.evals.ecma import SPACE, compiled, units
from pact.evals.json_search import STRICT, AmbiguousJson, objects_in
from pact.harness.events import Answer
from pact.ir.document import Document, Names, invalid
from pact.ir.json_schema import Schema, schema_fault

ASSERTIONS = "assertions"

_WORD = re.compile(f"[^{SPACE}]+")
_SEARCHING = ("contains", "contains_any", "matches")
_MODIFIERS = {
    "ignore_case": ("equals", "contains", "contains_any", "starts_with"),
    "normalize": ("equals", "contains", "contains_any", "starts_with"),
    "edits": ("near",),
    "threshold": ("group",),
}
_Amount = Annotated[float, Field(ge=0, le=1e9, strict=True)]


class WordCount(Document):
    """The least and the most words that an answer may have."""

    min: _Amount = 0
    """The fewest words."""
    max: _Amount = 1e9
    """The most words."""


class Assertion(Document):
    """One entry of a case's `assertions`. It has exactly one of the fields up to `group`; the others modify that."""

    equals: str | None = None
    """The answer is this text."""
    contains: Names | None = Field(None, min_length=1)
    """The answer has all of these texts."""
    contains_any: Names | None = Field(None, min_length=1)
    """The answer has one of these texts."""
    starts_with: str | None = Field(None, min_length=1)
    """The answer starts with this text."""
    matches: str | None = Field(None, min_length=1)
    """This pattern is found in the answer. It is ECMAScript's, with no flags or backreferences."""
    near: str | None = None
    """The answer is within `edits` of this text."""
    words: WordCount | None = None
    """The answer has from `min` to `max` words."""
    equals_json: dict[str, Any] | list[Any] | None = None
    """The answer is this JSON object or list."""
    is_json: Schema | None = None
    """The answer is JSON that keeps this schema. `{}` allows any."""
    contains_json: Schema | None = None
    """An outermost object in the answer keeps this schema. Braces that cannot be read, or a search that passes 50,000
    characters, fail the assertion even if it is negated."""
    group: "tuple[Assertion, ...] | None" = None
    """All of these assertions hold; or, with a `threshold`, the weighted mean of their scores reaches it."""

    ignore_case: StrictBool = False
    """For `equals`, `contains`, `contains_any` and `starts_with`: whether upper and lower case count as the same."""
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    """For the same four: the Unicode form that both texts are put in first."""
    edits: _Amount = 0
    """For `near`: the greatest Levenshtein distance, in UTF-16 units."""
    threshold: _Amount | None = None
    """For `group`: the least weighted mean that passes."""
    negate: StrictBool = False
    """Whether the condition must not hold. A blank answer then never passes. A `group` cannot be negated."""
    weight: _Amount = 1
    """How much it counts in its group. With 0 it cannot fail."""

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            compiled(pattern or "")
        except ValueError as error:
            raise invalid(f"the pattern cannot be used: {error}", "write it without flags or backreferences") from None
        return pattern

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise invalid("an assertion needs exactly one kind", f"give it one of {', '.join(_KINDS)}")
        for name, kinds in (_MODIFIERS | {"negate": _KINDS[:-1]}).items():
            if name in self.model_fields_set and self.kind not in kinds:
                raise invalid(f"`{self.kind}` takes no `{name}`", "remove it")
        if "" in (self.contains or self.contains_any or ()):
            raise invalid("every answer contains the empty text", "fill it in")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    def mark(self, text: str, reasoning: str = "") -> Mark:
        if reasoning and self.negate and self.kind in _SEARCHING and self._holds(reasoning):
            return Mark(0, f"`{self.kind}` holds of the model's reasoning, and must not", False)
        if self.group is not None:
            return _mark_group(self.group, self.threshold, text, reasoning)
        if self.negate and not text.strip():
            return Mark(0, "an empty answer passes no negated assertion", False)
        try:
            if self._holds(text) != self.negate:
                return Mark(1, "", True)
        except (AmbiguousJson, RecursionError):
            return Mark(0, "the answer has braces that cannot be read as JSON", False, moot=True)
        wanted = json.dumps(self.data()[self.kind], ensure_ascii=False)[:200]
        return Mark(0, f"`{self.kind}` {wanted} {'holds, and must not' if self.negate else 'does not hold'}", False)

    def _holds(self, text: str) -> bool:
        said = self._comparable(text)
        if self.equals is not None:
            return said == self._comparable(self.equals)
        if pieces := self.contains or self.contains_any:
            return (all if self.contains else any)(self._comparable(piece) in said for piece in pieces)
        if self.starts_with:
            return said.startswith(self._comparable(self.starts_with))
        if self.matches:
            return bool(compiled(self.matches).search(units(text)))
        if self.near is not None:
            from rapidfuzz.distance import Levenshtein

            return Levenshtein.distance(units(text), units(self.near), score_cutoff=int(self.edits)) <= self.edits
        if self.words:
            return self.words.min <= len(_WORD.findall(text)) <= self.words.max
        if self.contains_json is not None:
            return any(not schema_fault(self.contains_json, found) for found in objects_in(text))
        try:
            value = STRICT.decode(text)
        except ValueError:
            return False
        if self.is_json is not None:
            return not schema_fault(self.is_json, value)
        wanted = STRICT.decode(json.dumps(self.equals_json))
        return json.dumps(value, sort_keys=True) == json.dumps(wanted, sort_keys=True)

    def _comparable(self, text: str) -> str:
        text = unicodedata.normalize(self.normalize, text) if self.normalize else text
        return text.lower() if self.ignore_case else text


_KINDS = tuple(name for name in Assertion.model_fields if name not in (*_MODIFIERS, "negate", "weight"))


def _mark_group(members: tuple[Assertion, ...], threshold: float | None, text: str, reasoning: str) -> Mark:
    earned = weight = 0.0
    reasons, moot = [], False
    for member in members:
        mark = member.mark(text, reasoning)
        earned, weight = earned + mark.score * member.weight, weight + member.weight
        reasons += [mark.reason] if member.weight and not mark.passed else []
        moot |= mark.moot
    score = earned / weight if weight else 0
    if threshold is None:
        return Mark(score, "; ".join(reasons), not reasons, moot)
    reason = "; ".join([f"it scores {score:.3g}, and needs {threshold:g}", *reasons])
    return Mark(score, reason, score >= threshold, moot)


@lru_cache(maxsize=4096)
def _parsed(written: str) -> Assertion:
    return Assertion.model_validate(json.loads(written))


def objection_to(assertion: Any) -> Objection | None:
    """Why one entry of a case's `assertions` cannot be used."""
    try:
        _parsed(json.dumps(assertion))
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"`{key}`: " for key in fault["loc"][-1:] if isinstance(key, str))
        return Objection(where + fault["msg"], fault.get("ctx", {}).get("fix", "see `assertions` in docs/checks.md"))
    return None


class Assertions(Check):
    """Every one of the case's own assertions holds."""

    version = 2

    reasoning: StrictBool = False
    """Whether what a negated `contains`, `contains_any` or `matches` forbids must be absent from the reasoning too."""

    def columns(self) -> Mapping[str, ColumnKind]:
        return {ASSERTIONS: "list"}

    def objection(self, case: Case) -> Objection | None:
        if "threshold" in self.model_fields_set:
            return Objection("`assertions` takes no `threshold`", "put it on a `group` in the case")
        if ASSERTIONS not in case.fields:
            return Objection(f"the case has no `{ASSERTIONS}`", "list some, or write `[]` if it needs none")
        return next(filter(None, map(objection_to, case.fields[ASSERTIONS])), None)

    def needs_isolation(self, case: Case) -> bool:
        written = json.dumps(case.fields[ASSERTIONS])
        return '"matches"' in written or '"pattern' in written

    def mark(self, case: Case, answer: Answer) -> Mark:
        members = tuple(_parsed(json.dumps(entry)) for entry in case.fields[ASSERTIONS])
        reasoning = "\n".join(answer.reasoning) if self.reasoning else ""
        score, reason, passed, moot, *_ = (
            _mark_group(members, None, answer.text, reasoning) if members else Mark(1, "", True)
        )
        return Mark(score, "" if passed else f"{reason[:600]}; got {quoted(answer.text)}", passed, moot)
