"""What a plan needs of an app that has steps, or that goes through a batch."""

from collections.abc import Iterator

import orjson

from pact.errors import refusal
from pact.evals.cases import CaseSet, case_from
from pact.evals.steps_check import CALLS, STEPS_AGREE
from pact.ir.strategy import Strategy


def batch_of(cases: CaseSet) -> tuple[tuple[str, str], ...]:
    """A suite's requests, for `Plan.requests`."""
    every = (case for case in cases.every_case() if CALLS in case.fields)
    return tuple(
        (c.key if c.split in ("", "test") else "", orjson.dumps(c.fields[CALLS], float).decode()) for c in every
    )


def batch_obstacles(strategy: Strategy, cases: CaseSet) -> Iterator[str]:
    if (
        strategy.app
        and strategy.app.batch
        and len(cases)
        and not (strategy.members and CALLS in case_from(cases[0]).fields)
    ):
        yield f"a `batch` takes no input, so it needs `steps`, and captured requests in a suite with `{STEPS_AGREE}`"


def step_precision(strategy: Strategy, model: str) -> str | None:
    """The precision at which an app's steps want a model. One engine serves it to them all."""
    steps = strategy.app.steps if strategy.app else {}
    wanted = {steps[each.name].precision for each in strategy.members if steps and each.model == model} - {None}
    if len(wanted) > 1:
        raise refusal("app.steps", f"steps want `{model}` at two precisions", "wrong-precision", "take one for all")
    return next(iter(wanted), None)
