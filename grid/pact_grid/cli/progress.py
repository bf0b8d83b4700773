"""A run's progress on stderr: live bars on a terminal, a line now and then anywhere else."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from pact_grid import api
from pact_grid.protocol.text import counted, escape_controls

_LINE_EVERY = 10
_MOST_BARS = 12
_AXES = ("agent", "variant", "adapter", "suite")


@dataclass
class _TrialCount:
    """How many trials of some cells have passed, failed or ended in an error."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0

    def add(self, tally: api.Tally) -> None:
        outcomes = tally.counted()
        self.total += len(outcomes)
        self.passed += outcomes.count(api.Outcome.PASSED)
        self.failed += outcomes.count(api.Outcome.FAILED)
        self.errors += outcomes.count(api.Outcome.ERROR)

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.errors

    def __str__(self) -> str:
        graded = self.passed + self.failed
        parts = [f"{self.passed * 100 // graded}% pass"] if graded else []
        if self.errors:
            parts.append(counted(self.errors, "error"))
        return ", ".join(parts)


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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._tasks:
            self._bars.stop()

    def planned(self, run: str, estimate: api.Estimate) -> None:
        if self._with_counts:
            self.say(f"run {run}: {api.estimate_line(estimate)}")

    def say(self, text: str) -> None:
        self._console.print(escape_controls(text), style="dim")

    def tick(self, plan: api.Plan, tallies: Sequence[api.Tally]) -> None:
        if not self._bars.disable:
            self._draw(plan, tallies)
        elif self._with_counts and time.monotonic() - self._last_line > _LINE_EVERY:
            self._last_line, count = time.monotonic(), _TrialCount()
            for tally in tallies:
                count.add(tally)
            scores = f": {count}" if count.done and self._with_scores else ""
            self.say(f"{count.done:,} of {count.total:,} trials{scores}")

    def _draw(self, plan: api.Plan, tallies: Sequence[api.Tally]) -> None:
        """Draws a bar for each cell; if they are many, for each model; if those are too, for the run."""
        if len(plan.cells) <= _MOST_BARS:
            axes = [*(axis for axis in _AXES if len({getattr(cell, axis) for cell in plan.cells}) > 1), "model"]
        else:
            axes = ["model"] if len(plan.bindings) <= _MOST_BARS else []
        counts: dict[str, _TrialCount] = {}
        for cell, tally in zip(plan.cells, tallies, strict=True):
            if not cell.unsupported:
                counts.setdefault(" ".join(getattr(cell, axis) for axis in axes) or "trials", _TrialCount()).add(tally)
        self._bars.start()
        for label in self._tasks.keys() - counts.keys():
            self._bars.remove_task(self._tasks.pop(label))
        for label, count in counts.items():
            if label not in self._tasks:
                self._tasks[label] = self._bars.add_task(escape_controls(label), counts="")
            scores = str(count) if self._with_scores else ""
            self._bars.update(self._tasks[label], total=count.total, completed=count.done, counts=scores)
