"""Calls a framework's tool as the plain function that `ref` needs. Imported workspaces depend on `ImportedTools`."""

import ast
import inspect
import textwrap
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pact.exchange.importer import Named
from pact.plugins import load_plugin
from pact_adapters.importers.live.object_tree import Opaque, is_a, reached_by
from pact_adapters.importers.live.user_code import find

Call = Callable[[dict[str, Any], Any], Awaitable[str]]
"""From the model's arguments and the user's context to the text that the framework would send back."""
CALL_ID = "call"
_UNSET = object()
_OF_ANY_CALL = {"tool_name", "tool_call_id"}
_CALLERS_OF_MODELS = (
    *("agents.Agent", "autogen_agentchat.TaskRunner", "autogen_agentchat.ChatAgent", "autogen_agentchat.Team"),
    *("claude_agent_sdk.ClaudeAgentOptions", "langchain_core.BaseChatModel", "langgraph.Pregel"),
    "pydantic_ai.AbstractAgent",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Handler(Opaque):
    """A tool's code, which PACT can run."""

    reason: str = "the tool is not offered"
    call: Call
    function: Any = None
    needs_context: bool = False


def handler(function: Any, call: Call, context: str | None = None, holder: str = "") -> Opaque:
    """A tool's `Handler`, or why it has none. `context` is its parameter for the run, whose `holder` is the user's."""
    if any(is_a(each, *_CALLERS_OF_MODELS) for each in reached_by(function)):
        return Opaque("its code calls an agent or a model, which PACT could neither see nor replace")
    read = _attributes_read(function, context) if context else set()
    if other := sorted(read - {holder} - _OF_ANY_CALL):
        used = ".".join(filter(None, (context, other[0])))
        return Opaque(f"its code uses `{used}`, which exists only in its framework's own run")
    return Handler(call=call, function=function, needs_context=holder in read)


def first_parameter(function: Any) -> str:
    return next(iter(inspect.signature(function).parameters))


def _attributes_read(function: Any, parameter: str) -> set[str]:
    """The attributes that a function reads of a parameter. An empty name stands for any other use of it."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, TypeError, SyntaxError):
        return {""}
    attributes = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return {attributes.get(node, "") for node in nodes if isinstance(node, ast.Name) and node.id == parameter}


class ImportedTools:
    """Runs the copy of the user's module that lies beside the file `beside`."""

    def __init__(self, format: str, module: str, name: str, beside: str) -> None:
        self._file = Path(beside)
        named = Named(module, name, self._file.parent)
        # The module, and a description, may each start an event loop, and ours is running.
        with ThreadPoolExecutor(1) as thread:
            self.module = thread.submit(find, named).result().module
            self._tree = thread.submit(load_plugin("importers", format)().described, named).result()
        self.context: Any = _UNSET
        """What the framework's run would be given for its tools."""

    def at(self, *keys: str | int) -> Callable[..., Awaitable[str]]:
        """The tool at that path of the loss report."""
        tool = self._tree
        for key in keys:
            tool = tool[key]
        found = tool["function"]
        if not isinstance(found, Handler):
            raise ImportError(found.reason)

        async def call(**arguments: Any) -> str:
            if found.needs_context and self.context is _UNSET:
                # This error makes the trial one, where any other would be shown to the model and graded.
                raise ImportError(f"the tool needs its context: set `_tools.context` in {self._file.name}")
            return await found.call(arguments, None if self.context is _UNSET else self.context)

        if found.function:
            call.__wrapped__ = found.function  # type: ignore[attr-defined]  # Reuse follows that one's file.
        return call
