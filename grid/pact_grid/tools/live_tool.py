"""The seam to a live tool: an MCP server, an HTTP endpoint, a program or a Python function."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from pact.ir.tool import Function
from pact.secrets import secret_in


class ToolOutput(NamedTuple):
    """What a call of a live tool gave."""

    text: str
    failed: bool = False
    """The tool itself said no. The model is told, and the trial goes on."""


class ToolUnreachable(Exception):
    """The tool's system failed, which is no fault of the model's. Its text is the cause."""


class LiveTool(ABC):
    """One entry under `tools`, which offers one function or several. Any method may raise `ToolUnreachable`."""

    async def open(self) -> None:  # noqa: B027
        """Does what must not count as the time of a call."""

    @abstractmethod
    async def functions(self) -> dict[str, Function]: ...

    @abstractmethod
    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput: ...

    async def close(self) -> None:  # noqa: B027
        """Ends its connections and processes."""


def required(variable: str) -> str:
    if not (value := secret_in(variable)):
        raise ToolUnreachable(f"the environment variable {variable} is not set")
    return value
