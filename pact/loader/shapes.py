"""What the types say about how a value may be written. This is all that the loader knows of them."""

from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pact.ir.document import Document, Form, Prose
from pact.ir.suite import Rows


@dataclass(frozen=True)
class Shape:
    """The ways in which a field may be written. A union's shape has one part for each alternative."""

    form: Form = Form.DIR
    document: type[Document] | None = None
    values: "Shape | None" = None
    """The shape of a map's values."""
    items: "Shape | None" = None
    """The shape of a list's entries."""
    text: bool = False
    """Whether a scalar is taken as it was typed."""
    number: bool = False
    """Whether a scalar is a number, which `true` must not pass for."""
    rows: bool = False
    prose: bool = False
    """Whether it is text that a Markdown file says as well."""

    @property
    def is_list_or_document(self) -> bool:
        """Whether it is either a list, or a document that says something else."""
        return bool(self.items and self.document and not self.document.list_field)

    def child(self, key: str) -> "Shape | None":
        """The shape of what lies under `key`, or None where that is no field of the document."""
        if self.document is None:
            return self.values or ANYTHING
        if key in (fields := fields_of(self.document)):
            return fields[key]
        return ANYTHING if self.document.open_ended or key.startswith("x-") else None


ANYTHING = Shape()
_ROW = Shape(values=Shape(text=True))


@cache
def fields_of(document: type[Document]) -> dict[str, Shape]:
    fields = document.model_fields.items()
    return {field.alias or name: shape_of(field.annotation, *field.metadata) for name, field in fields}


def shape_of(annotation: Any, *marks: Any) -> Shape:
    parts: dict[str, Any] = {}
    scalars: set[Any] = set()
    pending = [annotation]
    while pending:
        option = pending.pop()
        origin, arguments = get_origin(option), get_args(option)
        if origin is Annotated:
            pending.append(arguments[0])
            marks += arguments[1:]
        elif origin in (Union, UnionType):
            pending += arguments
        elif origin is dict:
            parts["values"] = shape_of(arguments[1])
        elif origin in (tuple, list):
            parts["items"] = shape_of(arguments[0])
        elif option is Rows:
            parts |= {"rows": True, "items": _ROW}
        elif origin is None and isinstance(option, type) and issubclass(option, Document):
            parts["document"] = option
            parts |= {"items": fields_of(option)[option.list_field].items} if option.list_field else {}
        elif option is not NoneType:
            scalars.add(option)
    form = next((mark for mark in marks if isinstance(mark, Form)), Form.DIR)
    text = scalars == {str} or (not scalars and "items" in parts and parts["items"].text)
    parts["prose"] = get_args(Prose)[1] in marks
    return Shape(form, text=text, number=bool(scalars) and scalars <= {int, float}, **parts)
