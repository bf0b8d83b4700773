"""Runs the conformance suite: test vectors, and for L2 a real model. Each is a run of the grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from pact.errors import refusal
from pact.evals.cases import APPROVALS, MEDIA, TURNS, CaseSet, CaseSetBuilder
from pact.harness.adapter import FEATURES, NotInstalled, Support
from pact.ir.agent import BASE, RAW, split_pin
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.plugins import load_plugin, plugin_names
from pact.verdicts.paired import EPSILON
from pact_adapters.conformance import GOLDEN, Probe, probes
from pact_grid.conformance.levels import ScoredRun, above_scores, after_vectors, against_raw
from pact_grid.conformance.result import AdapterResult, Conformance
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.isolation.privacy import scrub
from pact_grid.plan.matrix import Candidate, Selection, candidates, check_names, crossings
from pact_grid.plan.planner import Suites, missing_extra
from pact_grid.protocol.conformance_levels import Level
from pact_grid.protocol.plan import REFERENCE, CellKind
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.runner.runs import planned_cells, start_run
from pact_grid.store.store import Store, new_run_id
from pact_grid.workers.vector_playback import VECTOR
from pact_grid.workspaces import open_workspace, with_models_of

DEFAULT_MODEL = "smollm2-135m"
_Cells = list[tuple[Candidate, str]]


@dataclass(frozen=True)
class ConformScope:
    """What to put to the test."""

    adapters: Sequence[str] = ()
    """By default, all that are installed."""
    level: Level = "L4"
    model: str | None = None
    """For L2. By default, the workspace's first."""
    agents: Sequence[str] = ()
    """For L2, the workspace's own agents in place of the golden ones."""
    engine: str = "auto"
    epsilon: float = EPSILON


def conform(
    workspace: LoadedWorkspace | None,
    store: Store,
    scope: ConformScope = ConformScope(),
    options: Options = Options(),
    progress: Progress | None = None,
) -> Conformance:
    """Tests adapters, and reuses no answer. `workspace` lends its models, and its agents if `scope` names some."""
    golden = with_models_of(open_workspace(GOLDEN), workspace)
    tested = workspace if workspace and scope.agents else golden
    model = scope.model or _first_model(workspace)
    selection = Selection(scope.agents, models=[model], adapters=scope.adapters, engine=scope.engine, fresh=True)
    check_names(tested, selection)
    adapters, missing = _loaded_adapters(scope.adapters)

    def run(loaded: LoadedWorkspace, cells: _Cells, suites: Suites, options: Options) -> Report:
        with planned_cells(loaded, cells, suites, selection, options) as planned:
            return start_run(planned, store, options, progress or Progress(), new_run_id())

    if scope.level >= "L2":
        # A model that cannot be reached is refused before anything is run.
        with planned_cells(tested, *_scored(tested, selection, []), selection, options):
            pass
    reports = []
    if sound := [each.adapter for each in adapters if not each.stopped_by]:
        reports.append(run(golden, *_vectors(golden, sound, scope.level), replace(options, budget=Budget())))
        adapters = after_vectors(adapters, History(store.log(reports[0].run)))
    scored = None
    able = [each.adapter for each in adapters if each.level == "L1"]
    if scope.level >= "L2" and able and not reports[0].stopped:
        reports.append(scored := run(tested, *_scored(tested, selection, able), options))
        scores = ScoredRun(History(store.log(scored.run)).fold(), scope.epsilon, tested is golden)
        adapters = [above_scores(scores.settle(it), scope.level) if it.level == "L1" else it for it in adapters]
    result = Conformance(
        schema="pact.conformance/v1",
        tested=scope.level,
        model=model if scored else None,
        engine=scored.cells[0].engine if scored else None,
        epsilon=scope.epsilon,
        runs=tuple(report.run for report in reports),
        finished=not any(report.stopped for report in reports) and (scored is None or scored.finished),
        model_calls=sum(report.model_calls for report in reports),
        adapters=tuple(adapters),
        against_raw=tuple(against_raw(scored)) if scored else (),
        not_installed=missing,
    )
    result.keep_in(store)
    return result


def _first_model(workspace: LoadedWorkspace | None) -> str:
    if workspace is None:
        return DEFAULT_MODEL
    own = (split_pin(agent.model)[0] for agent in workspace.workspace.agents.values() if agent.model)
    return next(iter((*workspace.workspace.matrix.models, *own)), DEFAULT_MODEL)


def _loaded_adapters(names: Sequence[str]) -> tuple[list[AdapterResult], dict[str, str]]:
    """The first half of L0: it imports, has a version, and its lattice speaks of features that exist."""
    adapters, missing = [], {}
    for name in dict.fromkeys(names or sorted(plugin_names("adapters"), key=lambda name: name != REFERENCE)):
        try:
            adapter = load_plugin("adapters", name)()
            version, lattice = adapter.version(), dict(adapter.lattice)
        except NotInstalled as error:
            if names:
                raise missing_extra(name, error) from None
            missing[name] = error.args[1]
        except Exception as error:
            adapters.append(AdapterResult(adapter=name, stopped_by=(scrub(f"it does not load: {error!r}"),)))
        else:
            odd = [key for key, how in lattice.items() if key not in FEATURES or how not in get_args(Support)]
            stops = tuple(f"its lattice has `{key}: {lattice[key]}`, which means nothing" for key in odd)
            whole = {} if odd else {feature: lattice.get(feature, "unsupported") for feature in FEATURES}
            adapters.append(AdapterResult(adapter=name, version=version, lattice=whole, stopped_by=stops))
    return adapters, missing


def _vectors(golden: LoadedWorkspace, adapters: Sequence[str], level: Level) -> tuple[_Cells, Suites]:
    wanted = {name: probe for name, probe in probes().items() if probe.level <= max(level, "L1")}
    cells: _Cells = []
    for name, probe in wanted.items():
        selection = Selection(variants=[probe.variant], models=[CellKind.VECTORS.value], adapters=adapters)
        cells += [(candidate, name) for candidate in candidates(golden, selection, probe.agent)]
    return cells, {name: (SuiteSettings(), _cases(probe)) for name, probe in wanted.items()}


def _cases(probe: Probe) -> CaseSet:
    cases = CaseSetBuilder()
    for vector in probe.vectors:
        given = {TURNS: vector.turns, MEDIA: vector.media, APPROVALS: vector.approvals}
        played = vector.model_dump(include={"replies", "ended", "seconds", "drill"})
        cases.add(vector.input, vector.answer, fields={VECTOR: played, **{k: v for k, v in given.items() if v}})
    return cases.finish()


def _scored(tested: LoadedWorkspace, selection: Selection, adapters: Iterable[str]) -> tuple[_Cells, Suites]:
    """The cells for L2, on every case of every suite: a paired test needs a sample that was fixed beforehand."""
    names = {name for agent in tested.workspace.agents.values() for name in agent.variants}
    everything = replace(selection, variants=[BASE, RAW, *names], adapters=[REFERENCE, *adapters])
    cells = [(each, suite) for each, suite in crossings(tested, everything) if not each.kind.is_external]
    plain = {each.agent for each, _ in cells if each.raw and each.variant != RAW}
    cells = [(each, suite) for each, suite in cells if each.variant != RAW or each.agent not in plain]
    if all(each.variant == RAW for each, _ in cells):
        raise refusal("--agent", "a remote agent or an app runs through no adapter", "no-cells", "name another agent")
    whole = {suite: tested.suite_settings(suite).model_copy(update={"confidence": None}) for _, suite in cells}
    return cells, {name: (settings, tested.cases[name]) for name, settings in whole.items()}
