"""LangChain's chat models and tools, and the compiled graph around them, which LangChain and LangGraph share."""

import json
from typing import Any

from pact_adapters.importers.live.calling import CALL_ID, handler
from pact_adapters.importers.live.models import of_client
from pact_adapters.importers.live.object_tree import Opaque, Verbatim, code, differing, is_a, reached_by

BINDING, CHAT_MODEL = "langchain_core.RunnableBindingBase", "langchain_core.BaseChatModel"
_OF_A_MODEL = (
    *("client", "async_client", "root_client", "root_async_client", "profile", "model", "model_name", "model_id"),
    *("openai_api_key", "openai_api_base", "default_headers", "stream_usage"),
)
_OF_A_GRAPH = (
    *("nodes", "channels", "builder", "stream_channels", "output_channels", "trigger_to_nodes", "schema_to_mapper"),
    *("name", "config", "stream_transformers", "serde_allowlist", "output_mapper", "state_mapper"),
)
_OF_ANY_AGENT = {"messages", "remaining_steps", "structured_response", "jump_to"}


def chat_model(model: Any) -> Any:
    """Describes a chat model. What is bound to it, but for tools, is under `bound`."""
    if is_a(model, BINDING) and isinstance(inner := chat_model(model.bound), dict):
        bound = {name: each for name, each in model.kwargs.items() if name != "tools"}
        return inner | {"bound": inner.get("bound", {}) | bound, "config": model.config}
    if not is_a(model, CHAT_MODEL):
        return code(model)
    name = next(filter(None, (getattr(model, field, None) for field in ("model_name", "model", "model_id"))), None)
    described = differing(model, skip=_OF_A_MODEL) | {"name": name}
    described["metadata"] = {key: each for key, each in (model.metadata or {}).items() if key != "lc_versions"}
    if is_a(client := getattr(model, "root_client", None), "openai.OpenAI"):
        return described | of_client(client)
    provider = model._get_ls_params().get("ls_provider") or ""
    return described | {"provider": provider.replace("_", "-")}


def text_of(message: Any) -> Any:
    """The text of a message. Anything else is left as it is."""
    if not is_a(message, "langchain_core.BaseMessage"):
        return message
    return message.content if isinstance(message.content, str) else str(message.text)


def schema_of(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return Verbatim(kind if isinstance(kind, dict) else TypeAdapter(kind).json_schema())


def compiled(graph: Any) -> dict[str, Any]:
    """What a graph was compiled with, and the fields that its state has besides messages."""
    from langgraph.graph import START, MessagesState, StateGraph

    default = StateGraph(MessagesState).add_node("node", lambda state: state).add_edge(START, "node").compile()
    config = {name: each for name, each in (graph.config or {}).items() if name != "metadata" and each != 9999}
    return differing(graph, default, _OF_A_GRAPH) | {
        "name": None if graph.name == default.name else graph.name,
        "config": config,
        "state": sorted(set(graph.builder.channels) - _OF_ANY_AGENT),
    }


def tool_node(node: Any) -> dict[str, Any]:
    from langgraph.prebuilt import ToolNode

    if node is None:
        return {}
    options = differing(node, ToolNode([]), ("tools_by_name", "injected_args", "name"))
    tools = {name: _tool(tool, node._injected_args[name]) for name, tool in node.tools_by_name.items()}
    return {"tool_node": options, "tools": tools}


def _tool(tool: Any, injected: Any) -> dict[str, Any]:
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import Command, interrupt

    async def call(arguments: dict[str, Any], context: Any) -> str:
        if injected.runtime:
            unused: dict[str, Any] = {"state": {}, "config": {}, "stream_writer": lambda _: None, "store": None}
            arguments = arguments | {injected.runtime: ToolRuntime(context=context, tool_call_id=CALL_ID, **unused)}
        said = await tool.ainvoke({"type": "tool_call", "id": CALL_ID, "name": tool.name, "args": arguments})
        content = said.content if isinstance(said.content, str) else str(said.text) or json.dumps(said.content)
        if said.status == "error":
            raise ValueError(content)
        return str(content)

    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    if injected.state or injected.store or any(each is Command or each is interrupt for each in reached_by(function)):
        runs = Opaque("its code reads or steers the state of its graph, which PACT does not have")
    else:
        runs = handler(function, call, injected.runtime, "context")
    offered = convert_to_openai_tool(tool)["function"]
    # All that shapes a call of the tool holds, since the tool itself is called.
    return {
        "description": offered.get("description"),
        "parameters": Verbatim(offered.get("parameters") or {"type": "object"}),
        "function": runs,
        **{field: getattr(tool, field, None) or None for field in ("return_direct", "extras", "tags", "metadata")},
    }
