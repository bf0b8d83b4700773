"""The coordinator's side of one worker: it keeps the worker fed, and books what comes back."""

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
from pact_grid.protocol.messages import JOBS, RESULTS, TrialResult, WorkerRequest, WorkerResponse, pack, unpack
from pact_grid.protocol.quota import TapUsage
from pact_grid.workers.worker import Worker
from pact_hardware.meter import together

SILENT_AFTER = 300.0
"""A worker answers every order at once, unless it is frozen or a trial blocks it."""
_IDLE_WAIT = 0.25
_EAGER_WAIT = 0.02
_DESK_SLOTS = 512
_MOST_AHEAD = 4096
_FAILED_AT_ONCE = 4096


class WorkerSession:
    def __init__(self, station: TrialGroup, ledger: RunRecorder, limits: Limiter) -> None:
        self._station = station
        self._ledger = ledger
        self._limits = limits
        self._bindings = station.bindings
        self._out: dict[TrialId, ModelQueue] = {}
        self._count: Counter[ModelQueue] = Counter()
        self._delivered: Counter[ModelQueue] = Counter()
        self._isolating = False
        self._barren_before = station.barren

    async def run(self, worker: Worker, engines: Mapping[str, EngineHost]) -> None:
        """Until the station has nothing more to hand out. If this raises, call `give_back`."""
        station, limits = self._station, self._limits
        try:
            while station.has_work() or self._out:
                clear_halted(station, self._ledger, limits)
                wanted = {name for lane in station.lanes if self._count[lane] or lane.queues for name in lane.bindings}
                wanted |= {name for group in station.suspects for lane in group.values() for name in lane.bindings}
                terms = limits.terms(self, self._bindings, wanted, time.monotonic())
                jobs = [self._ledger.job(*trial) for trial in self._take(terms.slots)]
                cells = {cell for cell, _ in self._out}
                settled = frozenset(cell for cell in cells if self._ledger.tallies[cell].settled)
                wait = _EAGER_WAIT if limits.is_waiting(self) or not self._out else _IDLE_WAIT
                delivery = await _exchange(worker, WorkerRequest(pack(jobs, JOBS), terms, settled, wait))
                await self._book(unpack(delivery.results, RESULTS), cells, engines, delivery.usage)
                await asyncio.sleep(0)
        finally:
            limits.forget(self)

    def give_back(self, cause: str) -> None:
        """The worker or an engine died. A trial that did that twice, the second time alone, is an error."""
        lost, self._out = self._out, {}
        # Workers that die together, as those of one node do, are one death.
        self._station.barren += self._station.barren <= self._barren_before
        self._station.under_way -= len(lost)
        if self._isolating and len(lost) == 1:
            self._ledger.fail(lost, TrialError("crash", f"this trial was running alone when {cause}"))
        else:
            self._station.suspect(lost)

    def _take(self, slots: Mapping[str, int]) -> list[TrialId]:
        station = self._station
        self._isolating &= bool(self._out)
        taken: dict[TrialId, ModelQueue] = {}
        if station.suspects and not self._out:
            self._isolating, taken = True, station.suspects.popleft()
            self._count.update(taken.values())
        elif not station.suspects and not self._isolating:
            for lane in station.lanes:
                # Enough beyond its slots that the worker never runs dry between two exchanges.
                share = slots[lane.bindings[0]] if lane.bindings else _DESK_SLOTS
                ahead = share and min(max(share // 2 + 1, 3 * self._delivered[lane]), _MOST_AHEAD)
                trials = lane.take(share + ahead - self._count[lane])
                self._count[lane] += len(trials)
                taken |= dict.fromkeys(trials, lane)
                if station.timed_at and (self._count[lane] or lane.has_work()):
                    break
        self._out |= taken
        station.under_way += len(taken)
        return list(taken)

    async def _book(
        self, results: list[TrialResult], cells: set[int], engines: Mapping[str, EngineHost], usage: TapUsage
    ) -> None:
        if steps := [entry for _, _, outcome, entry in results if outcome == Outcome.PENDING and entry]:
            self._ledger.record_steps(steps)
            results = [result for result in results if result[2] != Outcome.PENDING or not result[3]]
        # Engines are checked first: an error that a dead engine caused is a lost trial, and is retried.
        doubt = any(result[2] == Outcome.ERROR for result in results)
        peaks = {name: await engine.check(doubt) for name, engine in engines.items()}
        for cell in cells if peaks else ():
            # A team's memory is that of all its engines, and is unknown if a member's model is hosted.
            if (bindings := set(self._ledger.plan.cells[cell].bindings)) <= peaks.keys():
                self._ledger.measured([cell], together([peaks[name] for name in bindings]))
        self._limits.hear(self, usage, time.monotonic())
        self._ledger.record(results)
        self._delivered = Counter(self._out.pop(result[:2]) for result in results)
        self._count -= self._delivered
        self._station.under_way -= len(results)
        if results:
            self._station.barren = self._barren_before = 0


async def _exchange(worker: Worker, order: WorkerRequest) -> WorkerResponse:
    try:
        async with asyncio.timeout(SILENT_AFTER):
            return await worker.exchange(order)
    except TimeoutError:
        raise ProcessLost(f"a worker said nothing for {SILENT_AFTER:g} s") from None


def clear_halted(station: TrialGroup, ledger: RunRecorder, limits: Limiter) -> None:
    """Empties the lanes of halted models. A model that is down leaves its trials in error."""
    for lane in station.lanes if limits.halts else ():
        if halt := next((limits.halts[name] for name in lane.bindings if name in limits.halts), None):
            suspects = [trial for group in station.suspects for trial in group if group[trial] is lane]
            kept = [{trial: at for trial, at in group.items() if at is not lane} for group in station.suspects]
            station.suspects.clear()
            station.suspects += filter(None, kept)
            if halt.kind == "down":
                ledger.fail(suspects, TrialError(*halt))
                while trials := lane.take(_FAILED_AT_ONCE, paced=False):
                    ledger.fail(trials, TrialError(*halt))
            lane.queues.clear()
