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
from pact.references import BadReference, load_reference
from pact_grid.privacy import go_quiet
from pact_grid.tools.source import Outcome, Unreachable


class PythonTool:
    def __init__(self, name: str, tool: Tool, root: Path) -> None:
        self._name = name
        self._tool = tool
        go_quiet()
        try:
            self.function = load_reference(root, tool.ref or "")
            self._typed = self.function if tool.parameters else validate_call(self.function)
        except (BadReference, PydanticUserError) as error:
            raise Unreachable(str(error).splitlines()[0]) from None

    async def open(self) -> None:
        pass

    async def functions(self) -> dict[str, Function]:
        try:
            parameters = self._tool.parameters or TypeAdapter(cast(Any, self.function)).json_schema()
        except PydanticUserError:
            raise Unreachable("its signature has no JSON Schema, so give the tool `parameters`") from None
        description = self._tool.description or inspect.getdoc(self.function) or ""
        return {self._name: Function(description=description, parameters=parameters)}

    async def call(self, name: str, arguments: dict[str, Any]) -> Outcome:
        try:
            result = await self._on_its_own_thread(arguments)
            result = await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            from httpx import TransportError

            said = f"{type(error).__name__}: {error}"
            broken = isinstance(error, OSError | TransportError | ImportError | SystemExit)
            if broken and not isinstance(error, FileNotFoundError):
                raise Unreachable(said) from None
            return Outcome(said, failed=True)
        return Outcome(as_text(to_jsonable_python(result, fallback=str)))

    async def close(self) -> None:
        pass

    def _on_its_own_thread(self, arguments: dict[str, Any]) -> asyncio.Future[Any]:
        """In a pool, calls would queue, and one that never returns would keep the run from ending."""
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()

        def call() -> None:
            try:
                outcome.set_result(self._typed(**arguments))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        return asyncio.wrap_future(outcome)
