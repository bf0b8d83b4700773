"""A Python function as a tool. Its signature and docstring describe it, unless the workspace does."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter, validate_call
from pydantic_core import to_jsonable_python

from pact.ir.functions import as_text
from pact.ir.tool import Function, Tool
from pact.references import BadReference, function_in, load_reference
from pact.workspace_modules import WorkspaceModules
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.tools.failures import is_broken
from pact_grid.tools.live_tool import LiveTool, ToolOutput, ToolUnreachable

_Refuses = Callable[[BaseException, dict[str, Any]], bool]


class PythonFunction(LiveTool):
    """Calls a function, in this process."""

    def __init__(self, name: str, tool: Tool, function: Callable[..., Any], refuses: _Refuses | None = None) -> None:
        """`refuses` tells whether an exception is the function's no to these arguments, by a rule of its own."""
        self._name = name
        self._tool = tool
        self._refuses = refuses or (lambda error, arguments: not is_broken(error, arguments))
        self.function = function
        try:
            self._typed = function if tool.parameters else validate_call(function)
        except PydanticUserError as error:
            raise ToolUnreachable(str(error).splitlines()[0]) from None

    async def functions(self) -> dict[str, Function]:
        try:
            parameters = self._tool.parameters or TypeAdapter(cast(Any, self.function)).json_schema()
        except PydanticUserError:
            raise ToolUnreachable("its signature has no JSON Schema, so give the tool `parameters`") from None
        description = self._tool.description or inspect.getdoc(self.function) or ""
        return {self._name: Function(description=description, parameters=parameters)}

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        try:
            result = await called(lambda: self._typed(**arguments))
        except (Exception, SystemExit) as error:
            said = f"{type(error).__name__}: {error}"
            if not (self._refuses(error, arguments) or self._was_given_more(error, arguments)):
                raise ToolUnreachable(said) from None
            return ToolOutput(said, failed=True)
        return ToolOutput(as_text(to_jsonable_python(result, fallback=str)))

    def _was_given_more(self, error: BaseException, arguments: dict[str, Any]) -> bool:
        """Whether the function turned down an argument that the model made up, and that `parameters` let through."""
        if not (isinstance(error, TypeError) and self._tool.parameters):
            return False
        made_up = arguments.keys() - self._tool.parameters.get("properties", {}).keys()
        takes = inspect.signature(self.function).parameters
        return bool(made_up - takes.keys()) and all(each.kind != each.VAR_KEYWORD for each in takes.values())


class PythonTool(PythonFunction):
    """A function of the workspace, which a tool's `ref` names."""

    def __init__(self, name: str, tool: Tool, root: Path, modules: WorkspaceModules | None = None) -> None:
        """`modules` are one trial's own. By default it runs in those that the process shares."""
        disable_telemetry()
        try:
            function = function_in(modules, root, tool.ref or "") if modules else load_reference(root, tool.ref or "")
        except BadReference as error:
            raise ToolUnreachable(str(error).splitlines()[0]) from None
        super().__init__(name, tool, function)


async def called(function: Callable[[], Any]) -> Any:
    """Calls users' code on a new thread: in a pool, one call that never returns would keep the run from ending."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result(function())
        except StopIteration as error:  # No future can hold it.
            outcome.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result
