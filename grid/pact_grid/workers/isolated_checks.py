"""Runs users' checks and patterns in child processes, so that one that exits, hangs or is slow costs only its trial."""

import asyncio
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pact.evals.cases import Case
from pact.evals.check import Check, CheckResult
from pact.evals.grading import name_of, result_of
from pact.evals.marking_process import LENGTH, MarkRequest
from pact.harness.events import Answer, TrialError
from pact.ir.suite import CheckUse
from pact_grid.isolation.processes import kill_group, watched
from pact_grid.tools.python import called

_PROGRAM = (
    "import sys, pathlib; sys.path[:] = sys.argv[2:]; "
    "from pact.evals.marking_process import serve; serve(pathlib.Path(sys.argv[1]))"
)
_MOST_PROCESSES = 4
_MOST_AT_ONCE = 128
_TO_LOAD = 120
_QUICK = 0.05
"""While a batch takes less, the next is twice as large."""
_STALLED = 0.25
"""When a check has taken so long, those that wait behind it get another process."""


class _Waiting(NamedTuple):
    """A request, with its check and the place for its result."""

    request: MarkRequest
    check: Check
    result: asyncio.Future[CheckResult]


class IsolatedChecks:
    """One worker's processes for checks. The first starts when it is needed, and more if checks are slow."""

    def __init__(self, root: Path, on_wait: Callable[[], None] = lambda: None) -> None:
        self.under_way = 0
        self._on_wait = on_wait
        self._root = root
        self._uses: dict[int, CheckUse] = {}
        self._portable: dict[int, bytes] = {}
        self._waiting: deque[_Waiting] = deque()
        self._news = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._idle = 0
        self._stalls: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}

    def add(self, use: CheckUse, check: Check) -> None:
        """Makes a check known that the caller keeps. One of the calling program's own cannot be built elsewhere."""
        if type(check).__module__ != "__main__" and not str(use.data().get("ref")).startswith("__main__:"):
            self._uses[id(check)] = use

    async def result(self, check: Check, case: Case, answer: Answer) -> CheckResult:
        """As `result_of`. A check that is not known, such as one that shares a trial's modules, runs on a thread."""
        self.under_way += 1
        self._on_wait()
        try:
            return await self._result(check, case, answer)
        finally:
            self.under_way -= 1

    async def _result(self, check: Check, case: Case, answer: Answer) -> CheckResult:
        if id(check) not in self._uses:
            try:
                async with asyncio.timeout(check.time_limit()):
                    marked: CheckResult = await called(partial(result_of, check, case, answer))
                    return marked
            except TimeoutError:
                raise _too_slow(check) from None
        if id(check) not in self._portable:
            self._portable[id(check)] = pickle.dumps((self._uses[id(check)], check.prepare(self._root)))
        result: asyncio.Future[CheckResult] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(MarkRequest(self._portable[id(check)], case, answer), check, result))
        self._news.set()
        if not self._tasks:
            self._add_process()
        return await result

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _add_process(self) -> None:
        self._tasks.add(asyncio.create_task(self._keep_process()))

    async def _keep_process(self) -> None:
        """Serves those that wait. When a process ends, its first request is the cause, and the rest go to the next."""
        while True:
            await self._wait_for_work()
            sent: deque[_Waiting] = deque()
            try:
                await self._run_process(sent)
            except (TimeoutError, EOFError, OSError, pickle.PickleError, TypeError) as error:
                if culprit := sent.popleft() if sent else self._waiting and self._waiting.popleft():
                    ended = TrialError("check", f"the check `{name_of(culprit.check)}` failed: {error}"[:400])
                    _settle(culprit, _too_slow(culprit.check) if isinstance(error, TimeoutError) else ended)
                self._waiting.extendleft(reversed(sent))
                self._news.set()

    async def _run_process(self, sent: deque[_Waiting]) -> None:
        command, pipe = [sys.executable, "-c", _PROGRAM, str(self._root), *sys.path], asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *watched(command), stdin=pipe, stdout=pipe, start_new_session=True
        )
        assert process.stdin
        try:
            size, known = 1, set()
            while True:
                await self._wait_for_work()
                sent += (self._waiting.popleft() for _ in range(min(size, len(self._waiting))))
                began = time.monotonic()
                process.stdin.write(pickle.dumps([each.request for each in sent]))
                while sent:
                    if sent[0].request.check not in known:
                        known.add(sent[0].request.check)
                        await asyncio.wait_for(_reply(process), max(sent[0].check.time_limit(), _TO_LOAD))
                        began = time.monotonic()
                    _settle(sent[0], await self._next_result(process, sent[0].check.time_limit()))
                    sent.popleft()
                size = min(2 * size, _MOST_AT_ONCE) if time.monotonic() - began < _QUICK else 1
        finally:
            kill_group(process.pid)
            process.stdin.close()
            await process.wait()

    async def _next_result(self, process: asyncio.subprocess.Process, limit: float) -> Any:
        self._watch_for_stall(process)
        try:
            async with asyncio.timeout(limit):
                return await _reply(process)
        finally:
            self._stalls.pop(process).cancel()

    def _watch_for_stall(self, process: asyncio.subprocess.Process) -> None:
        if process in self._stalls and self._waiting and not self._idle and len(self._tasks) < _MOST_PROCESSES:
            self._add_process()
        self._stalls[process] = asyncio.get_running_loop().call_later(_STALLED, self._watch_for_stall, process)

    async def _wait_for_work(self) -> None:
        self._idle += 1
        while not self._waiting:
            self._news.clear()
            await self._news.wait()
        self._idle -= 1


async def _reply(process: asyncio.subprocess.Process) -> Any:
    assert process.stdout
    try:
        (length,) = LENGTH.unpack(await process.stdout.readexactly(LENGTH.size))
        return pickle.loads(await process.stdout.readexactly(length))
    except asyncio.IncompleteReadError:
        code = await process.wait()
        raise EOFError(f"its process ended with {f'signal {-code}' if code < 0 else f'status {code}'}") from None


def _settle(waiting: _Waiting, outcome: CheckResult | Exception) -> None:
    with suppress(asyncio.InvalidStateError):  # Its trial has been cancelled.
        if isinstance(outcome, Exception):
            waiting.result.set_exception(outcome)
        else:
            waiting.result.set_result(outcome)


def _too_slow(check: Check) -> TrialError:
    fix = "raise its `timeout`" if "timeout" in type(check).model_fields else "look for a pattern that backtracks"
    return TrialError("check", f"the check `{name_of(check)}` gave no mark within {check.time_limit():g} s; {fix}")
