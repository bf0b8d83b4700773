"""Whether a trial's mark rests on a call that got no proper result, and so says nothing about the model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pact.evals.cases import CASE_TOOLS, TOOL_RESULTS, Case
from pact.evals.check import NEGATION, Check
from pact.evals.grading import grade
from pact.evals.matching import example_of, includes
from pact.evals.tool_checks import EXPECTED_TOOLS, ExpectedCall, ToolCheck, expected_tools
from pact.harness.compiled_strategy import CompiledStrategy
from pact.harness.drivers import Replay
from pact.harness.events import Answer, AskApproval, CallTool, Decided, Replied, ToolReturned, ToolUse, TrialError
from pact.harness.replies import arguments_in, respelled
from pact.ir.strategy import below
from pact_grid.protocol.plan import BoundTool
from pact_grid.tools.toolbox import bound_tool, known_result


class MadeCall(NamedTuple):
    """A call that was put to a tool, or to the case for approval."""

    step: int
    key: str
    """Of its tool in the cell's toolset."""
    name: str
    arguments: dict[str, Any]
    source: str
    """As `ToolReturned` has it, or `unapproved` where the case did not answer the question."""
    failed: bool
    result: str = ""


def made_calls(
    past: Replay, compiled: CompiledStrategy, tools: Mapping[str, BoundTool], case: Case
) -> Iterator[MadeCall]:
    """The calls in a trial's events, those inside a framework's own loop too."""
    own = case.fields.get(CASE_TOOLS, ())
    names, compiled = {*tools, *(tool["name"] for tool in own)}, compiled.with_tools(own)
    for number, event in past.events.items():
        match past.steps[number], event:
            case CallTool() as step, ToolReturned():
                key = below(step.by, step.name)
                yield MadeCall(number, key, step.name, step.arguments, event.source, event.failed, event.text)
            case AskApproval() as step, Decided(missing=True):
                arguments = arguments_in(step.question[len(step.name) + 1 : -1]) or {}
                yield MadeCall(number, below(step.by, step.name), step.name, arguments, "unapproved", True)
            case _, Replied() if event.reply.delegated:
                for name, given, result, failed in event.reply.delegated.uses:
                    if name in names and result is not None and not compiled.own_result(name, given):
                        known = known_result(bound_tool(tools, name), CallTool(name, given or {}), case)
                        source = known.source if known else tools[name].source
                        yield MadeCall(number, name, name, given or {}, source, failed, result)


def missing_result(call: MadeCall) -> TrialError:
    """The error of a trial whose mark would rest on a result or an approval that the workspace does not give."""
    if call.source == "unapproved":
        return TrialError("no-approval", f"the case's `approvals` do not answer `{call.name}`; give it a yes or a no")
    fix = "add one to the tool's `canned` or the case's `tool_results`, with `error: true` if the call is wrong"
    return TrialError("no-canned-result", f"{call.name}({respelled(call.arguments)[:200]}) has no canned result; {fix}")


async def deciding(
    missing: Sequence[MadeCall], checks: Sequence[Check], case: Case, answer: Answer, has_policy: bool
) -> list[MadeCall]:
    """Those of `missing` whose proper results could have changed the mark."""
    of_calls = [check for check in checks if isinstance(check, ToolCheck)]
    missing = [call for call in missing if not _is_wrong(call, of_calls, case, answer)]
    if not missing or answer.violation:
        return []
    wanting = [check for check in of_calls if not check.metric.startswith(NEGATION)]
    only_calls_count = bool(wanting) and len(wanting) == len(checks) and not has_policy
    if only_calls_count and all(each.passed for each in await grade(wanting, case, answer)):
        return []
    answer = replace(answer, ended="answered", text=answer.text or "…")
    for check in of_calls:
        at_best = _at_best(answer, missing, check, case) if check in wanting else answer
        if not (await grade([check], case, at_best))[0].passed:
            return []
    return missing


def _is_wrong(call: MadeCall, checks: Sequence[ToolCheck], case: Case, answer: Answer) -> bool:
    """Whether the case says which call is right, and the model made another."""
    if not any(use.name == call.name for use in answer.tool_uses):
        return False
    lists_forbidden = any(check.metric.startswith(NEGATION) and not check.own() for check in checks)
    listed = None if lists_forbidden else _listed(case)
    own = [each for check in checks if not check.metric.startswith(NEGATION) for each in check.own()]
    if wanted := [each for each in (*own, *(listed or ())) if each.name == call.name]:
        if not any(includes(each.arguments, call.arguments) for each in wanted):
            return True
        if any(each.arguments and includes(each.arguments, call.arguments) for each in wanted):
            return False
    elif listed is not None and not any(check.allow_other_calls for check in checks):
        return True
    return call.source == "missing" and call.name in case.fields.get(TOOL_RESULTS, {})


def _listed(case: Case) -> list[ExpectedCall] | None:
    with suppress(ValueError):
        return expected_tools(case) if EXPECTED_TOOLS in case.fields else None
    return None


def _at_best(answer: Answer, missing: Sequence[MadeCall], check: ToolCheck, case: Case) -> Answer:
    """As if the model had made just the calls that were still wanted, after the first that got no result."""
    names = {call.name for call in missing}
    first = next((at for at, use in enumerate(answer.tool_uses) if use.name in names and use.failed), -1)
    made, wanted = list(answer.tool_uses[: first + 1]), list(check.wanted(case))
    left = list(made)
    for call in sorted(wanted, key=lambda call: -len(call.arguments)):
        if met := next((use for use in left if check.meets(use, call, answer)), None):
            left.remove(met)
            wanted.remove(call)
    rest = [ToolUse(call.name, example_of(call.arguments)) for call in wanted]
    anything = tuple({"name": use.name, "parameters": {}} for use in rest)
    return replace(answer, tool_uses=(*made, *rest), tools=(*answer.tools, *anything))
