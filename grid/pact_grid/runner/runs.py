"""Plans, runs and resumes a grid. A run passes down this file: `planned_grid`, `open_run`, `execute_run`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pact.evals.cases import CaseSet
from pact.loader import LoadedWorkspace
from pact.verdicts.tally import Outcome
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.execution import Options, check_budget, execute
from pact_grid.coordinator.prober import Prober
from pact_grid.coordinator.progress import Progress
from pact_grid.coordinator.recorder import RunRecorder
from pact_grid.engines.weights import is_folder
from pact_grid.plan.estimate import Estimate, estimate
from pact_grid.plan.matrix import Candidate, Selection, crossings
from pact_grid.plan.needs import bindings_needed, needs_of
from pact_grid.plan.plan_warnings import left_out_examples, never_reused, unreachable_answers, untested
from pact_grid.plan.planner import Planner, Suites, models_to_find
from pact_grid.plan.resume_checks import require_same_code, require_same_serving, require_same_software
from pact_grid.plan.reuse_check import ProbedServers, ReuseCheck
from pact_grid.plan.survey import ModelQuery, NodeSurvey, survey_node
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.stops import INTERRUPTED
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.runlog.chain import LogWriter
from pact_grid.runlog.records import stop_entry
from pact_grid.runner.controls import with_controls
from pact_grid.runner.parts import chosen_positions, narrowed
from pact_grid.runner.platforms import without_foreign_peaks
from pact_grid.store.levels import HAS_LEVELS, with_levels
from pact_grid.store.looks import with_looks
from pact_grid.store.store import Store, new_run_id

_ROOTS = ("root", "host_root")


@dataclass(frozen=True)
class PlannedRun:
    """A plan that is not yet written, with its cases and the nodes that it was made for."""

    plan: Plan
    cases: Mapping[str, CaseSet]
    wanted: Mapping[str, ModelQuery]
    nodes: Sequence[NodeSurvey]
    loaded: LoadedWorkspace

    @property
    def is_online(self) -> bool:
        """Whether it calls a provider, or downloads weights."""
        found = (each.weights for node in self.nodes for each in node.models.values() if each.weights)
        return any(each.provider for each in self.wanted.values()) or not all(each.on_disk for each in found)


def plan_grid(
    loaded: LoadedWorkspace, store: Store, selection: Selection = Selection(), options: Options = Options()
) -> Estimate:
    """What `run_grid` would do. It calls no model and starts no engine, and so needs no key."""
    with planned_grid(loaded, store, replace(selection, dry=True), options) as planned:
        plan = with_levels(without_foreign_peaks(planned.plan, planned.nodes, store), planned.cases, store, None)
        with nullcontext() if plan.fresh else store.reuse_index() as index:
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
    """Runs the selected cells, and gives the report, even of a run that stops short.

    Raises `PactError` before anything is run or written.
    """
    with planned_grid(loaded, store, selection, options) as planned:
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


@contextmanager
def planned_grid(loaded: LoadedWorkspace, store: Store, selection: Selection, options: Options) -> Iterator[PlannedRun]:
    """Plans the workspace's matrix, with warnings about what it leaves out."""
    cells, chosen = crossings(loaded, selection), None
    if selection.narrows_cases:
        chosen = chosen_positions({name: loaded.cases[name] for _, name in cells}, cells, selection, store)
        cells = [(candidate, name) for candidate, name in cells if name in chosen]
    suites = {name: (loaded.suite_settings(name), loaded.cases[name]) for _, name in cells}
    warnings = list(unreachable_answers(loaded, dict.fromkeys(candidate.agent for candidate, _ in cells)))
    if not (selection.agents or selection.suites or loaded.workspace.matrix.agents):
        warnings += untested(loaded)
    with planned_cells(loaded, cells, suites, selection, options) as planned:
        warnings += never_reused(planned.plan)
        warnings += dict.fromkeys(
            text for each, _ in cells for text in left_out_examples(loaded, each.agent, each.strategy)
        )
        plan, cases = planned.plan.model_copy(update={"warnings": (*planned.plan.warnings, *warnings)}), planned.cases
        if chosen:
            plan, cases = narrowed(plan, cases, chosen, selection)
        yield replace(planned, plan=plan, cases=cases)


@contextmanager
def planned_cells(
    loaded: LoadedWorkspace,
    cells: Sequence[tuple[Candidate, str]],
    suites: Suites,
    selection: Selection,
    options: Options,
) -> Iterator[PlannedRun]:
    """Surveys the nodes, and plans these cells for them. A cluster stays joined until the block ends."""
    wanted = models_to_find(loaded, cells, suites, selection.judge)
    with surveyed(wanted, options) as nodes:
        plan = Planner(loaded, selection, nodes, options.max_gpus).plan(cells, suites)
        yield PlannedRun(plan, {name: cases for name, (_, cases) in suites.items()}, wanted, nodes, loaded)


@contextmanager
def surveyed(wanted: Mapping[str, ModelQuery], options: Options) -> Iterator[Sequence[NodeSurvey]]:
    """Surveys this machine, or joins the cluster and surveys its nodes."""
    if not options.on_cluster:
        yield [survey_node(wanted)]
        return
    from pact_grid.cluster.connection import joined_ray

    with joined_ray(options.ray or ""):
        from pact_grid.cluster.ray_nodes import survey_cluster

        yield survey_cluster(wanted)


def start_run(planned: PlannedRun, store: Store, options: Options, progress: Progress, run: str) -> Report:
    """Writes a plan to a new log, and carries it out."""
    open_run(planned, store, options, run, progress)
    return execute_run(store, run, planned.nodes, options, progress)


def open_run(planned: PlannedRun, store: Store, options: Options, run: str, progress: Progress | None = None) -> None:
    """Writes the plan, with its controls and levels. `execute_run` can then carry it out, in any process."""
    check_budget(planned.plan, options.budget)
    folders = {name: model.weights for name, model in planned.wanted.items() if is_folder(model.weights or "")}
    roots = {name: str(path) for name in _ROOTS if (path := getattr(planned.plan, name))}
    plan = with_looks(without_foreign_peaks(planned.plan, planned.nodes, store), store)
    plan = with_controls(plan, planned.loaded, planned.cases, store, planned.is_online, (progress or Progress()).say)
    loras = {name: model.lora for name, model in planned.wanted.items() if model.lora}
    plan = with_levels(plan, planned.cases, store, run)
    store.create(run, plan, planned.cases, {"folders": folders, "loras": loras, HAS_LEVELS: True, **roots})


def execute_run(
    store: Store,
    run: str,
    nodes: Sequence[NodeSurvey] | None,
    options: Options,
    progress: Progress,
    environment: RunEnvironment | None = None,
) -> Report:
    """Takes a run from where its log stands to its report. With no `nodes` it is resumed, on a new survey."""
    with ExitStack() as stack:
        with store.writing():
            log = stack.enter_context(LogWriter(store.log(run)))
        history, local = store.history(run).fold(), store.local(run)
        plan = _with_paths(history.plan, local)
        tallies = [cell.tally for cell in history.cells]
        cases = {suite: history.cases(suite) for suite in plan.suites}
        # The run's own log is read too if it has errors: an answer whose judge failed need only be graded.
        has_errors, index = any(Outcome.ERROR in tally.outcomes for tally in tallies), None
        for tally in tallies:
            tally.reopen_errors()
        if has_errors or not plan.fresh:
            indexed = environment.indexed_stores if environment else set()
            is_current = store.path in indexed and not has_errors
            if index := stack.enter_context(store.reuse_index(None if has_errors else run, is_current)):
                indexed.add(store.path)
        if index and plan.fresh:
            index.only = run
        recorder = RunRecorder(plan, cases, tallies, log, index, history.unfinished)

        def survey(names: set[str]) -> AbstractContextManager[Sequence[NodeSurvey]]:
            return nullcontext(nodes) if nodes else surveyed(_wanted_again(plan, names, local), options)

        # What is left to do, once the servers of the replies that it would reuse have been probed.
        servers = environment.servers if environment else ProbedServers()
        check = recorder.find_needs(servers)
        if has_work := any(map(any, recorder.needs)):
            check_budget(plan, options.budget)
            log.continue_after(history.last)
        prober, stop = Prober(recorder, servers, options, progress), None
        prober.confirm(check, survey)

        if prober.interrupted:
            recorder.note(stop_entry(stop := INTERRUPTED))
        elif has_work:
            left = bindings_needed(plan, recorder.needs)
            if nodes is None:
                require_same_software(plan, recorder.needs, run)
                require_same_code(plan, recorder.needs, run)
                nodes = stack.enter_context(survey(left))
                require_same_serving(plan, recorder.needs, nodes, options.max_gpus, run)
            progress.planned(run, estimate(plan, cases, recorder.needs))
            sources = {name: model.weights for name, model in _wanted_again(plan, left, local).items() if model.weights}
            environment = environment or stack.enter_context(closing(RunEnvironment(nodes)))
            stop = execute(recorder, environment, sources, options, progress, prober.left)
            servers.own_runs.add(run)
    report = store.report(run)
    if stop and not report.finished:
        return report.model_copy(update={"stopped": stop.text, "stop_reason": stop.reason})
    return report


def amend_log(store: Store, run: str, entries: Callable[[History], Iterable[bytes]]) -> None:
    """Adds what a person has decided to a run's log."""
    with store.writing(), LogWriter(store.log(run)) as log:
        history = History(store.log(run)).fold()
        log.continue_after(history.last)
        log.append(list(entries(history)))


def _with_paths(plan: Plan, local: Mapping[str, Any]) -> Plan:
    """A written plan, with the paths on this machine that its log leaves out."""
    loras = local.get("loras", {})
    bindings = {name: each.with_lora(loras.get(each.model)) for name, each in plan.bindings.items()}
    roots = {name: Path(local[name]) for name in _ROOTS if name in local}
    return plan.model_copy(update={"bindings": bindings, **roots})


def _wanted_again(plan: Plan, names: set[str], local: Mapping[str, Any]) -> dict[str, ModelQuery]:
    """What to survey for a written plan. Its log names a folder of weights by its last part; `local` has the path."""
    wanted = {}
    for binding in (plan.bindings[name] for name in sorted(names)):
        weights = local.get("folders", {}).get(binding.model, binding.weights)
        revision = binding.launch.revision if binding.launch else binding.onnx.revision if binding.onnx else None
        lora = local.get("loras", {}).get(binding.model)
        wanted[binding.model] = ModelQuery(
            weights, revision, binding.provider, binding.api_key_env, binding.embeds, lora
        )
    return wanted
