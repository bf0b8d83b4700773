"""A user's existing program as the agent: one process for each turn, with its base URL pointed at the tap."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

import orjson

from pact.harness.adapter import ModelPort, Support
from pact.harness.events import Reply, TrialError, Turn
from pact.harness.tool_results import plain_environment
from pact.ir.target import App
from pact.ir.tool import INPUT_SLOT
from pact_grid.isolation.privacy import scrub
from pact_grid.isolation.processes import run_to_end
from pact_grid.tap.passing import pointed_at


class AppAdapter:
    """The adapter of an app's cell: its turn is a run of the program."""

    lattice: Mapping[str, Support] = {"max_tokens": "native", "stream": "native", "structured_output": "emulated"}

    def __init__(self, app: App, root: Path) -> None:
        self._app = app
        self._root = root
        self._slots = asyncio.Semaphore(app.processes or 1)

    def version(self) -> str:
        return "1"

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        text = turn.messages[-1]["content"]
        words = [text if INPUT_SLOT.fullmatch(word) else word for word in self._app.command]
        async with self._slots, port.served() as url:
            pointed = pointed_at(url) | {"OPENAI_API_KEY": "pact", "ANTHROPIC_API_KEY": "pact"}
            earlier = {"PACT_HISTORY": orjson.dumps(turn.messages[:-1]).decode()}
            environment = plain_environment(self._app.env) | pointed | earlier
            try:
                async with asyncio.timeout(self._app.timeout):
                    code, out, errors = await run_to_end(words, self._root, environment, f"{text}\n".encode())
            except TimeoutError:
                raise TrialError("app", f"the app did not end within {self._app.timeout:g} s") from None
            if code:
                cause = ": ".join([f"the app ended with exit {code}", *errors.splitlines()[-1:]])
                raise TrialError("app", scrub(cause)[:400])
        return Reply(out)
