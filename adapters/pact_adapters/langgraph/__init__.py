"""LangGraph: a `StateGraph` of one node carries a turn, and `create_react_agent` runs the loop."""

from pact_adapters.framework import FrameworkAdapter, FrameworkAgent
from pact_adapters.langchain import LangChain, LangChainAgent


class LangGraph(FrameworkAdapter):
    """The adapter `langgraph`, which sends each turn through a graph of one node."""

    extra, packages = "langgraph", ("langgraph", "langchain-core", "langchain-openai")
    bridge = "langgraph.bridge:LangGraphBridge"
    lattice = LangChain.lattice


class LangGraphAgent(FrameworkAgent):
    """The adapter `langgraph:native`, in which `create_react_agent` runs the loop."""

    extra, packages = LangGraph.extra, (*LangGraph.packages, "langgraph-prebuilt")
    bridge = "langgraph.bridge:LangGraphAgentBridge"
    lattice = LangChainAgent.lattice
