"""A run's progress on stderr: live bars on a terminal, a line now and then anywhere else."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Self

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from pact_grid import api
from pact_grid.cli.hints import located
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.pace import LINE_EVERY, Pace
from pact_grid.protocol.text import counted, escape_controls

_MOST_BARS = 12
_ALL = "in all"


class _TrialCount(NamedTuple):
    """How far the trials of some cells have come. `scores` is their pass rate and their errors, in words."""

    total: int
    done: int
    scores: str


def _count(tallies: Sequence[api.Tally]) -> _TrialCount:
    outcomes = b"".join(tally.counted() for tally in tallies)
    passed, failed, errors = map(outcomes.count, (api.Outcome.PASSED, api.Outcome.FAILED, api.Outcome.ERROR))
    parts = [f"{passed * 100 // (passed + failed)}% pass"] if passed or failed else []
    if errors:
        parts.append(counted(errors, "error"))
    return _TrialCount(len(outcomes), passed + failed + errors, ", ".join(parts))


class TerminalProgress(api.Progress):
    """Shows a run on stderr. `with_scores` adds the pass rate, which trials that grade no agent have none of."""

    def __init__(self, with_counts: bool = True, with_scores: bool = True) -> None:
        self._with_scores = with_scores
        self._console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
        self._with_counts = with_counts
        self._bars = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            # In a narrow terminal it is the bar that gives way, not the figures.
            bars.BarColumn(None, table_column=Column(ratio=1)),
            bars.MofNCompleteColumn(table_column=Column(no_wrap=True, justify="right")),
            bars.TextColumn("{task.fields[counts]}", markup=False),
            bars.TimeRemainingColumn(compact=True, table_column=Column(no_wrap=True)),
            expand=True,
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not (self._console.is_terminal and with_counts),
        )
        self._tasks: dict[str, bars.TaskID] = {}
        self._last_line = time.monotonic()
        self._plan: api.Plan | None = None
        self._pace, self._reused = Pace(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._tasks:
            self._bars.stop()

    def planned(self, run: str, estimate: api.Estimate) -> None:
        self._reused = estimate.reused
        if self._with_counts:
            self.say(f"run {run}: {api.estimate_line(estimate)}")

    def say(self, text: str) -> None:
        self._console.print(escape_controls(located(text)), style="dim")

    def tick(self, plan: api.Plan, tallies: Sequence[api.Tally]) -> None:
        if plan is not self._plan:
            # Each run of a search has a speed of its own.
            self._plan, self._pace = plan, Pace()
            for task in self._tasks.values():
                self._bars.reset(task)
        if not self._bars.disable:
            self._draw(plan, tallies)
        elif self._with_counts:
            self._write_line(_count(tallies))

    def _write_line(self, count: _TrialCount) -> None:
        # Neither reused answers nor an engine's start say anything of the speed.
        left = self._pace.time_left(count.done, count.total) if count.done > self._reused else ""
        if time.monotonic() - self._last_line > LINE_EVERY:
            self._last_line = time.monotonic()
            scores = f": {count.scores}" if count.done and self._with_scores else ""
            self.say(f"{count.done:,} of {count.total:,} trials{scores}{left}")

    def _draw(self, plan: api.Plan, tallies: Sequence[api.Tally]) -> None:
        """Draws a bar for each cell; if they are many, for each model; if those are too, for the run."""
        if len(plan.cells) <= _MOST_BARS:
            axes = [axis for axis in CELL_AXES if axis != "model" and len({getattr(c, axis) for c in plan.cells}) > 1]
            axes.insert(axes.index("precision") if "precision" in axes else len(axes), "model")
        else:
            axes = ["model"] if len(plan.bindings) <= _MOST_BARS else []
        groups: dict[str, list[api.Tally]] = {}
        for cell, tally in zip(plan.cells, tallies, strict=True):
            if not cell.unsupported:
                groups.setdefault(
                    " ".join(filter(None, (getattr(cell, axis) for axis in axes))) or "trials", []
                ).append(tally)
        if len(groups) > 1:
            groups[_ALL] = [tally for group in groups.values() for tally in group]
        self._bars.start()
        for label in self._tasks.keys() - groups.keys():
            self._bars.remove_task(self._tasks.pop(label))
        for label, group in groups.items():
            if label not in self._tasks:
                self._tasks[label] = self._bars.add_task(escape_controls(label), counts="")
            count = _count(group)
            scores = count.scores if self._with_scores and label != _ALL else ""
            self._bars.update(self._tasks[label], total=count.total, completed=count.done, counts=scores)
