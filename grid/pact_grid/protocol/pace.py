"""How fast long work goes, and so how long it will still take."""

from collections import deque
from collections.abc import Callable
from time import monotonic

LINE_EVERY = 10.0
"""The seconds between two lines of progress."""
_FIRST_LINE_AFTER = 3.0
_WINDOW = 300.0
_LEAST_SPAN = 2.0


class Pace:
    """The recent speed of some work, timed from the first count that it is given."""

    def __init__(self, may_end_early: bool = False) -> None:
        self._about = "at most about" if may_end_early else "about"
        self._counts: deque[tuple[float, float]] = deque()

    def time_left(self, done: float, total: float) -> str:
        """Notes the count, and gives words to end a line with: `, about 2 min left`, or none while it cannot tell."""
        now, counts = monotonic(), self._counts
        if counts and done < counts[-1][1]:
            counts.clear()
        if not counts or (done > counts[-1][1] and now - counts[-1][0] >= 1):
            counts.append((now, done))
        while len(counts) > 2 and now - counts[1][0] > _WINDOW:
            counts.popleft()
        since, before = counts[0]
        if not before < done < total or now - since < _LEAST_SPAN:
            return ""
        return f", {self._about} {_rounded((total - done) * (now - since) / (done - before))} left"


class Countdown:
    """Says now and then how far one piece of work has come. Work that ends within a few seconds says nothing."""

    def __init__(self, say: Callable[[str], None], doing: str, may_end_early: bool = False) -> None:
        self._say, self._doing, self._pace = say, doing, Pace(may_end_early)
        self._next_line = monotonic() + _FIRST_LINE_AFTER

    def reach(self, done: float, total: float, words: str | None = None) -> None:
        """`words` stand in place of what it is doing and its percentage."""
        left = self._pace.time_left(done, total)
        if done < total and monotonic() >= self._next_line:
            self._next_line = monotonic() + LINE_EVERY
            self._say((words or f"{self._doing}: {int(100 * done / total)}%") + left)


def silent(text: str) -> None:
    """Stands for `say` where nobody listens."""


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
