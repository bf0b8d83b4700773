"""The APIs that the tap's listener speaks. Each is translated to a chat request and completion, and back."""

from pact_grid.tap.protocols.chat import ChatCompletions
from pact_grid.tap.protocols.messages import Messages
from pact_grid.tap.protocols.responses import Responses
from pact_grid.tap.protocols.wire_protocol import WireProtocol


def protocols() -> dict[str, WireProtocol]:
    """The protocols by their routes, for one client: `Responses` remembers what it has carried."""
    return {"chat/completions": ChatCompletions(), "responses": Responses(), "messages": Messages()}
