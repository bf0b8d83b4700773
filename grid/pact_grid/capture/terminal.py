"""What `pact capture` wrote, as text for a terminal."""

from typing import TYPE_CHECKING

from rich.text import Text

from pact_grid.authoring.terminal import redacted_line
from pact_grid.plan.unseen_clients import FIX
from pact_grid.protocol.text import counted, first_few
from pact_grid.report.terminal import stacked, table, warning

if TYPE_CHECKING:
    from pact_grid.capture.capturing import Captured


def show_captured(result: "Captured") -> Text:
    """The steps that were found, and what was left out."""
    rows = [["step", "model", "calls", "cases", "of them test", "answers", "variables"]]
    notes: list[str | Text] = []
    for step in result.steps:
        counts = (f"{count:,}" for count in (step.calls, sum(step.cases.values()), step.cases["test"]))
        answers = step.answers + (", by a judge" if step.answers == "prose" else " and prose" if step.judged else "")
        rows.append([step.name, step.model, *counts, answers, first_few(step.variables)])
        if step.duplicates:
            differing = f"; {step.differing:,} had another answer than the first" if step.differing else ""
            notes.append(f"{step.name}: {counted(step.duplicates, 'duplicate')} dropped{differing}")
        notes += [warning(f"the agent `{step.name}` differs from the program: {text}") for text in step.differences]
    notes += [warning(f"{counted(count, 'call')} left out: {why}") for why, count in result.skipped.items()]
    notes += [warning(f"PACT cannot see the calls of {place}, so they give no step; {FIX}") for place in result.unseen]
    notes += [warning(result.too_few)] if result.too_few else []
    app = f", with the program as the agent `app` and {counted(result.requests, 'request')}" if result.requests else ""
    ending = f"Wrote {result.dest}{app}. Scores on it are agreement with the captured answers, not accuracy."
    return stacked([*table(rows, right=(2, 3, 4)), "", *notes, *redacted_line(result.redacted), ending])
