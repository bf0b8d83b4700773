"""`pact doctor --try`: sends a model a few small requests, as runs that are not kept, and says what came of each."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pact.errors import PactError
from pact.harness.adaptations import ADAPTATIONS
from pact.harness.events import Answer
from pact.ir.agent import BASE
from pact.ir.families import Quirk
from pact.ir.model import Model
from pact.ir.settings import Settings
from pact.loader import LoadedWorkspace
from pact.secrets import secret_in
from pact_catalog.hosted import described
from pact_grid.authoring.diagnosis import Diagnosis, Status
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Selection, candidates
from pact_grid.protocol.plan import REFERENCE, Binding
from pact_grid.protocol.stops import StopReason
from pact_grid.report.trials import PastRun
from pact_grid.results.report import CellReport
from pact_grid.runlog.records import ModelCall
from pact_grid.runner.series import RunSeries, open_series
from pact_grid.store.store import Store, new_run_id
from pact_grid.tap.model_lists import stated_context
from pact_grid.workspaces import open_workspace, with_models_of

_SUITE = "question"
_FEW_TOKENS, _ENOUGH_TOKENS, _WITH_REASONING = 16, 96, 2048
_MOST_CALLS = 20
"""For one run. It ends the waiting where a server answers every request with a rate limit."""
_PATIENCE = {"retries": 1}

_Finding = tuple[Status, str, str]
"""A diagnosis's status, detail and fix."""


@dataclass(frozen=True)
class _Outcome:
    """What came of one probe. Without an `answer`, `cause` says why."""

    cell: CellReport
    calls: Sequence[ModelCall]
    answer: Answer | None
    cause: str


def try_model(loaded: LoadedWorkspace, name: str, needed: bool, progress: Progress) -> list[Diagnosis]:
    """What a model of the catalogue does with each feature. Weights are fetched and served, as for a run."""
    model = loaded.catalog[name]
    # An endpoint is sent the schema whatever its entry says, to see whether that should say so.
    asked = {"capabilities": model.capabilities | {"structured_output": True}} if model.endpoint else {}
    asked_model = model.model_copy(update=asked | {"limits": model.limits.model_copy(update=_PATIENCE)})
    probes = with_models_of(open_workspace(Path(__file__).with_name("probes.yaml")), loaded)
    probes = probes.with_model(name, asked_model)
    selection = Selection(variants=[BASE], models=[name], adapters=[REFERENCE], fresh=True)
    try:
        with TemporaryDirectory() as scratch, open_series(probes, [name], selection, Options("off")) as series:
            found = dict(_findings(partial(_run, series, probes, Store(Path(scratch)), progress), model))
    except PactError as error:
        found = {"key": ("broken", error.diagnostics[0].cause, error.diagnostics[0].fix)}
    return [
        Diagnosis("model", f"{name}: {feature}", *finding, needed=needed and finding[0] == "broken")
        for feature, finding in found.items()
    ]


def _run(
    series: RunSeries, probes: LoadedWorkspace, store: Store, progress: Progress, cap: int, *agents: str
) -> tuple[Binding, list[_Outcome]]:
    series = replace(series, selection=replace(series.selection, settings=Settings(max_tokens=cap)))
    cells = [(each, _SUITE) for agent in agents for each in candidates(probes, series.selection, agent)]
    planned = series.plan(probes, cells, {_SUITE: (probes.suite_settings(_SUITE), probes.cases[_SUITE])})
    report = series.run(planned, store, new_run_id(), Budget(max_calls=_MOST_CALLS), progress)
    if report.stop_reason is StopReason.INTERRUPTED:
        raise KeyboardInterrupt
    trials = {trial.cell.agent: trial for trial in PastRun(store, report.run).trials()}
    outcomes = []
    for cell in report.cells:
        trial = trials.get(cell.agent)
        answer = trial.answer() if trial and trial.status != "error" else None
        cause = next(filter(None, (*cell.error_causes, report.stopped, *cell.reasons)), "")
        outcomes.append(_Outcome(cell, trial.record.calls if trial else (), answer, cause))
    return next(iter(planned.plan.bindings.values())), outcomes


def _findings(run: Callable[..., tuple[Binding, list[_Outcome]]], model: Model) -> Iterator[tuple[str, _Finding]]:
    binding, (plain,) = run(_FEW_TOKENS, "plain")
    if not plain.answer or not plain.calls or plain.calls[-1].error:
        yield "key", ("broken", plain.cause or "it refuses a plain question", "check its URL, its `name` and its key")
        return
    served = f", as `{plain.calls[-1].served}`" if plain.calls[-1].served else ""
    yield "key", ("ok", f"it answers in {plain.calls[-1].seconds:.1f} s{served}", "")
    yield "context", _context(model, binding)
    # A model that hides its reasoning spends its few tokens on that, and says nothing.
    hides_reasoning = "cut-off" in plain.answer.flags and not (plain.answer.text.strip() or plain.answer.reasoning)
    reasons = bool(plain.answer.reasoning) or hides_reasoning
    cap = _WITH_REASONING if reasons else _ENOUGH_TOKENS
    _, (tools, schemas, streaming, logprobs) = run(cap, "tools", "schemas", "streaming", "logprobs")
    outcomes = (plain, tools, schemas, streaming, logprobs)
    if not any(each.answer and each.answer.text.strip() for each in outcomes):
        fix = "check the server's chat template, its stop texts and its reasoning parser"
        yield "answers", ("broken", f"every reply is empty, with room for {cap:,} tokens", fix)
        return
    yield "tools", _tools(tools, plain)
    yield "schemas", _schemas(schemas, model)
    yield "streaming", _streaming(streaming)
    reasoning = f"{'hidden' if hides_reasoning else 'in its replies'}, so a `max_tokens` must leave room for it"
    yield "reasoning", ("ok", reasoning if reasons else "none by default", "")
    yield "log probabilities", _logprobs(logprobs)
    if quirks := sorted({quirk for each in outcomes for call in each.calls for quirk in call.adapted}):
        yield "quirks", ("ok", "; ".join(f"`{quirk}`: {ADAPTATIONS[quirk].note}" for quirk in quirks), "")


def _context(model: Model, binding: Binding) -> _Finding:
    if binding.context:
        return "ok", f"{binding.context:,} tokens, as PACT serves it", ""
    key = secret_in(model.api_key_env) if model.api_key_env else None
    stated = asyncio.run(stated_context(model.endpoint, binding.name or "", key)) if model.endpoint else None
    if stated and model.context and stated < model.context:
        detail = f"the server has {stated:,} tokens, and the catalogue says {model.context:,}"
        return "broken", detail, "give the server a longer context, or mend `context`"
    if stated:
        return "ok", f"{stated:,} tokens, says the server", ""
    if listed := described(model).context:
        return "ok", f"{listed:,} tokens, says the catalogue", ""
    return "missing", "the server does not say", "if a contract needs a context, give the model its `context`"


def _tools(tools: _Outcome, plain: _Outcome) -> _Finding:
    by_prompt = "give the model `capabilities: {tool_calling: prompt}`"
    if not tools.answer:
        return "missing", tools.cause, by_prompt
    quirks = tools.calls[0].adapted
    how = "in the prompt" if "tools" in tools.cell.emulated or Quirk.NO_TOOLS in quirks else "natively"
    if tools.answer.tool_uses:
        left = "; the server leaves the call in the text, where PACT reads it" if Quirk.CALLS_IN_TEXT in quirks else ""
        return "ok", f"it calls a tool that is offered {how}{left}", ""
    if Quirk.NO_TOOLS in quirks:
        fix = "let the server take tools (vLLM needs `--enable-auto-tool-choice` and a `--tool-call-parser`)"
        return "missing", "the server refuses tools, and the model did not call one that was offered in the prompt", fix
    if '"tide"' in tools.answer.text:
        fix = "give the server a parser for this model's tool calls, or in Ollama a template with `.ToolCalls`"
        return "missing", "its reply seems to hold a call, in a form that neither the server nor PACT reads", fix
    read = tools.calls[0].input_tokens
    if read and read == plain.calls[0].input_tokens:
        return "missing", "the server takes tools, and does not show them to the model", by_prompt
    return "missing", f"it did not call a tool that was offered {how}", "give its agents examples, or try another model"


def _schemas(schemas: _Outcome, model: Model) -> _Finding:
    if schemas.answer and schemas.answer.ended == "answered":
        if model.endpoint and not model.capabilities.get("structured_output"):
            return "ok", "it keeps a schema; `capabilities: {structured_output: true}` makes agents send theirs", ""
        return "ok", "it keeps a schema", ""
    detail = "its answer does not keep a schema" if schemas.answer else schemas.cause
    return "missing", detail, "leave `capabilities.structured_output` out, so that a schema goes into the prompt"


def _streaming(streaming: _Outcome) -> _Finding:
    fix = "an SLO on `ttft` or `tpot` needs a server that streams and counts tokens"
    if not streaming.answer:
        return "missing", streaming.cause, fix
    if (call := streaming.calls[-1]).first_token is None:
        return "missing", "it answers a request for a stream in one piece", fix
    if call.output_tokens is None:
        return "missing", "it streams, and counts no tokens then", fix
    return "ok", f"the first token comes in {call.first_token:.2f} s", ""


def _logprobs(logprobs: _Outcome) -> _Finding:
    if logprobs.answer and logprobs.calls[-1].logprob is not None:
        return "ok", "it gives them", ""
    return "missing", "it gives none" if logprobs.answer else logprobs.cause, ""
