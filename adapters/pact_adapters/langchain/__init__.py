"""LangChain: `ChatOpenAI` carries a turn, and `create_agent` runs the loop."""

from collections.abc import Mapping

from pact.harness.adapter import Support
from pact_adapters.framework import ONE_TURN, OWN_LOOP, FrameworkAdapter, FrameworkAgent

# It has a block for video too, which `ChatOpenAI` refuses.
_MEDIA: Mapping[str, Support] = {"image": "native", "audio": "native", "file": "native"}


class LangChain(FrameworkAdapter):
    """The adapter `langchain`, which sends each turn through `ChatOpenAI`."""

    extra, packages = "langchain", ("langchain", "langchain-core", "langchain-openai")
    bridge = "langchain.chat:LangChainBridge"
    # Left to itself, it guesses at broken JSON in a stream, and raises over JSON that is no object.
    lattice = {**ONE_TURN, **_MEDIA, "malformed_arguments": "emulated"}


class LangChainAgent(FrameworkAgent):
    """The adapter `langchain:native`, in which `create_agent` runs the loop."""

    extra, packages = LangChain.extra, (*LangChain.packages, "langgraph")
    bridge = "langchain.agent:LangChainAgentBridge"
    lattice = {**OWN_LOOP, **_MEDIA}
