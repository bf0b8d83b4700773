"""The coordinator's side of one worker."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping

from pact.harness.events import TrialError
from pact.verdicts.tally import Outcome
from pact_grid.cluster.executor import ProcessLost
from pact_grid.coordinator.limits import Limiter
from pact_grid.coordinator.queues import ModelQueue, TrialGroup, TrialId
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.engines.host import EngineHost
from pact_grid.protocol.messages import TrialResult, WorkerRequest, WorkerResponse, pack, unpack_results
from pact_grid.workers.worker import Worker
from pact_hardware.meter import PeakMemory, together

SILENT_AFTER = 300.0
"""A worker answers every request at once, unless it is frozen or a trial blocks it."""
_IDLE_WAIT = 0.25
_EAGER_WAIT = 0.02
_SLOTS_WITHOUT_MODEL = 512
_MOST_AHEAD = 4096
_MOST_BYTES_AHEAD = 4 * 2**20
_FAILED_AT_ONCE = 4096
_MOST_BEGUN = 256
"""The trials of further models that one exchange begins, less the results of the last, which show how busy the core is.

Thousands of connections that are opened at once time out, while the core is busy with the others.
"""


class WorkerSession:
    """Sends one group's trials to one worker, and records its results."""

    def __init__(self, group: TrialGroup, recorder: RunRecorder, limits: Limiter) -> None:
        self._group = group
        self._recorder = recorder
        self._limits = limits
        self._bindings = group.bindings
        self._under_way: dict[TrialId, ModelQueue] = {}
        self._count: Counter[ModelQueue] = Counter()
        self._delivered: Counter[ModelQueue] = Counter()
        self._isolating = self._holds_back = False
        self._being_graded = 0
        self._bytes_each = recorder.case_size
        """About how much one trial's case or result holds."""
        self._deaths_before = group.deaths

    async def run(self, worker: Worker, engines: Mapping[str, EngineHost]) -> None:
        """Exchanges trials for results until the group has none left. If this raises, call `give_back`."""
        group, limits = self._group, self._limits
        try:
            while group.has_work() or self._under_way:
                clear_halted(group, self._recorder, limits)
                wanted = {
                    name
                    for queue in group.model_queues
                    if self._count[queue] or queue.queues
                    for name in queue.bindings
                }
                wanted |= {name for batch in group.suspects for queue in batch.values() for name in queue.bindings}
                quota = limits.quota_for(self, self._bindings, wanted, time.monotonic())
                jobs = [self._recorder.job(*trial) for trial in self._take(quota.slots)]
                cells = {cell for cell, _ in self._under_way}
                settled = frozenset(cell for cell in cells if self._recorder.tallies[cell].settled)
                is_eager = self._holds_back or limits.is_waiting(self) or not self._under_way
                wait = _EAGER_WAIT if is_eager else _IDLE_WAIT
                response = await _exchange(worker, WorkerRequest(pack(jobs), quota, settled, wait))
                self._being_graded, self._recorder.busy_seconds = response.being_graded, response.busy_seconds
                if results := unpack_results(response.results):
                    self._bytes_each = max(self._bytes_each, len(response.results) // len(results))
                await self._record(results, cells, engines, response)
                await asyncio.sleep(0)
        finally:
            limits.forget(self)

    def give_back(self, cause: str) -> None:
        """Returns the trials of a dead worker or engine. One that died twice, the second time alone, is an error."""
        lost, self._under_way = self._under_way, {}
        # Workers that die together, as those of one node do, are one death.
        self._group.deaths += self._group.deaths <= self._deaths_before
        self._group.under_way -= len(lost)
        if self._isolating and len(lost) == 1:
            self._recorder.fail(lost, TrialError("crash", f"this trial was running alone when {cause}"))
        else:
            self._group.suspect(lost)

    def _take(self, slots: Mapping[str, int]) -> list[TrialId]:
        group = self._group
        self._isolating &= bool(self._under_way)
        room, self._holds_back = max(_MOST_BEGUN - self._delivered.total(), 1), False
        taken: dict[TrialId, ModelQueue] = {}
        if group.suspects and not self._under_way:
            self._isolating, taken = True, group.suspects.popleft()
            self._count.update(taken.values())
        elif not group.suspects and not self._isolating:
            for queue in group.model_queues:
                if (is_idle := not (self._count[queue] or self._delivered[queue])) and room <= 0:
                    self._holds_back = True
                    continue
                # Enough beyond its slots that the worker never runs dry between two exchanges, or behind a check.
                most = min(_MOST_AHEAD, _MOST_BYTES_AHEAD // (self._bytes_each + 1) + 1)
                share = slots[queue.bindings[0]] if queue.bindings else min(_SLOTS_WITHOUT_MODEL, most)
                ahead = share and min(max(share // 2 + 1, 3 * self._delivered[queue]) + self._being_graded, most)
                trials = queue.take(share + ahead - self._held_for(queue))
                self._count[queue] += len(trials)
                room -= len(trials) if is_idle else 0
                taken |= dict.fromkeys(trials, queue)
                if group.timed_at and (self._count[queue] or queue.has_work()):
                    break
        self._under_way |= taken
        group.under_way += len(taken)
        return list(taken)

    def _held_for(self, queue: ModelQueue) -> int:
        """The trials under way that take this queue's room. Those of one engine share it, to keep its cache warm."""
        if not queue.bindings or (engine := queue.bindings[0]) not in self._group.served:
            return self._count[queue]
        return sum(count for each, count in self._count.items() if each.bindings[0] == engine)

    async def _record(
        self, results: list[TrialResult], cells: set[int], engines: Mapping[str, EngineHost], response: WorkerResponse
    ) -> None:
        if steps := [entry for _, _, outcome, entry in results if outcome == Outcome.PENDING and entry]:
            self._recorder.record_steps(steps)
            results = [result for result in results if result.outcome != Outcome.PENDING or not result.entry]
        # Engines are checked first: an error that a dead engine caused is a lost trial, and is retried.
        has_error = any(result.outcome == Outcome.ERROR for result in results)
        peaks = {name: await engine.check(has_error) for name, engine in engines.items()}
        plan = self._recorder.plan
        for cell in cells if peaks or response.peak_bytes else ():
            # An embedder's weights are in the worker, which an engine's peak includes.
            served = {name for name in plan.cells[cell].bindings if not plan.bindings[name].onnx}
            # A cascade's is that of the stages that run here.
            served -= {
                name
                for model, name in plan.cells[cell].others.items()
                if model in plan.cells[cell].escalates_to and not plan.bindings[name].launch
            }
            # A team's memory is that of all its engines, and is unknown if a member's model is hosted.
            if served and served <= peaks.keys():
                self._recorder.measured(cell, together([peaks[name] for name in served]))
            elif not served and response.peak_bytes:
                self._recorder.measured(cell, PeakMemory(response.peak_bytes, 0))
        self._limits.report(self, response.usage, time.monotonic())
        self._recorder.record(results)
        self._delivered = Counter(self._under_way.pop(result[:2]) for result in results)
        self._count -= self._delivered
        self._group.under_way -= len(results)
        if results:
            self._group.deaths = self._deaths_before = 0


async def _exchange(worker: Worker, request: WorkerRequest) -> WorkerResponse:
    try:
        async with asyncio.timeout(SILENT_AFTER):
            return await worker.exchange(request)
    except TimeoutError:
        raise ProcessLost(f"a worker said nothing for {SILENT_AFTER:g} s") from None


def clear_halted(group: TrialGroup, recorder: RunRecorder, limits: Limiter) -> None:
    """Empties the queues of halted models. A model that is down leaves its trials in error."""
    for queue in group.model_queues if limits.halts else ():
        if halt := next((limits.halts[name] for name in queue.bindings if name in limits.halts), None):
            suspects = [trial for batch in group.suspects for trial in batch if batch[trial] is queue]
            kept = [{trial: at for trial, at in batch.items() if at is not queue} for batch in group.suspects]
            group.suspects.clear()
            group.suspects += filter(None, kept)
            if halt.reason is None:
                recorder.fail(suspects, halt.error())
                while trials := queue.take(_FAILED_AT_ONCE, paced=False):
                    recorder.fail(trials, halt.error())
            queue.queues.clear()
