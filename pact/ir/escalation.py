"""The later stages of a cascade."""

from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, GetJsonSchemaHandler
from pydantic_core import CoreSchema

from pact.ir.document import Document, Form, invalid
from pact.ir.quantities import Share


class Escalation(Document):
    """Hands on what the stage before it is unsure of, and each reply of that stage that breaks the contract."""

    to: str | None = None
    """The id of the model that takes over. Leave it out for the cell's own model, after `examples.answer`."""
    below: Share | None = None
    """The input is handed on where confidence is under this. Without it, confidence is not measured."""


class ModelStage(NamedTuple):
    """A stage that asks a language model. A strategy without `escalate` has one."""

    model: str | None
    """None for the cell's."""
    is_weighed: bool
    """Whether its confidence is measured, which takes log probabilities."""


class _OneOrMore:
    """Says in the JSON Schema that one item stands for a list of one."""

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        listed = handler(schema)
        return {"anyOf": [listed["items"], listed]}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict | Escalation) else value


def _in_order(stages: tuple[Escalation, ...]) -> tuple[Escalation, ...]:
    if any(stage.to is None for stage in stages[1:]):
        raise invalid("only the first of several stages can go without `to`", "name its model", "missing-field")
    return stages


Escalations = Annotated[
    tuple[Escalation, ...], _OneOrMore(), BeforeValidator(_listed), AfterValidator(_in_order), Form.NONE
]
"""The stages after the first, in their order, where one stands for a list of one."""
