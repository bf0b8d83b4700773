"""Runs a model's Python in Monty: an interpreter in a process of its own, with no files, network or clock."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from pact.harness.events import CodeRan, RunCode, TrialError
from pact.harness.stage import value_in

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

_MOST_PRINTED = 1_000_000


class Sandbox:
    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._pool: AsyncMonty | None = None

    async def run(self, step: RunCode) -> CodeRan:
        import pydantic_monty as monty

        async with self._opening:
            self._pool = self._pool or await self._stack.enter_async_context(monty.AsyncMonty())
        calls, printed = _Calls(step), monty.CollectString(max(_MOST_PRINTED, step.characters or 0))
        seconds = step.seconds if step.within is None else min(step.seconds, max(step.within, 0.001))
        # It is run again after each call of a tool, so it must do the same each time.
        same: monty.OSPolicy = {"datetime": "call_host", "sleep": "zero", "random_start": {"seed": 0}}
        limits: monty.ResourceLimits = {"max_feed_duration_secs": seconds, "max_memory": step.memory}
        async with self._pool.checkout(limits=limits, os_policy=same) as session:
            started = time.monotonic()
            try:
                value = await session.feed_run(step.code, external_lookup=calls.functions(), print_callback=printed)
                last, failed = "" if value is None else str(value), False
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                last, failed = error.display("type-msg"), True
            except monty.MontyError as error:
                if isinstance(error, monty.MontyCrashedError) and not error.timed_out and not error.exit_status:
                    raise TrialError("tool", f"the sandbox was lost: {error}"[:400]) from None
                last, failed = f"the code was stopped: {error}", True
        took = round(time.monotonic() - started, 6)
        if calls.waiting:
            return CodeRan(call=calls.waiting, id=step.id, seconds=took)
        text = printed.output.rstrip("\n")
        text = text[: step.characters] + "… [cut off]" * bool(step.characters and len(text) > step.characters)
        text = "\n".join(filter(None, (text, last[: step.characters])))
        return CodeRan(text.encode(errors="replace").decode(), failed, id=step.id, seconds=took)

    async def close(self) -> None:
        await self._stack.aclose()


class _Calls:
    """Gives the code the results that there are. What it does after the first call without one is thrown away."""

    def __init__(self, step: RunCode) -> None:
        self.waiting: dict[str, Any] | None = None
        self._step = step
        self._results = iter(step.results)

    def functions(self) -> dict[str, Any]:
        return {re.sub(r"\W", "_", tool["name"]): self._function(tool) for tool in self._step.functions}

    def _function(self, tool: dict[str, Any]) -> Callable[..., Any]:
        def call(*values: Any, **named: Any) -> Any:
            names = list(tool["parameters"].get("properties", ()))[: len(values)]
            arguments = dict(zip(names, values, strict=True)) | named
            if (result := next(self._results, None)) is None:
                sent = to_jsonable_python(arguments, fallback=str, inf_nan_mode="null")
                self.waiting = self.waiting or {"name": tool["name"], "arguments": sent}
                raise SystemExit
            if result[1]:
                raise RuntimeError(result[0])
            return value_in(result[0])

        return call
