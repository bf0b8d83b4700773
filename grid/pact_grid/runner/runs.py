"""Plans, runs and resumes a grid. The `pact grid` commands are these functions, printed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pact.errors import Place
from pact.evals.cases import CaseSet
from pact.loader import LoadedWorkspace
from pact.verdicts.tally import Outcome
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import INTERRUPTED, Options, check_budget, execute
from pact_grid.coordinator.prober import Prober
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.engines.weights import is_folder
from pact_grid.plan.estimate import Estimate, estimate
from pact_grid.plan.matrix import Candidate, Selection, crossings
from pact_grid.plan.needs import TrialNeed, called_for, needs_of
from pact_grid.plan.plan_warnings import never_reused, unreachable_answers, untested
from pact_grid.plan.planner import Planner, Suites, models_to_find
from pact_grid.plan.resume_checks import require_reachable, require_same_platform, require_same_software
from pact_grid.plan.reuse_check import ProbedServers, ProbeOutcome, ReuseCheck
from pact_grid.plan.survey import ModelQuery, NodeSurvey, survey_node
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.stops import Stop, StopReason
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.runlog.chain import LogWriter
from pact_grid.runlog.records import ProbeFinding, ProbeRecord, encode, stop_entry
from pact_grid.runner.platforms import without_foreign_peaks
from pact_grid.store.looks import with_looks
from pact_grid.store.store import Store, new_run_id

_ROOTS = ("root", "host_root")


@dataclass(frozen=True)
class PlannedRun:
    plan: Plan
    cases: Mapping[str, CaseSet]
    wanted: Mapping[str, ModelQuery]
    nodes: Sequence[NodeSurvey]


def plan_grid(
    loaded: LoadedWorkspace, store: Store, selection: Selection = Selection(), options: Options = Options()
) -> Estimate:
    """What `run_grid` would do. It calls no model and starts no engine."""
    with _planned_grid(loaded, selection, options) as planned, ExitStack() as stack:
        plan = without_foreign_peaks(planned.plan, planned.nodes, store)
        index = None if plan.fresh else stack.enter_context(store.reuse_index())
        tallies = plan.tallies(plan.samples(planned.cases))
        needs = needs_of(plan, planned.cases, tallies, index, ReuseCheck(index, ProbedServers()))
        return estimate(plan, planned.cases, needs)


def run_grid(
    loaded: LoadedWorkspace,
    store: Store,
    selection: Selection = Selection(),
    options: Options = Options(),
    progress: Progress | None = None,
    run: str | None = None,
) -> Report:
    """Raises `PactError` before anything is run or written. A run that stops short still gives its report."""
    with _planned_grid(loaded, selection, options) as planned:
        return start_run(planned, store, options, progress or Progress(), run or new_run_id())


def resume_grid(
    store: Store,
    run: str | None = None,
    options: Options = Options(),
    progress: Progress | None = None,
    repeat_tools: Collection[str] = (),
) -> Report:
    """Runs what is missing or in error, as the run's log planned it. The workspace is not read.

    Calls of `repeat_tools` whose outcome is unknown are made again.
    """
    run = store.find(run)
    if repeat_tools:
        amend_log(store, run, lambda history: history.unfinished.repeating(repeat_tools))
    return execute_run(store, run, None, options, progress or Progress())


def amend_log(store: Store, run: str, entries: Callable[[History], Iterable[bytes]]) -> None:
    """Adds what a person has decided to a run's log."""
    with store.writing(), LogWriter(store.log(run)) as log:
        history = History(store.log(run)).fold()
        log.continue_after(history.last)
        log.append(list(entries(history)))


def start_run(
    planned: PlannedRun,
    store: Store,
    options: Options,
    progress: Progress,
    run: str,
    venue: RunEnvironment | None = None,
) -> Report:
    open_run(planned, store, options, run)
    return execute_run(store, run, planned.nodes, options, progress, venue)


def open_run(planned: PlannedRun, store: Store, options: Options, run: str) -> None:
    """Writes the plan. `execute_run` can then carry it out, in any process."""
    check_budget(planned.plan, options.budget)
    folders = {name: model.weights for name, model in planned.wanted.items() if is_folder(model.weights or "")}
    roots = {name: str(path) for name in _ROOTS if (path := getattr(planned.plan, name))}
    plan = with_looks(without_foreign_peaks(planned.plan, planned.nodes, store), store)
    store.create(run, plan, planned.cases, {"folders": folders, **roots})


@contextmanager
def planned_cells(
    loaded: LoadedWorkspace,
    cells: Sequence[tuple[Candidate, str]],
    suites: Suites,
    selection: Selection,
    options: Options,
) -> Iterator[PlannedRun]:
    """While it is open, the cluster that was surveyed stays joined."""
    wanted = models_to_find(loaded, cells, suites, selection.judge)
    with surveyed(wanted, options) as nodes:
        plan = Planner(loaded, selection, nodes, options.max_gpus).plan(cells, suites)
        yield PlannedRun(plan, {name: cases for name, (_, cases) in suites.items()}, wanted, nodes)


@contextmanager
def _planned_grid(loaded: LoadedWorkspace, selection: Selection, options: Options) -> Iterator[PlannedRun]:
    cells = crossings(loaded, selection)
    suites = {name: (loaded.suite_settings(name), loaded.cases[name]) for _, name in cells}
    warnings = list(unreachable_answers(loaded, dict.fromkeys(candidate.agent for candidate, _ in cells)))
    if not (selection.agents or selection.suites or loaded.workspace.matrix.agents):
        warnings += untested(loaded)
    with planned_cells(loaded, cells, suites, selection, options) as planned:
        warnings += never_reused(planned.plan)
        yield replace(planned, plan=planned.plan.model_copy(update={"warnings": (*planned.plan.warnings, *warnings)}))


@contextmanager
def surveyed(wanted: Mapping[str, ModelQuery], options: Options) -> Iterator[Sequence[NodeSurvey]]:
    if not options.on_cluster:
        yield [survey_node(wanted)]
        return
    from pact_grid.cluster.connection import joined_ray

    with joined_ray(options.ray or ""):
        from pact_grid.cluster.ray_nodes import survey_cluster

        yield survey_cluster(wanted)


def execute_run(
    store: Store,
    run: str,
    nodes: Sequence[NodeSurvey] | None,
    options: Options,
    progress: Progress,
    venue: RunEnvironment | None = None,
) -> Report:
    with ExitStack() as stack:
        with store.writing():
            log = stack.enter_context(LogWriter(store.log(run)))
        history = History(store.log(run)).fold()
        local = store.local(run)
        plan = history.plan.model_copy(update={name: Path(local[name]) for name in _ROOTS if name in local})
        tallies = [cell.tally for cell in history.cells]
        # The run's own log is read too if it has errors: an answer whose judge failed need only be graded.
        unread = None if any(Outcome.ERROR in tally.outcomes for tally in tallies) else run
        for tally in tallies:
            tally.reopen_errors()
        cases = {suite: history.cases(suite) for suite in plan.suites}
        index = None if plan.fresh and unread else stack.enter_context(store.reuse_index(but=unread))
        if index and plan.fresh:
            index.only = run
        servers, prober, stopped = venue.servers if venue else ProbedServers(), Prober(plan, options), None
        needs = needs_of(plan, cases, tallies, index, check := ReuseCheck(index, servers))
        if has_work := any(map(any, needs)):
            check_budget(plan, options.budget)
            log.continue_after(history.last)
        while unprobed := [each for each in check.relied_on.values() if each.server not in servers.probed]:
            wanted = _wanted_again(plan, {each.model for each in unprobed}, local)
            with nullcontext(nodes) if nodes else surveyed(wanted, options) as reaching:
                servers.probed |= prober.probe(unprobed, reaching)
            if check.is_outdated():
                needs = needs_of(plan, cases, tallies, index, check := ReuseCheck(index, servers))
        _note_probes(check, servers, prober, log, progress)
        if prober.interrupted:
            log.append([stop_entry(Stop(StopReason.INTERRUPTED, stopped := INTERRUPTED))])
        elif has_work:
            pairs = list(zip(plan.cells, needs, strict=True))
            left = {
                name
                for cell, row in pairs
                for need in TrialNeed
                if need in row
                for name in called_for(plan, cell, need)
            }
            wanted = _wanted_again(plan, left, local)
            if nodes is None:
                unanswered, place = [cell for cell, row in pairs if TrialNeed.ANSWER in row], Place(f"run {run}")
                require_same_software(plan, unanswered, place)
                nodes = stack.enter_context(surveyed(wanted, options))
                require_reachable(plan, left, nodes, options.max_gpus, place)
                require_same_platform(plan, unanswered, nodes, place)
            progress.planned(run, estimate(plan, cases, needs))
            sources = {name: model.weights for name, model in wanted.items() if model.weights}
            venue = venue or stack.enter_context(closing(RunEnvironment(nodes)))
            ledger = RunRecorder(plan, cases, tallies, needs, log, index, history.unfinished)
            stopped = execute(ledger, venue, sources, options, progress, prober.left)
            servers.own_runs.add(run)
    report = store.report(run)
    return report if report.finished or not stopped else report.model_copy(update={"stopped": stopped})


def _note_probes(check: ReuseCheck, servers: ProbedServers, prober: Prober, log: LogWriter, progress: Progress) -> None:
    for model in dict.fromkeys((*check.relied_on, *prober.calls)):
        probed = servers.probed[check.relied_on[model].server] if model in check.relied_on else ProbeOutcome("")
        found: ProbeFinding = "changed" if model in check.changed else "unknown" if probed.name is None else "same"
        log.append([encode(ProbeRecord(model, found, prober.calls.get(model, [])))])
        if found == "changed":
            now = "refuses a request" if probed.refused else f"now names the model `{probed.name}`"
            progress.say(f"the server of `{model}` {now}, so what it replied before is asked for again")


def _wanted_again(plan: Plan, names: set[str], local: Mapping[str, Any]) -> dict[str, ModelQuery]:
    """The log names a folder of weights only by its last part; the run's local file has the path."""
    wanted = {}
    for binding in (plan.bindings[name] for name in sorted(names)):
        weights = local.get("folders", {}).get(binding.model, binding.weights)
        revision = binding.launch.revision if binding.launch else None
        wanted[binding.model] = ModelQuery(weights, revision, binding.provider, binding.api_key_env)
    return wanted
