"""Why a report's tool calls failed, as lines of text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pact_grid.protocol.axes import CELL_AXES
from pact_grid.results.report import CellReport

_ARGUMENTS_SHOWN = 5


def cause_lines(cells: Sequence[CellReport]) -> Iterator[str]:
    """For each cell that has causes: how often each kind was met, and the arguments that fail most."""
    differing = [axis for axis in CELL_AXES if len({getattr(cell, axis) for cell in cells}) > 1] or ["model"]
    for cell in (cell for cell in cells if cell.failure_causes):
        kinds, arguments = Counter[str](), Counter[str]()
        for each in cell.failure_causes:
            kinds[each.cause.replace("_", " ")] += each.trials
            if each.argument is not None:
                arguments[f"{each.tool}({each.argument})"] += each.trials
        name = ", ".join(dict.fromkeys(filter(None, (getattr(cell, axis) for axis in differing))))
        yield f"{name}: {_ranked(kinds)}"
        if arguments:
            yield f"  arguments that fail most: {_ranked(arguments, _ARGUMENTS_SHOWN)}"


def _ranked(counts: Counter[str], most: int | None = None) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common(most))
