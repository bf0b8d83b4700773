"""LangGraph's `create_react_agent`, and what can be read of any other `StateGraph`.

Besides what `translation` maps for every framework, it maps `interrupt_before=["tools"]`; agents in a row. A node that
names one model becomes an agent on it, without the node's prompts. A graph with no such node is refused.
"""

from typing import Any

from pact.exchange.importer import Named
from pact.exchange.source import Part
from pact_adapters.importers.live import langchain
from pact_adapters.importers.live import langchain_parts as parts
from pact_adapters.importers.live.importer import ObjectImporter
from pact_adapters.importers.live.object_tree import Opaque, code, enclosed, guard, is_a, reached_by
from pact_adapters.importers.live.teams import taking_turns
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation
from pact_adapters.importers.restrictions import names_a_restriction

_COMPILED, _TOOL_NODE = "langgraph.CompiledStateGraph", "langgraph.ToolNode"
_START, _END = "__start__", "__end__"


class LangGraphImporter(ObjectImporter):
    """The format `langgraph`: reads a `StateGraph`, compiled or not."""

    classes = (_COMPILED, "langgraph.StateGraph")
    reasons = langchain.REASONS | {
        "system_prompt": "the agent has no instructions",
        "edges": "the nodes are not joined: give them a `graph`",
        "branches": "PACT does not follow it",
    }
    restrictions = langchain.RESTRICTIONS

    def holds(self, named: Named) -> bool:
        return super().holds(named) and not (is_a(it := self.find(named).value, _COMPILED) and langchain.is_agent(it))

    def describe(self, graph: Any) -> dict[str, Any]:
        return _graph(graph if is_a(graph, _COMPILED) else graph.compile())

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        if not _has_a_model(root):
            names = ", ".join(f"`{name}`" for name, _ in root["nodes"].items())
            fix = "name an agent that they use, or evaluate the whole program as an `app`"
            raise root["nodes"].refusal(f"has only code ({names}), in which no model can be found", fix)
        _translated(root, into)


def _has_a_model(part: Part) -> bool:
    return bool(part["model"]) or any(_has_a_model(node) for _, node in part["nodes"].items())


def _translated(part: Part, into: ObjectTranslation, name: str | None = None) -> AgentTranslation:
    nodes = {each: node for each, node in part["nodes"].items() if _has_a_model(node)}
    order = _in_a_row(part["edges"].value or [])
    in_a_row = bool(nodes) and not part["branches"] and sorted(order) == sorted(nodes)
    if nodes and not in_a_row:
        made = [_translated(node, into, each if into.agents else name) for each, node in nodes.items()]
        names = ", ".join(each.name for each in made)
        into.draft.note(f"the graph's own code was not translated; its agents are {names}")
        return made[0]
    agent = into.agent(part, name)
    if in_a_row:
        taking_turns(agent, [_translated(nodes[each], into, each) for each in order], len(order))
        part["edges"].take(f"{agent.at}/graph")
    else:
        langchain.fill_agent(agent, part)
    if part["code"]:
        into.draft.note(
            f"`{agent.name}` has the model and tools of its node, and none of the prompts in that node's code"
        )
    return agent


def _in_a_row(edges: list[list[Any]]) -> list[str]:
    """The nodes, if one path leads through them all."""
    following, order = {first: second for first, second in edges if isinstance(first, str)}, [_START]
    while order[-1] in following and following[order[-1]] not in order:
        order.append(following[order[-1]])
    return [name for name in order if name not in (_START, _END)] if len(order) == len(edges) + 1 else []


def _graph(graph: Any) -> dict[str, Any]:
    if langchain.is_agent(graph):
        return langchain.described_agent(graph)
    builder = graph.builder
    nodes = {name: each.runnable for name, each in builder.nodes.items()}
    if getattr(getattr(nodes.get("agent"), "func", None), "__module__", "").startswith("langgraph.prebuilt."):
        return parts.compiled(graph) | _react(nodes)
    tools = [each for each in nodes.values() if is_a(each, _TOOL_NODE)]
    return parts.compiled(graph) | {
        "nodes": {name: _node(name, each, tools) for name, each in nodes.items()},
        "edges": [*map(list, sorted(builder.edges)), *map(list, sorted(builder.waiting_edges))],
        "branches": {name: [code(each.path) for each in own.values()] for name, own in builder.branches.items()},
    }


def _react(nodes: dict[str, Any]) -> dict[str, Any]:
    """Describes an agent of `create_react_agent`, which keeps its arguments only in the closures of its nodes."""
    given = enclosed(nodes["agent"].func)
    given |= enclosed(given["_resolve_model"])
    steps = given["static_model"].steps if given["static_model"] else [code(given["model"])]
    described = {
        "model": parts.chat_model(steps[-1]) if given["static_model"] else steps[-1],
        "system_prompt": parts.text_of(given["prompt"]),
        "middleware": {name: guard(nodes[name]) for name in ("pre_model_hook", "post_model_hook") if name in nodes},
        "provider_tools": [each for each in _bound_tools(steps[-1]) if each.get("type", "function") != "function"],
    }
    if last := nodes.get("generate_structured_response"):
        wanted = enclosed(last.func)["response_format"]
        prompt, wanted = wanted if isinstance(wanted, tuple) else (None, wanted)
        described |= {"response_format": parts.schema_of(wanted), "output_mode": "a further call", "asked_with": prompt}
    return described | parts.tool_node(nodes.get("tools"))


def _node(name: str, node: Any, tool_nodes: list[Any]) -> Any:
    """Describes a node. A function that names one model is taken for an agent on it, with the tools bound to it."""
    from langgraph.prebuilt import ToolNode
    from langgraph.types import interrupt

    if is_a(node, _COMPILED):
        return _graph(node)
    if is_a(node, _TOOL_NODE):
        return Opaque("its tools go to the agents that have them bound, whose own loops run them")
    function = getattr(node, "func", None) or getattr(node, "afunc", None)
    reached = reached_by(function)
    if names_a_restriction(name) or any(each is interrupt for each in reached):
        return guard(function or node)
    models = [each for each in reached if isinstance(parts.chat_model(each), dict)]
    agents = [each for each in reached if is_a(each, _COMPILED)]
    if len(models) + len(agents) != 1:
        return code(function or node)
    if agents:
        return _graph(agents[0]) | {"code": code(function)}
    known = [tool for each in tool_nodes for tool in each.tools_by_name.values()]
    offered = [each.get("function", each).get("name") for each in _bound_tools(models[0])]
    tools = [tool for tool in known if tool.name in offered]
    return parts.tool_node(ToolNode(tools)) | {
        "model": parts.chat_model(models[0]),
        "code": Opaque(f"`{getattr(function, '__name__', 'it')}` is code, with any prompts that it writes"),
        "tools_run_by_code": [
            Opaque(f"`{name}` is in no `ToolNode`") for name in offered if all(t.name != name for t in tools)
        ],
    }


def _bound_tools(model: Any) -> list[dict[str, Any]]:
    return list(model.kwargs.get("tools", ())) if is_a(model, parts.BINDING) else []
