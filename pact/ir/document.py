"""What all documents share, and the marks by which a field tells the loader its form."""

from enum import Enum
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError

from pact.errors import suggestion


class Form(Enum):
    """How a field may be written in a tree of files. Put one in the field's `Annotated`."""

    DIR = "dir"
    """As a file or a folder. The default."""
    PAYLOAD = "payload"
    """As files that are kept verbatim."""
    NONE = "none"
    """Only inline."""

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), "x-pact-form": self.value}


def invalid(cause: str, fix: str, rule: str = "invalid-value") -> PydanticCustomError:
    """What a validator raises, so that the loader can give rule and fix."""
    return PydanticCustomError("pact", "{cause}", {"cause": cause, "rule": rule, "fix": fix})


def shorthand(field: str, *kinds: type) -> Any:
    """A validator by which a bare value of one of `kinds` stands for a document with only that `field`."""

    def expand(value: Any) -> Any:
        return {field: value} if isinstance(value, kinds) and not isinstance(value, bool) else value

    return model_validator(mode="before")(expand)


def is_extension(key: str) -> bool:
    return key.startswith("x-")


class Document(BaseModel):
    """A frozen mapping that refuses unknown fields and keeps `x-` fields untouched."""

    model_config = ConfigDict(
        frozen=True,
        extra="allow",
        defer_build=True,
        allow_inf_nan=False,
        json_schema_extra={"additionalProperties": False, "patternProperties": {"^x-": {}}},
    )

    index_file: ClassVar[str | None] = None
    """The stem of the file whose fields merge into this document's folder."""
    list_field: ClassVar[str | None] = None
    """The field that a list in this document's place stands for."""
    annex: ClassVar[str | None] = None
    """The field that our commands add files to. It may lie in a folder of its own beside the document's file."""
    open_ended: ClassVar[bool] = False
    """Whether further fields are parameters, which something else validates."""

    @model_validator(mode="after")
    def _refuse_unknown_fields(self) -> Any:
        for key in () if self.open_ended else self.model_extra or ():
            if not is_extension(key):
                raise invalid(f"unknown field `{key}`", suggestion(key, type(self).model_fields), "unknown-field")
        return self

    def data(self) -> dict[str, Any]:
        """As JSON, less what is left at its default: a field added later then moves no digest."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def written(self) -> dict[str, Any]:
        """The fields that were given, less `x-` fields: what this document overrides."""
        given = self.model_fields_set
        return {name: getattr(self, name) for name in type(self).model_fields if name in given}


def _without_trailing_newlines(text: str) -> str:
    return text.rstrip("\n")


Prose = Annotated[str, AfterValidator(_without_trailing_newlines)]
"""Text that is the same whether it came from a YAML block or a Markdown file."""


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_listed),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}),
]
"""A list of texts, where one text stands for a list of one."""
