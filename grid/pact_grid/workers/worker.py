"""The long-lived worker. Every job starts at once as a task; the tap decides when its call goes out."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pact.verdicts.tally import Outcome
from pact_grid.protocol.garbage import end_start_up
from pact_grid.protocol.messages import TrialJob, TrialResult, WorkerRequest, WorkerResponse, pack, unpack_jobs
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.quota import TapUsage
from pact_grid.runlog.records import encode
from pact_grid.tap.port import SharedCalls
from pact_grid.tap.tap import Tap
from pact_grid.tap.upstream import EngineAddress
from pact_grid.workers.trial_runner import TrialRunner
from pact_hardware.meter import ProcessMemory, memory_of

_LINGER = 0.015
"""After the first result, how long others may gather so that they travel together."""


class Worker:
    """Runs the jobs that the coordinator sends, and answers each request with the results so far."""

    def __init__(self) -> None:
        self._news = asyncio.Event()
        self._urgent = asyncio.Event()
        self._tap = Tap({}, {}, False, self._hurry)
        self._trials: TrialRunner | None = None
        self._sharing_groups: dict[int, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._results: list[TrialResult] = []
        self._unsent: list[asyncio.Future[None]] = []
        self._unconfirmed: list[asyncio.Future[None]] = []
        """For steps in the last response. The coordinator logs those before it sends its next request."""
        self._settled_cells: frozenset[int] = frozenset()
        self._failure: Exception | None = None
        self._memory: ProcessMemory | None = None
        """As the run began, if it has an embedder's weights."""

    async def open(
        self, plan: Plan, bindings: Sequence[str], addresses: Mapping[str, EngineAddress], leased: bool
    ) -> int:
        """Readies it for a run, again for each if it is kept. Gives its process id, for the meter."""
        await self.close()
        self._results, self._settled_cells = [], frozenset()
        self._unsent, self._unconfirmed = [], []
        self._tap = Tap({name: plan.bindings[name] for name in bindings}, addresses, leased, self._hurry)
        self._memory = memory_of(os.getpid()) if any(plan.bindings[name].onnx for name in bindings) else None
        self._trials = TrialRunner(plan, self._tap, self._news.set)
        groups = (cells for cells in plan.siblings() if len(cells) > 1)
        self._sharing_groups = {cell: cells[0] for cells in groups for cell in cells}
        end_start_up()
        return os.getpid()

    async def exchange(self, request: WorkerRequest) -> WorkerResponse:
        run = self._trials
        for saved in self._unconfirmed:
            if not saved.done():
                saved.set_result(None)
        self._settled_cells |= request.settled_cells
        self._tap.apply(request.quota)
        sharing: dict[tuple[int, int], SharedCalls] = {}
        for job in unpack_jobs(request.jobs):
            group = self._sharing_groups.get(job.cell)
            shared = None if group is None else sharing.setdefault((group, job.trial), {})
            self._tasks.add(task := asyncio.create_task(self._run(job, shared)))
            task.add_done_callback(self._tasks.discard)
        with suppress(TimeoutError):
            async with asyncio.timeout(request.wait):
                await self._news.wait()
            async with asyncio.timeout(_LINGER):
                await self._urgent.wait()
        if run is not self._trials:
            return WorkerResponse(pack([]), TapUsage())
        if self._failure:
            raise self._failure
        self._news.clear()
        self._urgent.clear()
        results, self._results = self._results, []
        self._unconfirmed, self._unsent = self._unsent, []
        peak, being_graded = self._peak() if results else None, run.isolated.under_way if run else 0
        return WorkerResponse(pack(results), self._tap.usage(), peak, being_graded, time.thread_time())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._tap.close()
        if self._trials:
            await self._trials.close()

    def _peak(self) -> int | None:
        """A high-water mark from before the run does not count."""
        if not (self._memory and (now := memory_of(os.getpid()))):
            return None
        return now.highest if now.highest > self._memory.highest else now.resident

    def _hurry(self) -> None:
        self._news.set()
        self._urgent.set()

    async def _run(self, job: TrialJob, shared: SharedCalls | None) -> None:
        def save(entry: bytes) -> asyncio.Future[None]:
            self._results.append(TrialResult(job.cell, job.trial, Outcome.PENDING, entry))
            self._unsent.append(asyncio.get_running_loop().create_future())
            self._hurry()
            return self._unsent[-1]

        try:
            assert self._trials
            attempt = await self._trials.attempt(job, lambda: job.cell not in self._settled_cells, shared, save)
            if attempt.error and attempt.error.kind == "stopped" and not attempt.calls:
                self._results.append(TrialResult(job.cell, job.trial, Outcome.PENDING, None))
            else:
                record = attempt.record()
                self._results.append(TrialResult(job.cell, job.trial, record.outcome, encode(record)))
        except Exception as error:  # Our own bug. Left in the task, it would hang the run.
            self._failure = error
        self._news.set()
        if len(self._tasks) == 1:
            self._urgent.set()
