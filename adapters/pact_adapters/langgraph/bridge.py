"""The half of the LangGraph adapters that imports the framework."""

import warnings
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.tools import Tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from openai import AsyncOpenAI

from pact.harness.adapter import ToolRunner
from pact.harness.events import Reply, Turn
from pact_adapters.framework import UNBOUNDED
from pact_adapters.langchain.chat import LangChainBridge, LangChainContext


class LangGraphBridge:
    """Sends a turn through a compiled graph of one node."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._chat = LangChainBridge(client)
        graph = StateGraph(MessagesState, context_schema=LangChainContext).add_node("model", _ask)
        self._graph: Any = graph.add_edge(START, "model").compile()

    async def turn(self, turn: Turn) -> Reply:
        run = self._chat.start(turn)
        state = await self._graph.ainvoke({"messages": run.messages()}, context=run)
        return run.reply(state["messages"][-1])


class LangGraphAgentBridge:
    """Runs a turn with one compiled `create_react_agent`."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._chat = LangChainBridge(client)
        # Without a tool it builds no loop. The model is offered each run's own, and never this one.
        tools = ToolNode([Tool("unused", None, "")], awrap_tool_call=_call_tool)
        # It is deprecated for LangChain's `create_agent`, which is `langchain:native`.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._agent: Any = create_react_agent(_bound, tools, context_schema=LangChainContext)

    async def run(self, turn: Turn, tools: ToolRunner) -> str:
        run = self._chat.start(turn, tools)
        state = await self._agent.ainvoke({"messages": run.messages()}, {"recursion_limit": UNBOUNDED}, context=run)
        return run.reply(state["messages"][-1]).text


async def _ask(state: MessagesState, runtime: Runtime[LangChainContext]) -> MessagesState:
    return {"messages": [await runtime.context.bound().ainvoke(state["messages"])]}


def _bound(_: Any, runtime: Runtime[LangChainContext]) -> Any:
    return runtime.context.bound()


async def _call_tool(request: ToolCallRequest, _: object) -> ToolMessage:
    return await cast(LangChainContext, request.runtime.context).result(request.tool_call)
