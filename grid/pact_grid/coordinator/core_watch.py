"""Notices when a run that began in one process would end sooner on Ray's several."""

from collections.abc import Sequence

from pact_grid.coordinator.queues import TrialGroup

_FEWEST_CORES = 4
"""With fewer, Ray's own processes take what a second worker would add."""
_WINDOW = 2.0
_BUSY = 0.85
_WORTH_SECONDS = 30.0
"""Ray takes about a tenth of this to start and stop."""


class CoreWatch:
    """Pauses the groups once their one worker's core is what limits them, and much work is left."""

    def __init__(self, groups: Sequence[TrialGroup], cores: int) -> None:
        self._groups = groups
        self._trials = sum(group.trials for group in groups)
        # An engine would have to load again, and a latency must be measured in one place.
        self._can_move = cores >= _FEWEST_CORES and not any(group.served or group.timed_at for group in groups)
        self._before: int | None = None
        self._last = 0.0, 0.0, 0

    def look(self, now: float, busy_seconds: float, recorded: int) -> None:
        """Takes the clock, the worker's time on a core, and the count of finished trials."""
        if self._before is None:
            self._before, self._last = recorded, (now, busy_seconds, recorded)
        then, busy_then, recorded_then = self._last
        if (seconds := now - then) < _WINDOW:
            return
        self._last = now, busy_seconds, recorded
        left, pace = self._trials - (recorded - self._before), (recorded - recorded_then) / seconds
        if self._can_move and pace and busy_seconds - busy_then > _BUSY * seconds and left / pace > _WORTH_SECONDS:
            for group in self._groups:
                group.paused = True

    def resume(self) -> bool:
        """Ends the pause. Says whether there was one, and it left work for Ray."""
        paused = [group for group in self._groups if group.paused]
        for group in paused:
            group.paused = False
        return any(group.has_work() for group in paused)
