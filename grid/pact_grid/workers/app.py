"""A user's existing program as the agent: one process for each turn, with its base URL pointed at the tap."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from pact.harness.adapter import Support
from pact.harness.events import Reply, TrialError, Turn
from pact.harness.tool_results import plain_environment
from pact.ir.target import App
from pact.ir.tool import INPUT_SLOT
from pact.steps.base_urls import AZURE_VARIABLES
from pact_grid.isolation.privacy import scrub
from pact_grid.isolation.processes import run_to_end
from pact_grid.tap.passing import AzureUrl, azure_urls, pointed_at
from pact_grid.tap.port import TapPort

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_AZURE_KEYS = ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY")
_Observe = Callable[[dict[str, Any]], dict[str, Any]]


class AppAdapter:
    """The adapter of an app's cell: its turn is a run of the program."""

    lattice: Mapping[str, Support] = {"max_tokens": "native", "stream": "native", "structured_output": "emulated"}

    def __init__(self, app: App, root: Path) -> None:
        self._app = app
        self._root = root
        self._folder = root / (app.folder or "")
        known = azure_urls(os.environ, self._folder)
        self._azure = {name: known.get(name, AzureUrl()) for name in app.env if name in AZURE_VARIABLES}
        self._slots = asyncio.Semaphore(app.processes or 1)

    def version(self) -> str:
        return "1"

    async def turn(self, turn: Turn, port: TapPort) -> Reply:
        text = "" if self._app.batch else turn.messages[-1]["content"]
        words = [text if INPUT_SLOT.fullmatch(word) else word for word in self._app.command]
        async with self._slots, port.served() as url:
            keys = dict.fromkeys((*_KEYS, *(_AZURE_KEYS if self._azure else ())), "pact")
            pointed = pointed_at(url, azure=self._azure) | keys
            earlier = {"PACT_HISTORY": orjson.dumps(turn.messages[:-1]).decode()}
            environment = plain_environment(self._app.env) | pointed | earlier
            try:
                async with asyncio.timeout(self._app.timeout) as limit:
                    if self._app.batch:
                        port.observe = self._putting_off(limit, port.observe)
                    code, out, errors = await run_to_end(words, self._folder, environment, self._given(text))
            except TimeoutError:
                raise TrialError("app", f"the app did not end within {self._app.timeout:g} s") from None
            except OSError as error:
                raise TrialError("app", f"the app cannot be run: {error.strerror}: {error.filename}") from None
            if code:
                cause = ": ".join([f"the app ended with exit {code}", *errors.splitlines()[-1:]])
                raise TrialError("app", scrub(cause)[:400])
        return Reply(out)

    def _given(self, text: str) -> bytes:
        if not self._app.batch:
            return f"{text}\n".encode()
        return (self._root / self._app.stdin).read_bytes() if self._app.stdin else b""

    def _putting_off(self, limit: asyncio.Timeout, observe: _Observe | None) -> _Observe:
        """A batch's `timeout` counts from its last reply, so that it need not grow with the batch."""

        def observed(response: dict[str, Any]) -> dict[str, Any]:
            with suppress(RuntimeError):  # The program has ended without waiting for this reply.
                limit.reschedule(self._app.timeout and asyncio.get_running_loop().time() + self._app.timeout)
            return observe(response) if observe else response

        return observed
