"""The controls, and what a model adds over them, in words."""

from collections.abc import Iterable, Iterator

from pact_grid.protocol.text import percent
from pact_grid.results.report import CellReport, ControlGain

_NAMES = {"constant": "a constant answer", "nearest": "the nearest example"}


def control_lines(cells: Iterable[CellReport]) -> Iterator[str]:
    """A line for each suite that has training cases."""
    for suite, cell in {cell.suite: cell for cell in cells}.items():
        scores = [(_NAMES[name], score) for name, score in cell.controls.items() if name in _NAMES]
        said = ", and ".join(f"{name} scores {percent(score, cell.min_score)}" for name, score in scores)
        if said:
            rest = f"; {cell.controls_lacking}" if cell.controls_lacking else ""
            yield f"On `{suite}`, with no language model, {said}{rest}."
        elif cell.controls_lacking:
            yield f"`{suite}` has no controls: {cell.controls_lacking}."


def gain_note(cell: CellReport) -> str | None:
    """What the cell adds over the better control, even if that is nothing."""
    return gain_text(cell.over_control) if cell.over_control else None


def gain_text(gain: ControlGain) -> str:
    within = f" ({_points(gain.interval[0])} to {_points(gain.interval[1])})" if gain.interval else ""
    return f"{_points(gain.difference)} points over {_NAMES[gain.name]}{within}"


def _points(difference: float) -> str:
    return f"{difference * 100:+.1f}".replace("-", "−")
