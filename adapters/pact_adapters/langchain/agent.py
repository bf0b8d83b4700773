"""Runs a turn with LangChain's `create_agent`."""

from contextvars import ContextVar
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI

from pact.harness.adapter import ToolRunner
from pact.harness.events import Turn
from pact_adapters.framework import MODEL, UNBOUNDED
from pact_adapters.langchain.chat import LangChainBridge, LangChainContext

_RUN: ContextVar[LangChainContext] = ContextVar("run")


class LangChainAgentBridge:
    """One compiled agent, which takes each run's settings and tools from its context."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._chat = LangChainBridge(client)
        self._agent: Any = create_agent(_PerRunModel.model_construct(model_name=MODEL), middleware=[_PerRunTools()])

    async def run(self, turn: Turn, tools: ToolRunner) -> str:
        _RUN.set(run := self._chat.start(turn, tools))
        state = await self._agent.ainvoke({"messages": run.messages()}, {"recursion_limit": UNBOUNDED})
        return run.reply(state["messages"][-1]).text


class _PerRunModel(ChatOpenAI):
    """Stands in for the current run's model. Middleware would cost two hops to a thread, even with tracing off."""

    def bind(self, **_: Any) -> Any:
        return _RUN.get().bound()


class _PerRunTools(AgentMiddleware):
    """Has the harness run the current run's tool calls."""

    async def awrap_tool_call(self, request: ToolCallRequest, handler: object) -> ToolMessage:
        return await _RUN.get().result(request.tool_call)
