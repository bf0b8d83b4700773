"""The seam to frameworks, under the entry point group `pact.adapters`. An adapter is built with no arguments.

`NAME` carries one model turn, and the harness owns the loop. `NAME:native` hands the whole loop to the
framework's own agent class. Importing an adapter's module must not import its framework.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Literal, NamedTuple, Protocol

from pact.harness.events import Reply, Turn

Support = Literal["native", "emulated", "degraded", "unsupported"]

NATIVE = ":native"
PATH_HEADER = "Pact-Path"
"""A client that is slow to build may keep the origin of `served()` as its base, and send the URL's path in this."""
BETWEEN_TURNS = ("teams", "approvals", "memory", "guardrails", "hooks", "policies", "budgets", "escapes", "code")
"""What the harness does between turns, so that a framework's own loop would go without."""
MEDIA = ("image", "audio", "video", "file")
FEATURES = (
    *("instructions", "examples", "multi_turn", "skills", "structured_output", "authored_loop"),
    *("tools", "parallel_tools", "failing_tools", "malformed_arguments", "optional_arguments"),
    *("temperature", "top_p", "max_tokens", "stop", "seed", "frequency_penalty", "presence_penalty"),
    *("reasoning_effort", "stream", "retrievers", "logged_calls"),
    *BETWEEN_TURNS,
    *MEDIA,
)
"""What a lattice speaks of. An agent with tools needs all five of the second line, since the model decides."""


class NotInstalled(Exception):
    """A framework is not installed. Its arguments are what is missing, and the command that installs it."""


class Response(NamedTuple):
    """An HTTP response from the tap."""

    status: int
    content_type: str
    body: bytes


Relay = Callable[[str, bytes], Awaitable[Response]]
"""Takes the route and the body of a POST, such as `/chat/completions`."""


class ModelPort(Protocol):
    """One trial's way to its model, through the tap, which alone retries."""

    async def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        """Sends a chat completion request, less `model`, and gives the response. Raises `TrialError`."""

    def served(self, is_last: Callable[[Reply], bool] | None = None) -> AbstractAsyncContextManager[str]:
        """The same, as an OpenAI base URL on loopback that is this trial's alone and takes any key and model name.

        Less its `/v1`, it is a base URL of Anthropic's messages API too. Leaving it raises the `TrialError` of a
        call that failed, whatever the framework made of that. For a framework that cannot be stopped from asking
        again, calls after the reply that `is_last` reach no model, and are no error.
        """

    def relayed(self) -> AbstractAsyncContextManager[Relay]:
        """As `served`, with no socket, for a client whose transport can be replaced."""


class Adapter(Protocol):
    """Carries one model turn through a framework."""

    lattice: Mapping[str, Support]
    """How each of `FEATURES` is carried. One that is not listed is unsupported."""

    def version(self) -> str:
        """Its version, which is part of every trial's key. Raises `NotInstalled`."""

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        """Makes one model call; many run at once. An adapter may also have `async close()`, called at the end."""


class ToolRunner(Protocol):
    """Runs a tool call for a framework's own loop."""

    async def __call__(self, name: str, arguments: dict[str, Any] | None) -> str:
        """The text to give the model, also where the tool failed or is unknown, or the arguments were no JSON object
        (None). Raises `TrialError`, which must end the run."""


class NativeAdapter(Protocol):
    """Runs a whole answer, tool calls included, in a framework's own agent class."""

    lattice: Mapping[str, Support]

    def version(self) -> str: ...

    async def run(self, turn: Turn, port: ModelPort, tools: ToolRunner) -> str:
        """Runs the framework's agent from `turn` until it answers. The port ends a loop that passes `max_steps`."""


def installed(extra: str, *packages: str, revision: int = 1) -> str:
    """An adapter's version: its own `revision`, and that of each package that the extra installs."""
    try:
        return ", ".join([str(revision), *(f"{package} {version(package)}" for package in packages)])
    except PackageNotFoundError as error:
        raise NotInstalled(error.name, f"pip install '.[{extra}]'") from None
