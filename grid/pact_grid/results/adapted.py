"""What a report says of the requests that were respelled for their servers."""

from collections.abc import Iterable, Iterator

from pact.harness.adaptations import ADAPTATIONS
from pact.ir.families import Quirk
from pact_grid.results.history import CellHistory, History


def quirks_met(cells: Iterable[CellHistory]) -> dict[str, tuple[Quirk, ...]]:
    """For each model, judges too, the quirks that the requests of these cells were respelled for."""
    met = sorted({(model, quirk) for cell in cells for model, _, quirk in cell.adapted})
    return {model: tuple(quirk for each, quirk in met if each == model) for model, _ in met}


def adaptation_warnings(history: History) -> Iterator[str]:
    """A line for each model whose server refused something that the catalogue does not tell of."""
    declared = {binding.model: binding.quirks for binding in history.plan.bindings.values()}
    for model, quirks in quirks_met(history.cells).items():
        if Quirk.CALLS_IN_TEXT in quirks and Quirk.CALLS_IN_TEXT not in declared.get(model, ()):
            cause = f"the server of `{model}` left tool calls in the text of its replies, and PACT read them there"
            yield f"{cause}; another client would not, so check the server's tool parser and chat template"
        if learnt := [quirk for quirk in quirks if quirk not in (*declared.get(model, ()), Quirk.CALLS_IN_TEXT)]:
            done = "; ".join(ADAPTATIONS[quirk].note for quirk in learnt)
            setting = f"`quirks: [{', '.join(sorted({*declared.get(model, ()), *learnt}))}]`"
            fix = f"to do so from the start, give it {setting}"
            yield f"requests to `{model}` were adapted to its server ({done}); {fix}"
