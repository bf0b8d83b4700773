"""`rubric`: a judge says whether the answer meets criteria written in plain words."""

from collections.abc import Mapping

from pydantic import BaseModel, Field, StrictBool

from pact.evals.cases import TURNS, USER_SCRIPT, Case, references, turn_text, variables_text
from pact.evals.check import ColumnKind, JudgedCheck, Mark, Objection
from pact.evals.earlier_replies import earlier_replies
from pact.evals.judge import SAYS_NOTHING, Judge, fenced, says_nothing
from pact.evals.judge_replies import fenced_in, ruling_in
from pact.evals.tool_checks import ExpectedCall
from pact.harness.events import Answer, ToolUse
from pact.harness.thread import result_text
from pact.ir.document import Prose
from pact.ir.media import text_in

CRITERIA = "criteria"

_SEVERAL_REFERENCES = "Reference answers, of which any one is right"
_UNSEEN = "This is not known. If the criteria require or forbid a call, do not take them as met."


class _Ruling(BaseModel):
    # Whether the answer meets the criteria, and why. A docstring would go to the judge, as part of the schema.
    # A constrained judge must give its reason, and so thinks before it rules.
    model_config = {"json_schema_serialization_defaults_required": True}

    reason: str = ""
    meets: StrictBool


def _shown(use: ToolUse) -> str:
    """A call and its result, each in a fence of its own, so that a result cannot pass for another call."""
    call = fenced(str(ExpectedCall(use.name, use.arguments or {})))
    return (
        f"{call}\nwas not run" if use.result is None else f"{call}\ngave\n{fenced(result_text(use.result, use.failed))}"
    )


def _input(case: Case, answer: Answer) -> str:
    """The case's input. In a conversation, the agent's earlier replies stand in their places."""
    if USER_SCRIPT in case.fields:
        said = ((each["role"], text_in(each["content"])) for each in answer.conversation if each["role"] != "tool")
        return "\n".join(f"{role}:\n{fenced(text)}" for role, text in said if text)
    if not (replies := earlier_replies(case, answer)):
        return case.input
    lines = []
    for index, turn in enumerate(case.fields[TURNS]):
        if index in replies:
            lines.append(f"assistant (the agent's own reply):\n{fenced(replies[index])}")
        lines.append(turn_text(turn))
    return "\n".join(lines)


class Rubric(JudgedCheck):
    """A judge rules on the answer, and sees what the agent retrieved and called."""

    criteria: Prose | None = Field(None, min_length=1)
    """What the answer must do, in plain words. By default each case's own `criteria`: a text, a list that is judged one
    by one, or `[]` for no judge."""

    def columns(self) -> Mapping[str, ColumnKind]:
        return {"context": "list"} if self.criteria else {"context": "list", CRITERIA: "list"}

    def objection(self, case: Case) -> Objection | None:
        own = case.fields.get(CRITERIA)
        if self.criteria or (own is not None and all(isinstance(each, str) and each.strip() for each in own)):
            return None
        fix = f"give the check `{CRITERIA}`; or give them to the case, as text, or as `[]` if it needs no judge"
        return Objection("`rubric` has no criteria for this case", fix)

    def judges_text(self) -> bool:
        """A case with no criteria of its own goes to no judge, whatever its answer."""
        return bool(self.criteria)

    async def ask(self, case: Case, answer: Answer, judge: Judge) -> Mark:
        mark = Mark(1)
        for criteria in [self.criteria] if self.criteria else case.fields[CRITERIA]:
            if says_nothing(answer.text, case.expected):
                return Mark(0, SAYS_NOTHING)
            if not (mark := await self._ruled(criteria, case, answer, judge)).score:
                break
        return mark

    async def _ruled(self, criteria: str, case: Case, answer: Answer, judge: Judge) -> Mark:
        calls = "\n".join(map(_shown, (*answer.escapes, *answer.tool_uses)))
        right = references(case)
        parts = {
            "Criteria": criteria,
            "Input": _input(case, answer),
            "What the agent was told with it": variables_text(case),
            "Context": "\n".join(map(str, case.fields.get("context", ()))),
            "A reference answer" if len(right) < 2 else _SEVERAL_REFERENCES: "\nor\n".join(right),
            "The passages that were retrieved": "\n".join(map(fenced, answer.passages)),
            "The tools that were called": calls if answer.calls_seen else _UNSEEN,
            "The answer to grade": fenced(answer.text),
        }
        prompt = "".join(f"{title}:\n{text}\n\n" for title, text in parts.items() if text)
        prompt += 'Does the answer meet all the criteria? Reply with JSON only: {"reason": "…", "meets": true or false}'
        graded = f"{case.input}\n{fenced_in(prompt)}"
        ruling = await judge.ask(
            prompt, lambda text: _Ruling.model_validate(ruling_in(text, ["meets"], graded)), _Ruling
        )
        return Mark(float(ruling.meets), ruling.reason)
