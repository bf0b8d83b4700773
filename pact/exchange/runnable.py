"""An agent as a run would plan it, for an exporter that must send the same requests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pact.ir.families import Quirk
from pact.ir.strategy import Strategy
from pact.ir.tool import Tool


@dataclass(frozen=True)
class ModelServer:
    """An OpenAI-compatible server."""

    url: str
    name: str
    """What it calls the model."""
    api_key_env: str | None
    timeout: float
    retries: int
    about: tuple[str, ...] = ()
    """Sentences on what serves the model."""
    commands: tuple[tuple[str, ...], ...] = ()
    """They start it. Each is its words, quoted for a POSIX shell."""


@dataclass(frozen=True)
class Runnable:
    """A planned agent: its strategy, its tools, and the server that it calls."""

    strategy: Strategy
    """With its functions filled in."""
    tools: Mapping[str, tuple[str, Tool]]
    """For each function, the entry of `tools` that offers it, with its `timeout` filled in."""
    server: ModelServer
    lower: Callable[[dict[str, Any]], dict[str, Any]]
    """A chat completion request as it reaches the server, but for what `quirks` change in its messages and tools."""
    emulated: tuple[str, ...]
    """Of `stop` and `tools`, those that the client must carry out on each reply."""
    stale: bool
    """Whether the agent has changed since it was locked."""
    quirks: tuple[Quirk, ...] = ()
    """What its server refuses, by the catalogue and by its last run."""
    has_opaque_parts: bool = False
    """Whether the model gave that run parts of its replies to send back."""
