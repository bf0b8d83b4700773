"""Grades one answer: deterministic checks first, and judges only for a case that those leave open."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from pact.evals.cases import Case
from pact.evals.check import NEGATION, Check, CheckResult, JudgedCheck, Mark, NoMark, quoted
from pact.evals.judge import SAYS_NOTHING, Judge, says_nothing
from pact.evals.python_check import Python
from pact.evals.right_answers import mark_of
from pact.harness.events import Answer, TrialError
from pact.plugins import line_in

ENDINGS = {
    "max_steps": "the loop reached `max_steps`",
    "invalid_output": "the answer does not keep `contract.io`",
    "token_budget": "it went over `budget.tokens`",
    "time_budget": "it went over `budget.time`",
    "cost_budget": "it went over `budget.cost`",
    "cycle": "the loop went round `budget.repeats` times with nothing changed",
    "node_failed": "the graph ended on a `ref`, code or member that had failed",
    "blocked": "a guardrail stopped it, and has nothing to `say`",
    "policy_violation": "a tool call broke a policy",
    "cancelled": "it was cancelled",
    "context_exceeded": "the prompt is too long for the model's context",
    "content_filtered": "the model's content filter refused the request",
}


def why_ended(answer: Answer) -> str:
    if answer.refusal:
        return answer.refusal if answer.ended == "node_failed" else f"{ENDINGS[answer.ended]}: {answer.refusal}"
    return answer.violation.cause if answer.violation else ENDINGS[answer.ended]


def _placed(check: Check, result: CheckResult, passed_over: Mapping[str, int]) -> CheckResult:
    if check.dimension or check.metric in passed_over:
        return replace(result, dimension=check.dimension, passed_over=passed_over.get(check.metric, 0))
    return result


def _sees_every_answer(check: Check) -> bool:
    """A score of its own would be flattered if a judge saw only the answers that pass otherwise."""
    return bool(check.dimension) or (isinstance(check, JudgedCheck) and check.is_scored_alone)


def _no_judges(check: JudgedCheck) -> Sequence[Judge]:
    raise TrialError("judge", f"the check `{check.metric}` has no judge")


async def grade(
    checks: Sequence[Check],
    case: Case,
    answer: Answer,
    judges: Callable[[JudgedCheck], Sequence[Judge]] = _no_judges,
    isolated: Callable[[Check, Case, Answer], Awaitable[CheckResult]] | None = None,
) -> list[CheckResult]:
    """Raises `TrialError` where a check or its judge fails: that is never a score.

    `isolated` gives `result_of` for the checks that could hold this process up, or end it.
    """
    results = [] if answer.ended == "answered" else [CheckResult("contract", False, 0, why_ended(answer))]
    unmarked: list[tuple[Check, NoMark]] = []
    passed_over: dict[str, int] = {}
    for check in sorted(checks, key=lambda check: isinstance(check, JudgedCheck)):
        try:
            if not isinstance(check, JudgedCheck):
                if isolated and check.needs_isolation(case):
                    result = await isolated(check, case, answer)
                elif check.slow:
                    result = await asyncio.to_thread(result_of, check, case, answer)
                else:
                    result = result_of(check, case, answer)
                results.append(_placed(check, result, passed_over))
                continue
            if _sees_every_answer(check) or all(result.passed for result in results):
                results.append(_placed(check, await _judged(check, case, answer, judges(check)), passed_over))
                continue
        except NoMark as why:
            unmarked.append((check, why))
        except TrialError:
            raise
        except (Exception, SystemExit) as error:
            raise _failure(check, error) from error
        passed_over[check.metric] = passed_over.get(check.metric, 0) + 1
    for check, cause in unmarked:
        if check.dimension or all(result.passed for result in results):
            raise TrialError("check", f"`{check.metric}` gives no mark: {cause}")
    return results


def result_of(check: Check, case: Case, answer: Answer) -> CheckResult:
    """The result of a check that has no judge. Raises `NoMark`, or `TrialError` if the check fails."""
    try:
        return _result(check, mark_of(check, case, answer), answer)
    except (NoMark, TrialError):
        raise
    except (Exception, SystemExit) as error:
        raise _failure(check, error) from error


def _failure(check: Check, error: BaseException) -> TrialError:
    where = line_in(check.module if isinstance(check, Python) else type(check).__module__, error)
    return TrialError("check", f"the check `{name_of(check)}` failed{where}: {error!r}"[:400])


def name_of(check: Check) -> str:
    """What an error calls a check: a user's function by its `ref`, and any other by its metric."""
    return check.ref if isinstance(check, Python) else check.metric


def _result(check: Check, mark: Mark, answer: Answer) -> CheckResult:
    if not isinstance(mark, Mark):
        raise TypeError(f"it returned a value of type `{type(mark).__name__}`; return `Mark(score, reason)`")
    score, reason, passed, moot = mark.score, mark.reason, mark.passed, mark.moot
    if not 0 <= score <= 1:
        raise ValueError(f"its score is {score}; give one from 0 to 1")
    passed = score >= check.threshold and score > 0 if passed is None else passed
    if check.metric.startswith(NEGATION):
        if moot or not (answer.text.strip() or any(use.result is None for use in answer.tool_uses)):
            return CheckResult(check.metric, False, 0, reason if moot else "an empty answer passes no negated check")
        held = f"`{check.metric.removeprefix(NEGATION)}` must not hold, and it does: {reason or quoted(answer.text)}"
        reason, causes = (held, mark.causes) if passed else ("", ())
        return CheckResult(check.metric, not passed, float(not passed), reason, causes=causes)
    causes, fields = () if passed else mark.causes, "".join(["1" if right else "0" for right in mark.fields])
    return CheckResult(check.metric, bool(passed), float(score), reason, causes=causes, fields=fields)


async def _judged(check: JudgedCheck, case: Case, answer: Answer, judges: Sequence[Judge]) -> CheckResult:
    if check.judges_text() and says_nothing(answer.text, case.expected):
        return CheckResult(check.metric, False, 0, SAYS_NOTHING)
    results = [_result(check, await check.ask(case, answer, judge), answer) for judge in judges]
    if len(results) == 1:
        return results[0]
    middle = sorted(results, key=lambda result: (result.passed, result.score))[(len(results) - 1) // 2]
    reasons = (
        f"{judge.model} gave {result.score:g}: {result.reason}" for judge, result in zip(judges, results, strict=True)
    )
    return CheckResult(check.metric, middle.passed, middle.score, "; ".join(reasons))
