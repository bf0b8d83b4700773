"""Keeps a loop that makes several attempts at one answer from acting several times."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from pact.harness.events import CallTool, ToolReturned, TrialError
from pact.harness.replies import respelled
from pact.ir.tool import Tool


@dataclass
class _Effect:
    """A live call that has been made, with its result."""

    call: CallTool
    returned: ToolReturned
    attempts: set[int | None] = field(default_factory=set)
    """Those that have had its result."""


class SideEffects:
    """The live calls that one trial's attempts have made. All the attempts at an answer share one series of them."""

    def __init__(self) -> None:
        self._made: dict[tuple[int | None, str], list[_Effect]] = defaultdict(list)
        self._in_order = asyncio.Lock()
        self._error: TrialError | None = None

    async def once(self, call: CallTool, tool: Tool, make: Callable[[], Awaitable[ToolReturned]]) -> ToolReturned:
        """Gives the result of another attempt's equal call, or refuses to add to its call, or else makes this one."""
        async with self._in_order:
            if self._error:
                raise self._error
            others = self._of_others(call)
            if equal := next((each for each in others if each.call.arguments == call.arguments), None):
                returned = replace(equal.returned, source="attempt", seconds=0)
            elif others and not tool.approval:
                made = f"{call.name}({respelled(others[0].call.arguments)})"
                returned = ToolReturned(f"not run: another attempt has already called {made}", True, "attempt")
            else:
                try:
                    returned = await make()
                except TrialError as error:
                    self._error = error  # It may have taken effect all the same.
                    raise
            self.note(call, returned)
            return returned

    def note(self, call: CallTool, returned: ToolReturned) -> None:
        """Takes a call's result. A call that failed had no effect."""
        if returned.failed or returned.source == "canned":
            return
        if returned.source == "attempt":
            equal = next(each for each in self._of_others(call) if each.call.arguments == call.arguments)
            equal.attempts.add(call.attempt)
        else:
            self._made[call.answer, call.name].append(_Effect(call, returned, {call.attempt}))

    def _of_others(self, call: CallTool) -> list[_Effect]:
        return [each for each in self._made[call.answer, call.name] if call.attempt not in each.attempts]
