"""Holds a lock against the workspace as it is now, and against later runs: for `resolve --check` and `pact run`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pact.errors import PactError, refusal
from pact.harness.adapter import NotInstalled
from pact.harness.reducer import HARNESS_VERSION
from pact.ir.model import Model
from pact.ir.precision import BITS, precision_name
from pact.ir.profile import overlay
from pact.ir.resources import Retrieval, Sandbox
from pact.ir.settings import Settings
from pact.loader import LoadedWorkspace
from pact.plugins import plugin_names
from pact.rules import RULES
from pact_catalog.listing import shortfalls
from pact_grid.asking import one_candidate
from pact_grid.engines.engine import find_install
from pact_grid.engines.weights import WeightsError, describe_weights, is_folder, size_on_disk
from pact_grid.plan.bindings import wanted_models
from pact_grid.plan.matrix import Candidate, Selection, check_names
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import REFERENCE, Cell, Plan, cell_kind
from pact_grid.resolve.fingerprints import (
    baseline_digest,
    grading_digests,
    running_digests,
    strategy_digest,
    suites_split_since,
)
from pact_grid.resolve.lock import FILE, LockEntry, adapter_version, listed_axes, read_lock
from pact_grid.resolve.program_pool import steps_of, with_steps
from pact_grid.resolve.result import StepOutcome
from pact_grid.resolve.screening import campaigns_of, suite_settings_for
from pact_grid.results.history import History
from pact_grid.results.report import CellReport
from pact_grid.results.report_builder import cells_as_written
from pact_grid.store.store import Store
from pact_grid.workspaces import STORE, open_workspace
from pact_hardware.gpus import visible_gpus

_FORMER_CAP = 512
_FORMER_QUERY_WORDS = 200
_FORMER_SANDBOX = {"time": "10s", "memory": "128MiB", "characters": 10_000}
_PARTS = {
    "strategy": "its strategy or tools",
    "model": "its model's entry in the catalogue",
    "precision": "its precision",
    "lora": "its LoRA's files",
    "trained_on": "the file that its model was trained on",
    "contract": "its contract, or a suite's settings,",
    "cases": "its cases",
    "recordings": "its tools' recordings",
    "steps": "the model, contract or suite of a step's agent",
    "checks": "its checks or their judges",
}


def stale_parts(
    loaded: LoadedWorkspace, agents: tuple[str, ...] = (), store: Path | None = None
) -> dict[str, list[str]]:
    """For each agent, why its binding no longer stands; nothing if it does. It calls no model and needs no key."""
    check_names(loaded, Selection(agents))
    lock, known = read_lock(loaded.root), loaded.workspace.agents
    bound = [each.agent for each in lock.bindings if each.agent in known or loaded.source.is_dir()] if lock else []
    found = {}
    for agent in agents or dict.fromkeys((*agents_to_resolve(loaded, False), *bound)):
        if not lock or not (binding := lock.binding(agent)):
            found[agent] = [f"{FILE} has no binding for it" if lock else f"there is no {FILE}"]
            continue
        try:
            profile = binding.profile
            current = open_workspace(loaded.source, profile, store, host=loaded.host) if profile else loaded
            runs = Store(store or loaded.root / STORE)
            found[agent] = list(_changes(current, binding)) or list(_refutations(binding, runs))
        except PactError as error:
            found[agent] = [fault.cause for fault in error.diagnostics]
    return found


def agents_to_resolve(loaded: LoadedWorkspace, unverified_too: bool) -> list[str]:
    """The agents to resolve by default: the matrix's; else those with evals, or all if none has any.

    The agent of an app's step is resolved with its app.
    """
    agents = loaded.workspace.agents
    of_apps = {step.agent for name in agents for step in steps_of(loaded, name).values()}
    evaluated = [name for name in sorted(agents.keys() - of_apps) if agents[name].contract.evals or unverified_too]
    return list(loaded.workspace.matrix.agents) or evaluated or sorted(agents)


class LockedSelection(NamedTuple):
    """The workspace and the selection that `pact run` is to use, once the lock is applied."""

    loaded: LoadedWorkspace
    selection: Selection
    warnings: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """The parts that differ from the lock's. `loaded` no longer tells, as it has the locked weights' revision."""


def entry_for(loaded: LoadedWorkspace, agent: str) -> LockEntry | None:
    """The agent's entry in the lock. If it has none, and answers a step that has moved, it gets that step's binding.

    Such an entry keeps the app's name, verdict and digests, since it was the whole program that was proven.
    """
    if not (lock := read_lock(loaded.root)):
        return None
    if own := lock.binding(agent):
        return own
    for app in (each for each in lock.bindings if each.agent in loaded.workspace.agents):
        for name, step in steps_of(loaded, app.agent).items():
            if step.agent == agent and name in app.steps:
                return _as_step(loaded, app, name, agent)
    return None


def _as_step(loaded: LoadedWorkspace, app: LockEntry, step: str, agent: str) -> LockEntry:
    moved = app.steps[step]
    model = moved.model or one_candidate(loaded, agent, Selection(variants=[moved.variant])).model
    own: dict[str, Any] = moved.model_dump()
    own |= {"model": model, "adapter": REFERENCE, "other_models": (), "steps": {}, "program": None}
    # The app's cell holds the models of all steps, each with its own settings.
    own["digests"] = {part: digest for part, digest in app.digests.items() if part != "cell"}
    for _, served in _served_steps(app):
        if served.step == step:
            own |= served.model_dump(include={"engine", "engine_version", "weights_revision"})
    return app.model_copy(update=own)


def under_lock(
    loaded: LoadedWorkspace, agent: str, selection: Selection, profile: str | None = None
) -> LockedSelection:
    """Applies the lock's binding, engine and weights, unless `selection` names another candidate."""
    if not (binding := entry_for(loaded, agent)):
        return LockedSelection(loaded, selection)
    precisions = [precision_name(name) for name in selection.precisions] if binding.engine else []
    named = selection.variants, selection.models, precisions, selection.adapters
    own = CandidateKey.of(binding)
    if any(given and name not in given for given, name in zip(named, own, strict=True)):
        warning = f"{FILE} has {binding.label}; what is named here has no verdict from it"
        return LockedSelection(loaded, selection, (warning,))
    if binding.agent != agent:
        of_app = under_lock(loaded, binding.agent, Selection(engine=selection.engine), profile)
        return of_app._replace(selection=replace(_selected(binding, selection), engine=of_app.selection.engine))
    if binding.profile and not profile:
        loaded = open_workspace(loaded.source, binding.profile, gradable=False, host=loaded.host)
    try:
        candidate = _candidate(loaded, binding)
    except PactError as error:
        cause = f"{binding.label} can no longer be used: {error.diagnostics[0].cause}"
        raise refusal(FILE, cause, "stale-lock", "run `pact resolve`, or pass `--no-lock`") from None
    now = _running_digests(loaded, candidate, binding)
    if loaded.source.name == "canonical.json":
        del now["contract"]  # It holds no suites.
    warnings = [f"{FILE} is stale: {change}; run `pact resolve`" for change in _differences(binding, now)]
    warnings += [f"{FILE} has no verdict for {binding.label}"] if binding.allow_unverified else []
    engine, changed = selection.engine, tuple(part for part in now if binding.digests.get(part) != now[part])
    if not candidate.remote and candidate.strategy.needs_model and "model" not in changed:
        engine = binding.engine if engine == "auto" and binding.engine else engine
        loaded = loaded.with_model(binding.model, _as_locked(loaded, binding))
    loaded, served = with_steps(loaded, agent, binding.steps), [] if "strategy" in changed else _served_steps(binding)
    for name, step in served:
        if not is_folder(loaded.catalog[name].weights or ""):
            model = loaded.catalog[name].model_copy(update={"revision": step.weights_revision})
            loaded = loaded.with_model(name, model)
    if engine == "auto" and len(engines := {step.engine or "" for _, step in served}) == 1:
        (engine,) = engines
    selected = replace(_selected(binding, selection), engine=engine)
    if _was_in_float32(loaded, binding):
        selected = replace(selected, precisions=["f32"])
    return LockedSelection(loaded, selected, tuple(warnings), changed)


def _served_steps(binding: LockEntry) -> list[tuple[str, StepOutcome]]:
    """The steps that have moved to weights that we serve, each after its model."""
    steps = binding.program.steps if binding.program else ()
    return [(step.best.model, step) for step in steps if step.engine and step.best and step.best.model]


def _as_locked(loaded: LoadedWorkspace, binding: LockEntry) -> Model:
    """The model with the locked revision of its weights. In the first release, weights had tools by prompt."""
    model = loaded.catalog[binding.model]
    if model.weights and not is_folder(model.weights):
        model = model.model_copy(update={"revision": binding.weights_revision})
    if model.weights and binding.rules == 1:
        model = model.model_copy(update={"capabilities": {"tool_calling": "prompt", **model.capabilities}})
    return model


def _was_in_float32(loaded: LoadedWorkspace, binding: LockEntry) -> bool:
    """A lock of the first release names no precision, and on CPUs that release computed in float32."""
    if binding.precision or binding.engine not in ("transformers", "vllm"):
        return False
    serving = overlay(loaded.profile.serving, loaded.catalog[binding.model].serving)
    has_no_gpu = serving.gpus == 0 or not visible_gpus()
    return not serving.dtype and (
        has_no_gpu if binding.engine == "transformers" else "+cpu" in str(binding.engine_version)
    )


def _selected(binding: LockEntry, selection: Selection) -> Selection:
    adapters = [] if cell_kind(adapter=binding.adapter).is_external else [binding.adapter]
    # Any other is of weights that have only the one.
    precisions = [binding.precision] if binding.precision in BITS else []
    return replace(
        selection, variants=[binding.variant], models=[binding.model], precisions=precisions, adapters=adapters
    )


def _candidate(loaded: LoadedWorkspace, binding: LockEntry) -> Candidate:
    loaded = with_steps(loaded, binding.agent, binding.steps)
    candidate = one_candidate(loaded, binding.agent, _selected(binding, Selection()))
    if candidate.pinned not in (None, candidate.model):
        raise refusal(FILE, f"the strategy is now pinned to exactly `{candidate.pinned}`", "stale-lock", "")
    return replace(candidate, precision=binding.precision)


def _running_digests(loaded: LoadedWorkspace, candidate: Candidate, binding: LockEntry) -> dict[str, str]:
    """`running_digests`, with the lock's own for a strategy that differs only by limits that once were defaults."""
    now, locked = running_digests(loaded, candidate), binding.digests.get("strategy")
    if "precision" in binding.digests:
        now.setdefault("precision", "")
    if now["strategy"] != locked and binding.rules == 1:
        former = _with_former_limits(loaded)
        if locked == strategy_digest(former, _candidate(former, binding)):
            return now | {"strategy": locked}
    return now


def _with_former_limits(loaded: LoadedWorkspace) -> LoadedWorkspace:
    """The workspace as the first release read it, with default limits on tokens, code and a retriever's query."""
    settings = overlay(Settings(max_tokens=_FORMER_CAP), loaded.profile.settings)
    sandbox = overlay(Sandbox.model_validate(_FORMER_SANDBOX), loaded.profile.sandbox)
    retrieval = overlay(Retrieval(query_words=_FORMER_QUERY_WORDS), loaded.profile.retrieval)
    former = {"settings": settings, "sandbox": sandbox, "retrieval": retrieval}
    return replace(loaded, profile=loaded.profile.model_copy(update=former))


def _differences(binding: LockEntry, now: dict[str, str]) -> Iterator[str]:
    yield from (f"{_PARTS[part]} changed" for part, value in now.items() if binding.digests.get(part) != value)


def _changes(loaded: LoadedWorkspace, binding: LockEntry) -> Iterator[str]:
    candidate = _candidate(loaded, binding)
    digests = _running_digests(loaded, candidate, binding) | grading_digests(loaded, candidate)
    locked_cases = binding.digests.get("cases")
    if digests["cases"] != locked_cases:
        for suite in suites_split_since(loaded, binding.agent, locked_cases):
            digests.pop("cases", None)
            yield f"`{suite}` has since been split by evals/{suite}/splits.csv, and only its test cases are scored now"
    yield from _differences(binding, digests)
    if binding.pinned != (candidate.pinned is not None):
        yield "its pin changed"
    matrix = loaded.workspace.matrix
    for axis in (each for each in binding.in_matrix if each not in listed_axes(matrix, CandidateKey.of(binding))):
        # With no list, every variant and every model is a candidate.
        if axis not in ("variant", "model") or getattr(matrix, f"{axis}s"):
            yield f"the {axis} `{getattr(binding, axis)}` is no longer in the matrix"
    if campaigns_of(loaded, candidate) and not binding.accept_learned:
        yield "its variant is learned, and that was not accepted"
    model = None if candidate.remote else loaded.catalog[binding.model]
    for reason in shortfalls(model, loaded.workspace.agents[binding.agent].contract.capabilities):
        yield f"contract.capabilities: {reason}"
    if base := binding.baseline:
        readings = [loaded, _with_former_limits(loaded)] if binding.rules == 1 else [loaded]
        if all(base.digest != baseline_digest(each, binding.agent, base.model, base.variant) for each in readings):
            yield "its baseline changed"
        # The contract's digest cannot tell a written 100% from the built-in one, which a baseline lifts.
        settings = suite_settings_for(loaded, binding.agent, binding.profile, against_baseline=True)
        for each in binding.suites:
            if each.suite in settings and settings[each.suite].min_score != each.min_score:
                yield f"the `min_score` of `{each.suite}` changed"
    for part, then, now in _versions(loaded, binding):
        if then != now:
            yield f"{part} was {then}, and is now {now}"


def _versions(loaded: LoadedWorkspace, binding: LockEntry) -> Iterator[tuple[str, str | None, str | None]]:
    """Each part's version in the lock and here. What is not installed is left out, so any machine can check a lock."""
    yield "the harness", binding.harness_version, str(HARNESS_VERSION)
    with suppress(NotInstalled):
        yield f"the adapter `{binding.adapter}`", binding.adapter_version, adapter_version(binding.adapter)
    served: list[tuple[str, LockEntry | StepOutcome]] = [(binding.model, binding), *_served_steps(binding)]
    for model, locked in dict(served).items():
        if locked.engine in plugin_names("engines") and (install := find_install(locked.engine)):
            yield f"the engine `{locked.engine}`", locked.engine_version, install.version
        if locked.weights_revision and (wanted := wanted_models(loaded, [model])[model]).weights:
            with suppress(WeightsError):
                if size_on_disk(wanted.weights, wanted.revision) is not None:
                    now = describe_weights(wanted.weights, wanted.revision).revision
                    yield "the weights' revision", locked.weights_revision, now


def _refutations(entry: LockEntry, store: Store) -> Iterator[str]:
    """Why its verdict or its proof no longer stands. Nothing where the store lacks its run, or cannot be read."""
    if entry.rules < RULES and entry.run in store.runs():
        with suppress(PactError):
            for judged in cells_as_written(History(store.log(entry.run)).fold()):
                if judged.verdict != "PASS" or (entry.proven and not judged.proven):
                    why = "; ".join((*judged.doubts.values(), *judged.reasons)) or "it is not proven"
                    yield f"its PASS on `{judged.suite}` does not hold by today's rules: {why}"
    for run, cell in later_verdicts(entry, store):
        if cell.verdict == "FAIL":
            yield f"it has since failed `{cell.suite}`, in the run {run}"


def later_verdicts(entry: LockEntry, store: Store) -> Iterator[tuple[str, CellReport]]:
    """For each of its cells that has been decided again since it was locked: the latest such run, and the cell."""
    if entry.run not in (runs := store.runs()):
        return
    with suppress(PactError):
        locked = History(store.log(entry.run)).plan
        untested = {_task(locked, cell) for cell in locked.cells}
        for run in reversed(runs[runs.index(entry.run) + 1 :]):
            plan = History(store.log(run)).plan
            for number, cell in enumerate(plan.cells):
                if _task(plan, cell) in untested and (found := store.report(run).cells[number]).verdict != "UNDECIDED":
                    untested.remove(_task(plan, cell))
                    yield run, found


def _task(plan: Plan, cell: Cell) -> tuple[object, ...]:
    """Equal for cells that run the same binding on the same cases, against the same bar."""
    suite = plan.suites[cell.suite]
    bars = suite.min_score, *((bar.place, bar.min_score) for bar in suite.bars())
    return cell.agent, cell.key, cell.baseline_bar, suite.cases_digest, suite.checks_key, bars
