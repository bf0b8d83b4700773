"""Predicates over what is known of a model: `reasoning >= strong && MMLU > 80 && context >= 128k`.

The logic has three values. What is not known is neither true nor false, so `!` cannot make it satisfy.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from pact.ir.expressions import COMPARISONS, MAX_LENGTH, parser_for

Value = bool | float | str

SCALES = (("none", "weak", "moderate", "strong", "frontier"), ("prompt", "native", "parallel"))
"""The words that have an order, lowest first."""
_UNITS = {"": 1, "%": 1, "k": 1e3, "m": 1e6, "b": 1e9, "ms": 1e-3, "s": 1}
_DEEPEST = 50

_GRAMMAR = r"""
?any: all ("||" all)*
?all: negation ("&&" negation)*
?negation: "!" negation -> negate
         | "(" any ")"
         | (WORD | STRING) (COMPARISON (NUMBER | WORD | STRING))? -> test
COMPARISON.2: "==" | "!=" | "<=" | ">=" | "<" | ">"
WORD: /[^\W\d][\w.@+-]*/
NUMBER: /-?(\d+(\.\d+)?|\.\d+)[a-zA-Z%]*/
STRING: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""


class PredicateError(ValueError):
    """A predicate cannot be parsed. Its arguments are the cause and the fix."""


@dataclass(frozen=True, slots=True)
class Fact:
    """One thing that is known of a model, such as its context or a benchmark's score."""

    name: str
    value: Value
    lacks: tuple[str, ...] = ()
    """The parts of its provenance that a measured figure does not give."""

    @property
    def shown(self) -> str:
        if isinstance(self.value, bool | str):
            return str(self.value).lower() if isinstance(self.value, bool) else self.value
        return f"{self.value:,.0f}" if abs(self.value) >= 1e5 else f"{self.value:,g}"


Facts = Mapping[str, Fact]
"""By their names, case-folded."""


@dataclass(frozen=True, slots=True)
class Truth:
    """Whether a predicate holds, or None where that is unknown."""

    holds: bool | None
    reasons: tuple[str, ...]
    """The comparisons that decide it."""


@dataclass(frozen=True, slots=True)
class _Test:
    """One comparison of a fact with a value."""

    name: str
    comparison: str | None
    value: Value
    text: str

    def on(self, facts: Facts, strict: bool) -> Truth:
        if (fact := facts.get(self.name.casefold())) is None:
            return Truth(None, (f"`{self.name}` is unknown",))
        if strict and fact.lacks:
            return Truth(None, (f"`{fact.name}` lacks provenance: no {', '.join(fact.lacks)}",))
        if (holds := self._compare(fact.value)) is None:
            return Truth(None, (f"`{fact.name}` is {fact.shown}, which cannot be compared as in `{self.text}`",))
        return Truth(holds, (f"`{fact.name}` is {fact.shown}, so `{self.text}` is {str(holds).lower()}",))

    def _compare(self, found: Value) -> bool | None:
        found, wanted = found.casefold() if isinstance(found, str) else found, self.value
        if self.comparison is None or isinstance(wanted, bool):
            has = bool(found) and found not in [scale[0] for scale in SCALES]
            return (has == wanted) != (self.comparison == "!=")
        if isinstance(found, bool) or isinstance(found, str) != isinstance(wanted, str):
            return None
        if isinstance(found, str) and self.comparison not in ("==", "!="):
            scale = next(scale for scale in SCALES if wanted in scale)
            if found not in scale:
                return None
            found, wanted = scale.index(found), scale.index(wanted)
        return bool(COMPARISONS[self.comparison](found, wanted))


@dataclass(frozen=True, slots=True)
class Predicate:
    """Comparisons, joined by `&&`, `||` or `!`."""

    joint: str
    """`all`, `any` or `negate`."""
    parts: tuple["Predicate | _Test", ...]

    def on(self, facts: Facts, strict: bool = False) -> Truth:
        """Evaluates it on a model's facts. With `strict`, a figure without its whole provenance is unknown."""
        truths = [part.on(facts, strict) for part in self.parts]
        if self.joint == "negate":
            return Truth(None if truths[0].holds is None else not truths[0].holds, truths[0].reasons)
        decisive, found = self.joint == "any", {truth.holds for truth in truths}
        holds = decisive if decisive in found else None if None in found else not decisive
        deciding = (truth for truth in truths if (truth.holds is True) == (holds is True) or truth.holds is holds)
        return Truth(holds, tuple(dict.fromkeys(reason for truth in deciding for reason in truth.reasons)))

    def names(self) -> Iterator[str]:
        for part in self.parts:
            yield from part.names() if isinstance(part, Predicate) else [part.name]

    def least(self, name: str) -> float | None:
        """A bound that the figure `name` reaches in every model that satisfies it."""
        bounds = [part.least(name) if isinstance(part, Predicate) else _floor(part, name) for part in self.parts]
        known = [bound for bound in bounds if bound is not None]
        if self.joint == "negate" or not known:
            return None
        return max(known) if self.joint == "all" else min(known) if len(known) == len(bounds) else None

    def misspelt(self, known: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each name that is not among `known` but nearly so, with what was likely meant."""
        spelling = {name.casefold(): name for name in known}
        for name in dict.fromkeys(self.names()):
            # `AIME-2024` is another benchmark than `AIME-2025`, and no slip.
            alike = [each for each in spelling if re.findall(r"\d", each) == re.findall(r"\d", name)]
            if name.casefold() not in spelling and (close := get_close_matches(name.casefold(), alike, 1, 0.85)):
                yield name, spelling[close[0]]


def _floor(test: _Test, name: str) -> float | None:
    bounds = test.name.casefold() == name and test.comparison in (">=", ">", "==")
    return test.value if bounds and isinstance(test.value, float) else None


@lru_cache(maxsize=256)
def parse_predicate(source: str) -> Predicate:
    """Parses a predicate, which is never given to `eval`. Raises `PredicateError`."""
    from lark import UnexpectedInput

    if len(source) > MAX_LENGTH:
        raise PredicateError(f"the predicate is longer than {MAX_LENGTH} characters", "shorten it")
    try:
        return Predicate("all", (_build(parser_for(_GRAMMAR).parse(source), 0),))
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        rest = source[error.pos_in_stream or 0 :].strip()
        cause = f"`{source.strip()}` ends too soon" if ended else f"cannot read `{source.strip()}` from `{rest}` on"
        fix = "write it like `MMLU > 80 && context >= 128k`, with `&&`, `||`, `!`, `==` and brackets"
        raise PredicateError(cause, fix) from None


def _build(tree: Any, depth: int) -> Predicate | _Test:
    if depth > _DEEPEST:
        raise PredicateError(f"the predicate is nested more than {_DEEPEST} deep", "flatten it")
    if tree.data != "test":
        return Predicate(str(tree.data), tuple(_build(child, depth + 1) for child in tree.children))
    name, text = _unquoted(tree.children[0]), " ".join(tree.children)
    if len(tree.children) == 1:
        return _Test(name, None, True, text)
    comparison, value = str(tree.children[1]), _value(tree.children[2])
    if comparison not in ("==", "!=") and not isinstance(value, float) and not any(value in each for each in SCALES):
        fix = f"compare with a number, or with one of {'; or '.join(' < '.join(scale) for scale in SCALES)}"
        raise PredicateError(f"`{tree.children[2]}` has no order, so `{text}` means nothing", fix)
    return _Test(name, comparison, value, text)


def _value(token: Any) -> Value:
    if token.type != "NUMBER":
        word = _unquoted(token).casefold()
        return word == "true" if token.type == "WORD" and word in ("true", "false") else word
    unit = token.lstrip("-.0123456789")
    if unit.lower() not in _UNITS:
        raise PredicateError(f"`{token}` has an unknown unit", "use `k`, `M`, `B`, `ms` or `s`, or none")
    if math.isinf(number := float(token.removesuffix(unit)) * _UNITS[unit.lower()]):
        raise PredicateError(f"`{token[:20]}…` is too large for a number", "write it like `128k`")
    return round(number, 9)


def _unquoted(token: Any) -> str:
    return str(token[1:-1] if token.type == "STRING" else token)
