"""The nodes that run other flows. Each such flow is written into the one graph."""

from collections.abc import Callable

from pact.exchange.source import Part
from pact_adapters.importers.agent_spec.components import has_default, properties
from pact_adapters.importers.agent_spec.edges import FlowNode, Node, Values, setting

Leave = Callable[[str, Values], Node]
"""What an end node does, given its branch and the flow's outputs."""
Catch = Callable[[str], str]
"""The node to go to once this node has failed."""
FlowInliner = Callable[[Part, str, Values, Leave, Catch | None], None]
"""Writes a flow into the graph, from the named start node and with the given inputs."""

_REDUCERS = {
    "append": "{0} + [{1}]",
    "sum": "{0} + ({1})",
    "average": "{0} + ({1})",
    "max": "if({0} == null || ({1}) > {0}, {1}, {0})",
    "min": "if({0} == null || ({1}) < {0}, {1}, {0})",
}
_FIRST_VALUES = {"append": "[]", "sum": "0", "average": "0", "max": "null", "min": "null"}


def run_once(step: FlowNode, inline: FlowInliner, catch: Catch | None) -> None:
    inline(step.part["subflow"], step.name, step.values(), lambda branch, got: step.leaves(got, branch), catch)


def run_in_turn(step: FlowNode, inline: FlowInliner, catch: Catch | None) -> None:
    """Runs parallel flows one after another, which Agent Spec allows: it promises no order among them."""
    flows = list(step.part["subflows"])
    starts = [step.name, *(step.graph.name(step.name) for _ in flows)]
    for flow, start, following in zip(flows, starts, starts[1:], strict=False):

        def leave(_: str, got: Values, following: str = following) -> Node:
            return setting(step.gives(got), following)

        inline(flow, start, step.values(), leave, catch)
    step.graph.nodes[starts[-1]] = step.leaves({})


def run_catching(step: FlowNode, inline: FlowInliner, handled: list[str]) -> None:
    graph = step.graph

    def outputs(got: Values, info: str) -> Values:
        absent = {title: each for title, each in step.outputs.items() if title not in got and has_default(each)}
        defaults = {title: graph.var(f"{title}_default", it["default"].take(graph.to)) for title, it in absent.items()}
        return {**dict.fromkeys(step.outputs, "null"), **defaults, **got, "caught_exception_info": info}

    def catch(failed: str) -> str:
        handled.append(failed)
        return graph.node(f"{failed}_caught", step.leaves(outputs({}, f"{failed}.text"), "caught_exception_branch"))

    def leave(branch: str, got: Values) -> Node:
        return step.leaves(outputs(got, "null"), branch)

    inline(step.part["subflow"], step.name, step.values(), leave, catch)


def run_for_each(step: FlowNode, subflow: Part, inline: FlowInliner, catch: Catch | None) -> None:
    """Runs a flow for each item, as a loop with an index and a running result for each output."""
    graph, inner = step.graph, properties(subflow["inputs"])
    index, given, lists = graph.var(f"{step.name}_index", 0), {}, []
    for title, var in step.values().items():
        name, fed = title.removeprefix("iterated_"), step.fed.get(title)
        is_list = fed["type"].value == "array" if fed is not None else step.inputs[title]["default"].is_a(list)
        takes_list = name in inner and inner[name]["type"].value == "array"
        iterated = is_list and not (takes_list and fed is not None and fed["items"]["type"].value != "array")
        given[name] = f"{var}[{index}]" if iterated else var
        lists += [var] if iterated else []
    if not lists:
        raise step.part.refusal("is given no list to go through", "connect an output of the type `array`")
    reducers = {}
    for title in step.outputs:
        written = step.part["reducers"][title.removeprefix("collected_")]
        if (reducer := written.take_text(graph.to) or "append") not in _REDUCERS:
            raise written.refusal("is no reducer", f"use one of {', '.join(_REDUCERS)}")
        reducers[title] = graph.var(title), reducer
    check, body = graph.name(f"{step.name}_check"), graph.name(f"{step.name}_item")

    def leave(_: str, got: Values) -> Node:
        changes = {
            var: _REDUCERS[reducer].format(var, got.get(title.removeprefix("collected_"), "null"))
            for title, (var, reducer) in reducers.items()
        }
        return setting({**changes, index: f"{index} + 1"}, check)

    graph.nodes[step.name] = setting({index: "0"} | {var: _FIRST_VALUES[r] for var, r in reducers.values()}, check)
    results = {title: f"{var} / {index}" if r == "average" else var for title, (var, r) in reducers.items()}
    done = graph.node(f"{step.name}_done", step.leaves(results))
    graph.nodes[check] = setting({}, [{"to": body, "when": f"{index} < len({lists[0]})"}, done])
    inline(step.part["subflow"], body, given, leave, catch)
