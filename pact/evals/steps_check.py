"""`steps_agree`: a program takes a request's captured steps, each agrees by its own checks, and it prints the same."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import orjson
from pydantic import PrivateAttr

from pact.evals.cases import VARIABLES, Case
from pact.evals.check import Check, ColumnKind, JudgedCheck, Mark, NoMark, Objection, UnknownCheck, build_check
from pact.evals.grading import grade
from pact.evals.judge import Judge
from pact.evals.rubric_check import CRITERIA, Rubric
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.harness.events import Answer, Message, ToolUse
from pact.ir.functions import as_text
from pact.ir.suite import CheckUse

STEPS_AGREE = "steps_agree"
CALLS = "calls"
"""The column of a request's captured calls."""
AGREES = (
    "It says what the reference answer says, in all that matters: the same facts, decisions and promises, none that "
    "conflict with those, and the same language and form. Its wording may differ."
)
"""The criteria by which a judge compares prose with a captured answer."""
_EFFECT, _EXCERPTS = "effect", "excerpts"


class ServedCall(NamedTuple):
    """One call that a program made of a step, with the answer that it got."""

    step: str
    input: str
    variables: Mapping[str, str]
    answer: str
    tool_calls: Sequence[Mapping[str, Any]]
    """Each with `name` and `arguments`."""
    effect: str | None = None
    """How its request's new answers change what the program prints, if they do. None where that was not compared."""
    excerpts: Sequence[str] = ()
    """Where the program prints only a part of the answer: that of the captured one, and that of this."""

    def messages(self) -> tuple[Message, Message]:
        """As it stands in the conversation of the program's answer."""
        asked = {"role": "user", "name": self.step, "content": self.input, "variables": self.variables}
        said: Message = {"role": "assistant", "name": self.step, "content": self.answer, CALLS: self.tool_calls}
        said |= {} if self.effect is None else {_EFFECT: self.effect, _EXCERPTS: [*self.excerpts]}
        return asked, said


def step_calls(answer: Answer) -> list[ServedCall]:
    named = [message for message in answer.conversation if "name" in message]
    return [
        ServedCall(asked["name"], asked["content"], asked["variables"], said["content"], said[CALLS])._replace(
            effect=said.get(_EFFECT), excerpts=tuple(said.get(_EXCERPTS, ()))
        )
        for asked, said in zip(named[::2], named[1::2], strict=True)
    ]


def with_captured(
    made: Sequence[ServedCall], captured: Sequence[Mapping[str, Any]], steps: Iterable[str]
) -> Iterator[tuple[Mapping[str, Any], ServedCall]]:
    """The calls of these steps, each after the captured call that had its place among its step's."""
    for step in steps:
        own = (call for call in made if call.step == step)
        yield from zip((call for call in captured if call["step"] == step), own, strict=False)


class _Difference(NamedTuple):
    """A call whose answer is not the captured one to the letter, as a case for its step's checks."""

    call: ServedCall
    checks: Sequence[Check]
    case: Case
    answer: Answer


class OfSteps(Check):
    """The part that the plain and the judged check share."""

    steps: dict[str, tuple[CheckUse, ...]] = {}
    """Each step's checks. By default, those of its agent's suite."""
    _built: dict[str, list[Check]] = PrivateAttr(default_factory=dict)

    def inner(self) -> dict[str, list[Check]]:
        self._built = self._built or {step: [*map(build_check, uses)] for step, uses in self.steps.items()}
        return self._built

    def columns(self) -> Mapping[str, ColumnKind]:
        return {CALLS: "json"}

    def objection(self, case: Case) -> Objection | None:
        calls = case.fields.get(CALLS)
        if not (isinstance(calls, list) and calls and all(map(_is_call, calls))):
            return Objection(f"`{STEPS_AGREE}` needs the `{CALLS}` that were captured", "run `pact capture` again")
        return None

    def prepare(self, root: Path) -> Any:
        return {step: [[each.version, each.prepare(root)] for each in checks] for step, checks in self.inner().items()}

    def _differences(self, case: Case, answer: Answer) -> Iterator[_Difference]:
        for before, now in with_captured(step_calls(answer), case.fields[CALLS], self.steps):
            text, calls = before.get("answer", ""), list(before.get("tool_calls", ()))
            if (text, calls) != (now.answer, list(now.tool_calls)):
                fields = {EXPECTED_TOOLS: calls, VARIABLES: now.variables, CRITERIA: [] if calls else [AGREES]}
                own = Case("", "", now.input, text, "", fields)
                uses = tuple(ToolUse(call["name"], call["arguments"]) for call in now.tool_calls)
                tools = tuple({"name": use.name, "parameters": {}} for use in uses)
                yield _Difference(now, self.inner()[now.step], own, Answer(now.answer, tool_uses=uses, tools=tools))


class StepsAgree(OfSteps):
    """A captured program takes the steps in the case's `calls`, each answer agrees by its step's checks, and what
    the program prints stays the same.

    It applies the checks that need no judge. Where a step's checks can say nothing, nothing may differ.
    """

    version = 3
    slow: ClassVar[bool] = True

    def objection(self, case: Case) -> Objection | None:
        if objection := super().objection(case):
            return objection
        if self.steps and not any(call["step"] in self.steps for call in case.fields[CALLS]):
            return Objection(f"none of the case's `{CALLS}` is of one of the app's `steps`", "drop the row")
        return None

    def needs_isolation(self, case: Case) -> bool:
        """Wherever a step's check might, since that gets another case."""
        inner = (check for checks in self.inner().values() for check in checks)
        return any(
            type(check).needs_isolation is not Check.needs_isolation or check.needs_isolation(case) for check in inner
        )

    def time_limit(self) -> float:
        return sum(check.time_limit() for checks in self.inner().values() for check in checks)

    def mark(self, case: Case, answer: Answer) -> Mark:
        made = [call.step for call in step_calls(answer) if call.step in self.steps]
        captured = [call["step"] for call in case.fields[CALLS] if call["step"] in self.steps]
        differences = [*self._differences(case, answer)]
        for (step, *_), checks, own, given in differences:
            able = [check for check in checks if not check.objection(own)]
            expected = own.fields[EXPECTED_TOOLS]
            calls = [{"name": use.name, "arguments": use.arguments} for use in given.tool_uses]
            if _in_any_order(calls) != _in_any_order(expected):
                return Mark(0, f"`{step}` called {as_text(calls)[:200]}, and not {as_text(expected)[:200]}")
            if not expected and (not able or len(able) < len(checks)):
                return Mark(0, f"`{step}` gave another answer, and its checks cannot compare the two")
            plain = [check for check in able if not isinstance(check, JudgedCheck)]
            is_only_judged = all(isinstance(check, JudgedCheck) or check.reads_tool_calls() for check in able)
            if is_only_judged and _is_bare_json(own.expected) and not _is_bare_json(given.text):
                return Mark(0, f"`{step}` gave no bare JSON, as the captured answer is")
            for result in (each for each in asyncio.run(grade(plain, own, given)) if not each.passed):
                return Mark(0, f"`{step}`: {result.reason}")
        if sorted(made) != sorted(captured):
            return Mark(0, f"its steps were {', '.join(made) or 'none'}, and not {', '.join(captured)}")
        for call in (each.call for each in differences if each.call.answer != each.case.expected):
            if call.effect is None:
                raise NoMark("what the program printed with this answer was not compared; run it again with `--fresh`")
            if call.effect:
                return Mark(0, call.effect)
        return Mark(1)


class StepsAgreeByJudge(OfSteps, JudgedCheck):
    """Applies the steps' judged checks, and compares the parts of their answers that the program prints.

    An answer that is the captured one goes to no judge.
    """

    version = 3

    threshold: float = 0.5
    """The least score, from 0 to 1, at which one answer passes."""

    def judges_text(self) -> bool:
        return False

    async def ask(self, case: Case, answer: Answer, judge: Judge) -> Mark:
        for call, checks, own, given in self._differences(case, answer):
            # Beside a tool call there may be no text to judge.
            able = [check for check in checks if own.expected.strip() and not check.objection(own)]
            for result in await grade(able, own, given, lambda _: [judge]):
                if not result.passed:
                    return Mark(0, f"`{call.step}`: {result.reason}")
            if call.excerpts:
                (before, now), rubric = call.excerpts, Rubric.model_validate({"metric": "rubric", "criteria": AGREES})
                part = Case("", "", call.input, before, "", {VARIABLES: call.variables})
                if not (mark := await rubric.ask(part, Answer(now), judge)).score:
                    return Mark(0, f"`{call.step}`, in the part of its answer that the program prints: {mark.reason}")
        return Mark(1)


def check_named(member: str) -> type[Check]:
    if member not in ("", "judged"):
        raise UnknownCheck(f"unknown check `{STEPS_AGREE}:{member}`", f"write `{STEPS_AGREE}`")
    return StepsAgreeByJudge if member else StepsAgree


def for_steps(use: CheckUse, steps: Mapping[str, Sequence[CheckUse]]) -> Iterator[CheckUse]:
    """`steps_agree` with these steps' checks, and a `steps_agree:judged` for each of those that needs a judge."""
    written = {step: [each.data() for each in uses] for step, uses in steps.items()}
    yield CheckUse.model_validate(use.data() | {"steps": written})
    for step, uses in steps.items():
        for each in uses:
            if isinstance(check := build_check(each), JudgedCheck):
                own = {"metric": f"{STEPS_AGREE}:judged", "steps": {step: [each.data()]}}
                yield CheckUse.model_validate(own | ({"judge": list(check.judge)} if check.judge else {}))


def _in_any_order(calls: Sequence[Mapping[str, Any]]) -> list[str]:
    return sorted(json.dumps(call, sort_keys=True) for call in calls)


def _is_bare_json(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict | list)
    except ValueError:
        return False


def _is_call(call: Any) -> bool:
    if not (isinstance(call, dict) and "step" in call and isinstance(call.get("tool_calls", []), list)):
        return False
    tokens = call.get("tokens") or [0, 0]
    return (
        all(isinstance(call.get(name, ""), str) for name in ("step", "key", "model", "answer"))
        and all(isinstance(each, dict) and each.keys() == {"name", "arguments"} for each in call.get("tool_calls", ()))
        and isinstance(redacted := call.get("redacted", []), list)
        and all(isinstance(text, str) for text in redacted)
        and isinstance(tokens, list)
        and list(map(type, tokens)) == [int, int]
    )
