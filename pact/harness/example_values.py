"""The values in an example's answer: its calls' arguments or, if it makes no call, its JSON object's fields."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pact.harness.replies import respelled
from pact.harness.slots import Slot, is_copied
from pact.ir.json_schema import json_in
from pact.ir.learning import Example

_BLANKS = (None, "")


def values_of(example: Example) -> dict[Slot, Any]:
    if not example.tool_calls:
        return {Slot(name): value for name, value in (_object_in(example) or {}).items()}
    calls = enumerate(example.tool_calls)
    return {Slot(name, call.name, at): value for at, call in calls for name, value in call.arguments.items()}


def copied_slots(examples: Iterable[Example]) -> set[Slot]:
    """The slots whose value, where there is one, more often than not stands in the example's input."""
    lead = Counter[Slot]()
    for example in examples:
        for slot, value in values_of(example).items():
            if value not in _BLANKS:
                lead[slot] += 1 if is_copied(value, example.input) else -1
    return set(+lead)


def blanks_of(examples: Iterable[Example]) -> dict[Slot, Any]:
    """How the examples say that a slot has no value, where they do not just leave it out."""
    return {slot: value for example in examples for slot, value in values_of(example).items() if value in _BLANKS}


def with_values(example: Example, values: Mapping[Slot, Any]) -> Example:
    """The example with these values and no others. After calls it has no words, since those were about its own."""
    if not example.tool_calls:
        fields = {slot.name: value for slot, value in values.items()}
        return example if _object_in(example) is None else example.model_copy(update={"output": respelled(fields)})
    calls = tuple(
        call.model_copy(update={"arguments": {slot.name: value for slot, value in values.items() if slot.call == at}})
        for at, call in enumerate(example.tool_calls)
    )
    return example.model_copy(update={"tool_calls": calls, "output": ""})


def _object_in(example: Example) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(fields := json_in(example.output), dict):
            return fields
    return None
