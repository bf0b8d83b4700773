"""Runs a model's Python in Monty: an interpreter in a process of its own, with no files, network or clock."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from pact.harness.context import value_in
from pact.harness.events import CodeRan, RunCode, TrialError
from pact.ir.quantities import show_size

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

# Where the user wrote no limit, these guard the machine. Passing one is an error, and no failure of the model's.
_MOST_PRINTED = 10_000_000
_MOST_SECONDS = 60
_MOST_MEMORY = 2**30


class CodeSandbox:
    """A worker's pool of interpreters, started at its first use."""

    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._pool: AsyncMonty | None = None

    async def run(self, step: RunCode) -> CodeRan:
        import pydantic_monty as monty

        async with self._opening:
            self._pool = self._pool or await self._stack.enter_async_context(monty.AsyncMonty())
        calls, printed = _Calls(step), _Printed(step.characters)
        seconds = step.seconds or _MOST_SECONDS
        seconds = seconds if step.within is None else min(seconds, max(step.within, 0.001))
        # It is run again after each call of a tool, so it must do the same each time.
        same: monty.OSPolicy = {"datetime": "call_host", "sleep": "zero", "random_start": {"seed": 0}}
        limits: monty.ResourceLimits = {"max_feed_duration_secs": seconds, "max_memory": step.memory or _MOST_MEMORY}
        async with self._pool.checkout(limits=limits, os_policy=same) as session:
            started, unwritten = time.monotonic(), None
            try:
                value = await session.feed_run(step.code, external_lookup=calls.functions(), print_callback=printed.add)
                last, failed = "" if value is None else str(value), False
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                last, failed = error.display("type-msg"), True
                if isinstance(error.exception(), MemoryError) and not step.memory:
                    unwritten = f"{show_size(_MOST_MEMORY)} of memory", "memory"
            except monty.MontyError as error:
                if isinstance(error, monty.MontyCrashedError) and not error.timed_out and not error.exit_status:
                    raise TrialError("tool", f"the sandbox was lost: {error}"[:400]) from None
                last, failed = f"the code was stopped: {error}", True
                if not (step.memory or getattr(error, "timed_out", False)):
                    unwritten = f"{show_size(_MOST_MEMORY)} of memory", "memory"
        took = round(time.monotonic() - started, 6)
        if calls.waiting:
            return CodeRan(call=calls.waiting, id=step.id, seconds=took)
        if failed and not step.seconds and seconds == _MOST_SECONDS <= took:
            unwritten = f"{_MOST_SECONDS} s", "time"
        if not step.characters and printed.length + len(last) > _MOST_PRINTED:
            printed.kept.clear()
            # Code that prints without end is told only which limit of the user's stopped it.
            if not (failed and took >= seconds):
                unwritten = f"{_MOST_PRINTED:,} characters of output", "characters"
        if unwritten:
            fix = f"to hold the model to a limit, set `sandbox.{unwritten[1]}` in a profile"
            raise TrialError("tool", f"the model's code took more than {unwritten[0]}; {fix}")
        text = "".join(printed.kept).rstrip("\n")
        if step.characters and len(text) > step.characters:
            text = f"{text[: step.characters]}… [cut off]"
        text = "\n".join(filter(None, (text, last[: step.characters])))
        return CodeRan(text.encode(errors="replace").decode(), failed, id=step.id, seconds=took)

    async def close(self) -> None:
        await self._stack.aclose()


class _Printed:
    """Counts what the code prints, and keeps no more of it than can be shown."""

    def __init__(self, shown: int | None) -> None:
        self.kept: list[str] = []
        self.length = 0
        self._most = max(_MOST_PRINTED, shown or 0)

    def add(self, _stream: str, text: str) -> None:
        if self.length <= self._most:
            self.kept.append(text)
        self.length += len(text)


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
