"""AutoGen: its OpenAI chat completion client carries a turn, and `AssistantAgent` runs the loop."""

from collections.abc import Mapping

from pact.harness.adapter import Support
from pact_adapters.framework import ONE_TURN, OWN_LOOP, FrameworkAdapter, FrameworkAgent

# `Image` is its only binary, and writes every picture anew as a PNG with no transparency.
_MEDIA: Mapping[str, Support] = {"image": "degraded"}


class AutoGen(FrameworkAdapter):
    """The adapter `autogen`, which sends each turn through AutoGen's chat completion client."""

    extra, packages = "autogen", ("autogen-core", "autogen-ext")
    bridge = "autogen.bridge:AutoGenBridge"
    lattice = {**ONE_TURN, **_MEDIA}


class AutoGenAgent(FrameworkAgent):
    """The adapter `autogen:native`, in which `AssistantAgent` runs the loop."""

    extra, packages = AutoGen.extra, (*AutoGen.packages, "autogen-agentchat")
    bridge = "autogen.bridge:AutoGenBridge"
    # Its `output_content_type` takes only Pydantic classes. The schema goes as a setting.
    lattice = {**OWN_LOOP, **_MEDIA, "structured_output": "emulated"}
