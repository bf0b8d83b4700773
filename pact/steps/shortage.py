"""Says when a program has too few test requests for any proof, and how many more to capture."""

from typing import NamedTuple

from pact.verdicts.intervals import ALPHA
from pact.verdicts.p_values import more_cases_to_prove


class Shortage(NamedTuple):
    """Why no proof is possible, and what to do about it."""

    cause: str
    fix: str


def shortage_of(tests: int, bar: float, is_batch: bool) -> Shortage | None:
    """None if so many test requests can prove the bar, or if no number can."""
    least, ample = (more_cases_to_prove(1, 0, bar, level) for level in (ALPHA, ALPHA / 10))
    if not (least and ample) or tests >= least:
        return None
    cause = f"a bar of {bar * 100:g}% takes at least {least:,} test requests to prove, and the capture has {tests:,}"
    together = ", in one run with the earlier ones" if is_batch else ""
    why = f"about half become tests, and a choice among ten combinations takes about {ample:,}"
    return Shortage(cause, f"capture about {2 * (ample - tests):,} more requests{together} ({why})")
