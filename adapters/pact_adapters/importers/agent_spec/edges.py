"""A flow's edges. Each input of a node is a var of the graph, and whichever node last gave it a value has set it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pact.exchange.loss import Keys
from pact.exchange.source import Part
from pact.ir.graph import END, GIVEN, IN_A_BRANCH
from pact.portable import unused
from pact_adapters.importers.agent_spec.components import (
    PLACEHOLDER,
    Components,
    Properties,
    has_default,
    is_text,
    kind_of,
    properties,
)
from pact_adapters.importers.agent_spec.tools import inputs_of
from pact_adapters.importers.manifest_fields import needed

NEXT = "next"
_MOST_NAMES = 2000
_RESERVED = (END, *GIVEN, *IN_A_BRANCH, "true", "false", "null", "for", "in", "if", "contains")

Values = Mapping[str, str]
"""Expressions by the titles of properties."""
Node = dict[str, Any]


@dataclass
class GraphDraft:
    """The graph that is being written, with unique names for its nodes and vars."""

    to: str
    vars: dict[str, Any] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    names: list[str] = field(default_factory=lambda: [*_RESERVED])

    def name(self, wish: str) -> str:
        word = re.sub(r"\W+", "_", wish.lower(), flags=re.ASCII).strip("_")[:40]
        self.names.append(unused(word if word[:1].isalpha() else f"step_{word}", self.names, "_"))
        return self.names[-1]

    def var(self, wish: str, value: Any = None) -> str:
        self.vars[name := self.name(wish)] = value
        return name

    def node(self, wish: str, node: Node) -> str:
        self.nodes[name := self.name(wish)] = node
        return name


@dataclass(eq=False)
class FlowNode:
    """One node of a flow."""

    part: Part
    name: str
    inputs: Properties
    outputs: Properties
    graph: GraphDraft
    reach: Callable[["FlowNode"], str]
    targets: dict[str, "FlowNode"] = field(default_factory=dict)
    fed: dict[str, Part] = field(default_factory=dict)
    """For each input that has an edge, the output at its other end."""
    feeds: list[tuple[str, "FlowNode", str]] = field(default_factory=list)
    _vars: dict[str, str] = field(default_factory=dict)

    def value(self, title: str) -> str:
        """The var that holds an input."""
        schema = self.inputs.get(title)
        if schema is None or not (title in self.fed or has_default(schema)):
            raise self.part.refusal(f"gets no value for `{title}`", "add a data edge to that input, or a default")
        if title not in self._vars:
            default = schema["default"].take(self.graph.to)
            self._vars[title] = self.graph.var(f"{self.name[:24]}_{title}", default)
        return self._vars[title]

    def values(self) -> dict[str, str]:
        return {title: self.value(title) for title in self.inputs}

    def goes(self, branch: str = NEXT) -> str:
        if branch not in self.targets:
            raise self.part.refusal(f"has no control edge from its branch `{branch}`", "add one")
        return self.reach(self.targets[branch])

    def gives(self, values: Values) -> dict[str, str]:
        """A node's `set`, for these outputs."""
        return {
            step.value(title): _cast(values[output], self.outputs[output], step.inputs[title])
            for output, step, title in self.feeds
            if output in values
        }

    def leaves(self, values: Values, branch: str = NEXT) -> Node:
        return {"kind": "set"} | self.exit_fields(values, branch)

    def exit_fields(self, values: Values, branch: str = NEXT) -> Node:
        changes = self.gives(values)
        return ({"set": changes} if changes else {}) | {"next": self.goes(branch)}


def setting(changes: Values, following: Any = None) -> Node:
    """A node that only sets vars, and goes on to `following`."""
    return {"kind": "set"} | ({"set": changes} if changes else {}) | ({"next": following} if following else {})


def _cast(expression: str, given: Part, wanted: Part) -> str:
    if wanted["type"].value == "string" and not is_text(given):
        return f"'' + ({expression})"
    return f"json({expression})" if wanted["type"].value in ("integer", "number") and is_text(given) else expression


class FlowEdges:
    """The nodes and edges of one use of a flow. Only the nodes that some edge reaches are translated."""

    def __init__(self, components: Components, graph: GraphDraft, flow: Part, start_name: str) -> None:
        self._components, self._graph = components, graph
        self._steps: dict[Keys, FlowNode] = {}
        self.reached: list[FlowNode] = []
        """It grows while it is walked."""
        self.start = self._step(flow["start_node"], start_name)
        self._reach(self.start)
        for node in flow["nodes"]:
            self._step(node)
        for written in flow["control_flow_connections"]:
            edge = components.open(written, graph.to)
            source, branch = self._step(edge["from_node"]), edge["from_branch"].take_text(graph.to) or NEXT
            if source.targets.setdefault(branch, target := self._step(edge["to_node"])) is not target:
                raise edge.refusal(f"is a second edge from the branch `{branch}`", "keep one of them")
        for written in flow["data_flow_connections"]:
            self._data_edge(components.open(written, graph.to))
        if not flow["data_flow_connections"]:
            self._connect_by_name()
        if not flow["data_flow_connections"].value:
            flow["data_flow_connections"].take(graph.to)

    def unreached(self) -> list[FlowNode]:
        return [step for step in self._steps.values() if step not in self.reached]

    def _step(self, written: Part, name: str | None = None) -> FlowNode:
        node = self._components.open(written, self._graph.to)
        if node.keys not in self._steps:
            if len(self._graph.names) > _MOST_NAMES:
                raise node.refusal(f"takes the flow over {_MOST_NAMES:,} nodes and inputs", "make it smaller")
            name = name or self._graph.name(node["name"].text() or kind_of(node))
            self._steps[node.keys] = FlowNode(node, name, *self._ports(node), self._graph, self._reach)
        return self._steps[node.keys]

    def _reach(self, step: FlowNode) -> str:
        if step not in self.reached:
            self.reached.append(step)
        return step.name

    def _ports(self, node: Part) -> tuple[Properties, Properties]:
        """The inputs and outputs that a node lists, or else those that it implies."""
        inputs, outputs, kind = properties(node["inputs"]), properties(node["outputs"]), kind_of(node)
        implied = node["implied"]["property"]
        if kind in ("StartNode", "EndNode"):
            return inputs or outputs, outputs or inputs
        if inner := node["tool"] or node["agent"] or (kind == "FlowNode" and node["subflow"]):
            inner = self._components.follow(inner, self._graph.to)
            return inputs or inputs_of(inner), outputs or properties(inner["outputs"])
        slots = PLACEHOLDER.findall(str([node["prompt_template"].value, node["message"].value]))
        slots += ["branching_mapping_key"] if kind == "BranchingNode" else []
        usual = {"LlmNode": {"generated_text": implied}, "ApiNode": {"response": implied}}.get(kind, {})
        return inputs_of(node) or dict.fromkeys(slots, implied), outputs or usual

    def _data_edge(self, edge: Part) -> None:
        source, destination = self._step(edge["source_node"]), self._step(edge["destination_node"])
        for end, ports in ((edge["source_output"], source.outputs), (edge["destination_input"], destination.inputs)):
            if needed(end) not in ports:
                raise end.refusal("is no property of that node", f"use one of: {', '.join(ports) or 'it has none'}")
            end.take(self._graph.to)
        _connect(source, needed(edge["source_output"]), destination, needed(edge["destination_input"]))

    def _connect_by_name(self) -> None:
        for source in self._steps.values():
            for destination in self._steps.values() if kind_of(source.part) != "EndNode" else ():
                for title in source.outputs if destination is not self.start else ():
                    if title in destination.inputs:
                        _connect(source, title, destination, title)


def _connect(source: FlowNode, output: str, destination: FlowNode, title: str) -> None:
    source.feeds.append((output, destination, title))
    destination.fed[title] = source.outputs[output]
