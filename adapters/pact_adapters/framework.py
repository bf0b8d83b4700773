"""What the adapters of Python frameworks share. Each has a bridge: a module that imports the framework at its top."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pact.harness.adapter import BETWEEN_TURNS, FEATURES, MEDIA, ModelPort, Support, ToolRunner, installed
from pact.harness.events import Reply, Turn
from pact.harness.replies import arguments_in

if TYPE_CHECKING:
    from pact_adapters.tap_client import TapClient

MODEL = "pact"
"""The tap takes any name. No framework knows this one, so none applies a model's quirks."""
UNBOUNDED = 10**6
"""For a framework's limits on its loop: the port ends it."""

ONE_TURN: Mapping[str, Support] = {feature: "native" for feature in FEATURES if feature not in MEDIA}
OWN_LOOP: Mapping[str, Support] = {
    **ONE_TURN,
    **dict.fromkeys(("authored_loop", *BETWEEN_TURNS), "unsupported"),
    "malformed_arguments": "emulated",
}
"""An agent class has its own loop and no other. Its bridge sees to arguments that are not JSON."""

# An import takes seconds, so it is off the event loop. Two at once could each see the other's modules half made.
IMPORTS = ThreadPoolExecutor(1, "pact-import")


class _Bridged:
    """An adapter that loads its bridge at first use, and points that bridge's client at each trial's tap."""

    extra: str
    packages: tuple[str, ...]
    bridge: str
    """`module:Class` within `pact_adapters`. It is built once, from an OpenAI client."""

    def __init__(self) -> None:
        self._loading: asyncio.Future[tuple[TapClient, Any]] | None = None

    def version(self) -> str:
        return installed(self.extra, *self.packages, "openai")

    async def _carry(self, port: ModelPort, call: Callable[[Any], Awaitable[Any]]) -> Any:
        self._loading = self._loading or asyncio.get_running_loop().run_in_executor(IMPORTS, self._load)
        client, bridge = await asyncio.shield(self._loading)
        async with port.relayed() as relay:
            with client.pointed_at(relay):
                return await call(bridge)

    def _load(self) -> tuple["TapClient", Any]:
        from pact_adapters.tap_client import TapClient

        module, _, name = self.bridge.partition(":")
        client = TapClient()
        return client, getattr(import_module(f"{__package__}.{module}"), name)(client.openai)


class FrameworkAdapter(_Bridged):
    """An adapter that sends one turn through a framework. Its bridge has `async turn(turn)`."""

    lattice = ONE_TURN

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        reply: Reply = await self._carry(port, lambda bridge: bridge.turn(turn))
        return reply


class FrameworkAgent(_Bridged):
    """An adapter whose framework runs the whole loop. Its bridge has `async run(turn, tools)`."""

    lattice = OWN_LOOP

    async def run(self, turn: Turn, port: ModelPort, tools: ToolRunner) -> str:
        text: str = await self._carry(port, lambda bridge: bridge.run(turn, tools))
        return text


class MalformedArguments:
    """Keeps arguments that are no JSON object from a framework, which would stop, guess, or send them back as they
    are to a server that refuses them."""

    def __init__(self) -> None:
        self.written: dict[str, str] = {}
        """By the id of the call."""

    def mended(self, call_id: str, text: str) -> str:
        """The arguments to give the framework: `{}` in place of malformed ones, which are remembered."""
        if (arguments := arguments_in(text)) is None:
            self.written[call_id] = text
        return text if arguments else "{}"

    def restored(self, call_id: str | None, arguments: Mapping[str, Any] | None) -> dict[str, Any] | None:
        """The arguments to give the `ToolRunner`: None where the model's were malformed."""
        return None if call_id in self.written else dict(arguments or {})
