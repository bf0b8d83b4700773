"""Sorts captured calls into their steps, and into the requests to the program that they were made for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import orjson

from pact.evals.cases import Spool
from pact.evals.overlap import plain_text
from pact.harness.reasoning import answer_in
from pact.harness.replies import arguments_in
from pact.ir.media import CAPABILITIES, content_type, kind_of
from pact.ir.policy import Redact
from pact.ir.step import StepTemplate
from pact.steps.checks import Exchange, StepChecks, checks_for
from pact.steps.finding import SeenCall, find_steps
from pact.steps.linking import LinkedCall, link
from pact.steps.matching import Match, most_specific_first, step_of
from pact.steps.prompts import Prompt, UnfitRequest, prompt_of
from pact.steps.requests import CapturedCall, call_key, request_id
from pact_adapters.reference import reply_in
from pact_grid.authoring.redaction import Redactor
from pact_grid.capture.earlier import EarlierCapture
from pact_grid.capture.log import BOOKKEEPING, Server
from pact_grid.capture.sources import Call, CallReader
from pact_grid.tap.protocols.wire_protocol import MALFORMED, tokens_of

_SAMPLE = 500
_SURELY_THE_PROGRAMS = 5
"""A text that comes with so many different inputs is the program's own, and of it only keys are redacted."""
_MOST_SETTINGS = 100


class StepCall(NamedTuple):
    """A call of a step."""

    given: Match
    captured: CapturedCall


@dataclass
class Step:
    """A step, and what its calls were like."""

    template: StepTemplate
    calls: int = 0
    models: Counter[str] = field(default_factory=Counter)
    settings: Counter[bytes] = field(default_factory=Counter)
    """The other fields of its requests, as JSON."""
    changes: set[str] = field(default_factory=set)
    has_turns: bool = False
    sample: dict[str, tuple[int, Exchange]] = field(default_factory=dict)
    """Its first distinct calls by their keys, each with its number."""

    @cached_property
    def checks(self) -> StepChecks:
        return checks_for([each for _, each in self.sample.values()], bool(self.template.tools))

    @property
    def gradable(self) -> Iterator[int]:
        """The numbers of its first calls that give a case."""
        return (number for number, each in self.sample.values() if self.checks.can_grade(each.answer))


class _Answered(NamedTuple):
    """A call that could be a case."""

    prompt: Prompt
    settings: bytes
    captured: CapturedCall
    server: Server


class GroupedCalls:
    """Reads the calls twice, to find the steps and to sort the calls. Their texts wait in a temporary file."""

    def __init__(self, reader: CallReader, policy: Redact, earlier: EarlierCapture) -> None:
        self._reader, self._spool, self._earlier = reader, Spool(), earlier
        self._earlier_keys: list[str] = []
        self.servers: dict[str, Server] = {}
        """Where each model was first called."""
        self.capabilities: defaultdict[str, set[str]] = defaultdict(set)
        """Those that each model was seen to have."""
        self.requests: dict[str | int, list[int]] = defaultdict(list)
        """The numbers of each request's calls, under its run or trace, or else under a number."""
        self.runs: list[str] = []
        """The run of each call."""

        @lru_cache(256)
        def hide(text: str, inputs: int) -> str:
            return str(Redactor(Redact(kinds=("key",)) if inputs >= _SURELY_THE_PROGRAMS else policy)(text))

        seen = (SeenCall(c.prompt, c.captured.answer, (c.captured.model, c.settings)) for c in self._answered())
        steps = {name: Step(template) for name, template in find_steps(seen, hide).items()}
        names: list[str | None] = []
        numbers = iter(link(self._sort(steps, names)))
        for number, name in enumerate(names):
            self.requests[name or next(numbers)].append(number)
        self._put_repeats_first()
        self.steps = {name: step for name, step in steps.items() if step.calls}

    def __getitem__(self, number: int) -> StepCall:
        (text, turns, media, variables), captured = orjson.loads(self._spool[number])
        return StepCall(Match(text, (*turns,), (*media,), variables), CapturedCall(*captured))

    def earlier_splits(self) -> Iterator[str | None]:
        """Each request's split in the last capture. One whose calls have changed is known by a call of its own."""
        requests = [tuple(self._earlier_keys[number] for number in numbers) for numbers in self.requests.values()]
        holders = Counter(key for keys in set(requests) for key in set(keys))
        for keys in requests:
            names = [request_id(keys), *(key for key in keys if holders[key] == 1)]
            yield next(filter(None, map(self._earlier.splits.get, names)), None)

    def _put_repeats_first(self) -> None:
        """Moves a request that was made again to just before its try in a run that did not end well.

        Of duplicates the first is kept. So its cases are those of the whole request, as the app's case lists them.
        """
        cut_short = {run.id for run in self._reader.runs.values() if run.code != 0}
        if not cut_short:
            return
        first_tries: dict[str, int] = {}
        places: dict[str | int, tuple[int, bool]] = {}
        for name, (first, *_) in self.requests.items():
            key = self[first].captured.key
            if self.runs[first] in cut_short:
                first_tries.setdefault(key, first)
                places[name] = first, True
            else:
                places[name] = first_tries.pop(key, first), False
        self.requests = dict(sorted(self.requests.items(), key=lambda each: places[each[0]]))

    def _answered(self) -> Iterator[_Answered]:
        for call in self._reader:
            try:
                yield _answered(call)
            except UnfitRequest as cause:
                self._reader.skipped[str(cause)] += 1
            except MALFORMED:
                self._reader.skipped["its reply cannot be read"] += 1

    def _sort(self, steps: dict[str, Step], names: list[str | None]) -> Iterator[LinkedCall]:
        """Gives the calls whose request is not known. `names` gains each call's request, or None."""
        templates = most_specific_first({name: step.template for name, step in steps.items()})
        spellings: dict[str, str] = {}
        for prompt, settings, captured, server in self._answered():
            if (found := step_of(templates, prompt)) is None:
                self._reader.skipped["it fits no step"] += 1
                continue
            name, given = found
            # A catalogue takes two spellings of a name for one.
            model = spellings.setdefault(plain_text(captured.model), captured.model)
            step, captured = steps[name], captured._replace(step=name, key=call_key(name, given), model=model)
            step.calls += 1
            step.models[captured.model] += 1
            step.settings[settings] += len(step.settings) < _MOST_SETTINGS or settings in step.settings
            step.changes.update(prompt.changes)
            step.has_turns |= bool(given.turns or given.media)
            values = [*given.variables.values(), *(turn["content"] for turn in given.turns)] or [given.input]
            if len(step.sample) < _SAMPLE:
                step.sample.setdefault(captured.key, (len(names), Exchange("\n".join(values), captured.answer)))
            self.servers.setdefault(captured.model, server)
            shown = [CAPABILITIES[kind_of(content_type(url))] for url in given.media]
            self.capabilities[captured.model].update(shown, ["structured_output"] if prompt.output else [])
            self._spool.append(orjson.dumps([(*given,), (*captured,)]))
            self._earlier_keys.append(self._earlier.key_of(prompt))
            run = self._reader.runs.get(server.run)
            self.runs.append(run.id if run else "")
            names.append(None if run and run.input is None else server.run or None)
            if names[-1] is None:
                yield LinkedCall(name, values, captured.answer, bool(given.turns))


def _answered(call: Call) -> _Answered:
    prompt, reply = prompt_of(call.request), reply_in(call.completion)
    calls: list[dict[str, Any]] = [{"name": c.name, "arguments": arguments_in(c.arguments)} for c in reply.tool_calls]
    answer = answer_in(reply.text, call.request["messages"])
    if any(each["arguments"] is None or each["name"] not in prompt.tools for each in calls):
        raise UnfitRequest("its answer calls a tool that it does not offer, or with arguments that are no JSON")
    if not (answer.strip() or calls) or reply.finish == "content_filter":
        raise UnfitRequest("its answer is empty, or was stopped by a filter")
    settings = {name: value for name, value in call.request.items() if name not in BOOKKEEPING and value is not None}
    model = str(call.request.get("model") or call.completion.get("model") or "captured").strip()
    tokens = counted if any(counted := tokens_of(call.completion)) else None
    return _Answered(prompt, orjson.dumps(settings), CapturedCall("", "", model, answer, calls, tokens), call.server)
