"""A recipe's texts are Jinja templates. Only what takes bounded time is worked out, and no loop."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from pact.exchange.source import Part

if TYPE_CHECKING:
    from jinja2 import Environment
    from jinja2.nodes import Node

MOST_CHARACTERS = 100_000
MARK = re.compile(r"\{[{%#]")
_SLOT = re.compile(r"\{\{([^\n]{0,500}?)\}\}")
_BOUNDED = {"Template", "Output", "TemplateData", "Name", "Const", "List", "If", "CondExpr", "Block", "Scope"}
_BOUNDED |= {"Compare", "Operand", "And", "Or", "Not", "Concat", "Test", "Filter", "Keyword"}
_FILTERS = {"indent", "default", "d", "safe", "upper", "lower", "trim", "title", "capitalize", "length", "int"}


@cache
def _environment() -> "Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    def shown(value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool) else value

    environment = SandboxedEnvironment(
        undefined=StrictUndefined, keep_trailing_newline=True, finalize=shown, optimized=False
    )
    # Goose fills in the file and then reads it as YAML, which takes the indentation off again.
    environment.filters["indent"] = lambda value, *_, **__: value
    environment.globals.clear()
    return environment


@lru_cache(maxsize=256)
def _parsed(text: str) -> "Node | None":
    from jinja2 import TemplateSyntaxError

    def kept(slot: re.Match[str]) -> str:
        """Goose takes `{{ no expression }}` for text."""
        try:
            _environment().parse("" if slot[1].lstrip().startswith(("'", '"')) else slot[0])
        except TemplateSyntaxError:
            return f"{{% raw %}}{slot[0]}{{% endraw %}}"
        return slot[0]

    try:
        try:
            return _environment().parse(text)
        except TemplateSyntaxError:
            return _environment().parse(_SLOT.sub(kept, text))
    except (TemplateSyntaxError, RecursionError, ValueError):
        return None


def require_few(part: Part, room: int = MOST_CHARACTERS) -> int:
    """Refuses a recipe whose templates would take long to read. It gives the room that is left."""
    if part.is_a(str) and MARK.search(part.value) and (room := room - len(part.value)) < 0:
        cause = f"takes the recipe's texts with `{{{{` or `{{%` past {MOST_CHARACTERS:,} characters"
        raise part.refusal(cause, "move some of it to a skill")
    for child in part.children():
        room = require_few(child, room)
    return room


def variables(text: str) -> set[str] | None:
    """The variables that a template needs from outside. None if it cannot be read."""
    if not MARK.search(text):
        return set()
    from jinja2.nodes import Name

    if (tree := _parsed(text)) is None:
        return None
    names = list(tree.find_all(Name))
    return {name.name for name in names} - {name.name for name in names if name.ctx != "load"} - {"loop"}


def filled(text: str, values: Mapping[str, str], slots: Mapping[str, str] | None = None) -> str | None:
    """Renders a template, or gives None. `slots` stand for unknown values, so nothing may depend on them."""
    if not MARK.search(text):
        return text
    from jinja2 import TemplateError

    try:
        if (tree := _parsed(text)) is None or not _is_bounded(tree, slots or {}, False):
            return None
        return _environment().from_string(tree).render({**values, **(slots or {})})  # type: ignore[arg-type]
    except (TemplateError, TypeError, ValueError, ArithmeticError, RecursionError, SyntaxError):
        return None


def _is_bounded(node: "Node", slots: Mapping[str, str], printed: bool) -> bool:
    kind, name = type(node).__name__, getattr(node, "name", None)
    if kind not in _BOUNDED or (kind == "Filter" and name not in _FILTERS):
        return False
    if kind == "Name":
        return printed or name not in slots
    passes = printed and kind == "Filter" and name in ("indent", "safe", "default", "d")
    return all(
        _is_bounded(child, slots, kind == "Output" or (passes and child is getattr(node, "node", None)))
        for child in node.iter_child_nodes()
    )


def escaped(text: str) -> str:
    """A template that gives just `text`, whatever follows it."""
    return re.sub(r"\{+[{%#]|\{\Z", lambda mark: f"{{{{ '{mark[0]}' }}}}", text)
