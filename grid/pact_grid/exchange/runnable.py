"""Plans an agent as `pact run` would, but with no key, no free memory and no engine at hand."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pact.errors import PactError, refusal
from pact.exchange.exporter import Runnable
from pact.harness.adaptations import ADAPTATIONS, adapted
from pact.ir.families import Quirk
from pact.ir.precision import DTYPES
from pact.ir.strategy import Strategy, built_in_graph
from pact.loader import LoadedWorkspace
from pact_grid.asking import one_candidate
from pact_grid.engines.engine import Device, Install, usual_install, working_engines
from pact_grid.exchange.serving import server_of
from pact_grid.plan.bindings import bind, wanted_models
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.plan.support import needed_settings
from pact_grid.plan.survey import NodeSurvey, survey_node
from pact_grid.plan.tools import ToolPlanner
from pact_grid.protocol.plan import Binding, BoundTool, Plan
from pact_grid.resolve.lock import LockEntry
from pact_grid.resolve.staleness import LockedSelection
from pact_grid.results.history import History
from pact_grid.runlog.records import Role
from pact_grid.store.store import Store
from pact_grid.tap.emulation import lower
from pact_grid.workspaces import STORE

_UNLIMITED_MEMORY = 2**60


def runnable(
    bound: LockedSelection, agent: str, selection: Selection, locked: LockEntry | None, store: Store | None
) -> Runnable:
    """Plans an agent with no members. It loads the code of its Python tools, and starts its MCP servers."""
    loaded, changed = bound.loaded, bound.changed
    candidate = one_candidate(loaded, agent, selection)
    if candidate.pinned not in (None, candidate.model):
        cause = f"the strategy is pinned to exactly `{candidate.pinned}`"
        raise refusal("--model", cause, "unsupported", "leave the flag out, or remove the pin")
    store = store or Store(loaded.root / STORE)
    logged = _logged(locked, store) if locked and not changed else None
    binding = logged or _bound(loaded, candidate, None if "model" in changed else locked)
    strategy, tools = equipped(loaded, candidate)
    seen = _seen_of(binding, candidate, store, locked.run if locked and logged else None)
    met = {*binding.quirks, *seen.quirks}
    if Quirk.NO_TOOLS in met:
        binding = binding.model_copy(update={"emulated": (*binding.emulated, "tools")})
    quirks = tuple(sorted(met - {Quirk.NO_TOOLS}))
    return Runnable(
        strategy,
        {name: (each.entry, each.tool.model_copy(update={"timeout": each.timeout})) for name, each in tools.items()},
        server_of(loaded, binding, as_run=bool(logged)),
        partial(_lowered, binding, quirks, candidate.default_temperatures),
        binding.emulated,
        stale=bool(changed),
        quirks=quirks,
        has_opaque_parts=seen.has_opaque_parts,
    )


class _Seen(NamedTuple):
    """What a run found out about a model's server."""

    quirks: Collection[Quirk] = ()
    has_opaque_parts: bool = False


def _seen_of(binding: Binding, candidate: Candidate, store: Store, locked_run: str | None) -> _Seen:
    """By the locked run, or else by the latest in which this variant got an answer from this model."""
    for run in [locked_run] if locked_run else reversed(store.runs()):
        with suppress(PactError):
            plan = (history := History(store.log(run))).plan
            cells = {
                number
                for number, cell in enumerate(plan.cells)
                if (cell.agent, cell.variant) == (candidate.agent, candidate.variant)
                and plan.bindings[cell.binding].source == binding.source
            }
            quirks, has_parts, answered = set[Quirk](), False, False
            for record in history.attempts() if cells else ():
                if record.cell in cells and record.body.events:
                    quirks.update(quirk for call in record.calls_by(Role.AGENT) for quirk in call.adapted)
                    has_parts |= any("opaque" in event for event in record.body.events)
                    answered = True
            if answered:
                return _Seen(quirks, has_parts)
    return _Seen()


def _lowered(
    binding: Binding, quirks: Collection[Quirk], default_temperatures: Collection[float], request: dict[str, Any]
) -> dict[str, Any]:
    sent = lower(request, binding)
    of_settings = [quirk for quirk in quirks if ADAPTATIONS[quirk].of_settings]
    return adapted(sent, of_settings, default_temperatures)[0]


def _logged(locked: LockEntry, store: Store) -> Binding | None:
    """The binding in the locked run's log, which alone knows the device and settings, perhaps of another machine."""
    if locked.run not in store.runs():
        return None
    with suppress(PactError):
        plan: Plan = History(store.log(locked.run or "")).plan
        return next((plan.bindings[c.binding] for c in plan.cells if c.key == locked.digests.get("cell")), None)
    return None


def _bound(loaded: LoadedWorkspace, candidate: Candidate, locked: LockEntry | None) -> Binding:
    engine, decoding = (locked and locked.engine) or "auto", candidate.strategy.decoding()
    context = loaded.workspace.agents[candidate.agent].contract.context
    node, installed = _node(loaded, candidate, locked)
    on = partial(bind, loaded, candidate.model, decoding, engine=engine, max_gpus=None, least_context=context)
    try:
        bound = on([replace(node, engines=installed)], precision=candidate.precision)
    except PactError:
        bound = on([node], precision=candidate.precision)
    if (launch := bound.binding.launch) and candidate.precision not in (None, launch.precision):
        cause = f"`{candidate.model}` has its weights at {launch.precision}, and at no other precision"
        raise refusal("--precision", cause, "wrong-precision", "leave the flag out")
    for name in needed_settings(decoding, candidate.default_temperatures):
        if bound.lattice is not None and bound.lattice.get(name, "unsupported") == "unsupported":
            fix = "change the strategy or the model"
            raise refusal(candidate.agent, f"{bound.carrier} cannot carry `{name}`", "unsupported", fix)
    return bound.binding


def _node(
    loaded: LoadedWorkspace, candidate: Candidate, locked: LockEntry | None
) -> tuple[NodeSurvey, dict[str, Install]]:
    """This machine, as if it had all that the model needs; and those of these engines that a run here would have."""
    model = candidate.model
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
    elif candidate.precision in (None, *DTYPES):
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
