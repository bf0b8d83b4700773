"""The expression language of conditions and templates. It is parsed, never given to `eval`."""

import json
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from inspect import signature
from typing import TYPE_CHECKING, Any

from pact.ir.functions import FUNCTIONS, OPERATORS, as_list, as_text

if TYPE_CHECKING:
    from lark import Lark

Scope = Mapping[str, Any]

MAX_LENGTH = 500

_GRAMMAR = r"""
?any: all ("||" all)*
?all: negation ("&&" negation)*
?negation: "!" negation -> negate
         | sum (COMPARISON sum)? -> compare
?sum: product | sum ADDITION product -> operate
?product: atom | product MULTIPLICATION atom -> operate
?atom: NUMBER -> literal
     | STRING -> string
     | NAME -> name
     | NAME "(" (any ("," any)*)? ")" -> call
     | atom FIELD -> field
     | atom "[" any "]" -> index
     | "[" (any ("," any)*)? "]" -> listed
     | "[" any _FOR NAME _IN any (_IF any)? "]" -> mapped
     | "(" any ")"
COMPARISON.2: "==" | "!=" | "<=" | ">=" | "<" | ">" | /contains\b/
ADDITION: "+" | "-"
MULTIPLICATION: "*" | "/"
_FOR: /for\b/
_IN: /in\b/
_IF: /if\b/
NAME: /[^\W\d][\w-]*/
FIELD: /\.[\w-]+/
NUMBER: /-?(0|[1-9]\d*)(\.\d+)?/
STRING: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "contains": operator.contains,
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)


class ExpressionError(ValueError):
    """An expression or a template cannot be parsed."""


@dataclass(frozen=True, slots=True)
class Reads:
    """What an expression takes from its scope. A mistake in these gives null, so they are checked before it runs."""

    names: set[str] = field(default_factory=set)
    fields: set[tuple[str, str]] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    """The names that it takes for regular expressions."""
    compared: set[tuple[str, str]] = field(default_factory=set)
    """Each name with a text that it is held against."""


@dataclass(frozen=True, slots=True)
class Expression:
    """A compiled expression or template."""

    evaluate: Callable[[Scope], Any]
    """Never raises: what is missing or cannot be worked out is null, and comparing unlike things is false."""
    reads: Reads

    @property
    def names(self) -> set[str]:
        return self.reads.names


@cache
def parser_for(grammar: str) -> "Lark":
    from lark import Lark

    return Lark(grammar, start="any", parser="lalr", maybe_placeholders=False)


@lru_cache(maxsize=4096)
def parse_expression(source: str) -> Expression:
    from lark import UnexpectedInput

    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"an expression is longer than {MAX_LENGTH} characters")
    reads = Reads()
    try:
        return Expression(_compile(parser_for(_GRAMMAR).parse(source), reads), reads)
    except UnexpectedInput as error:
        hint = "; `and`, `or` and `not` are `&&`, `||` and `!`" if re.search(r"\b(and|or|not)\b", source) else ""
        raise ExpressionError(f"cannot read `{source.strip()}` at column {error.column}{hint}") from None
    except RecursionError:
        raise ExpressionError("an expression is nested too deep") from None


@lru_cache(maxsize=4096)
def parse_template(source: str) -> Expression:
    """Text with `{{ expression }}` placeholders. What is filled in is never read as a template."""
    pieces = _PLACEHOLDER.split(source)
    slots = [parse_expression(piece) for piece in pieces[1::2]]

    def render(scope: Scope) -> str:
        filled = pieces.copy()
        filled[1::2] = [as_text(slot.evaluate(scope)) for slot in slots]
        return "".join(filled)

    if any("{{" in piece for piece in pieces[::2]):
        raise ExpressionError("a `{{` is never closed")
    return Expression(render, Reads(*(set().union(*(getattr(s.reads, n) for s in slots)) for n in Reads.__slots__)))


def require_pattern(pattern: Any) -> None:
    try:
        re.compile(pattern)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise ExpressionError(f"`{pattern}` is not a regular expression: {error}") from None


def _compile(tree: Any, reads: Reads) -> Callable[[Scope], Any]:
    match tree.data, tree.children:
        case "literal", [token]:
            number = json.loads(token)
            return lambda _: number
        case "string", [token]:
            text = str(token[1:-1]).replace("\\n", "\n")
            return lambda _: text
        case "name", [token] if token in _CONSTANTS:
            return lambda _: _CONSTANTS[token]
        case "name", [token]:
            reads.names.add(name := str(token))
            return lambda scope: scope.get(name)
        case "field", [child, token]:
            inner, path = _compile(child, reads), [token[1:]]
            reads.fields.update((name, path[0]) for name in _given(child, "name"))
            return lambda scope: look_up(inner(scope), path)
        case "negate", [child]:
            inner = _compile(child, reads)
            return lambda scope: not inner(scope)
        case "compare", [child]:
            return _compile(child, reads)
        case "compare", [first, token, second]:
            for one, other in ((first, second), (second, first)) if token in ("==", "!=") else ():
                reads.compared.update(
                    (name, text[1:-1]) for name in _given(one, "name") for text in _given(other, "string")
                )
            compared = _applied(COMPARISONS[token], [first, second], reads)
            return lambda scope: bool(compared(scope))
        case "operate", [first, token, second]:
            return _applied(OPERATORS[token], [first, second], reads)
        case "index", children:
            return _applied(operator.getitem, children, reads)
        case "listed", children:
            return _applied(lambda *items: list(items), children, reads)
        case "call", [token, *children]:
            function = _function(token, len(children))
            if token in ("match", "replace"):
                reads.patterns.update(_given(children[1], "name"))
                for text in _given(children[1], "string"):
                    require_pattern(text[1:-1])
            return _applied(function, children, reads)
        case "mapped", [body, token, source, *condition]:
            return _mapped(body, str(token), _compile(source, reads), condition, reads)
    parts = [_compile(child, reads) for child in tree.children]
    join = any if tree.data == "any" else all
    return lambda scope: join(part(scope) for part in parts)


def _given(tree: Any, kind: str) -> list[str]:
    """The token, if the tree is nothing but one of this kind."""
    while tree.data == "compare" and len(tree.children) == 1:
        tree = tree.children[0]
    return [str(tree.children[0])] if tree.data == kind else []


def _function(name: str, arguments: int) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        raise ExpressionError(f"there is no function `{name}`, only {', '.join(FUNCTIONS)}")
    try:
        signature(FUNCTIONS[name]).bind(*range(arguments))
    except TypeError:
        raise ExpressionError(f"`{name}` takes {', '.join(signature(FUNCTIONS[name]).parameters)}") from None
    return FUNCTIONS[name]


def _applied(function: Callable[..., Any], children: list[Any], reads: Reads) -> Callable[[Scope], Any]:
    parts = [_compile(child, reads) for child in children]

    def apply(scope: Scope) -> Any:
        try:
            return function(*[part(scope) for part in parts])
        except (TypeError, ValueError, LookupError, ArithmeticError, re.error):
            return None

    return apply


def _mapped(
    body: Any, name: str, source: Callable[[Scope], Any], condition: list[Any], reads: Reads
) -> Callable[[Scope], Any]:
    inside = replace(reads, names=set())
    value, *tests = (_compile(each, inside) for each in (body, *condition))
    reads.names.update(inside.names - {name})

    def evaluate(scope: Scope) -> list[Any]:
        scopes = ({**scope, name: item} for item in as_list(source(scope)))
        return [value(inner) for inner in scopes if all(test(inner) for test in tests)]

    return evaluate


def look_up(value: Any, path: list[str], missing: Any = None) -> Any:
    """What lies at `path` in nested mappings and lists, or `missing`."""
    for key in path:
        if isinstance(value, Mapping):
            value = value.get(key, missing)
        elif isinstance(value, list | tuple) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return missing
    return value
