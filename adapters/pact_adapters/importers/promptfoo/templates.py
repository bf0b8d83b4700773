"""The part of Nunjucks that can be rendered here to the letter. Anything else is `Unmappable`.

Templates may have `{{ a.b[0] }}`; the filters `trim`, `upper`, `lower`, `dump`, `safe`, `length`, `join('…')` and
`default('…')`; `if` on a value, its `not`, or its comparison with a text; `for` over a list; `raw`; and comments.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pact.evals.ecma import SPACE
from pact.exchange.loss import Keys
from pact_adapters.importers.promptfoo.files import Unmappable

MAX_CHARACTERS = 2**22
MAX_ROUNDS = 100_000
MAX_DEPTH = 16

OPENING = re.compile(r"\{[{%#]|#\}")
_TAG = re.compile(
    r"\{% *raw *%\}(?P<raw>(?s:(?!\{%-? *(?:end)?raw).)*)\{% *endraw *%\}"
    r"|\{\{(?P<shown>[^{}\n]*)\}\}|\{%(?P<block>[^%\n]*)%\}|\{#(?P<comment>[^#\n]*)#\}"
)
_TEXT = r"""(?:'[^'\\]*'|"[^"\\]*")"""
_STEP = re.compile(rf"\.([^\W\d]\w*)|\[([0-9]{{1,9}})\]|\[({_TEXT})\]")
_FILTER = re.compile(rf" *\| *(?:(trim|upper|lower|dump|safe|length)\b|(join|default)\(({_TEXT})\))")
_VALUE = re.compile(rf"(?P<name>[^\W\d]\w*)(?P<steps>(?:{_STEP.pattern})*)(?P<filters>(?:{_FILTER.pattern})*)")
_COMPARISON = re.compile(rf"(.+?) *([=!]=) *({_TEXT})")
_KEYWORDS = ("env", "true", "false", "none", "null", "not")
_BUILT_IN = ("range", "cycler", "joiner")
_OF_TEXT: dict[str, Callable[[str], str]] = {
    "trim": lambda text: text.strip(SPACE),
    "upper": str.upper,
    "lower": str.lower,
    "safe": str,
}
_UNDEFINED = object()


@dataclass
class TemplateScope:
    """The variables that a template is rendered with, and which of them it has read."""

    variables: Mapping[str, Any]
    """A value that is `Unmappable` is raised when it is read."""
    read: set[Keys] = field(default_factory=set)
    local: dict[str, Any] = field(default_factory=dict)
    rounds: int = 0


_Expression = Callable[[TemplateScope], Any]
_Piece = Callable[[TemplateScope], str]


def shown(value: Any) -> str:
    """A value as JavaScript's `String` gives it, but nothing for null."""
    if isinstance(value, list):
        return ",".join(map(shown, value))
    if value is None or value is _UNDEFINED:
        return ""
    return value if isinstance(value, str) else "[object Object]" if isinstance(value, dict) else dumped(value)


def dumped(value: Any) -> str:
    """A value as `JSON.stringify` gives it."""
    if isinstance(value, list):
        return f"[{','.join(map(dumped, value))}]"
    if isinstance(value, dict) and not any(key.isdecimal() for key in value):
        return "{" + ",".join(f"{dumped(key)}:{dumped(item)}" for key, item in value.items()) + "}"
    if isinstance(value, dict) or value is _UNDEFINED or (isinstance(value, float) and "e" in repr(value)):
        raise Unmappable("JavaScript would write one of its values in another way")
    return repr(value + 0).removesuffix(".0") if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def bounded(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise Unmappable(f"a template gives over {MAX_CHARACTERS:,} characters")
    return text


@lru_cache(maxsize=256)
def template(text: str) -> _Piece:
    body, end = _body(_tokens(text), 0)
    if end:
        raise _unread(end)
    return body


def _unread(construct: str) -> Unmappable:
    return Unmappable(f"the template construct `{construct[:60]}` is not rendered")


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    at, trimming = 0, False
    while True:
        opening = OPENING.search(text, at)
        before = text[at : opening.start() if opening else None]
        before = before.lstrip(SPACE) if trimming else before
        if not opening:
            yield "raw", before
            return
        if not (tag := _TAG.match(text, opening.start())) or not (kind := tag.lastgroup):
            raise _unread(text[opening.start() :].partition("\n")[0])
        inner, at = tag[kind], tag.end()
        trimming = kind != "raw" and inner.endswith("-")
        yield "raw", before.rstrip(SPACE) if kind != "raw" and inner.startswith("-") else before
        yield kind, inner if kind == "raw" else inner.removeprefix("-").removesuffix("-").strip(" ")


def _body(tokens: Iterator[tuple[str, str]], depth: int) -> tuple[_Piece, str]:
    """Reads a template up to the first tag that opens nothing, which it gives too."""
    if depth > MAX_DEPTH:
        raise Unmappable(f"a template's blocks are nested over {MAX_DEPTH} deep")
    pieces: list[str | _Piece] = []
    end = ""
    for kind, inner in tokens:
        if kind == "raw":
            pieces.append(inner)
        elif kind == "shown":
            pieces.append(_output(_value(inner)))
        elif kind == "block" and inner.startswith("if "):
            pieces.append(_choice(inner[3:], tokens, depth + 1))
        elif kind == "block" and (loop := re.fullmatch(r"for +([^\W\d]\w*) +in +(.+)", inner)):
            pieces.append(_loop(loop[1], _value(loop[2]), tokens, depth + 1))
        elif kind == "block":
            end = inner or "{% %}"
            break
    return lambda scope: _joined(piece if isinstance(piece, str) else piece(scope) for piece in pieces), end


def _joined(pieces: Iterator[str]) -> str:
    text = ""
    for piece in pieces:
        text = bounded(text + piece)
    return text


def _output(value: _Expression) -> _Piece:
    return lambda scope: shown(value(scope))


def _choice(condition: str, tokens: Iterator[tuple[str, str]], depth: int) -> _Piece:
    holds = _condition(condition.strip(" "))
    then, end = _body(tokens, depth)
    otherwise = template("")
    if end.startswith("elif "):
        otherwise, end = _choice(end[5:], tokens, depth + 1), "endif"
    elif end == "else":
        otherwise, end = _body(tokens, depth)
    if end != "endif":
        raise _unread(end or f"if {condition}")
    return lambda scope: then(scope) if holds(scope) else otherwise(scope)


def _condition(written: str) -> _Expression:
    if not (comparison := _COMPARISON.fullmatch(written)):
        value = _value(written.removeprefix("not "))
        return lambda scope: (value(scope) in (_UNDEFINED, None, "", 0)) == written.startswith("not ")
    value = _value(comparison[1])

    def holds(scope: TemplateScope) -> bool:
        if not isinstance(got := value(scope), str) and got is not _UNDEFINED:
            raise _unread(written)
        return (got == comparison[3][1:-1]) == (comparison[2] == "==")

    return holds


def _loop(name: str, over: _Expression, tokens: Iterator[tuple[str, str]], depth: int) -> _Piece:
    body, end = _body(tokens, depth)
    if end != "endfor":
        raise _unread(end or f"for {name}")

    def rounds(scope: TemplateScope) -> Iterator[str]:
        items, outer = [] if (got := over(scope)) is _UNDEFINED else got, scope.local
        scope.rounds += len(items) if isinstance(items, list) else 0
        if not isinstance(items, list) or None in items or scope.rounds > MAX_ROUNDS:
            raise Unmappable(f"`for {name}` goes over no plain list, or for too long")
        for index, item in enumerate(items):
            left = len(items) - index
            loop = {"index": index + 1, "index0": index, "revindex": left, "revindex0": left - 1, "length": len(items)}
            scope.local = outer | {name: item, "loop": loop | {"first": not index, "last": left == 1}}
            yield body(scope)
        scope.local = outer

    return lambda scope: _joined(rounds(scope))


def _value(written: str) -> _Expression:
    if not (match := _VALUE.fullmatch(written)) or match["name"] in _KEYWORDS:
        raise _unread(written)
    name, filters = match["name"], _FILTER.findall(match["filters"])
    steps = [key or (int(index) if index else text[1:-1]) for key, index, text in _STEP.findall(match["steps"])]

    def evaluate(scope: TemplateScope) -> Any:
        value = scope.local.get(name, scope.variables.get(name, _UNDEFINED))
        if isinstance(value, Unmappable):
            raise Unmappable(*value.args)
        if value is _UNDEFINED and (name.startswith("_") or name in _BUILT_IN):
            raise Unmappable(f"promptfoo fills in `{name}` as it runs")
        if name not in scope.local:
            scope.read.add((name, *steps))
        for step in steps:
            if isinstance(value, dict):
                value = value.get(str(step), _UNDEFINED)
            elif isinstance(value, list) and isinstance(step, int):
                value = value[step] if step < len(value) else _UNDEFINED
            elif value is not _UNDEFINED:
                raise _unread(written)
        for bare, called, argument in filters:
            value = _filtered(value, bare or called, argument[1:-1])
        return value

    return evaluate


def _filtered(value: Any, name: str, argument: str) -> Any:
    if name == "dump":
        return dumped(value)
    if name == "default":
        return argument if value is _UNDEFINED else value
    if name in ("join", "length") and isinstance(value, list):
        return argument.join(map(shown, value)) if name == "join" else len(value)
    if name in _OF_TEXT and isinstance(value, str) and (value or name != "safe"):
        return _OF_TEXT[name](value)
    raise Unmappable(f"the filter `{name}` is given a value of another kind than it is rendered for")
