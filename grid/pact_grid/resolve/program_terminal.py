"""Which of an app's steps move, and what that saves, as text for a terminal."""

from collections.abc import Iterator

from rich.text import Text

from pact_grid.protocol.text import dollars
from pact_grid.report.terminal import styled, table
from pact_grid.resolve.result import ProgramOutcome, StepOutcome


def program_lines(program: ProgramOutcome) -> Iterator[Text]:
    yield from table([["step", "", "best option", "agreement", "calls", ""], *map(_row, program.steps)], right=[3, 4])
    for place in program.unseen:
        yield styled(f"The calls of {place} stay where they are, since PACT cannot see them.")
    if program.captured_model_calls_after is None:
        return
    costs = program.usd_per_1000_before, program.usd_per_1000_after
    before, after = ("an unknown sum" if each is None else dollars(each) for each in costs)
    subject = "The calls that PACT sees of 1,000 requests" if program.unseen else "1,000 requests"
    line = f"{subject} cost {before} before, and {after} after"
    if costs == (None, None):
        line = "The cost of 1,000 requests is unknown: a model has no `cost`, or a reply no `usage`, as in many streams"
    elif program.uncounted:
        line += f", besides the machine that serves {' and '.join(program.uncounted)}"
    yield Text()
    yield styled(f"{line}." + (" What the whole program costs is unknown." if program.unseen else ""))
    if program.captured_model_calls_before is not None:
        models = " and ".join(dict.fromkeys(step.captured_model for step in program.steps))
        calls = (
            f"{program.captured_model_calls_before:,.0f} times before, and {program.captured_model_calls_after:,.0f}"
        )
        yield styled(f"They call {models} {calls} times after.")


def _row(step: StepOutcome) -> list[str]:
    return [
        step.step,
        "moves" if step.moved else f"stays on {step.captured_model}",
        step.best.label if step.best else "–",
        "–" if step.agreement is None else f"{step.agreement:.1%}",
        f"{step.cases:,}",
        step.why or "",
    ]
