"""Turns the crossings of the matrix into cells with bound models, tools and keys."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

from pact.digests import digest
from pact.errors import Diagnostic, PactError, refusal
from pact.evals.cases import CaseSet
from pact.evals.check import JudgedCheck, build_check
from pact.harness.adapter import Adapter, NotInstalled, Support
from pact.harness.prompt import offered_tools
from pact.harness.reducer import HARNESS_VERSION
from pact.ir.agent import BASE, split_pin
from pact.ir.casting import variant_of
from pact.ir.contract import Slo
from pact.ir.dimensions import DIMENSIONS
from pact.ir.media import CAPABILITIES, kind_of
from pact.ir.strategy import Strategy
from pact.ir.suite import Bar, CheckUse
from pact.loader import Loaded
from pact.plugins import load_plugin
from pact.references import BadReference
from pact_catalog.hosted import described
from pact_catalog.listing import shortfalls
from pact_grid.engines.engine import engine_named
from pact_grid.plan.bindings import Bound, bind, bind_remote, bind_vectors
from pact_grid.plan.cells import (
    GIVEN,
    REFERENCE,
    VECTORS,
    AgentPlan,
    Binding,
    BoundTool,
    Cell,
    Plan,
    SuitePlan,
    checks_digest,
)
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.plan.oversights import repeated_effects
from pact_grid.plan.placement import holds
from pact_grid.plan.survey import Node
from pact_grid.plan.tools import ToolPlanner, reads_tool_calls
from pact_grid.report.text import counted

Suites = Mapping[str, tuple[Bar, CaseSet]]
_Supports = list[tuple[str, Support, str]]
"""Each feature, how it is carried, and by what."""


def with_judges(loaded: Loaded, name: str, bar: Bar, judge: str | None) -> Bar:
    """Every judged check with its judges named: `judge`, else its own, else the workspace's."""
    checks = []
    for use in bar.checks or ():
        if isinstance(check := build_check(use), JudgedCheck):
            default = loaded.workspace.models.judge
            if not (names := [judge] if judge else list(dict.fromkeys(check.judge)) or ([default] if default else [])):
                fix = "name one under `models: {judge: ID}` or in the check, or pass `--judge ID`"
                raise refusal(
                    loaded.tree.place_of(("evals", name, "checks")), f"`{use.metric}` needs a judge", "no-judge", fix
                )
            use = CheckUse.model_validate(use.data() | {"judge": names})
        checks.append(use)
    return bar.model_copy(update={"checks": tuple(checks)})


def judges_of(bar: Bar) -> list[str]:
    checks = (check for check in map(build_check, bar.checks or ()) if isinstance(check, JudgedCheck))
    return list(dict.fromkeys(name for check in checks for name in check.judge))


_DUPLICATES_TOLERATED = 0.05


class Planner:
    def __init__(self, loaded: Loaded, selection: Selection, nodes: Sequence[Node], max_gpus: float | None) -> None:
        self._loaded = loaded
        self._selection = selection
        self._nodes = nodes
        self._max_gpus = max_gpus
        self._tools = ToolPlanner(loaded, selection.allowed_tools, not selection.live)
        self._bound: dict[tuple[str, str], Bound] = {}
        self._bindings: dict[str, Binding] = {}
        self._strategies: dict[str, Strategy] = {}
        self._toolsets: dict[str, dict[str, BoundTool]] = {}

    def plan(self, crossings: Sequence[tuple[Candidate, str]], suites: Suites) -> Plan:
        """Raises `PactError`, for all cells at once, where a model or tool cannot be reached or does not fit."""
        plans = {name: self._suite(name, bar, cases) for name, (bar, cases) in suites.items()}
        cells: list[Cell] = []
        faults: list[Diagnostic] = []
        for candidate, suite in crossings:
            try:
                cells.append(self._cell(candidate, suite, plans[suite], suites[suite][1]))
            except PactError as error:
                faults += error.diagnostics
        if faults:
            raise PactError(*faults)
        return Plan(
            workspace=self._loaded.workspace.name,
            workspace_digest=self._loaded.digest,
            harness_version=HARNESS_VERSION,
            fresh=self._selection.fresh,
            attended=self._selection.live,
            cells=tuple(cells),
            suites=plans,
            bindings=self._bindings,
            strategies=self._strategies,
            toolsets=self._toolsets,
            agents={
                name: AgentPlan(
                    model=split_pin(variant_of(self._loaded.workspace, name, BASE).model or "")[0] or None,
                    suites=agent.contract.evals,
                    volume=agent.volume,
                )
                for name, agent in self._loaded.workspace.agents.items()
            },
            dimension_weights={name: getattr(self._loaded.profile.dimension_weights, name) or 0 for name in DIMENSIONS},
            flags=(*self._selection.flags(), *(f"--profile={name}" for name in [self._loaded.profile_name] if name)),
            root=self._loaded.root,
            host_root=self._loaded.host.root if self._loaded.host else None,
            warnings=(*dict.fromkeys(self._warnings(cells, plans)), *self._tools.stand_ins(), *_about_cases(suites)),
        )

    def _suite(self, name: str, bar: Bar, cases: CaseSet) -> SuitePlan:
        if cases.waiting and not len(cases):
            cause, fix = f"no row of `{name}` can be graded yet; {cases.waiting[0]}", "fill it in, or run `pact label`"
            raise refusal(self._loaded.tree.place_of(("evals", name, "cases")), cause, "no-cases", fix)
        profile = self._loaded.profile
        settings = profile.judge_settings.decoding()
        judges = {judge: self._name_for(self._bind(judge, settings).binding) for judge in judges_of(bar)}
        try:
            checks = checks_digest([build_check(use) for use in bar.checks or ()], self._loaded.root)
        except BadReference as error:
            place = self._loaded.tree.place_of(("evals", name, "checks"))
            raise refusal(place, str(error), "bad-reference", "check the file and the function's name") from None
        judging = [[self._bindings[binding].identity(), settings] for binding in judges.values()]
        records = self._loaded.workspace.campaigns.values()
        sittings = (search.test_run for record in records if record.suite == name for search in record.searches)
        return SuitePlan(
            min_score=1 if bar.min_score is None else bar.min_score,
            confidence=bar.confidence,
            repeats=bar.repeats or 1,
            checks=bar.checks or (),
            checks_digest=checks,
            checks_key=digest([checks, *judging]),
            judges=judges,
            judge_settings=settings if judges else {},
            judge_retries=profile.default("judge_retries"),
            cases=len(cases),
            cases_digest=cases.digest,
            model_labelled=cases.model_labelled,
            labellers=cases.labellers,
            looks=tuple(filter(None, sittings)) if cases.lock else None,
        )

    def _cell(self, candidate: Candidate, suite: str, plan: SuitePlan, cases: CaseSet) -> Cell:
        contract = self._loaded.workspace.agents[candidate.agent].contract
        strategy, tools = self._tools.equip(candidate, cases.canned_tools)
        if not (candidate.remote or strategy.app or candidate.adapter == GIVEN or candidate.raw):
            functions = {name: function for _, each in strategy.cast() for name, function in each.functions.items()}
            self._tools.require_named(suite, plan.checks, cases, functions)
            self._tools.require_watched(candidate, strategy)
            self._tools.require_gates(suite, cases, candidate.agent)
        bounds: dict[str | None, Bound] = {}
        if candidate.remote:
            bounds[None] = bind_remote(self._loaded, candidate.agent, candidate.remote)
        elif candidate.model == VECTORS:
            bounds[None] = bind_vectors()
        elif candidate.adapter == GIVEN:
            bounds[None] = self._bind(candidate.model, plan.judge_settings)
        else:
            for model in (None, *candidate.other_models):
                name = model or candidate.model
                used = [each for by, each in strategy.decodings() if (by or candidate.model) == name]
                bounds[model] = self._bind(name, _covering(used), contract.context)
        bound = bounds[None]
        self._strategies[strategy_key := digest(strategy.behaviour())] = strategy
        if toolset := tools and digest({name: tool.identity() for name, tool in tools.items()}):
            self._toolsets[toolset] = tools
        outside = candidate.remote or strategy.app
        adapter, version = _adapter(REFERENCE if outside or candidate.adapter == GIVEN else candidate.adapter)
        media = list(dict.fromkeys(map(kind_of, cases.media))) if candidate.adapter != GIVEN else []
        features = strategy.features() + ["multi_turn"] * cases.has_turns + media
        support = _support(f"the adapter `{candidate.adapter}`", adapter.lattice, features)
        support += _support("a remote agent or an app", {}, media if outside else ())
        support += _support("its graph, which shows no model the case,", {}, () if strategy.sees_the_case() else media)
        for model, each in bounds.items() if not candidate.remote else ():
            support += _model_support(each, strategy, model)
        binding = self._name_for(bound.binding)
        others = {model: self._name_for(each.binding) for model, each in bounds.items() if model}
        slo = contract.slo if candidate.adapter != GIVEN else Slo()
        if slo.is_timed and slo.concurrency is None:
            slo = slo.model_copy(update={"concurrency": self._loaded.profile.default("slo_concurrency")})
        unsupported = [f"{carrier} cannot carry `{what}`" for what, how, carrier in support if how == "unsupported"]
        bindings = [each.binding for each in bounds.values()]
        unsupported += self._obstacles(candidate, bindings, plan, slo)
        unsupported += self._unfit_models(bindings, media) if not outside and candidate.model != VECTORS else ()
        budgets = [each.budget for _, each in strategy.cast()]
        if costed := any(budget.cost for budget in budgets):
            unsupported += (f"`budget.cost` needs a price for `{each.model}`" for each in bindings if not each.cost)
        substrate = [bound.binding.identity(), candidate.adapter, version, HARNESS_VERSION]
        substrate += [each.identity() for each in bindings[1:]]
        substrate += [each.cost.data() for each in bindings if costed and each.cost]
        return Cell(
            agent=candidate.agent,
            variant=candidate.variant,
            model=candidate.model,
            adapter=candidate.adapter,
            suite=suite,
            strategy=strategy_key,
            toolset=toolset or None,
            binding=binding,
            others=others,
            key=digest([strategy_key, toolset or None, *substrate]),
            raw=candidate.raw,
            has_policy=strategy.has_policy and candidate.adapter != GIVEN,
            reusable=bool(outside.revision) if outside else not any(budget.time for budget in budgets),
            hardware_limit=contract.hardware if candidate.adapter != GIVEN else None,
            elsewhere=contract.platform if self._may_stray(candidate.model, bound.binding, contract.platform) else None,
            slo=slo,
            unsupported=tuple(unsupported),
            emulated=tuple(dict.fromkeys(what for what, how, _ in support if how == "emulated")),
            degraded=tuple(dict.fromkeys(what for what, how, _ in support if how == "degraded")),
        )

    def _may_stray(self, model: str, binding: Binding, platform: str | None) -> bool:
        launch = binding.launch
        return bool(launch and any(n.platform != platform and holds(n, [launch], [model]) for n in self._nodes))

    def _unfit_models(self, bindings: Sequence[Binding], media: Sequence[str]) -> Iterable[str]:
        """A model that is not known to take a kind of content might ignore it, and answer all the same."""
        for binding, kind in product(bindings, media):
            if described(self._loaded.catalog[binding.model]).capabilities.get(CAPABILITIES[kind]) is not True:
                yield f"`{binding.model}` cannot take `{kind}`: it lacks `capabilities.{CAPABILITIES[kind]}`"
            elif binding.launch and kind not in engine_named(binding.launch.engine).media:
                yield f"the engine `{binding.launch.engine}` cannot carry `{kind}`"

    def _obstacles(
        self, candidate: Candidate, bindings: Sequence[Binding], suite: SuitePlan, slo: Slo
    ) -> Iterable[str]:
        if candidate.pinned not in (None, candidate.model):
            yield f"the strategy is pinned to exactly `{candidate.pinned}`"
        if suite.checks and candidate.adapter != GIVEN and candidate.model != VECTORS:
            demanded = self._loaded.workspace.agents[candidate.agent].contract.capabilities
            model = None if candidate.remote else self._loaded.catalog[candidate.model]
            yield from (f"contract.capabilities: {why}" for why in shortfalls(model, demanded))
        if (candidate.remote or candidate.strategy.app) and (checks := reads_tool_calls(suite.checks)):
            yield f"`{checks[0].metric}` cannot see the tool calls of a remote agent or an app"
        if (candidate.remote or candidate.strategy.app) and candidate.strategy.has_policy:
            yield "a policy cannot bound the tool calls of a remote agent or an app, which are not seen"
        if candidate.strategy.app and slo.e2e:
            yield "an app's own time cannot be told from its waits for us, so `e2e` cannot be measured"
        if slo.is_timed:
            most = (candidate.remote or self._loaded.catalog[candidate.model]).limits.concurrency
            if most and (slo.concurrency or 1) > most:
                yield f"the SLO is stated at concurrency {slo.concurrency}, and `limits.concurrency` is {most}"
        together = {binding.model: binding.launch for binding in bindings if binding.launch}
        together |= {name: launch for name, key in suite.judges.items() if (launch := self._bindings[key].launch)}
        if len(together) > 1 and not any(holds(node, list(together.values()), list(together)) for node in self._nodes):
            cause = f"no node holds {' and '.join(f'`{name}`' for name in together)} at once, as one trial needs"
            place = "models.judge" if suite.judges else self._loaded.tree.place_of(("agents", candidate.agent))
            raise refusal(place, cause, "no-room", "take a smaller or a hosted model for a judge or a member")

    def _warnings(self, cells: Sequence[Cell], suites: Mapping[str, SuitePlan]) -> Iterable[str]:
        for cell in cells:
            yield from repeated_effects(
                cell, self._strategies[cell.strategy], self._toolsets.get(cell.toolset or "", {})
            )
            own = [self._bindings[name].source for name in cell.bindings]
            judges = (self._bindings[name] for name in suites[cell.suite].judges.values())
            if cell.adapter != GIVEN and any(judge.source in own for judge in judges):
                yield f"`{cell.model}` judges its own answers in `{cell.suite}`; models tend to favour their own"

    def _bind(self, model: str, decoding: Mapping[str, Any], context: int | None = None) -> Bound:
        if (asked := (model, repr((decoding, context)))) not in self._bound:
            self._bound[asked] = bind(
                self._loaded, model, decoding, self._nodes, self._selection.engine, self._max_gpus, context
            )
        return self._bound[asked]

    def _name_for(self, binding: Binding) -> str:
        """A model's id; with a number where its cells need the engine started in more than one way."""
        name, number = binding.model, 1
        while self._bindings.setdefault(name, binding) != binding:
            number += 1
            name = f"{binding.model} ({number})"
        return name


def _about_cases(suites: Suites) -> Iterable[str]:
    for name, (_, cases) in suites.items():
        if cases.waiting:
            yield f"`{name}` leaves out {counted(len(cases.waiting), 'promoted row')}; {cases.waiting[0]}"
        if cases.duplicates > _DUPLICATES_TOLERATED * len(cases):
            copies = f"{cases.duplicates:,} of the {len(cases):,} cases of `{name}` repeat an earlier input"
            yield f"{copies}; the interval counts each, which is right only if real inputs repeat as often"


@cache
def _adapter(name: str) -> tuple[Adapter, str]:
    adapter: Adapter = load_plugin("adapters", name)()
    try:
        return adapter, adapter.version()
    except NotInstalled as error:
        raise missing_extra(name, error) from None


def missing_extra(name: str, error: NotInstalled) -> PactError:
    missing, command = error.args
    cause = f"the adapter `{name}` needs {missing}, which is not installed"
    where = "in PACT's folder, " * ("'.[" in command)
    return refusal("--adapter", cause, "missing-extra", f"{where}run `{command}`")


def _support(carrier: str, lattice: Mapping[str, Support], features: Iterable[str]) -> _Supports:
    return [(feature, lattice.get(feature, "unsupported"), carrier) for feature in features]


def _covering(decodings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Settings for which an engine is set up so that it serves each of `decodings`."""
    merged = {name: value for each in decodings for name, value in each.items()}
    temperatures = {each.get("temperature") for each in decodings}
    return merged | ({"temperature": max(each or 1 for each in temperatures)} if len(temperatures) > 1 else {})


def _model_support(bound: Bound, strategy: Strategy, model: str | None) -> _Supports:
    settings = {name: None for by, each in strategy.decodings() if by == model for name in each}
    support = [] if bound.lattice is None else _support(bound.carrier, bound.lattice, settings)
    for own in (each for _, each in strategy.cast() if each.model == model):
        if offered_tools(own) and "tools" in bound.binding.emulated and not own.loop.has("code"):
            support.append(("tools", "emulated", bound.carrier))
        listed = {"type": "string", "enum": [""]}
        schemas = [own.output, *(node.output or (node.choices and listed) for node in own.loop.nodes.values())]
        if not own.app and any(schema and not bound.binding.can_constrain(schema) for schema in schemas):
            support.append(("structured_output", "emulated", bound.carrier))
    return support
