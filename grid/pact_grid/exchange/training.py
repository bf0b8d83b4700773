"""`pact export --to training`: an agent's train cases as chat JSONL, for fine-tuning elsewhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from pact.edits import editing, replacing
from pact.errors import PactError, refusal, require_known
from pact.evals.cases import Case, all_scored
from pact.evals.training_overlap import CaseFinder
from pact.harness.reducer import Reducer
from pact.ir.strategy import Strategy
from pact.loader import LoadedWorkspace
from pact.secrets import held_secrets, without_secrets
from pact.secrets.keys import without_keys
from pact_grid.asking import one_candidate, require_supported
from pact_grid.authoring.redaction import Redactor
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.exchange.runnable import equipped
from pact_grid.exchange.training_rows import Row, transcript_rows, written_rows
from pact_grid.optimize.setup import with_split_locked
from pact_grid.optimize.splits import split_of
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.runner.runs import planned_cells, start_run
from pact_grid.store.store import Store, new_run_id
from pact_grid.workspaces import without_limits

_HELD_OUT = "it holds the input of a validation or test case"
_NO_ANSWER = "it has no passing transcript, and no answer of its own that one reply can give"
_TEXTS = ("content", "text", "arguments")
_Train = Mapping[str, Sequence[Case]]
"""By suite."""


@dataclass
class TrainingExport:
    """What `export_training` wrote."""

    agent: str
    variant: str
    model: str
    """The one whose transcripts were looked for."""
    rows: int = 0
    from_transcripts: int = 0
    from_cases: int = 0
    """Both count cases. One with several separate requests has a row for each."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Train cases, by the reason."""
    redacted: int = 0
    """Values that a placeholder stands for."""
    locked: list[str] = field(default_factory=list)
    """The suites whose `splits.csv` was written."""
    run: str | None = None
    finished: bool = True
    """False where that run stopped short."""


def export_training(
    loaded: LoadedWorkspace,
    store: Store,
    output: Path,
    selection: Selection = Selection(),
    ask: Options | None = None,
    progress: Progress | None = None,
) -> TrainingExport:
    """Locks the split, and writes its train part to `output`. With `ask`, the model first answers those cases."""
    agent = _agent(loaded, selection)
    suites, locked = _suites(loaded, agent, selection), []
    with editing() as files:
        for suite in suites:
            before, loaded = loaded, with_split_locked(loaded, store, suite, loaded.profile_name, files)
            locked += [] if loaded is before else [suite]
        candidate = one_candidate(loaded, agent, selection)
        if candidate.kind.is_external:
            cause = f"`{agent}` is a remote agent or an app, whose prompts PACT does not write"
            raise refusal("--agent", cause, "not-portable", "name an agent or a variant that has `instructions`")
        if candidate.strategy.picks or candidate.strategy.escalates:
            cause = f"`{candidate.variant}` picks examples or escalates, which a row cannot hold"
            raise refusal("--variant", cause, "not-portable", "name one that does neither, such as `base`")
        result = TrainingExport(agent, candidate.variant, candidate.model, locked=locked)
        train = {suite: split_of(loaded.cases[suite]).train for suite in suites}
        if ask:
            result.run, result.finished = _run(loaded, store, candidate, train, selection, ask, progress or Progress())
        with replacing(output) as file:
            file.writelines(_lines(loaded, store, candidate, train, result))
            if not result.rows:
                causes = "; ".join(f"for {count:,}, {why}" for why, count in result.left_out.items())
                fix = "pass `--ask` to have `--model` answer the train cases, or add cases with `split: train`"
                raise refusal("--to", f"no train case gives a row: {causes or 'there is none'}", "too-few-cases", fix)
    return result


def _agent(loaded: LoadedWorkspace, selection: Selection) -> str:
    tested = [name for name, agent in loaded.workspace.agents.items() if agent.contract.evals]
    if not tested:
        raise refusal("the workspace", "no agent has evals", "no-evals", "name a suite under `contract: {evals: […]}`")
    if not selection.agents and len(tested) > 1:
        raise refusal("--agent", "the workspace has several agents", "bad-flag", f"name one of {', '.join(tested)}")
    require_known("--agent", "agent with evals", name := next(iter(selection.agents or tested)), tested)
    return name


def _suites(loaded: LoadedWorkspace, agent: str, selection: Selection) -> Sequence[str]:
    """Those that are named, or else those that have a split. To split one unasked would take cases from its test."""
    own = loaded.workspace.agents[agent].contract.evals
    for name in selection.suites:
        require_known("--suite", "suite", name, own)
    chosen = selection.suites or [name for name in own if loaded.cases[name].has_splits or len(own) == 1]
    if not chosen:
        raise refusal("--suite", f"no suite of `{agent}` has a split", "bad-flag", f"name one of {', '.join(own)}")
    return list(dict.fromkeys(chosen))


def _run(
    loaded: LoadedWorkspace,
    store: Store,
    candidate: Candidate,
    train: _Train,
    selection: Selection,
    options: Options,
    progress: Progress,
) -> tuple[str, bool]:
    """Runs the candidate on the train cases. Gives the run, and whether it finished."""
    suites = {}
    for suite, cases in train.items():
        checks = loaded.checks(suite)
        gradable = all_scored(case for case in cases if not any(check.objection(case) for check in checks))
        suites[suite] = loaded.suite_settings(suite).model_copy(update={"confidence": None}), gradable
    cells = [(candidate, suite) for suite in suites]
    with planned_cells(without_limits(loaded, [candidate.agent]), cells, suites, selection, options) as planned:
        require_supported(planned.plan)
        report = start_run(planned, store, options, progress, new_run_id("training"))
    return report.run, report.finished


def _lines(
    loaded: LoadedWorkspace, store: Store, candidate: Candidate, train: _Train, result: TrainingExport
) -> Iterator[bytes]:
    """The file's lines. It counts in `result` what became of each case."""
    strategy = equipped(loaded, candidate)[0]
    reducer, clean, left_out = Reducer(strategy), _Cleaner(loaded, strategy), Counter[str]()
    transcripts = _transcripts(loaded, store, candidate, strategy, train)
    suites = loaded.workspace.agents[candidate.agent].contract.evals
    every = (case for suite in suites for case in loaded.cases[suite].every_case())
    held_out = CaseFinder(case for case in every if case.split != "train")
    for suite, cases in train.items():
        checks, written = loaded.checks(suite), loaded.cases[suite].every_case()
        left_out[_HELD_OUT] += sum(case.split == "train" for case in written) - len(cases)
        for case in cases:
            trial = transcripts.get((suite, case.key))
            recorded = transcript_rows(trial.replayed()) if trial else []
            rows = recorded or written_rows(reducer, case, checks)
            if not rows or any(map(held_out.found_in, rows)):
                left_out[_HELD_OUT if rows else _NO_ANSWER] += 1
                continue
            result.from_transcripts += bool(recorded)
            result.from_cases += not recorded
            result.rows += len(rows)
            yield from (orjson.dumps(row, float) + b"\n" for row in clean(rows))
    result.left_out, result.redacted = dict(+left_out), clean.replaced


class _Cleaner:
    """Takes keys out of rows, and what `policies.redact` names out of all that the agent's author did not write."""

    def __init__(self, loaded: LoadedWorkspace, strategy: Strategy) -> None:
        self._policy = loaded.workspace.policies.redact
        self._own = "\n".join(each.instructions for _, each in strategy.walk())
        secrets = held_secrets([model.api_key_env for model in loaded.catalog.values() if model.api_key_env])
        self._without_keys = lru_cache(4096)(lambda text: without_secrets(without_keys(text), secrets))
        self.replaced = 0

    def __call__(self, rows: Sequence[Row]) -> list[Row]:
        """One case's rows, whose placeholders have a numbering of their own."""
        redactor = Redactor(self._policy)
        redactor.spare(self._own)
        cleaned = redactor.thoroughly(lambda: [self._cleaned(row, redactor) for row in rows])
        self.replaced += redactor.replaced.total()
        return cleaned

    def _cleaned(self, value: Any, redactor: Redactor, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._cleaned(each, redactor, name) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._cleaned(each, redactor) for each in value]
        return self._without_keys(redactor(value) if key in _TEXTS else value) if isinstance(value, str) else value


def _transcripts(
    loaded: LoadedWorkspace, store: Store, candidate: Candidate, strategy: Strategy, train: _Train
) -> dict[tuple[str, str], PastTrial]:
    """By suite and case, the model's latest trial that passed today's checks with today's prompts and tools."""
    wanted = {(suite, case.key): case for suite, cases in train.items() for case in cases}
    prompts, found = _prompts(strategy), dict[tuple[str, str], PastTrial]()
    checks = {suite: loaded.suite_settings(suite).checks for suite in train}
    runs = [(run, each) for each in (store, store.searches()) for run in each.runs()]
    for run, holder in sorted(runs, key=lambda pair: pair[0], reverse=True):
        with suppress(PactError):
            past = PastRun(holder, run, Selection(agents=[candidate.agent], models=[candidate.model]))
            cells = {n for n, cell in past.cells.items() if _prompts(past.plan.strategies[cell.strategy]) == prompts}
            for trial in past.trials() if cells else ():
                if trial.record.cell in cells and trial.status == "passed" and not trial.record.flags:
                    for suite in train:
                        case = wanted.get((suite, trial.case.key))
                        is_graded_alike = past.plan.suites[trial.cell.suite].checks == checks[suite]
                        if case and is_graded_alike and _answers(case) == _answers(trial.case):
                            found.setdefault((suite, case.key), trial)
        if len(found) == len(wanted):
            break
    return found


def _answers(case: Case) -> tuple[str, dict[str, Any]]:
    return case.expected, case.fields


def _prompts(strategy: Strategy) -> dict[str, Any]:
    """Its behaviour, less what a run's plan or flags fill in."""
    own = {name: each for name, each in strategy.behaviour().items() if name not in ("settings", "user", "tool_rules")}
    return own | {"members": [*map(_prompts, strategy.members)]}
