"""Notices where a framework has rounded a whole number that the model wrote in a tool's arguments."""

import json
import math
from collections.abc import Iterable

from pact.harness.events import ToolCall, TrialError
from pact.ir.functions import scalars_in

_LARGEST_EXACT = 2**53
"""Beyond it, not every whole number is a float."""


def require_unrounded(written: Iterable[ToolCall], handed: Iterable[str]) -> None:
    """Raises `TrialError`, since the tool would then be called with another id, and the model be marked for that.

    `written` are the model's calls, and `handed` the arguments that the framework made of them, as JSON.
    """
    exact = {number for call in written for number in _long_numbers(call.arguments)}
    changed = (number for arguments in handed for number in _long_numbers(arguments) if number not in exact)
    for number in changed if exact else ():
        for own in (each for each in exact if isinstance(each, int) and math.isclose(each, number, rel_tol=1e-15)):
            cause = f"the framework rounded {own} to {number} in a tool's arguments"
            raise TrialError("adapter", f"{cause}; declare that parameter as a `string`, or take another adapter")


def _long_numbers(arguments: str) -> list[int | float]:
    try:
        numbers = (each for each in scalars_in(json.loads(arguments)) if isinstance(each, int | float))
        return [number for number in numbers if _LARGEST_EXACT <= abs(number) < 1e308]
    except (ValueError, RecursionError):
        return []
