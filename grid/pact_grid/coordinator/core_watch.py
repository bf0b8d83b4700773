"""Notices when one worker's core limits a run, so that it would end sooner with further workers."""

import asyncio
import time
from typing import NamedTuple

from pact_grid.cluster.local_worker import runs_callers_code
from pact_grid.coordinator.queues import TrialGroup
from pact_grid.coordinator.recorder import RunRecorder

_LOOK_EVERY = 0.05
_FEWEST_SECONDS = 0.1
_FEWEST_TRIALS = 50
"""With `_FEWEST_SECONDS`, how much work shows a pace."""
_BUSY = 0.85
_START_SECONDS = 0.7
"""About how long a process takes to import a worker."""
_MOST_FURTHER = 8
"""Each takes memory, and the coordinator's own core could feed few more."""
_LONG_CASE = 2**14
"""Such cases cost more to pass between processes than another core saves."""


class Reading(NamedTuple):
    """The clock, the first worker's time on a core, and the count of finished trials."""

    now: float
    busy_seconds: float
    recorded: int


def further_workers(earlier: Reading, later: Reading, left: int, start_seconds: float) -> int:
    """How many workers are worth starting for the trials `left`. Each must get twice the work that its start takes."""
    seconds, trials = later.now - earlier.now, later.recorded - earlier.recorded
    if later.busy_seconds - earlier.busy_seconds < _BUSY * seconds:
        return 0
    return min(int(left * seconds / trials / (2 * start_seconds)), _MOST_FURTHER)


def may_spread(groups: list[TrialGroup], recorder: RunRecorder) -> bool:
    """Whether further processes could share these trials, and would leave every result as it is.

    An engine needs the cores itself, a latency is measured in one place, and examples must be embedded only once.
    """
    plan = recorder.plan
    is_hosted = not any(group.served or group.timed_at for group in groups)
    embeds = any(plan.bindings[name].embeds for group in groups for name in group.bindings)
    return is_hosted and not embeds and recorder.case_size < _LONG_CASE and not runs_callers_code(plan)


async def wait_for_full_core(group: TrialGroup, recorder: RunRecorder) -> int:
    """Waits until further workers are worth starting for the group, and says how many."""
    began, before = time.monotonic(), recorder.recorded

    async def reading(trials: int, not_before: float) -> Reading:
        while recorder.recorded < trials or time.monotonic() < not_before:
            await asyncio.sleep(_LOOK_EVERY)
        return Reading(time.monotonic(), recorder.busy_seconds, recorder.recorded)

    earlier = await reading(before + 1, began)
    # A further worker must also load what this one did for its first trial, such as a framework.
    start_seconds = _START_SECONDS + earlier.now - began
    while True:
        later = await reading(earlier.recorded + _FEWEST_TRIALS, earlier.now + _FEWEST_SECONDS)
        if (count := further_workers(earlier, later, group.trials - (later.recorded - before), start_seconds)) > 0:
            return count
        earlier = later
