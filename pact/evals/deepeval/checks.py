"""A check class for each metric. Every grading builds a metric of its own, since a metric keeps its result."""

from collections.abc import Collection, Mapping
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import deepeval
from pydantic import ValidationError, create_model, model_validator

from pact.evals.cases import Case
from pact.evals.check import Check, ColumnKind, JudgedCheck, Mark, Objection, UnknownCheck
from pact.evals.deepeval.case_builder import DeepEvalCaseBuilder, offered_tools
from pact.evals.deepeval.dags import DagNode
from pact.evals.deepeval.judge_model import JudgeModel, with_judge
from pact.evals.deepeval.media import Images, missing_in_call, recorded_turns
from pact.evals.deepeval.metrics import IMAGES, RECORDED, Metric, metric_named
from pact.evals.deepeval.parameters import arguments, fields_of, known_parts
from pact.evals.deepeval.vacuous_scores import mark_if_unmeasurable, score_only_judged_turns, why_vacuous
from pact.evals.judge import Judge
from pact.evals.tool_checks import expected_tools
from pact.harness.events import Answer, TrialError
from pact.ir.document import Names, Prose, invalid

_COLUMNS: dict[str, ColumnKind] = {
    "call": "files",
    "chatbot_role": "text",
    "context": "list",
    "expected_tools": "list",
    "input_image": "file",
    "metadata": "json",
    "output_image": "file",
    "retrieval_context": "list",
    "scenario": "text",
    "tags": "list",
}
# These read tool calls from the trace or the turns, and do not list them among their needs.
_OF_STEPS = ("AgentLoopDetection", "PlanAdherence", "StepEfficiency", "ToolUse")


class MetricCheck(Check):
    """A check that runs one DeepEval metric. `check_for` makes a subclass for each."""

    version: ClassVar[int | str] = f"2, deepeval {deepeval.__version__}"
    source: ClassVar[Metric]
    passed_on: ClassVar[tuple[str, ...]]
    """The fields that are the constructor's."""

    @model_validator(mode="after")
    def _accepted_by_deepeval(self) -> Self:
        fix = f"see `deepeval:{self.source.name}` in docs/reference/metrics.md"
        if "criteria" in self.passed_on and not (self._own("criteria") or self._own("evaluation_steps")):
            raise invalid("nothing says what to grade", "add `criteria` or `evaluation_steps`", "missing-field")
        if self.retrieved_by_tools and "retrieval_context" not in self.needs:
            raise invalid("`retrieved_by` is given, and nothing reads it", "evaluate `retrieval_context`, or remove it")
        for node in self._nodes.values():
            known_parts(self.source, node.evaluation_params)
        # Outside the `try`, so that a leaf's fault keeps its own fix.
        self._leaves  # noqa: B018
        try:
            self.source.type(**self._arguments(JudgeModel(), []))
        except (ValueError, TypeError) as error:
            raise invalid(f"DeepEval refuses this: {error}", fix) from None
        return self

    def _own(self, name: str) -> Any:
        return self.__dict__.get(name)

    @property
    def _nodes(self) -> Mapping[str, DagNode]:
        """Those of its decision graph, if it has one."""
        return dag.nodes if (dag := self._own("dag")) else {}

    @property
    def retrieved_by_tools(self) -> tuple[str, ...]:
        return self._own("retrieved_by") or ()

    @cached_property
    def _leaves(self) -> dict[str, "MetricCheck"]:
        """The metrics that a graph hands over to, by node."""
        leaves = {name: node.leaf(self.source.conversational) for name, node in self._nodes.items()}
        return {name: self._leaf(name, *leaf) for name, leaf in leaves.items() if leaf}

    def _leaf(self, node: str, name: str, written: Any) -> "MetricCheck":
        try:
            leaf = check_for(name).model_validate({"metric": name, **written} if isinstance(written, dict) else written)
        except UnknownCheck as error:
            raise invalid(f"under `{node}`, {error.args[0]}", error.args[1]) from None
        except ValidationError as error:
            fault = error.errors()[0]
            cause = ": ".join([f"under `{node}`", *(f"`{key}`" for key in fault["loc"][:1]), fault["msg"]])
            raise invalid(cause, fault.get("ctx", {}).get("fix", "see docs/reference/metrics.md")) from None
        same_case = leaf.source.conversational == self.source.conversational and name not in (*IMAGES, *RECORDED)
        if not (same_case and leaf.source.judged) or "mcp_servers" in leaf.needs:
            raise invalid(f"`{name}` cannot be under `{node}`", "make it a check of its own")
        if ours := sorted(leaf.model_fields_set - {"metric", *leaf.passed_on}):
            raise invalid(f"`{ours[0]}` is under `{node}`", "give it to the whole check, or as a column")
        return leaf

    def _arguments(self, model: JudgeModel, tools: list[Any]) -> dict[str, Any]:
        written = {name: self._own(name) for name in self.passed_on if name != "dag"}
        given = arguments(self.source, written, model, tools)
        if dag := self._own("dag"):
            given["dag"] = dag.graph(self.source.conversational, lambda n: self._leaves[n]._arguments(model, tools))
        return given

    @cached_property
    def needs(self) -> frozenset[str]:
        parts = {*self.source.needs, *(self._own("evaluation_params") or ())}
        parts.update(*(node.evaluation_params for node in self._nodes.values()))
        parts.update(*(leaf.needs for leaf in self._leaves.values()))
        # With no parts named, GEval reads the whole trace.
        return frozenset(parts or {"actual_output"})

    def columns(self) -> Mapping[str, ColumnKind]:
        given = {"retrieval_context": self.retrieved_by_tools, "chatbot_role": self._own("chatbot_role")}
        return {name: kind for name, kind in _COLUMNS.items() if name in self.needs and not given.get(name)}

    def reads_tool_calls(self) -> bool:
        of_steps = self.source.name in _OF_STEPS or any(leaf.reads_tool_calls() for leaf in self._leaves.values())
        return bool(of_steps or self.retrieved_by_tools or self.needs & {"tools_called", "mcp_servers"})

    def reads_passages(self) -> bool:
        return "retrieval_context" in self.columns()

    def named_tools(self) -> Collection[str]:
        return (*self.retrieved_by_tools, *(self._own("denied_tools") or ()))

    @property
    def reads_expected(self) -> bool:
        return not self.needs.isdisjoint({"expected_output", "expected_outcome"})

    def objection(self, case: Case) -> Objection | None:
        if self.reads_expected and not case.expected.strip():
            return Objection(f"`{self.metric}` needs `expected`, and the case has none", "fill it in")
        # Whether an agent retrieves its own passages is known only once a run is planned.
        for name in (name for name in self.columns() if name != "retrieval_context"):
            value = case.fields.get(name)
            if value is None or (not value and name != "expected_tools"):
                fix = "add that column, or name yours under `columns`"
                return Objection(f"`{self.metric}` needs `{name}`, and the case has none", fix)
            try:
                self._examine(name, case)
            except ValueError as error:
                return Objection(
                    f"`{self.metric}` cannot use `{name}`: {error}", "see its form in docs/reference/metrics.md"
                )
        return None

    def _examine(self, column: str, case: Case) -> None:
        value = case.fields[column]
        if column == "expected_tools":
            expected_tools(case)
        elif column == "metadata" and not isinstance(value, dict):
            raise ValueError("it is not a map")
        elif column.endswith("_image") and not value.startswith("data:image/"):
            raise ValueError("the file is no image")
        elif column == "call" and (lack := missing_in_call(self.source.name, recorded_turns(case, False))):
            raise ValueError(f"it needs {lack}")

    def _measure(self, case: Case, answer: Answer, images: Images, model: JudgeModel) -> Mark:
        name, tools, role = self.source.name, self.retrieved_by_tools, self._own("chatbot_role")
        of_retrieval = name.startswith("TurnContextual")
        subject = DeepEvalCaseBuilder(case, answer, self.needs, self.source.judged, tools, role, of_retrieval)
        if lack := mark_if_unmeasurable(name, subject):
            return lack
        metric = self.source.type(**self._arguments(model, offered_tools(answer)))
        if name == "TurnFaithfulness":
            score_only_judged_turns(metric)
        test_case = subject.conversation() if self.source.conversational else subject.single_turn(images)
        metric.measure(test_case, _show_indicator=False)
        if metric.error or metric.score is None or not 0 <= metric.score <= 1:
            cause = metric.error or (f"the score {metric.score:g} is off its scale" if metric.score else metric.reason)
            raise TrialError("judge" if self.source.judged else "check", f"`{self.metric}` gave no score: {cause}")
        if cause := why_vacuous(name, metric, model.listed):
            return Mark(0, cause, False)
        reason = metric.reason or getattr(metric, "_validation_error", None) or _glitches(metric)
        return Mark(float(metric.score), reason.strip(), bool(metric.is_successful()))


def _glitches(metric: Any) -> str:
    events = (metric.score_breakdown or {}).get("events", ())
    return "; ".join(f"{event.get('type')} in turn {event['turn'] + 1}" for event in events if "turn" in event)


class UnjudgedMetric(MetricCheck):
    """A DeepEval metric that calls no model."""

    def mark(self, case: Case, answer: Answer) -> Mark:
        return self._measure(case, answer, Images(), JudgeModel())


class JudgedMetric(MetricCheck, JudgedCheck):
    """A DeepEval metric that asks a judge."""

    def judges_text(self) -> bool:
        return not self.needs.isdisjoint({"actual_output", "content"})

    async def ask(self, case: Case, answer: Answer, judge: Judge) -> Mark:
        with Images() as images:
            return await with_judge(judge, images, lambda model: self._measure(case, answer, images, model))


@cache
def check_for(name: str) -> type[MetricCheck]:
    """The check class for a DeepEval metric. Raises `UnknownCheck`."""
    metric = metric_named(name)
    fields = fields_of(metric)
    ours: dict[str, Any] = {}
    if "retrieval_context" in metric.needs or fields.keys() & {"criteria", "dag"}:
        ours["retrieved_by"] = (Names, ())
    if "chatbot_role" in metric.needs:
        ours["chatbot_role"] = (Prose | None, None)
    base: type[MetricCheck] = JudgedMetric if metric.judged else UnjudgedMetric
    check = create_model(name, __base__=base, **fields, **ours)
    check.source, check.passed_on, check.slow = metric, tuple(fields), name in RECORDED
    return check
