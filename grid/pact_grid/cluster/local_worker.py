"""The workers of a run without Ray: in this process, or in a child of it, which users' tools may end or crash."""

import asyncio
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from pact.parent_pipes import ParentPipes
from pact.references import is_of_caller
from pact_grid.cluster.executor import STOP_TIMEOUT, ProcessLost
from pact_grid.isolation.python_child import PythonChild, python_child
from pact_grid.protocol.garbage import collect_less_often
from pact_grid.protocol.messages import WorkerRequest, WorkerResponse
from pact_grid.protocol.plan import Plan
from pact_grid.tools.python import called
from pact_grid.workers.worker import Worker


class LocalWorker:
    """Starts in this process, and moves to one of its own for the first plan that needs that."""

    def __init__(self, stack: AsyncExitStack, may_move: bool) -> None:
        """`stack` ends the worker, wherever that is by then."""
        self._stack, self._may_move = stack, may_move
        self._worker: Any = Worker()
        stack.push_async_callback(self._worker.close)

    async def open(self, plan: Plan, *arguments: Any) -> int:
        if self._may_move and _python_tools(plan) and not runs_callers_code(plan):
            self._may_move = False
            await self._worker.close()
            self._worker = await self._stack.enter_async_context(worker_process())
        return int(await self._worker.open(plan, *arguments))

    async def exchange(self, request: WorkerRequest) -> WorkerResponse:
        response: WorkerResponse = await self._worker.exchange(request)
        return response


@asynccontextmanager
async def local_worker(may_move: bool = False) -> AsyncIterator[LocalWorker]:
    """A worker in this process. If it `may_move`, it takes a process of its own to call Python tools."""
    async with AsyncExitStack() as stack:
        yield LocalWorker(stack, may_move)


def runs_callers_code(plan: Plan) -> bool:
    """Whether a tool or a check is of the program that calls PACT, and so exists in no other process."""
    checks = [use.data().get("ref") for suite in plan.suites.values() for use in suite.checks]
    return any(map(is_of_caller, (*_python_tools(plan), *checks)))


def _python_tools(plan: Plan) -> list[str]:
    """The functions and environments that it calls."""
    tools = (bound.tool for tools in plan.toolsets.values() for bound in tools.values() if bound.live)
    return [tool.ref for tool in tools if tool.ref]


class _WorkerProxy:
    """Calls the methods of a worker in a child process, one call at a time, as if it were here."""

    def __init__(self, child: PythonChild) -> None:
        self._child = child
        self._unanswered = 0
        self.has_answered = False

    def __getattr__(self, method: str) -> Callable[..., Any]:
        async def call(*arguments: Any) -> Any:
            self._child.send((method, arguments))
            self._unanswered += 1
            try:
                # The replies to calls that were cancelled come first.
                while self._unanswered:
                    outcome = await self._child.reply()
                    self._unanswered, self.has_answered = self._unanswered - 1, True
            except EOFError as error:
                raise ProcessLost(f"a worker died: {error}") from None
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        return call


@asynccontextmanager
async def worker_process() -> AsyncIterator[_WorkerProxy]:
    """A worker in a child process."""
    async with python_child(serve) as child:
        proxy = _WorkerProxy(child)
        try:
            yield proxy
        finally:
            # By an ordinary exit, what a tool has left in a file's buffer is written. One that is loading has none.
            with suppress(TimeoutError):
                await asyncio.wait_for(child.end(), STOP_TIMEOUT if proxy.has_answered else 0)


def serve() -> None:
    """The child process: it calls a worker's methods until its input ends."""
    collect_less_often()
    asyncio.run(_serve(ParentPipes()))


async def _serve(parent: ParentPipes) -> None:
    worker = Worker()
    while request := await called(parent.request):
        method, arguments = request
        try:
            parent.reply(await getattr(worker, method)(*arguments))
        except Exception:  # Our own bug, whose traceback a pickle would lose.
            parent.reply(RuntimeError(f"in the worker's process:\n{traceback.format_exc()}"))
    await worker.close()
