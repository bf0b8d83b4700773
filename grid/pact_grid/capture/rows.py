"""Turns the grouped calls into the rows of suites: redacted, without duplicates, and with each request in one split."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

import orjson

from pact.errors import PactError, Place
from pact.evals.cases import LABELLED_BY, TURNS, VARIABLES
from pact.evals.rubric_check import CRITERIA
from pact.evals.steps_check import AGREES, CALLS
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.ir.media import with_media
from pact.ir.policy import Redact
from pact.ir.variables import filled
from pact.loader.turns import read_turns, with_input
from pact.secrets import held_secrets
from pact.secrets.sensitive import found_in
from pact.steps.matching import pieces_of
from pact.steps.prompts import UnfitRequest
from pact.steps.requests import REQUEST, request_id, texts_of
from pact_grid.authoring.redaction import Redactor, redacted_case
from pact_grid.capture.grouping import GroupedCalls, Step, StepCall
from pact_grid.capture.log import Run
from pact_grid.capture.splitting import with_splits
from pact_grid.protocol.pace import Countdown

APP = "app"
Row = dict[str, Any]
_CONTEXT = 48


def input_template(step: Step) -> str | None:
    """The suite's `columns.input`, where its rows hold only the variables of the user's message."""
    user = step.template.user
    fixed, names = pieces_of(user)
    return user if names and any(fixed) and not step.has_turns and not user.endswith("\n") else None


class RowMaker:
    """Makes the rows of every step's suite and of the app's, and counts what it leaves out."""

    def __init__(self, calls: GroupedCalls, policy: Redact, runs: dict[str, Run], say: Callable[[str], None]) -> None:
        """`runs` are those whose requests are the app's cases."""
        self._calls, self._policy, self._runs, self._say = calls, policy, runs, say
        self._secrets = held_secrets()
        templates = (step.template for step in calls.steps.values())
        texts = (text for each in templates for form in (each.system, each.user) for text in pieces_of(form)[0])
        self._spared = [text for text in texts if found_in(text, policy.kinds)]
        """The program's own text, where it has what looks like a user's, such as the address of its help desk."""
        self._known: dict[bytes, int] = {}
        self.duplicates, self.differing = Counter[str](), Counter[str]()
        self.redacted, self.skipped = Counter[str](), Counter[str]()

    def __iter__(self) -> Iterator[tuple[str, Row]]:
        """Each row after the name of its suite."""
        # No suite may be left without a test.
        firsts = [step.gradable for step in self._calls.steps.values()]
        firsts.append(numbers[0] for numbers in self._calls.requests.values() if self._run_of(numbers))
        countdown = Countdown(self._say, "writing the cases")
        for done, (numbers, split) in enumerate(with_splits(self._calls, firsts)):
            countdown.reach(done, len(self._calls.requests))
            yield from self._rows_of([self._calls[number] for number in numbers], split, self._run_of(numbers))

    def _run_of(self, numbers: Sequence[int]) -> Run | None:
        return self._runs.get(self._calls.runs[numbers[0]])

    def _rows_of(self, calls: Sequence[StepCall], split: str, run: Run | None) -> Iterator[tuple[str, Row]]:
        cases = [*map(_as_case, calls), {"input": run.input, "expected": run.output} if run else {}]
        redactor = Redactor(self._policy, self._secrets)
        redactor.reserve(orjson.dumps(cases).decode())
        for text in self._spared:
            redactor.spare(text)
        for call in calls:
            for text in _in_context(self._calls.steps[call.captured.step], call):
                redactor.overhear(text)
        *cases, whole = redactor.thoroughly(lambda: list(map(partial(redacted_case, redactor), cases)))
        self.redacted.update(redactor.replaced)
        request = request_id(call.captured.key for call in calls)
        inputs, made = [], []
        for call, case in zip(calls, cases, strict=True):
            name, step = call.captured.step, self._calls.steps[call.captured.step]
            inputs.append(_restore_fixed_text(step, case))
            made += [_as_captured(call, case)] if run else []
            try:
                given, answer = _given(step, call, case, inputs[-1]), _answer(step, case)
            except UnfitRequest as cause:
                self.skipped[str(cause)] += 1
                continue
            if self._is_new(name, [call.given.media, _without_ids(case)], answer):
                about = {"split": split, LABELLED_BY: call.captured.model, REQUEST: request}
                yield name, given | answer | about | {"id": call.captured.key}
        if run:
            # Requests with one input count as one in a proof, and all that varies may be in the system message.
            asked = [inputs[0].strip(), *(text for text in cases[0][VARIABLES].values() if text not in inputs[0])]
            given_text = "\n".join(asked).strip() or request
            row = whole if whole["input"] else {"input": given_text, "expected": cases[-1]["expected"]}
            if self._is_new(APP, whole["input"] or request, row["expected"]) and self._is_new(request, "", ""):
                yield APP, row | {"split": split, LABELLED_BY: calls[-1].captured.model, "id": request, CALLS: made}

    def _is_new(self, suite: str, given: Any, answer: Any) -> bool:
        key = sha256(orjson.dumps([suite, given])).digest()[:12]
        answered = hash(orjson.dumps(answer))
        if key not in self._known:
            self._known[key] = answered
            return True
        self.duplicates[suite] += 1
        self.differing[suite] += self._known[key] != answered
        return False


def _as_case(call: StepCall) -> dict[str, Any]:
    """The parts that are redacted. The user's first message is made of the variables."""
    case = {VARIABLES: call.given.variables, "expected": call.captured.answer, EXPECTED_TOOLS: call.captured.tool_calls}
    return case | {TURNS: call.given.turns} if call.given.turns else case


def _in_context(step: Step, call: StepCall) -> Iterator[str]:
    """Each short value after the words that lead to it, which may say that it is a secret."""
    for form in (step.template.system, step.template.user):
        for fixed, name in zip(*pieces_of(form), strict=False):
            if fixed and len(value := call.given.variables[name]) <= _CONTEXT:
                yield fixed[-_CONTEXT:] + value


def _as_captured(call: StepCall, case: dict[str, Any]) -> dict[str, Any]:
    """A call as the app's case lists it."""
    texts = texts_of(case[VARIABLES], case.get(TURNS, ()))
    redacted = texts if texts != texts_of(call.given.variables, call.given.turns) else ()
    captured = call.captured._replace(answer=case["expected"], tool_calls=case[EXPECTED_TOOLS], redacted=redacted)
    return {name: value for name, value in captured._asdict().items() if value}


def _restore_fixed_text(step: Step, case: dict[str, Any]) -> str:
    """Puts the user's first message together from its template and redacted variables. Gives the user's last."""
    first = filled(step.template.user, case[VARIABLES])
    if not (asked := [turn for turn in case.get(TURNS, ()) if turn["role"] == "user"]):
        return first
    asked[0]["content"] = first
    return str(asked[-1]["content"])


def _given(step: Step, call: StepCall, case: dict[str, Any], text: str) -> Row:
    """What the agent is given, as a row has it. Raises `UnfitRequest` where the loader would refuse it."""
    values, names = case[VARIABLES], pieces_of(step.template.user)[1]
    row: Row = {name: values[name] for name in pieces_of(step.template.system)[1]}
    if not all(map(str.strip, row.values())):
        raise UnfitRequest("a part of its system message that varies is blank")
    if TURNS in case or call.given.media:
        turns = [dict(turn) for turn in case.get(TURNS, [{"role": "user", "content": text}])]
        next(turn for turn in turns[::-1] if turn["role"] == "user")["content"] = with_media(text, call.given.media)
        try:
            with_input({TURNS: read_turns(turns, Place(""))}, "", Place(""))
        except PactError:
            raise UnfitRequest("one of its messages is empty, or a tool call in it has no result") from None
        return {TURNS: turns} | row
    own = {name: values[name] for name in names} if input_template(step) else {"input": text}
    if not any(map(str.strip, own.values())):
        raise UnfitRequest("the user's message is blank")
    return own | row


def _answer(step: Step, case: dict[str, Any]) -> Row:
    if not step.checks.can_grade(case["expected"]):
        raise UnfitRequest("its answer is no JSON, as its step's others are")
    if not step.template.tools:
        return {"expected": case["expected"]}
    calls = case[EXPECTED_TOOLS]
    return {"expected": case["expected"], EXPECTED_TOOLS: calls, CRITERIA: [] if calls else [AGREES]}


def _without_ids(case: dict[str, Any]) -> list[Any]:
    """What a case gives its agent, less the ids of tool calls, which are new each time."""
    turns = case.get(TURNS, ())
    return [case[VARIABLES], [[t["content"], *(call["function"] for call in t.get("tool_calls", ()))] for t in turns]]
