"""`pact run`: inputs to one agent. Each is a run of one trial, which is kept only until it has its answer."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pact.errors import refusal
from pact.evals.cases import VARIABLES, CaseSetBuilder, case_from
from pact.harness.events import INCOMPLETE
from pact.harness.reasoning import END_TOKENS, OPENINGS, answer_in
from pact.ir.agent import BASE, NEAREST_EXAMPLE, split_pin
from pact.ir.profile import overlay
from pact.ir.settings import Settings
from pact.ir.strategy_builder import variables_of, variant_of
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact_grid.asking.conversations import Conversation, fields_after
from pact_grid.asking.inputs import attached, in_form, require_input, values_for
from pact_grid.asking.pauses import CHOICES, Decision, Pause, decide, pause_of
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Candidate, Selection, at_precisions, candidates, check_names
from pact_grid.plan.planner import models_to_find
from pact_grid.protocol.plan import REFERENCE, CellKind, Plan
from pact_grid.results.adapted import adaptation_warnings
from pact_grid.results.history import History
from pact_grid.runner.runs import amend_log, execute_run, open_run
from pact_grid.runner.series import RunSeries, open_series
from pact_grid.store.store import Store, new_run_id
from pact_grid.tap.streaming import listener
from pact_grid.workspaces import STORE

_IN_PROCESS = Options(ray="off")
_ASKED = "asked"


@dataclass(frozen=True)
class AskResult:
    """An agent's answer to one input; or why there is none, and what its run waits for."""

    agent: str
    variant: str
    model: str
    adapter: str
    output: str | None
    flags: tuple[str, ...]
    error: str | None
    model_calls: int
    ended: str | None = None
    """`answered`, or why the run ended without a proper answer. None while it has not ended."""
    run: str | None = None
    """What `resume_ask` takes, while it can go on."""
    waiting: Pause | None = None
    precision: str | None = None
    conversation: Conversation | None = field(default=None, repr=False)
    """Up to and with this answer. None unless it has `answered`."""
    cause: str | None = None
    """In words, why it `ended` without a proper answer."""

    @property
    def is_proper(self) -> bool:
        """Whether it has `answered`, with a text that is not empty, cut off or stopped by a filter."""
        return self.ended == "answered" and not any(flag in INCOMPLETE for flag in self.flags)


Earlier = AskResult | Conversation | Sequence[Any]
"""What was said before: an answer, its conversation, or turns as a case has them."""


class Chat:
    """One agent that is ready to be asked, again and again. `open_chat` makes it."""

    def __init__(
        self,
        loaded: LoadedWorkspace,
        candidate: Candidate,
        series: RunSeries,
        store: Store,
        progress: Progress,
        write: Callable[[str], None] | None,
    ) -> None:
        self._loaded, self._candidate, self._series = loaded, candidate, series
        self._store, self._progress = store, progress
        self._stream = _AnswerStream(write, candidate.strategy.settings.stop or ()) if write else None
        self._warned: set[str] = set()

    def ask(
        self,
        text: str,
        attachments: Sequence[Path] = (),
        variables: Mapping[str, str] | None = None,
        earlier: Earlier = (),
    ) -> AskResult:
        """Puts one input to the agent, as `ask` does."""
        loaded, candidate, run = self._loaded, self._candidate, new_run_id()
        require_input(text)
        before = _said_before(earlier, candidate)
        if step := loaded.workspace.agents[candidate.agent].step:
            text = in_form(candidate.agent, step.user, text, before)
        media = [attached(path, loaded.workspace.agents[candidate.agent].contract.io) for path in attachments]
        known = before.variables if isinstance(before, Conversation) else {}
        declared, used = variables_of(loaded.workspace, candidate.agent), candidate.strategy.all_variables()
        values = values_for(candidate.agent, declared, used, known | dict(variables or {}))
        cases = CaseSetBuilder()
        cases.add(text, fields=fields_after(before, text, media) | ({VARIABLES: values} if values else {}))
        planned = self._series.plan(loaded, [(candidate, "")], {"": (SuiteSettings(), cases.finish())})
        require_supported(plan := planned.plan)
        if isinstance(before, Conversation):
            before.require_fit(candidate.agent, plan.strategies[plan.cells[0].strategy])
        for warning in (each for each in plan.warnings if each not in self._warned):
            self._warned.add(warning)
            self._progress.say(f"warning: {warning}")
        lasts = bool(plan.toolsets) or any(each.loop.has("approval") for _, each in candidate.strategy.walk())
        with tempfile.TemporaryDirectory() as scratch:
            home = self._store if lasts else Store(Path(scratch))
            with home.writing():
                open_run(planned, own := Store(home.path / _ASKED / run), _IN_PROCESS, run)
            result = self._execute(own, run)
        return result if lasts else replace(result, run=None)

    def resume(self, paused: AskResult, decision: Decision | None = None) -> AskResult:
        """Goes on with an input of this chat, as `resume_ask` does."""
        return self._execute(*_decided(self._store, paused.run, decision))

    def _execute(self, own: Store, run: str) -> AskResult:
        strategy = self._candidate.strategy
        # Only the replies of a plain loop are its answer, and a guardrail, hook or cascade must see one first.
        is_held = strategy.escalates or {"authored_loop", "guardrails", "hooks"} & set(strategy.features())
        direct = not (strategy.app or is_held)
        listening = listener.set(self._stream.add if self._stream and direct else None)
        try:
            return _execute(own, run, self._series.environment, self._progress, self._stream)
        finally:
            listener.reset(listening)


@contextmanager
def open_chat(
    loaded: LoadedWorkspace,
    agent: str,
    selection: Selection = Selection(),
    progress: Progress | None = None,
    write: Callable[[str], None] | None = None,
    store: Store | None = None,
) -> Iterator[Chat]:
    """Readies an agent for several inputs. A model that we serve stays loaded until the block ends."""
    settings = overlay(Settings(), selection.settings, Settings(stream=True)) if write else selection.settings
    selection = replace(selection, settings=settings, fresh=True, live=True)
    candidate = one_candidate(loaded, agent, selection)
    models = models_to_find(loaded, [(candidate, "")], {}, selection.judge)
    with open_series(loaded, models, selection, _IN_PROCESS) as series:
        yield Chat(loaded, candidate, series, store or Store(loaded.root / STORE), progress or Progress(), write)


def ask(
    loaded: LoadedWorkspace,
    agent: str,
    text: str,
    selection: Selection = Selection(),
    progress: Progress | None = None,
    write: Callable[[str], None] | None = None,
    attachments: Sequence[Path] = (),
    store: Store | None = None,
    variables: Mapping[str, str] | None = None,
    earlier: Earlier = (),
) -> AskResult:
    """Puts one input to one agent. `write` is given the model's text as it arrives, ending with the answer.

    A run with tools or approvals lies in `store` until it ends, so that `resume_ask` can go on with it.
    `variables` has a text for each of the agent's. With `earlier`, the input is the next turn of a conversation.
    """
    with open_chat(loaded, agent, selection, progress, write, store) as chat:
        return chat.ask(text, attachments, variables, earlier)


def resume_ask(
    store: Store, run: str | None = None, decision: Decision | None = None, progress: Progress | None = None
) -> AskResult:
    """Goes on with a run of `ask`, by default the latest, as it was planned. The workspace is not read."""
    return _execute(*_decided(store, run, decision), None, progress)


def _decided(store: Store, run: str | None, decision: Decision | None) -> tuple[Store, str]:
    """Finds a run that waits, and logs the decision. Gives the run's own store, and its id."""
    kept = sorted(log.parent.name for log in (store.path / _ASKED).glob("*/runs/[!.]*/run.jsonl"))
    if not kept:
        raise refusal("--resume", "no run of `pact run` is waiting", "no-runs", "start one with `pact run AGENT INPUT`")
    run = store.find(run, kept)
    own = Store(store.path / _ASKED / run)
    if decision:
        amend_log(own, run, lambda history: [decide(history, decision)])
    return own, run


def resume_hints(result: AskResult, store: Path, conversation: Path | None = None) -> Iterator[str]:
    """Lines that say why there is no answer, and give the commands that go on with the run."""
    command, folder = f"pact run --resume {result.run}", os.path.relpath(store)
    if folder != STORE:
        command += f" --store {shlex.quote(folder)}"
    if conversation:
        command += f" --conversation {shlex.quote(str(conversation))}"
    if (pause := result.waiting) is None:
        yield f"no answer from {result.model}: {result.error}" + (f"; `{command}` goes on" if result.run else "")
        return
    why = "waiting for approval" if pause.kind == "approval" else "this call may or may not have taken effect"
    yield f"{why}: {pause.question}"
    for choice in CHOICES[pause.kind]:
        yield f"  {command} --{choice}" + (" TEXT" if choice == "result" else "")


def _execute(
    own: Store,
    run: str,
    environment: RunEnvironment | None,
    progress: Progress | None,
    stream: "_AnswerStream | None" = None,
) -> AskResult:
    nodes = environment.nodes if environment else None
    report = execute_run(own, run, nodes, _IN_PROCESS, progress or Progress(), environment)
    history = History(own.log(run))
    record, cell = next(reversed([*history.attempts()]), None), history.plan.cells[0]
    output, error = (record.body.output, record.body.error) if record else (None, None)
    if stream:
        stream.finish(output)  # Ends the answer's line, before anything else is said.
    for warning in adaptation_warnings(history):
        (progress or Progress()).say(f"warning: {warning}")
    flags, ended = (tuple(record.flags), record.ended) if record else ((), None)
    outcome = output, flags, report.stopped or error, report.model_calls, ended
    result = AskResult(cell.agent, cell.variant, cell.model, cell.adapter, *outcome, precision=cell.precision)
    if output is None:
        return replace(result, run=run, waiting=pause_of(history))
    if record and ended == "answered":
        strategy, case = history.plan.strategies[cell.strategy], case_from(history.cases(cell.suite)[0])
        result = replace(result, conversation=Conversation.of(cell.agent, strategy, case, record.body.events))
    elif record:
        result = replace(result, cause=record.feedback() or None)
    shutil.rmtree(own.path)
    return result


def _said_before(earlier: Earlier, candidate: Candidate) -> Conversation | Sequence[Any]:
    if isinstance(earlier, AskResult):
        if earlier.conversation is None:
            raise refusal("earlier", "that input was not answered", "bad-conversation", "pass the answer before it")
        earlier = earlier.conversation
    if candidate.remote and isinstance(earlier, Conversation):
        cause = f"`{candidate.agent}` is a remote agent, whose own side of a conversation ends with each run"
        raise refusal("the conversation", cause, "bad-conversation", "ask it one input at a time")
    return earlier


def one_candidate(loaded: LoadedWorkspace, agent: str, selection: Selection) -> Candidate:
    """The one candidate selected: by default `base`, on its own model, through `reference`, whatever the matrix."""
    remote = CellKind.REMOTE.value  # What a report or a lock shows as a remote agent's model.
    models = [model for model in selection.models if model != remote or model in loaded.catalog]
    check_names(loaded, replace(selection, agents=[agent], models=models))
    name = next(iter(selection.variants), BASE)
    if name not in (known := [BASE, *loaded.workspace.agents[agent].variants]) and name != NEAREST_EXAMPLE:
        raise refusal("--variant", f"`{agent}` has no variant `{name}`", "unknown-variant", f"use one of {known}")
    variant = variant_of(loaded.workspace, agent, name)
    if selection.models and bool(variant.remote) == bool(models):
        cause = f"`{agent}` is a remote agent, with its own model" if models else f"`{agent}` is no remote agent"
        raise refusal("the model", cause, "unknown-model", f"name {f'`{remote}`' if models else 'a model'} instead")
    own = split_pin(variant.model or "")[0]
    models, adapters = models or ([own] if own else []), selection.adapters or [REFERENCE]
    found = next(candidates(loaded, replace(selection, variants=[name], models=models, adapters=adapters), agent))
    return at_precisions(loaded, found, selection.precisions)[0]


def require_supported(plan: Plan) -> None:
    for cell in plan.cells:
        if cell.unsupported:
            fix = "change the strategy, the model or the engine"
            raise refusal(cell.agent, "; ".join(cell.unsupported), "unsupported", fix)


class _AnswerStream:
    """Passes on what can be part of an answer: no reasoning, no tool call by prompt, nothing past a stop."""

    def __init__(self, write: Callable[[str], None], stops: tuple[str, ...]) -> None:
        self._write = write
        self._ends = tuple(filter(None, (*stops, "<tool_call>", *END_TOKENS)))
        self._heard = self._shown = ""

    def add(self, piece: str) -> None:
        """An empty piece starts another reply: a loop's next step, or a retry."""
        self._heard = self._heard + piece if piece else ""
        if not piece:
            self._show("")
        elif not any(opening.startswith(self._heard.lstrip()) for opening in OPENINGS):
            text = answer_in(self._heard)
            text = text[: min((text.index(end) for end in self._ends if end in text), default=None)]
            unsure = max((n for end in self._ends for n in range(len(end)) if text.endswith(end[:n])), default=0)
            self._show(text[: len(text) - unsure])

    def finish(self, answer: str | None) -> None:
        self._show(answer or "")
        if answer is not None:
            self._write("\n")
        self._heard = self._shown = ""

    def _show(self, text: str) -> None:
        """Text that does not go on from what was shown starts a new line."""
        if new := text.removeprefix(self._shown) if text.startswith(self._shown) else f"\n{text}":
            self._write(new)
        self._shown = text
