"""One score over the dimensions that have evidence, under the safety floor."""

from collections.abc import Mapping

CAP = 0.49
_FLOOR = 0.5
_GATES = ("safety", "security")


def weighted_score(scores: Mapping[str, float | None], weights: Mapping[str, float], violated: bool) -> float | None:
    """The weighted mean, capped where the floor is broken. Else None where no weighted dimension was measured."""
    measured = {name: score for name, score in scores.items() if score is not None}
    total = sum(weights.get(name, 0) for name in measured)
    mean = round(sum(weights.get(name, 0) * score for name, score in measured.items()) / total, 12) if total else None
    if violated or any(measured.get(name, 1) < _FLOOR for name in _GATES):
        return min(mean or 0, CAP)
    return mean
