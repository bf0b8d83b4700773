"""A decision graph in YAML: the form that `DeepAcyclicGraph.from_dict` reads, with unknown fields refused."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from deepeval.metrics import DeepAcyclicGraph
from pydantic import Field, StrictBool, model_validator

from pact.ir.document import Document, Names, Prose, invalid

_REQUIRED = {
    "TaskNode": ("instructions", "output_label", "children"),
    "BinaryJudgementNode": ("criteria", "children"),
    "NonBinaryJudgementNode": ("criteria", "children"),
    "VerdictNode": ("verdict",),
}


class DagNode(Document):
    """One task, judgement or verdict of a decision graph."""

    model_config = {"coerce_numbers_to_str": True}

    type: Literal["TaskNode", "BinaryJudgementNode", "NonBinaryJudgementNode", "VerdictNode"]
    label: str | None = None
    instructions: Prose | None = None
    output_label: str | None = None
    criteria: Prose | None = None
    evaluation_params: Names = ()
    turn_window: tuple[int, int] | None = None
    children: Names = ()
    verdict: StrictBool | str | None = None
    score: Annotated[int, Field(ge=0, le=10)] | None = None
    child: dict[str, Any] | None = None
    """`{type: node, ref}`, `{type: geval, …}` or `{type: metric, metric_class, kwargs}`."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in _REQUIRED[self.type]:
            if getattr(self, name) in (None, ()):
                raise invalid(f"a `{self.type}` has no `{name}`", "add it", "missing-field")
        if self.type == "VerdictNode" and (self.score is None) == (self.child is None):
            raise invalid("a verdict needs either `score` or `child`", "give exactly one of them")
        return self

    def leaf(self, conversational: bool) -> tuple[str, dict[str, Any]] | None:
        """The name and parameters of the metric that gives this verdict's score."""
        child = dict(self.child or {})
        kind = child.pop("type", None)
        if kind == "geval":
            return "ConversationalGEval" if conversational else "GEval", child
        if kind == "metric":
            return str(child.get("metric_class")).removesuffix("Metric"), child.get("kwargs", {})
        return None


class Dag(Document):
    """A decision graph, for the metrics `DAG` and `ConversationalDAG`."""

    nodes: Annotated[dict[str, DagNode], Field(min_length=1)]

    @model_validator(mode="after")
    def _roots_read_the_case(self) -> Self:
        below = [name for node in self.nodes.values() for name in (*node.children, (node.child or {}).get("ref"))]
        for name, node in self.nodes.items():
            if name not in below and not node.evaluation_params:
                fix = "give it `evaluation_params`, or list it among another node's `children`"
                raise invalid(f"the graph starts at `{name}`, which is shown nothing", fix)
        return self

    def graph(self, conversational: bool, arguments: Callable[[str], dict[str, Any]]) -> Any:
        """Builds DeepEval's graph. `arguments` gives those of a node's metric, which would else pick its own judge."""
        nodes = {name: node.data() for name, node in self.nodes.items()}
        for name, node in self.nodes.items():
            if leaf := node.leaf(conversational):
                metric_class = leaf[0] if leaf[0].endswith("GEval") else f"{leaf[0]}Metric"
                nodes[name]["child"] = {"type": "metric", "metric_class": metric_class, "kwargs": arguments(name)}
        return DeepAcyclicGraph.from_dict({"nodes": nodes}, multiturn=conversational)
