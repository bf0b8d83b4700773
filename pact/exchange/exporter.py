"""The seam to exporters, under the entry point group `pact.exporters`. An exporter is built with no arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from pact.exchange.source import Part
from pact.ir.agent import split_pin
from pact.ir.document import is_extension
from pact.ir.strategy import Strategy
from pact.ir.strategy_builder import strategy_of, variant_of
from pact.ir.tool import Tool
from pact.loader import LoadedWorkspace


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
    suffix: str = ""
    """What sets the variables that replace its URL and name apart from those of the agent's other models."""
    local_commands: Mapping[str, str] = field(default_factory=dict)
    """For each program that `commands` names and that is not on PATH here, the command that this machine has for it."""


@dataclass(frozen=True)
class Runnable:
    """An agent as a run would plan it, for an exporter that must send the same requests."""

    strategy: Strategy
    """With its functions filled in."""
    tools: Mapping[str, tuple[str, Tool]]
    """For each function (a member's as `PATH/NAME`), the entry of `tools` that offers it, with its `timeout`."""
    server: ModelServer
    lower: Callable[[dict[str, Any]], dict[str, Any]]
    """A chat completion request as it reaches `server`, before it is adapted to any quirk."""
    emulated: tuple[str, ...]
    """Of `stop` and `tools`, those that the client must carry out on each reply."""
    stale: bool
    """Whether the agent has changed since it was locked."""
    plan: Mapping[str, Any]
    """A run's plan with this one cell, as JSON."""
    servers: Mapping[str, ModelServer]
    """For each of the plan's `bindings`. `server` is that of its own model."""
    runtime: str
    """The name of the module whose `StandaloneAgent` runs such a plan."""


@dataclass
class Subject:
    """One agent as it is to be exported."""

    loaded: LoadedWorkspace
    name: str
    variant: str
    root: Part
    """A workspace of just this agent, with its variant and model laid over it and the resources that it names written
    in place; and of its members, models, loops and policies. What is not taken from it is reported as lost."""
    adapter: str | None = None
    url: str | None = None
    """Where the agent will be served, for a format that says so."""
    binding: Mapping[str, Any] | None = None
    """Its entry in `pact.lock`, where that chose the variant and the model. A moved step's has its app's `agent`."""
    notes: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """Further ones that the result refers to, by their paths from its folder."""
    runnable: Callable[[], Runnable] | None = None
    """Plans it as a run would, which runs the code of its tools."""

    @property
    def agent(self) -> Part:
        return self.root["agents"][self.name]

    @cached_property
    def strategy(self) -> Strategy:
        """The agent's strategy, with the profile's defaults filled in."""
        workspace = self.loaded.written
        return strategy_of(workspace, self.name, variant_of(workspace, self.name, self.variant), self.loaded.profile)

    def model(self, agent: Part) -> Part:
        """The catalogue's entry for an agent's model."""
        return self.root["models"]["catalog"][split_pin(str(agent["model"].value))[0]]

    def command(self, written: Part, to: str) -> list[str]:
        """The words of a command, for a runtime that does not know `$PYTHON`."""
        program, *arguments = written.take(to)
        if program != "$PYTHON":
            return [program, *arguments]
        note = "`python3` stands for `$PYTHON`: it needs the same packages, and the files that the command names"
        self.notes += [] if note in self.notes else [note]
        return ["python3", *arguments]


def restore(part: Part, format: str, into: dict[str, Any], at: str, extensions: bool = False) -> None:
    """Puts what an import of `format` preserved in `part` back into the result, at the pointer `at`.

    With `extensions`, the format has room for other `x-` fields too. What the result already says wins.
    """
    for key, child in part.items():
        if key == f"x-{format}" and child.is_a(dict):
            _merge(child, into, at)
        elif extensions and is_extension(key) and key not in into:
            into[key] = child.preserve(f"{at}/{key}")


def _merge(part: Part, into: Any, at: str) -> None:
    for name, child in part.items():
        # What was left of a list has its positions as keys.
        key: Any = int(name) if isinstance(into, list) and name.isdecimal() else name
        taken = key in into if isinstance(into, dict) else isinstance(key, int) and key < len(into)
        if taken and child.is_a(dict) and isinstance(into[key], dict | list) and isinstance(into, dict):
            _merge(child, into[key], f"{at}/{key}")
        elif isinstance(into, list):
            into.insert(key if isinstance(key, int) else len(into), child.take(at))
        elif not taken:
            into[key] = child.take(f"{at}/{key}")
        else:
            child.explain("the agent now says otherwise")


class Exporter(Protocol):
    """Writes an agent in another format."""

    def export(self, subject: Subject) -> str:
        """The file's text. Raises `PactError` where the format cannot stand for the agent at all."""
