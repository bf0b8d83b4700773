"""The calls that a trial of a captured app or step makes, sized from what was captured."""

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from pact.evals.cases import Case, CaseSet, case_from
from pact.evals.rubric_check import CRITERIA
from pact.evals.steps_check import CALLS, STEPS_AGREE
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.ir.strategy import Strategy
from pact.steps.requests import REQUEST, CapturedCall
from pact_grid.plan.calls import calls_of
from pact_grid.plan.tokens import CHARACTERS_PER_TOKEN, JUDGE_PROMPT, fixed_tokens, prompt_tokens
from pact_grid.protocol.plan import Cell, CellKind, Plan

_SAMPLE = 200
_USUAL_RULING = 64
"""The tokens of a judge's reason and verdict."""


class ExpectedCall(NamedTuple):
    """The tokens that one trial has a model read and write, on average."""

    binding: str
    read: float
    written: float


def captured_calls(plan: Plan, cell: Cell, cases: CaseSet) -> tuple[list[ExpectedCall], list[ExpectedCall]] | None:
    """Those that answer one trial, and those that grade it. None unless the cases are captured ones."""
    strategy = plan.strategies[cell.strategy]
    sample = islice(cases.scored_cases(), _SAMPLE)
    if strategy.app:
        requests = [case for case in sample if CALLS in case.fields] if strategy.app.steps else []
        return _of_app(plan, cell, requests) if requests else None
    if cases.model_labelled and REQUEST in case_from(cases[0]).columns and cell.kind != CellKind.GIVEN:
        return _of_step(plan, cell, cases, [*sample])
    return None


def _of_step(
    plan: Plan, cell: Cell, cases: CaseSet, sample: Sequence[Case]
) -> tuple[list[ExpectedCall], list[ExpectedCall]]:
    strategy = plan.strategies[cell.strategy]
    written = fmean(_tokens(case.expected, case.fields.get(EXPECTED_TOOLS)) for case in sample)
    asked = 1 - cases.model_labelled / len(cases) if cell.captured else 1
    given = prompt_tokens(strategy, cases) - fixed_tokens(strategy)
    judged = fmean(case.fields.get(CRITERIA) != [] for case in sample)
    return [*_by_agent(cell, strategy, asked, given, written)], [*_by_judges(plan, cell, judged, given, written)]


def _of_app(plan: Plan, cell: Cell, sample: Sequence[Case]) -> tuple[list[ExpectedCall], list[ExpectedCall]]:
    """A step that stays is asked only where an earlier answer has changed, and only a changed answer is judged.

    Prose from another model always differs. Labels, fields and tool calls are taken to agree.
    """
    strategy = plan.strategies[cell.strategy]
    assert strategy.app
    members = {each.name: each for each in strategy.members}
    uses = (use for use in plan.suites[cell.suite].checks if use.metric == f"{STEPS_AGREE}:judged")
    judged = {step for use in uses for step in use.data().get("steps", ())}
    answering, grading = list[ExpectedCall](), list[ExpectedCall]()
    for case in sample:
        has_changed, share = False, 1 / len(sample)
        for call in (each for each in map(CapturedCall.of, case.fields[CALLS]) if each.step in members):
            member, binding = members[call.step], _binding(cell, members[call.step])
            stays = not strategy.app.steps[call.step].is_bound and plan.bindings[binding].model == call.model
            if stays and not (has_changed or cell.slo.is_timed):
                continue
            given, written = _sizes(call, member, case)
            answering += _by_agent(cell, member, share, given, written)
            if call.step in judged and not call.tool_calls:
                grading += _by_judges(plan, cell, share, given, written)
                has_changed = True
    return _summed(answering), _summed(grading)


def _summed(calls: Sequence[ExpectedCall]) -> list[ExpectedCall]:
    """One for each model."""
    groups = ([call for call in calls if call.binding == name] for name in dict.fromkeys(c.binding for c in calls))
    return [ExpectedCall(own[0].binding, sum(c.read for c in own), sum(c.written for c in own)) for own in groups]


def _sizes(call: CapturedCall, member: Strategy, case: Case) -> tuple[float, float]:
    """The tokens of what varies in its prompt, and of its answer. A stream may have come with no counts."""
    if not (call.tokens and member.step):
        return _tokens(case.input), _tokens(call.answer, call.tool_calls)
    offered = (function.model_dump_json() for function in member.functions.values())
    fixed = _tokens("".join((member.step.system, *map("".join, member.step.examples), *offered)))
    return max(call.tokens[0] - fixed, 0), call.tokens[1]


def _tokens(text: str, tool_calls: object = None) -> float:
    return (len(text) + len(str(tool_calls or ""))) / CHARACTERS_PER_TOKEN


def _binding(cell: Cell, strategy: Strategy) -> str:
    return cell.others.get(strategy.model or "", cell.binding)


def _by_agent(cell: Cell, strategy: Strategy, share: float, given: float, written: float) -> Iterator[ExpectedCall]:
    for each in calls_of(strategy) if share else ():
        count, capped = share * each.usual, min(written, each.max_tokens or written)
        yield ExpectedCall(_binding(cell, each.strategy), count * (fixed_tokens(each.strategy) + given), count * capped)


def _by_judges(plan: Plan, cell: Cell, share: float, given: float, written: float) -> Iterator[ExpectedCall]:
    """A judge reads the captured answer beside the new one."""
    for judge in plan.suites[cell.suite].judges.values() if share else ():
        yield ExpectedCall(judge, share * (JUDGE_PROMPT + given + 2 * written), share * _USUAL_RULING)
