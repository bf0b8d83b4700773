"""Where DeepEval gives a full score because it had nothing to judge. None of those is a pass here.

What the answer lacks is its failure. What the case or the judge lacks gives no mark.
"""

from collections.abc import Mapping
from typing import Any

from pact.evals.check import Mark, NoMark
from pact.evals.deepeval.case_builder import DeepEvalCaseBuilder


def mark_if_unmeasurable(name: str, subject: DeepEvalCaseBuilder) -> Mark | None:
    """The mark of a trial that gives the metric `name` nothing to measure. Raises `NoMark`."""
    answer, needs = subject.answer, subject.needs
    if not answer.text.strip() and ("actual_output" in needs or not answer.tool_uses):
        return Mark(0, "the answer is empty", moot=True)
    if "retrieval_context" in needs and not subject.retrieval_context():
        if subject.case.fields.get("retrieval_context") and not subject.retrieves:
            raise NoMark("the case's `retrieval_context` is blank; fill it in")
        return Mark(0, f"nothing was retrieved by {', '.join(subject.retrieved_by) or 'a retriever'}", moot=True)
    if "context" in needs and not subject.texts("context"):
        raise NoMark("the case's `context` is blank; fill it in")
    if name == "ArgumentCorrectness" and not answer.tool_uses:
        return Mark(0, "no tool was called, so there are no arguments to judge", moot=True)
    if name == "ToolPermission" and not answer.tool_uses:
        raise NoMark("no tool was called; where that is a right answer, forbid tools with `not_tool_called`")
    return None


def why_vacuous(name: str, metric: Any, listed: Mapping[str, int]) -> str | None:
    """Why a measured answer fails whatever its score. `listed` counts what the judge found. Raises `NoMark`."""
    if listed.get("claims") == 0:
        return "the judge found no claim in the answer"
    if listed.get("plan") == 0:
        return "the judge found no plan in the trial"
    if listed.get("truths") == 0:
        raise NoMark("the judge found no fact to hold the answer against; check the passages, or use a stronger judge")
    if name == "KnowledgeRetention" and not metric.verdicts:
        raise NoMark("the judge found nothing to retain; give the case `turns` in which the user tells a fact")
    return None


def score_only_judged_turns(metric: Any) -> None:
    """Makes a metric that averages over a conversation's windows leave out those with no verdict, which score 1."""
    mean = metric._calculate_score
    metric._calculate_score = lambda windows: mean([window for window in windows if window.verdicts])
