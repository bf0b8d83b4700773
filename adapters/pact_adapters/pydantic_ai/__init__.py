"""Pydantic AI: `direct.model_request` carries a turn, and `Agent` runs the loop."""

from collections.abc import Mapping

from pact.harness.adapter import Support
from pact_adapters.framework import ONE_TURN, OWN_LOOP, FrameworkAdapter, FrameworkAgent

# Its chat model refuses video, and pastes a file of text into the prompt.
_MEDIA: Mapping[str, Support] = {"image": "native", "audio": "native", "file": "degraded"}


class PydanticAi(FrameworkAdapter):
    """The adapter `pydantic-ai`, which sends each turn through `direct.model_request`."""

    extra, packages = "pydantic-ai", ("pydantic-ai-slim",)
    bridge = "pydantic_ai.bridge:PydanticAiBridge"
    lattice = {**ONE_TURN, **_MEDIA}


class PydanticAiAgent(FrameworkAgent):
    """The adapter `pydantic-ai:native`, in which `Agent` runs the loop."""

    extra, packages = PydanticAi.extra, PydanticAi.packages
    bridge = "pydantic_ai.bridge:PydanticAiAgentBridge"
    # Its `output_type` takes only objects, and corrects the model in its own words. The schema goes as a setting.
    lattice = {**OWN_LOOP, **_MEDIA, "structured_output": "emulated"}
