"""One Node process that does many jobs at once, over lines of JSON. It ends with its standard input, so with us."""

import asyncio
import itertools
import json
import os
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from pact.harness.adapter import Relay, ToolRunner
from pact.harness.events import TrialError
from pact_adapters.vercel import packages

_BRIDGE = Path(__file__).with_name("bridge.mjs")
_LONGEST_LINE = 2**28


class NodeProcess:
    """Runs jobs in `bridge.mjs`. It starts at its first job, and again at the next one if it has died."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._reading: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._numbers = itertools.count()
        self._inboxes: dict[int, asyncio.Queue[dict[str, Any]]] = {}

    async def ask(self, job: dict[str, Any], relay: Relay, tools: ToolRunner | None) -> Any:
        process, number = await self._started(), next(self._numbers)
        inbox = self._inboxes[number] = asyncio.Queue()
        running: list[asyncio.Task[None]] = []

        async def answer(call: dict[str, Any]) -> None:
            given: Any
            try:
                if "route" in call:
                    status, content_type, body = await relay(call["route"], call["body"].encode())
                    given = status, content_type, body.decode()
                else:
                    assert tools
                    given = await tools(call["name"], call["input"] if isinstance(call["input"], dict) else None)
                _send(process, {"call": call["call"], "given": given})
            except Exception as error:
                inbox.put_nowait({"raised": error})

        try:
            _send(process, job | {"id": number})
            while "call" in (said := await inbox.get()):
                running.append(asyncio.create_task(answer(said)))
            if "result" not in said:
                raise said.get("raised") or TrialError("adapter", said["error"][:500])
            return said["result"]
        except BaseException:
            _send(process, {"forget": number})
            raise
        finally:
            del self._inboxes[number]
            for task in running:
                task.cancel()

    async def close(self) -> None:
        if self._process and self._reading:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._reading

    async def _started(self) -> Process:
        async with self._starting:
            if self._process is None:
                self._process = await asyncio.create_subprocess_exec(
                    *("node", _BRIDGE),
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    cwd=packages.folder(),
                    # No key of ours, no proxy and no `NODE_OPTIONS`. A version manager's `node` needs these two.
                    env={name: os.environ[name] for name in ("HOME", "PATH") if name in os.environ},
                    limit=_LONGEST_LINE,
                    start_new_session=True,
                )
                self._reading = asyncio.create_task(self._read(self._process))
            return self._process

    async def _read(self, process: Process) -> None:
        assert process.stdout and process.stderr
        complaints = asyncio.create_task(process.stderr.read())
        async for line in process.stdout:
            # Half a line means that it has died. Python's own parser takes the lone surrogates of JavaScript.
            with suppress(ValueError):
                if inbox := self._inboxes.get((said := json.loads(line))["id"]):
                    inbox.put_nowait(said)
                elif "call" in said:
                    _send(process, {"forget": said["id"]})
        code, errors = await process.wait(), (await complaints).decode(errors="replace").splitlines()
        cause = next((f": {line}" for line in errors if "Error" in line), "")
        self._process = None
        for inbox in self._inboxes.values():
            inbox.put_nowait({"raised": RuntimeError(f"Node ended with status {code}{cause}")})


def _send(process: Process, message: dict[str, Any]) -> None:
    assert process.stdin
    if not process.stdin.is_closing():
        process.stdin.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
