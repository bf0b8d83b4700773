"""A metric's constructor as the fields of a check, and those fields as the constructor's arguments."""

from copy import deepcopy
from enum import EnumType
from inspect import Parameter
from typing import Annotated, Any, get_args

from deepeval.metrics.g_eval.utils import CONVERSATIONAL_G_EVAL_PARAMS
from deepeval.test_case import MultiTurnParams, SingleTurnParams
from pydantic import AfterValidator, Field, PositiveInt, RootModel, model_validator

from pact.errors import suggestion
from pact.evals.deepeval.dags import Dag
from pact.evals.deepeval.metrics import Metric
from pact.ir.document import Names, Prose, invalid
from pact.ir.json_schema import Schema, schema_fault
from pact.ir.quantities import Share

_WITHHELD = {
    # Ours to set.
    *("model", "async_mode", "verbose_mode", "eval_mode", "available_tools"),
    # They would call a model past the tap, or need Python.
    *("system_one_model", "stt_model", "compare_against", "top_logprobs", "evaluation_template", "template_class"),
    # The first lets a failure pass; the second would cut the fence off the answer.
    *("flaky", "max_context_size"),
}
# No trial has these: agents call tools and answer in text.
_NEVER_THERE = {"audio", "provider_transcript", "mcp_resources_called", "mcp_prompts_called", "mcp_tools_called"}


def parts_of(metric: Metric) -> Any:
    """The enumeration that its `evaluation_params` come from."""
    if "evaluation_params" in metric.parameters:
        kinds = _within(metric.parameters["evaluation_params"].annotation)
        return next(kind for kind in kinds if isinstance(kind, EnumType))
    return MultiTurnParams if metric.conversational else SingleTurnParams


def usable_parts(metric: Metric) -> set[str]:
    """The parts of a case that the metric can show a judge. DeepEval lists more than that for a conversation."""
    if metric.name == "ConversationalDAG":
        return {"role", "content", "retrieval_context", "tools_called"}
    parts = CONVERSATIONAL_G_EVAL_PARAMS if metric.conversational else parts_of(metric)
    # An expected call has no output to compare with.
    return {part.value for part in parts} - _NEVER_THERE - {"mcp_servers", "output"}


def known_parts(metric: Metric, names: tuple[str, ...]) -> tuple[str, ...]:
    known = usable_parts(metric)
    for name in names:
        if name not in known:
            raise invalid(f"this metric cannot be shown `{name}`", suggestion(name, known))
    return names


def _within(annotation: Any) -> list[Any]:
    return [annotation, *(inner for argument in get_args(annotation) for inner in _within(argument))]


def _field(metric: Metric, parameter: Parameter) -> tuple[Any, Any]:
    name, kinds = parameter.name, _within(parameter.annotation)
    default = ... if parameter.default is Parameter.empty else parameter.default
    if name == "name":
        return str, metric.name
    if name == "evaluation_params":
        return Annotated[Names, AfterValidator(lambda names: known_parts(metric, names))], ()
    if name in ("dag", "expected_schema", "threshold"):
        return {"dag": Dag, "expected_schema": Schema, "threshold": Share}[name], default
    if list[str] in kinds or any(get_args(kind) == (str,) for kind in kinds):
        kind: Any = Names if name == "allowed_tools" else Annotated[Names, Field(min_length=1)]
    elif simple := [kind for kind in kinds[:2] if kind in (str, int, float)]:
        kind = {str: Prose, int: PositiveInt, float: Share}[simple[0]]
    else:
        kind = parameter.annotation
    return (kind | None if default is None else kind), default


def fields_of(metric: Metric) -> dict[str, Any]:
    """Each field's type and default."""
    withheld = _WITHHELD | (set() if metric.judged else {"include_reason"})
    offered = (each for name, each in metric.parameters.items() if name not in withheld and name[0] != "_")
    return {parameter.name: _field(metric, parameter) for parameter in offered}


def arguments(metric: Metric, written: dict[str, Any], model: Any, tools: list[Any]) -> dict[str, Any]:
    """The arguments of the metric's constructor. `written` holds the check's fields, less a `dag`."""
    # Some constructors change the lists that they are given.
    given = {name: list(value) if isinstance(value, tuple) else deepcopy(value) for name, value in written.items()}
    default_parts = ["content"] if metric.name == "ConversationalGEval" else []
    if parts := given.pop("evaluation_params", None) or default_parts:
        given["evaluation_params"] = [*map(parts_of(metric), parts)]
    if "expected_schema" in given:
        given["expected_schema"] = _model_of(written["expected_schema"])
    ours = {"model": model, "async_mode": False, "available_tools": tools if metric.judged else None}
    if "model" in metric.parameters and not metric.judged:
        ours["include_reason"] = metric.name == "ToolCorrectness"
    return {name: value for name, value in (given | ours).items() if name in metric.parameters}


def _model_of(schema: dict[str, Any]) -> Any:
    class Expected(RootModel[Any]):
        """Any JSON value that keeps `schema`."""

        @model_validator(mode="after")
        def _keeps_the_schema(self) -> Any:
            if fault := schema_fault(schema, self.root):
                raise ValueError(fault)
            return self

    return Expected
