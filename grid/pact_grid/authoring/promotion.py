"""`pact promote`: failing trials and production traces become cases, with the redaction policy applied."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pact.digests import digest
from pact.edits import FileTransaction, editing, require_file_name
from pact.errors import refusal, suggestion
from pact.evals.cases import (
    CASE_TOOLS,
    GIVEN_OUTPUT,
    LABELLED_BY,
    PROMOTED_FROM,
    TOOL_RESULTS,
    TURNS,
    VARIABLES,
    Case,
)
from pact.harness.events import ToolUse
from pact.harness.replies import conform
from pact.loader import LoadedWorkspace
from pact_grid.authoring.case_files import reread
from pact_grid.authoring.conversations import TracedConversation, UnusableTrace, conversations_in
from pact_grid.authoring.otlp_reader import read_traces
from pact_grid.authoring.redaction import Redactor, redacted_case
from pact_grid.authoring.suite_files import add_rows, add_suite, add_to_contract
from pact_grid.authoring.tool_calls import as_canned, outside_uses
from pact_grid.plan.matrix import Selection
from pact_grid.plan.tools import ToolPlanner
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.store.store import Store
from pact_grid.workspaces import require_folder

FAILED = "failed "
"""How `promoted_from` starts where the row's `output` is known to be wrong."""
REGRESSIONS = "-regressions"

_Parts = dict[str, Any]
"""A new case's values, by the part that they are."""


@dataclass
class SuiteCases:
    """What promotion added to one suite."""

    suite: str
    added: int = 0
    known: int = 0
    """Those that the suite had already, or that repeat another."""
    waiting: int = 0
    """Those of `added` that are not scored until they have what the checks need."""
    files: list[str] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    """The agents whose contract now names this new suite."""
    unused: bool = False
    """Whether no contract names it."""


@dataclass
class Promoted:
    """The result of `pact promote`."""

    suites: list[SuiteCases] = field(default_factory=list)
    redacted: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    """By the reason."""


@dataclass
class _Batch:
    """What goes to one suite."""

    cases: list[_Parts] = field(default_factory=list)
    agents: set[str] = field(default_factory=set)
    checks: list[list[Any]] = field(default_factory=list)
    """Those of each suite that the cases came from."""


def promote_trials(
    loaded: LoadedWorkspace,
    store: Store,
    run: str | None = None,
    selection: Selection = Selection(),
    to: str | None = None,
    case_ids: Sequence[str] = (),
) -> Promoted:
    """Adds each case that failed in a chosen cell to `to`, by default `SUITE-regressions`. Errors are no failures."""
    past, seen = PastRun(store, run, selection), set()
    first: dict[tuple[str, str], PastTrial] = {}
    batches: dict[str, _Batch] = defaultdict(_Batch)
    for trial in past.trials():
        if trial.status == "failed" and (not case_ids or trial.case.id in case_ids):
            key = trial.cell.suite, trial.case.key
            first[key] = min(trial, first.get(key, trial), key=lambda each: each.order)
            batches[to or _regressions(trial.cell.suite)].agents.add(trial.cell.agent)
            seen.add(trial.case.id)
    if (missing := next((name for name in case_ids if name not in seen), None)) is not None:
        cause = f"no case `{missing}` failed in the run {past.run}"
        raise refusal("--case", cause, "unknown-case", suggestion(missing, seen) if seen else "see `pact trace`")
    skipped = Counter[str]()
    for trial in sorted(first.values(), key=lambda each: each.order):
        suite = trial.cell.suite
        if (target := to or _regressions(suite)) == suite:
            skipped[f"it is a case of `{suite}` already"] += 1
            continue
        batches[target].cases.append(_of_trial(trial))
        written = loaded.workspace.evals[suite].checks if suite in loaded.workspace.evals else None
        checks = [use.data() for use in written or past.plan.suites[suite].checks]
        batches[target].checks += [] if checks in batches[target].checks else [checks]
    return _promote(loaded, store, batches, skipped)


def promote_traces(
    loaded: LoadedWorkspace,
    store: Store,
    files: Sequence[Path],
    to: str | None = None,
    only_failed: bool = False,
    with_answers: bool = False,
) -> Promoted:
    """Adds the traces' conversations as cases. `with_answers` makes each good answer a model-labelled `expected`."""
    suites, agents = loaded.workspace.evals, loaded.workspace.agents
    if to is None and len(suites) != 1:
        raise refusal("--to", "the cases could go to any suite", "no-suite", "name one, old or new, with `--to NAME`")
    to = to or next(iter(suites))
    batch = _Batch(agents={name for name, agent in agents.items() if to in agent.contract.evals or len(agents) == 1})
    graded_by = [suites[suite].checks or () for name in batch.agents for suite in agents[name].contract.evals]
    batch.checks = [[use.data() for use in checks] for checks in graded_by if len(graded_by) == 1]
    skipped, found = Counter[str](), list[tuple[str, TracedConversation]]()
    for trace, spans in read_traces(files).items():
        try:
            conversations = conversations_in(spans)
        except UnusableTrace as error:
            skipped[str(error)] += 1
            continue
        # A trace with no id, or with several conversations, is known again by its cases alone.
        found += [(trace if len(conversations) == 1 and trace[0] != "#" else "", each) for each in conversations]
    if not found:
        fix = "record messages: set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, or your library's own switch"
        raise refusal(str(files[0]), f"no trace gives a case: {skipped.most_common(1)[0][0]}", "no-traces", fix)
    # Results for a tool that no agent has would make the suite refuse to run.
    tools = dict(ToolPlanner(loaded, (), True).every_function()) if any(each.uses for _, each in found) else {}
    for trace, each in found:
        turns = _without_examples(loaded, each.turns)
        if only_failed and not each.failed:
            skipped["it did not fail"] += 1
        elif _breaks_input(loaded, batch.agents, turns):
            skipped["its input does not keep `contract.io.input`"] += 1
        else:
            batch.cases.append(_of_conversation(trace, each, turns, tools, with_answers))
    return _promote(loaded, store, {to: batch}, skipped)


def _regressions(suite: str) -> str:
    return suite.removesuffix(REGRESSIONS) + REGRESSIONS


def _asked(case: Case) -> _Parts:
    return {TURNS: case.fields[TURNS]} if TURNS in case.fields else {"input": case.input}


def _of_trial(trial: PastTrial) -> _Parts:
    """A trial as a case, with the tool results that it saw: once those are redacted, no system knows them."""
    case = trial.case
    parts = _asked(case) | {"expected": case.expected} | case.fields | {GIVEN_OUTPUT: trial.record.body.output}
    parts[TOOL_RESULTS] = _with_uses(case.fields.get(TOOL_RESULTS, {}), (use for use, _ in outside_uses(trial)))
    return parts | {PROMOTED_FROM: f"{FAILED}trial {case.key}"}


def _of_conversation(
    trace: str, each: TracedConversation, turns: Sequence[tuple[str, str]], tools: Mapping[str, Any], with_answers: bool
) -> _Parts:
    origin, messages = f"trace {trace}".strip(), [{"role": role, "content": text} for role, text in turns]
    parts: _Parts = {"input": turns[0][1]} if len(turns) == 1 else {TURNS: messages}
    parts["expected"] = ""
    if with_answers and not each.failed and each.answer.strip():
        parts |= {"expected": each.answer, LABELLED_BY: each.model}
    parts[TOOL_RESULTS] = _with_uses({}, (use for use in each.uses if use.name in tools))
    return parts | {GIVEN_OUTPUT: each.answer, PROMOTED_FROM: (FAILED + origin) if each.failed else origin}


def _with_uses(own: Mapping[str, list[Any]], uses: Iterable[ToolUse]) -> dict[str, list[Any]]:
    """Canned results with `uses` added. The first entry that fits a call answers it, so the fuller come first."""
    results = {name: list(listed) for name, listed in own.items()}
    for use in sorted(uses, key=lambda use: -len(use.arguments or ())):
        if all(entry.get("arguments", {}) != use.arguments for entry in results.setdefault(use.name, [])):
            results[use.name].append(as_canned(use))
    return results


def _without_examples(loaded: LoadedWorkspace, turns: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The turns without a strategy's examples, which go out as earlier turns and are no part of the case."""
    strategies = (each for agent in loaded.workspace.agents.values() for each in (agent, *agent.variants.values()))
    examples = [[("user", e.input), ("assistant", e.output)] for each in strategies for e in each.fixed_examples]
    while turns[:2] in examples:
        turns = turns[2:]
    return turns


def _breaks_input(loaded: LoadedWorkspace, agents: Iterable[str], turns: Sequence[tuple[str, str]]) -> bool:
    schemas = filter(None, (loaded.workspace.agents[name].contract.io.input for name in agents))
    return any(conform(text, schema)[1] for schema in schemas for role, text in turns if role == "user")


def _promote(loaded: LoadedWorkspace, store: Store, batches: Mapping[str, _Batch], skipped: Counter[str]) -> Promoted:
    require_folder(loaded)
    result, redacted = Promoted(skipped=dict(skipped)), Counter[str]()
    with editing() as edit:
        for suite, batch in ((suite, batch) for suite, batch in batches.items() if batch.cases):
            require_file_name(suite, "--to")
            fresh = _fresh(loaded, suite, batch.cases, redacted)
            result.suites.append(cases := SuiteCases(suite, len(fresh), len(batch.cases) - len(fresh)))
            if fresh:
                _write(loaded, store, batch, fresh, cases, edit)
    result.redacted = dict(redacted)
    return result


def _identity(parts: _Parts) -> str:
    """A digest that is the same for cases that give the agent the same, however they are written."""
    turns = parts.get(TURNS) or [{"role": "user", "content": parts["input"]}]
    results = {
        name: [[entry.get("arguments", {}), entry["result"]] for entry in listed]
        for name, listed in (parts.get(TOOL_RESULTS) or {}).items()
    }
    return digest(json.dumps([turns, results, parts.get(VARIABLES), parts.get(CASE_TOOLS)], sort_keys=True))


def _fresh(loaded: LoadedWorkspace, suite: str, cases: Sequence[_Parts], redacted: Counter[str]) -> list[_Parts]:
    """The cases, redacted, less those that the suite has. `promoted_from` tells a row that was edited since."""
    known = set()
    for case in loaded.cases[suite].every_case() if suite in loaded.cases else ():
        known |= {_identity(_asked(case) | case.fields), case.fields.get(PROMOTED_FROM, "").removeprefix(FAILED)}
    known.discard("trace")
    fresh = []
    for parts in cases:
        redactor = Redactor(loaded.workspace.policies.redact)
        redactor.reserve(json.dumps(parts, ensure_ascii=False))
        # Half a character, which JSON's escapes can spell, cannot be saved.
        whole = json.loads(json.dumps(parts, ensure_ascii=False).encode(errors="replace"))
        clean = redactor.thoroughly(partial(redacted_case, redactor, whole))
        names = {_identity(clean), clean[PROMOTED_FROM].removeprefix(FAILED)} - {"trace"}
        if known.isdisjoint({_identity(whole), *names}):
            known |= names
            fresh.append(clean)
            redacted += redactor.replaced
    return fresh


def _write(
    loaded: LoadedWorkspace, store: Store, batch: _Batch, fresh: list[_Parts], cases: SuiteCases, edit: FileTransaction
) -> None:
    suite, is_new = cases.suite, cases.suite not in loaded.workspace.evals
    if is_new and len(batch.checks) > 1:
        cause = f"the new suite `{suite}` cannot have the checks of several suites"
        raise refusal("--to", cause, "several-suites", "choose one with `--suite`, or leave `--to` out")
    if is_new:
        paths = add_suite(loaded, suite, next(iter(batch.checks), []), fresh, edit)
    else:
        paths = add_rows(loaded, suite, fresh, edit)
    cases.files = [path.relative_to(loaded.root).as_posix() for path in paths]
    after = reread(loaded, store)
    if after.cases[suite].total != len(fresh) + (0 if is_new else loaded.cases[suite].total):
        cause = "the new cases would not be read; nothing was changed"
        raise refusal(cases.files[0], cause, "unwritable", "check `.pactignore`")
    added = list(after.cases[suite].every_case())[-len(fresh) :]
    checks = after.checks(suite)
    cases.waiting = sum(any(check.objection(case) for check in checks) for case in added)
    # A suite with nothing to grade yet would stop every run of the agent.
    if is_new and cases.waiting < len(fresh):
        agents = sorted(batch.agents & after.workspace.agents.keys())
        cases.joined = [agent for agent in agents if add_to_contract(reread(loaded, store), agent, suite, edit)]
        after = reread(loaded, store)
    cases.unused = all(suite not in agent.contract.evals for agent in after.workspace.agents.values())
