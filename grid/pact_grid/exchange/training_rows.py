"""A case as rows of chat JSONL, in OpenAI's form: from a trial's transcript, or from the case's own answer."""

import asyncio
from collections.abc import Sequence
from typing import Any

from pact.evals.cases import TOOL_RESULTS, USER_SCRIPT, Case
from pact.evals.check import Check, JudgedCheck
from pact.evals.grading import grade
from pact.evals.matching import example_of
from pact.evals.tool_checks import expected_tools
from pact.harness.drivers import Replay, replay
from pact.harness.events import Answer, CallModel, Message, Replied, Reply, ToolCall, ToolUse, TrialError, Turn
from pact.harness.reasoning import answer_in
from pact.harness.reducer import Reducer
from pact.harness.replies import arguments_in, respelled
from pact.harness.thread import Thread
from pact.ir.json_schema import schema_fault
from pact_adapters.reference import as_functions
from pact_grid.workers.effect_handler import started

Row = dict[str, Any]


def transcript_rows(past: Replay) -> list[Row]:
    """A row for each request and its reply, less those that a later request goes on from."""
    rows: list[Row] = []
    for step in (each for each in past.steps if not (past.answer and each.id in past.answer.dropped)):
        if isinstance(step, CallModel) and isinstance(event := past.events.get(step.id), Replied):
            if event.reply.delegated:
                return []  # The requests of a framework's own loop are not in the log.
            row = _row(step.turn, event.reply)
            rows = [earlier for earlier in rows if not _continues(row, earlier)] + [row]
    return rows


def written_rows(reducer: Reducer, case: Case, checks: Sequence[Check]) -> list[Row]:
    """The row in which one reply gives the case's own answer. None where that would not be a passing trial."""
    strategy, start = reducer.compiled.strategy, started(case, 0)
    steps = replay(reducer, start, ()).open
    if USER_SCRIPT in case.fields or len(steps) != 1 or not isinstance(step := steps[0], CallModel):
        return []
    uses = tuple(ToolUse(call.name, example_of(call.arguments)) for call in expected_tools(case))
    # An answer or a later call that may rest on a tool's result would teach the model to make that result up.
    has_results = TOOL_RESULTS in case.fields or strategy.environment or (strategy.runs_tools and strategy.functions)
    if has_results and len(uses) != 1:
        return []
    if uses:
        schemas = {tool["name"]: tool["parameters"] for tool in step.turn.tools}
        if any(use.name not in schemas or schema_fault(schemas[use.name], use.arguments) for use in uses):
            return []
        reply = Reply("", tool_calls=tuple(ToolCall(use.name, respelled(use.arguments or {})) for use in uses))
        answer: Answer | None = Answer("", tool_uses=uses, tools=step.turn.tools)
        checks = [check for check in checks if check.reads_tool_calls()]
    else:
        reply = Reply(case.expected.strip())
        answer = replay(reducer, start, [Replied(reply, id=step.id)]).answer if reply.text else None
    return [_row(step.turn, reply)] if answer and _passes(checks, case, answer) else []


def _passes(checks: Sequence[Check], case: Case, answer: Answer) -> bool:
    try:
        results = asyncio.run(grade([each for each in checks if not isinstance(each, JudgedCheck)], case, answer))
    except TrialError:
        return False
    return all(result.passed for result in results)


def _row(turn: Turn, reply: Reply) -> Row:
    calls = [
        call._replace(id=call.id or f"call_{len(turn.messages)}_{number}")
        for number, call in enumerate(reply.tool_calls)
    ]
    uses = [ToolUse(call.name, arguments_in(call.arguments)) for call in calls]
    (thread := Thread(turn.messages)).replied(answer_in(reply.text, turn.messages), calls, uses, 0)
    tools = as_functions(turn.tools)
    return {"messages": thread.messages} | ({"tools": tools} if tools else {})


def _continues(row: Row, earlier: Row) -> bool:
    *asked, reply = earlier["messages"]
    later = row["messages"]
    same_start = row.get("tools") == earlier.get("tools") and later[: len(asked)] == asked
    return same_start and len(later) > len(asked) and _said(later[len(asked)]) == _said(reply)


def _said(message: Message) -> tuple[str, list[dict[str, str]]]:
    """A reply without its calls' ids, which the harness may have replaced."""
    return str(message["content"]).strip(), [call["function"] for call in message.get("tool_calls", ())]
