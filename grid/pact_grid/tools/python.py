"""A Python function as a tool. Its signature and docstring describe it, unless the workspace does."""

import asyncio
import inspect
import threading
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


class PythonTool(LiveTool):
    """Calls a function of the workspace, in this process."""

    def __init__(self, name: str, tool: Tool, root: Path, modules: WorkspaceModules | None = None) -> None:
        """`modules` are one trial's own. By default it runs in those that the process shares."""
        self._name = name
        self._tool = tool
        disable_telemetry()
        try:
            ref = tool.ref or ""
            self.function = function_in(modules, root, ref) if modules else load_reference(root, ref)
            self._typed = self.function if tool.parameters else validate_call(self.function)
        except (BadReference, PydanticUserError) as error:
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
            result = await self._on_its_own_thread(arguments)
            result = await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            said = f"{type(error).__name__}: {error}"
            if is_broken(error, arguments) and not self._was_given_more(error, arguments):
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

    def _on_its_own_thread(self, arguments: dict[str, Any]) -> asyncio.Future[Any]:
        """Calls it on a new thread: in a pool, one call that never returns would keep the run from ending."""
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()

        def call() -> None:
            try:
                outcome.set_result(self._typed(**arguments))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        return asyncio.wrap_future(outcome)
