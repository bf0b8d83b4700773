"""`rubric`: a judge says whether the answer meets criteria written in plain words."""

from collections.abc import Mapping

from pydantic import BaseModel, Field, StrictBool

from pact.evals.cases import Case
from pact.evals.check import ColumnKind, JudgedCheck, Mark, Objection
from pact.evals.judge import TOO_SHORT, Judge, fenced, is_too_short
from pact.evals.tool_checks import Expected
from pact.harness.events import Answer
from pact.ir.document import Prose
from pact.ir.json_schema import json_in

CRITERIA = "criteria"


class _Ruling(BaseModel):
    # A constrained judge must give its reason, and so thinks before it rules.
    model_config = {"json_schema_serialization_defaults_required": True}

    reason: str = ""
    meets: StrictBool


class Rubric(JudgedCheck):
    criteria: Prose | None = Field(None, min_length=1)
    """By default, each case's own `criteria`, which are judged one by one."""

    def columns(self) -> Mapping[str, ColumnKind]:
        return {"context": "list"} if self.criteria else {"context": "list", CRITERIA: "list"}

    def objection(self, case: Case) -> Objection | None:
        own = case.fields.get(CRITERIA)
        if self.criteria or (own is not None and all(isinstance(each, str) and each.strip() for each in own)):
            return None
        fix = f"give the check `{CRITERIA}`; or give them to the case, as text, or as `[]` if it needs no judge"
        return Objection("`rubric` has no criteria for this case", fix)

    def judges_text(self) -> bool:
        """A case with no criteria of its own may well have a one-word answer."""
        return bool(self.criteria)

    async def ask(self, case: Case, answer: Answer, judge: Judge) -> Mark:
        mark = Mark(1)
        for criteria in [self.criteria] if self.criteria else case.fields[CRITERIA]:
            if is_too_short(answer.text):
                return Mark(0, TOO_SHORT)
            if not (mark := await self._ruled(criteria, case, answer, judge)).score:
                break
        return mark

    async def _ruled(self, criteria: str, case: Case, answer: Answer, judge: Judge) -> Mark:
        # A case's own criteria may forbid a call, and a judge who saw none would pass the answer.
        calls = (
            "" if self.criteria else "\n".join(str(Expected(use.name, use.arguments or {})) for use in answer.tool_uses)
        )
        parts = {
            "Criteria": criteria,
            "Input": case.input,
            "Context": "\n".join(map(str, case.fields.get("context", ()))),
            "A reference answer": case.expected,
            "The tools that were called": calls and fenced(calls),
            "The answer to grade": fenced(answer.text),
        }
        prompt = "".join(f"{title}:\n{text}\n\n" for title, text in parts.items() if text)
        prompt += 'Does the answer meet all the criteria? Reply with JSON only: {"reason": "…", "meets": true or false}'
        ruling = await judge.ask(prompt, lambda text: _Ruling.model_validate(json_in(text)), _Ruling)
        return Mark(float(ruling.meets), ruling.reason)
