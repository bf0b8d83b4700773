"""Each run of a store, in a line."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from pact.errors import PactError
from pact_grid.runlog.chain import is_being_written
from pact_grid.store.store import Store


@dataclass(frozen=True)
class RunSummary:
    """One run as `pact grid runs` lists it."""

    run: str
    state: Literal["finished", "running", "unfinished", "damaged", "submitted"]
    trials: int = 0
    model_calls: int = 0
    verdicts: dict[str, int] = field(default_factory=dict)


def _summary(store: Store, run: str) -> RunSummary:
    running = is_being_written(store.log(run))
    try:
        report = store.report(run)
    except PactError:
        return RunSummary(run, "damaged")
    return RunSummary(
        run,
        "running" if running else "finished" if report.finished else "unfinished",
        sum(cell.trials for cell in report.cells),
        report.model_calls,
        dict(Counter(cell.verdict for cell in report.cells)),
    )


def list_runs(store: Store) -> list[RunSummary]:
    """A summary of each run in the store, the latest first."""
    return [_summary(store, run) for run in reversed(store.runs())]
