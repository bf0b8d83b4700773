"""Plans an agent as `pact run` would, but with no key, no free memory and no engine at hand."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import override

from pact.errors import PactError, refusal
from pact.evals.cases import TOOL_RESULTS, CaseSetBuilder
from pact.exchange.exporter import Runnable
from pact.ir.families import Quirk
from pact.ir.precision import DTYPES
from pact.ir.strategy import Strategy, built_in_graph
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact_grid.asking import one_candidate, require_supported
from pact_grid.engines.engine import Device, Install, usual_install, working_engines
from pact_grid.exchange import exported_agent
from pact_grid.exchange.serving import servers_of
from pact_grid.plan.bindings import BoundModel, bind, wanted_models
from pact_grid.plan.embedders import embedder_for
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.plan.planner import Planner
from pact_grid.plan.survey import NodeSurvey, survey_node
from pact_grid.plan.tools import ToolPlanner
from pact_grid.protocol.plan import Binding, BoundTool, Cell, Plan
from pact_grid.resolve.lock import LockEntry
from pact_grid.resolve.staleness import LockedSelection
from pact_grid.results.history import History
from pact_grid.runlog.records import Role
from pact_grid.store.store import Store
from pact_grid.tap.emulation import lower
from pact_grid.tap.shared_cache import SHARED_SLOTS
from pact_grid.workspaces import STORE

_UNLIMITED_MEMORY = 2**60
_FOR_REPORTS = {"agents", "dimension_weights", "flags", "warnings"}


def runnable(
    bound: LockedSelection, agent: str, selection: Selection, locked: LockEntry | None, store: Store | None
) -> Runnable:
    """Plans an agent for real use. It loads the code of its Python tools, and starts its MCP servers."""
    loaded, changed = bound.loaded, bound.changed
    candidate = one_candidate(loaded, agent, selection)
    if candidate.pinned not in (None, candidate.model):
        cause = f"the strategy is pinned to exactly `{candidate.pinned}`"
        raise refusal("--model", cause, "unsupported", "leave the flag out, or remove the pin")
    store = store or Store(loaded.root / STORE)
    logged = _logged(locked, store) if locked and not changed else {}
    plan = _ExportPlanner(loaded, candidate, None if "model" in changed else locked, logged).plan_for_use()
    require_supported(plan)
    (cell,) = plan.cells
    quirks = _quirks_met(plan, store, locked.run if locked and logged else None)
    bindings = {name: _alone(plan.bindings[name], quirks[name]) for name in cell.answering}
    # Its tools' code is the user's to change from now on.
    tools = {
        name: each.model_copy(update={"code": None}) for name, each in plan.toolsets.get(cell.toolset or "", {}).items()
    }
    plan = plan.model_copy(update={"bindings": bindings, "toolsets": dict.fromkeys(plan.toolsets, tools)})
    servers = servers_of(loaded, bindings, as_run=bool(logged))
    return Runnable(
        plan.strategies[cell.strategy],
        {name: (each.entry, each.tool.model_copy(update={"timeout": each.timeout})) for name, each in tools.items()},
        servers[cell.binding],
        partial(lower, binding=bindings[cell.binding]),
        bindings[cell.binding].emulated,
        stale=bool(changed),
        plan=plan.model_dump(mode="json", exclude_defaults=True, exclude=_FOR_REPORTS),
        servers=servers,
        runtime=exported_agent.__name__,
    )


class _ExportPlanner(Planner):
    """Plans for another machine: each model is bound as in the locked run, or else as if all it needs were here."""

    def __init__(
        self, loaded: LoadedWorkspace, candidate: Candidate, locked: LockEntry | None, logged: Mapping[str, Binding]
    ) -> None:
        embedders = filter(None, [embedder_for(loaded, candidate.strategy)])
        super().__init__(loaded, Selection(live=True, dry=True), [survey_node(wanted_models(loaded, embedders))], None)
        self._candidate, self._locked, self._logged = candidate, locked, logged

    def plan_for_use(self) -> Plan:
        """Its one case is not scored. It only lets a tool have no results, which an exporter reports."""
        cases, tools = CaseSetBuilder(), self._candidate.tools
        without_code = (name.rpartition("/")[2] for name, tool in tools.items() if not tool.is_live)
        cases.add("", split="train", fields={TOOL_RESULTS: dict.fromkeys(without_code, ())})
        return self.plan([(self._candidate, "")], {"": (SuiteSettings(), cases.finish())})

    @override
    def _bind(
        self, model: str, decoding: Mapping[str, Any], context: int | None = None, precision: str | None = None
    ) -> BoundModel:
        if model in self._logged:
            return BoundModel(self._logged[model], None, "")
        locked = self._locked if model == self._candidate.model else None
        node, installed = _node(self._loaded, model, precision, locked)
        engine = (locked and locked.engine) or "auto"
        on = partial(bind, self._loaded, model, decoding, engine=engine, max_gpus=None, least_context=context)
        try:
            bound = on([replace(node, engines=installed)], precision=precision)
        except PactError:
            bound = on([node], precision=precision)
        if (launch := bound.binding.launch) and precision not in (None, launch.precision):
            cause = f"`{model}` has its weights at {launch.precision}, and at no other precision"
            raise refusal("--precision", cause, "wrong-precision", "leave the flag out")
        return bound

    @override
    def _require_room_together(self, *_: Any) -> None:
        """Where its models are served is the user's choice."""


def _alone(binding: Binding, met: Collection[Quirk]) -> Binding:
    """The binding with the quirks that a run met, and without the limits that only a coordinator can hold."""
    quirks = tuple(sorted({*binding.quirks, *met}))
    update: dict[str, Any] = {"quirks": quirks, "requests_per_minute": None, "tokens_per_minute": None}
    if launch := binding.launch:
        settings = {name: value for name, value in launch.settings.items() if name != SHARED_SLOTS}
        update["launch"] = launch.model_copy(update={"settings": settings})
    return binding.model_copy(update=update)


def _quirks_met(own: Plan, store: Store, locked_run: str | None) -> dict[str, set[Quirk]]:
    """For each binding: by the locked run, or else by the latest in which this variant got an answer on this model."""
    met: dict[str, set[Quirk]] = defaultdict(set)
    for run in [locked_run] if locked_run else reversed(store.runs()):
        with suppress(PactError):
            plan = (history := History(store.log(run))).plan
            cells = {number for number, cell in enumerate(plan.cells) if _what(plan, cell) == _what(own, own.cells[0])}
            sources = {each.model: each.source for each in plan.bindings.values()}
            names = {each.source: name for name, each in own.bindings.items()}
            answered = False
            for record in history.attempts() if cells else ():
                if record.cell in cells and record.body.events:
                    for call in record.calls_by(Role.AGENT):
                        met[names.get(sources.get(call.model, ()), "")].update(call.adapted)
                    answered = True
            if answered:
                break
    return met


def _what(plan: Plan, cell: Cell) -> tuple[object, ...]:
    return cell.agent, cell.variant, plan.bindings[cell.binding].source


def _logged(locked: LockEntry, store: Store) -> dict[str, Binding]:
    """By model, the bindings in the locked run's log, which alone knows the devices and settings."""
    if locked.run not in store.runs():
        return {}
    with suppress(PactError):
        plan: Plan = History(store.log(locked.run or "")).plan
        for cell in plan.cells:
            if cell.key == locked.digests.get("cell"):
                return {plan.bindings[name].model: plan.bindings[name] for name in cell.bindings}
    return {}


def _node(
    loaded: LoadedWorkspace, model: str, precision: str | None, locked: LockEntry | None
) -> tuple[NodeSurvey, dict[str, Install]]:
    """This machine, as if it had all that the model needs; and those of these engines that a run here would have."""
    node, serving = survey_node(wanted_models(loaded, [model])), loaded.catalog[model].serving
    assumed = {name: usual_install(name) for name in working_engines()}
    engines, gpus = assumed | dict(node.engines), int(serving.gpus or 0) + bool(serving.gpus)
    if locked and locked.engine in engines:
        install, version = engines[locked.engine], locked.engine_version or ""
        devices: tuple[Device, ...] = assumed[locked.engine].devices if "+cpu" not in version else ("cpu",)
        engines[locked.engine] = install if install.version == version else Install(install.command, version, devices)
        gpus = gpus or "cpu" not in engines[locked.engine].devices
    installed = {name: engines[name] for name in node.engines}
    obstacles = dict(node.models[model].obstacles)
    if locked:
        obstacles.clear()  # What keeps this machine's engine from preparing the weights did not keep the locked one.
    elif precision in (None, *DTYPES):
        # Only an engine that is here can say whether it knows them, and others need no prepare step.
        obstacles |= dict.fromkeys(assumed.keys() - installed.keys(), "it is not installed")
    node = replace(node, models={model: replace(node.models[model], obstacles=obstacles)})
    imagined = replace(
        node,
        memory=_UNLIMITED_MEMORY,
        engines=engines,
        gpu_room={},
        gpu_ids=node.gpu_ids if len(node.gpu_ids) >= gpus else tuple(map(str, range(gpus))),
        labels=serving.node_labels or loaded.profile.serving.node_labels or {},
    )
    return imagined, installed


def equipped(loaded: LoadedWorkspace, candidate: Candidate) -> tuple[Strategy, dict[str, BoundTool]]:
    """The strategy with its tools described. Under a loop that calls none, the planner asks for no tool's key."""
    idle = candidate.strategy.model_copy(
        update={"loop": built_in_graph("direct"), "guardrails": {}, "hooks": {}, "environment": None}
    )
    described, tools = ToolPlanner(loaded, (), in_eval=False).equip(replace(candidate, strategy=idle), ())
    return candidate.strategy.model_copy(update={"functions": described.functions, "gated": described.gated}), tools
