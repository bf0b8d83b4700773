"""A run's speed and load, from its log."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from pact_grid.results.history import History
from pact_grid.runlog.records import AttemptRecord, LostRecord, ModelCall


@dataclass(frozen=True)
class RunMetrics:
    """The calls of one run, to work its speed and load out from."""

    history: History
    trials: Sequence[AttemptRecord]
    """The records of those that called the model."""
    losses: int
    """How often the engine or the worker died."""

    @classmethod
    def of(cls, log: Path) -> "RunMetrics":
        history = History(log)
        records = [entry.record for entry in history.entries()]
        losses = sum(isinstance(record, LostRecord) for record in records)
        return cls(history, [each for each in records if isinstance(each, AttemptRecord) and each.calls], losses)

    def calls(self) -> list[ModelCall]:
        return [call for trial in self.trials for call in trial.calls if call.error is None]

    def lengths(self) -> list[int]:
        """The tokens of each trial's longest request, with its answer."""
        return [max(call.tokens for call in trial.calls) for trial in self.trials]

    def load(self) -> int:
        return max((call.load for call in self.calls()), default=0)

    def span(self) -> tuple[float, float]:
        """The times of the first request and of the last answer."""
        return min(trial.at - _seconds(trial) for trial in self.trials), max(trial.at for trial in self.trials)

    def speed(self) -> dict[str, float | None]:
        """The run's speed, under the names of a measurement's fields."""
        (start, end), calls = self.span(), self.calls()
        firsts = [first for trial in self.trials if (first := trial.calls[0].first_token) is not None]
        counted = all(call.output_tokens is not None for call in calls)
        decoded = [call for call in calls if counted and call.decoding]
        further = sum((call.output_tokens or 0) - 1 for call in decoded)
        decoding = sum(call.decoding or 0 for call in decoded)
        figures = {
            "first_token_seconds": median(firsts) if firsts else None,
            "trial_seconds": median(map(_seconds, self.trials)),
            "tokens_per_second": sum(call.output_tokens or 0 for call in calls) / (end - start) if counted else None,
            "decode_tokens_per_second": further / decoding if decoded else None,
            "trials_per_second": len(self.trials) / (end - start),
        }
        return {name: value and float(f"{value:.4g}") for name, value in figures.items()}


def _seconds(trial: AttemptRecord) -> float:
    return float(sum(call.seconds for call in trial.calls))
