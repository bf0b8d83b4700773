"""Components that refer to each other by id, their typed properties, and their templates."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from pact.exchange.source import Part
from pact_adapters.importers.manifest_fields import needed

REFERENCE, REFERENCED = "$component_ref", "$referenced_components"
PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_EMPTY_MEANS_SOMETHING = ("tool_filter", "url_allow_list", "data_flow_connections")

Properties = Mapping[str, Part]
"""JSON Schemas by their titles."""


class Components:
    """A file's components by their ids, for following references."""

    def __init__(self, root: Part) -> None:
        self._by_id: dict[str, Part] = {}
        self._index(root)

    def _index(self, part: Part) -> None:
        for name, component in part[REFERENCED].items():
            if name in self._by_id:
                raise component.refusal(f"is also defined at {self._by_id[name].place}", "keep one of them")
            self._by_id[name] = component
        for child in part.children():
            if child.is_a(dict) or child.is_a(list):
                self._index(child)

    def follow(self, part: Part, to: str) -> Part:
        """What a reference stands for, or else the part itself."""
        seen = set()
        while reference := part[REFERENCE]:
            if (name := needed(reference)) not in self._by_id:
                fix = f"copy it into this file's `{REFERENCED}`, from the file that was exported with this one"
                raise reference.refusal(f"names `{name}`, which is not in the file", fix)
            if name in seen:
                raise reference.refusal("leads back to itself", "point it at a component")
            seen.add(name)
            reference.take(to)
            part = self._by_id[name]
        return part

    def defined(self, part: Part) -> Part | None:
        """As `follow`, for a value that an export usually leaves out."""
        return self._by_id.get(part[REFERENCE].text() or "") if part[REFERENCE] else part

    def open(self, part: Part, to: str) -> Part:
        """Follows a reference to a component, and marks its type, its id and its empty fields as mapped."""
        component = self.follow(part, to)
        if not component.is_a(dict) or not component["component_type"].text():
            raise component.refusal("is no component", f"give it a `component_type`, or a `{REFERENCE}`")
        for key, child in component.items():
            empty = not child or (not child.children() and (child.is_a(list) or child.is_a(dict)))
            said = key.startswith("x-") or (child and key in _EMPTY_MEANS_SOMETHING)
            if key in ("component_type", "id") or (empty and not said):
                child.take(to)
        return component


def kind_of(component: Part) -> str:
    return needed(component["component_type"])


def unsupported(component: Part, cause: str, fix: str) -> Exception:
    return component["component_type"].refusal(f"is `{kind_of(component)}`: {cause}", fix)


def properties(listed: Part) -> dict[str, Part]:
    for each in listed:
        if re.search(r"['\"{}\n\\]", needed(each["title"])):
            raise each["title"].refusal("has a quote, a brace or a backslash", "use letters, digits and `_`")
    return {needed(each["title"]): each for each in listed}


def object_schema(fields: Properties, to: str, optional_defaults: bool = True) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {title: _less_title(each.take(to)) for title, each in fields.items()},
        "required": [title for title, each in fields.items() if not (optional_defaults and has_default(each))],
    }


def _less_title(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != "title"}


def has_default(schema: Part) -> bool:
    """Whether a property has a default, which may be null."""
    return schema["default"].node is not None


def is_text(schema: Part) -> bool:
    """Whether a property is text, as one that is only implied is."""
    return not schema or schema["type"].value == "string"


def as_template(text: str, expression_for: Callable[[str], str]) -> str:
    """A text with its placeholders as PACT's, and its other braces kept as text."""
    pieces = PLACEHOLDER.split(text)
    pieces[::2] = [re.sub(r"\{(?=\{|\Z)", "{{ '{' }}", piece) for piece in pieces[::2]]
    pieces[1::2] = [f"{{{{ {expression_for(name)} }}}}" for name in pieces[1::2]]
    return "".join(pieces)
