"""The most results a second that one coordinator takes, from Ray actors that deliver without calling a model.

All of the coordinator is the real one: it hands out cases, calls the actors, unpacks, tallies, chains and appends.
"""

import asyncio
import time
from argparse import ArgumentParser
from collections import deque
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

from msgspec.structs import replace

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import print_table, require
from benchmarks.ray_cluster import ray_cluster
from benchmarks.task import echo_cases, scratch, write_workspace
from pact.verdicts.tally import Outcome, Tally
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.protocol import messages
from pact_grid.protocol.messages import (
    TrialJob,
    TrialResult,
    WorkerRequest,
    WorkerResponse,
)
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.quota import TapUsage, Traffic
from pact_grid.runlog.chain import read_log
from pact_grid.runlog.records import AttemptRecord, encode
from pact_grid.runner.runs import run_grid
from pact_grid.store.store import Store
from pact_grid.workers.worker import Worker
from pact_grid.workspaces import open_workspace

WORKERS = 4
TRIALS = {1: 8000, 16: 80_000, 256: 200_000}
"""By the number of results in a delivery."""


class Clock(Progress):
    def __init__(self) -> None:
        self.ticks: list[tuple[int, float, float]] = []
        self.last = 0.0

    def tick(self, plan: Plan, tallies: Sequence[Tally]) -> None:
        self.last = time.monotonic()
        done, trials = tallies[0].outcomes.count(Outcome.PASSED), len(tallies[0].outcomes)
        # Leaves out the workers' start and their end.
        if trials // 10 < done < trials:
            self.ticks.append((done, time.monotonic(), time.process_time()))


def real_attempt() -> AttemptRecord:
    with echo_endpoint() as endpoint, scratch() as folder:
        store = Store(folder / ".pact")
        run = run_grid(open_workspace(write_workspace(folder, endpoint.url, echo_cases(1))), store).run
        return next(record for record, *_ in read_log(store.log(run)) if isinstance(record, AttemptRecord))


def instant_worker(attempt: AttemptRecord, batch: int) -> Any:
    class Instant(Worker):
        held: deque[TrialJob] = deque()

        async def exchange(self, order: WorkerRequest) -> WorkerResponse:
            self.held += messages.unpack_jobs(order.jobs)
            if not self.held:
                await asyncio.sleep(order.wait)
            jobs = [self.held.popleft() for _ in range(min(batch, len(self.held)))]
            entries = (encode(replace(attempt, trial=job.trial)) for job in jobs)
            results = [
                TrialResult(job.cell, job.trial, Outcome.PASSED, entry)
                for job, entry in zip(jobs, entries, strict=True)
            ]
            return WorkerResponse(messages.pack(results), TapUsage({"echo": Traffic(answered=len(results))}))

    return Instant


def measure(address: str, attempt: AttemptRecord, batch: int, trials: int) -> tuple[float, float, float]:
    """Results a second: by the clock, by the coordinator's CPU in all threads, and in the pass that makes tables."""
    clock = Clock()
    with scratch() as folder, patch("pact_grid.cluster.ray_executor.WorkerActor", instant_worker(attempt, batch)):
        write_workspace(folder, "http://127.0.0.1:9/v1", echo_cases(trials), WORKERS * batch)
        options = Options(ray=address, workers=WORKERS)
        report = run_grid(open_workspace(folder), Store(folder / ".pact"), options=options, progress=clock)
    closing = time.monotonic() - clock.last
    require("results in the log", report.cells[0].passed, trials)
    results, seconds, cpu_seconds = (last - first for first, last in zip(clock.ticks[0], clock.ticks[-1], strict=True))
    return results / seconds, results / cpu_seconds, trials / closing


def main() -> None:
    ArgumentParser(description=__doc__).parse_args()
    attempt = real_attempt()
    with ray_cluster(1) as address:
        rates = {batch: measure(address, attempt, batch, trials) for batch, trials in TRIALS.items()}
    print_table(
        ("Results in a delivery", "Results a second", "For each second of the coordinator's CPU", "Closing pass"),
        ((batch, *(f"{rate:,.0f}" for rate in each)) for batch, each in rates.items()),
    )


if __name__ == "__main__":
    main()
