"""A run's speed and load, from its log."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from pact_grid.results.history import History


@dataclass(frozen=True)
class RunMetrics:
    history: History
    trials: Sequence[dict[str, Any]]
    """The records of those that called the model."""
    losses: int
    """How often the engine or the worker died."""

    @classmethod
    def of(cls, log: Path) -> "RunMetrics":
        history = History(log)
        records = [entry.record for entry in history.entries()]
        losses = sum(record["type"] == "lost" for record in records)
        return cls(history, [record for record in records if record["type"] == "attempt" and record["calls"]], losses)

    def calls(self) -> list[dict[str, Any]]:
        return [call for trial in self.trials for call in trial["calls"] if "error" not in call]

    def lengths(self) -> list[int]:
        """Of each trial's longest request, with its answer."""
        return [max((c["input_tokens"] or 0) + (c["output_tokens"] or 0) for c in t["calls"]) for t in self.trials]

    def load(self) -> int:
        return max((call.get("load", 1) for call in self.calls()), default=0)

    def span(self) -> tuple[float, float]:
        """From the first request to the last answer."""
        return min(trial["at"] - _seconds(trial) for trial in self.trials), max(trial["at"] for trial in self.trials)

    def speed(self) -> dict[str, float | None]:
        """Under the names of a measurement's fields."""
        (start, end), calls = self.span(), self.calls()
        firsts = [trial["calls"][0]["first_token"] for trial in self.trials if "first_token" in trial["calls"][0]]
        counted = all(call["output_tokens"] is not None for call in calls)
        decoded = [call for call in calls if counted and call.get("decoding")]
        further, decoding = sum(call["output_tokens"] - 1 for call in decoded), sum(c["decoding"] for c in decoded)
        figures = {
            "first_token_seconds": median(firsts) if firsts else None,
            "trial_seconds": median(map(_seconds, self.trials)),
            "tokens_per_second": sum(call["output_tokens"] for call in calls) / (end - start) if counted else None,
            "decode_tokens_per_second": further / decoding if decoded else None,
            "trials_per_second": len(self.trials) / (end - start),
        }
        return {name: value and float(f"{value:.4g}") for name, value in figures.items()}


def _seconds(trial: dict[str, Any]) -> float:
    return float(sum(call["seconds"] for call in trial["calls"]))
