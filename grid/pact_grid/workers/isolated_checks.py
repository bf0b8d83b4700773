"""Runs users' checks and patterns in child processes, so that one that exits, hangs or is slow costs only its trial."""

import asyncio
import pickle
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
from pact.evals.marking_process import MarkRequest, serve
from pact.harness.events import Answer, TrialError
from pact.ir.suite import CheckUse
from pact.references import is_of_caller
from pact_grid.isolation.python_child import PythonChild, python_child
from pact_grid.tools.python import called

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
        self._stalls: dict[PythonChild, asyncio.TimerHandle] = {}

    def add(self, use: CheckUse, check: Check) -> None:
        """Makes a check known that the caller keeps. One of the calling program's own cannot be built elsewhere."""
        if type(check).__module__ != "__main__" and not is_of_caller(use.data().get("ref")):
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
        async with python_child(serve, str(self._root)) as child:
            size, known = 1, set()
            while True:
                await self._wait_for_work()
                sent += (self._waiting.popleft() for _ in range(min(size, len(self._waiting))))
                began = time.monotonic()
                child.send([each.request for each in sent])
                while sent:
                    if sent[0].request.check not in known:
                        known.add(sent[0].request.check)
                        await asyncio.wait_for(child.reply(), max(sent[0].check.time_limit(), _TO_LOAD))
                        began = time.monotonic()
                    _settle(sent[0], await self._next_result(child, sent[0].check))
                    sent.popleft()
                size = min(2 * size, _MOST_AT_ONCE) if time.monotonic() - began < _QUICK else 1

    async def _next_result(self, child: PythonChild, check: Check) -> Any:
        if child.has_reply():
            return await child.reply()
        self._watch_for_stall(child)
        try:
            async with asyncio.timeout(check.time_limit()):
                return await child.reply()
        finally:
            self._stalls.pop(child).cancel()

    def _watch_for_stall(self, child: PythonChild) -> None:
        if child in self._stalls and self._waiting and not self._idle and len(self._tasks) < _MOST_PROCESSES:
            self._add_process()
        self._stalls[child] = asyncio.get_running_loop().call_later(_STALLED, self._watch_for_stall, child)

    async def _wait_for_work(self) -> None:
        self._idle += 1
        while not self._waiting:
            self._news.clear()
            await self._news.wait()
        self._idle -= 1


def _settle(waiting: _Waiting, outcome: CheckResult | Exception) -> None:
    with suppress(asyncio.InvalidStateError):  # Its trial has been cancelled.
        if isinstance(outcome, Exception):
            waiting.result.set_exception(outcome)
        else:
            waiting.result.set_result(outcome)


def _too_slow(check: Check) -> TrialError:
    fix = "raise its `timeout`" if "timeout" in type(check).model_fields else "look for a pattern that backtracks"
    return TrialError("check", f"the check `{name_of(check)}` gave no mark within {check.time_limit():g} s; {fix}")
