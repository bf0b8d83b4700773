"""The OpenAI Agents SDK: `OpenAIChatCompletionsModel` carries a turn, and `Runner` runs the loop."""

from collections.abc import Mapping

from pact.harness.adapter import MEDIA, Support
from pact_adapters.framework import ONE_TURN, OWN_LOOP, FrameworkAdapter, FrameworkAgent

_MEDIA: Mapping[str, Support] = dict.fromkeys(MEDIA, "native")


class OpenAiAgents(FrameworkAdapter):
    """The adapter `openai-agents`, which sends each turn through the SDK's model class."""

    extra, packages = "openai-agents", ("openai-agents",)
    bridge = "openai_agents.bridge:OpenAiAgentsBridge"
    lattice = {**ONE_TURN, **_MEDIA}


class OpenAiAgentsAgent(FrameworkAgent):
    """The adapter `openai-agents:native`, in which `Runner` runs the loop."""

    extra, packages = OpenAiAgents.extra, OpenAiAgents.packages
    bridge = "openai_agents.bridge:OpenAiAgentsBridge"
    lattice = {**OWN_LOOP, **_MEDIA}
