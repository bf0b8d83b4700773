"""Turns the crossings of the matrix into cells with bound models, tools and keys."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pact.digests import digest
from pact.errors import Diagnostic, PactError, refusal
from pact.evals.cases import CaseSet
from pact.evals.check import build_check
from pact.evals.mark_layout import planned_marks
from pact.harness.adapter import Adapter, NotInstalled
from pact.harness.reducer import HARNESS_VERSION
from pact.ir.agent import BASE, split_pin
from pact.ir.contract import Slo
from pact.ir.dimensions import DIMENSIONS
from pact.ir.media import kind_of
from pact.ir.strategy import Strategy
from pact.ir.strategy_builder import variant_of
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.loader.code_files import runs_code
from pact.loader.example_pools import ExamplePool
from pact.plugins import load_plugin
from pact.references import BadReference, reload_if_changed
from pact.rules import RULES
from pact.steps.baseline import baseline_digest
from pact_grid.plan.bindings import (
    BoundModel,
    bind,
    bind_embedder,
    bind_remote,
    bind_vectors,
    require_keys,
    wanted_models,
)
from pact_grid.plan.code_keys import read_by_checks, run_by_agent
from pact_grid.plan.embedders import embedder_for
from pact_grid.plan.environments import TaskChecker, TaskResults
from pact_grid.plan.examples import with_pools
from pact_grid.plan.judge_errors import judge_error
from pact_grid.plan.judges import judges_of, with_judges
from pact_grid.plan.keys import KeyCheck
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.plan.placement import holds, may_stray
from pact_grid.plan.plan_warnings import doubtful_cases, unfilled_placeholders
from pact_grid.plan.steps import batch_obstacles, batch_of, step_precision
from pact_grid.plan.support import cascade_obstacles, obstacles, support_for, unfit_models, user_obstacles
from pact_grid.plan.survey import ModelQuery, NodeSurvey
from pact_grid.plan.tool_names import ToolNameValidator
from pact_grid.plan.tools import ToolPlanner
from pact_grid.plan.training_data import trained_cases
from pact_grid.plan.users import simulated_user, user_model, users_of
from pact_grid.protocol.plan import (
    REFERENCE,
    AgentPlan,
    Binding,
    BoundTool,
    Cell,
    CellKind,
    Plan,
    SuitePlan,
    checks_digest,
)
from pact_grid.tools.state import trial_state

Suites = Mapping[str, tuple[SuiteSettings, CaseSet]]


def models_to_find(
    loaded: LoadedWorkspace, crossings: Sequence[tuple[Candidate, str]], suites: Suites, judge: str | None
) -> dict[str, ModelQuery]:
    """What the nodes must be surveyed for before these can be planned: their models, members' models and judges."""
    asked = (each for each, _ in crossings if each.kind not in (CellKind.REMOTE, CellKind.VECTORS))
    names = [each.model for each in asked if each.strategy.needs_model]
    names += [model for candidate, _ in crossings for model in candidate.other_models]
    names += filter(None, (embedder_for(loaded, candidate.strategy) for candidate, _ in crossings))
    for name, (settings, cases) in suites.items():
        names += judges_of(with_judges(loaded, name, settings, judge))
        names += users_of(loaded, name, cases)
    return wanted_models(loaded, names)


class Planner:
    """Makes one plan for the nodes that were surveyed. It calls no model and starts no engine."""

    def __init__(
        self, loaded: LoadedWorkspace, selection: Selection, nodes: Sequence[NodeSurvey], max_gpus: float | None
    ) -> None:
        self._loaded = loaded
        self._selection = selection
        self._nodes = nodes
        self._max_gpus = max_gpus
        self._host_root = loaded.host.root if loaded.host else None
        if loaded.workspace.include and runs_code(loaded.workspace.data()):
            reload_if_changed(loaded.root, "include", loaded.included_digests)
        self._keys = KeyCheck(selection.dry)
        self._tools = ToolPlanner(loaded, selection.allowed_tools, not selection.live, self._keys)
        self._tool_names = ToolNameValidator(loaded, self._tools)
        self._bound: dict[tuple[str, str], BoundModel] = {}
        self._bindings: dict[str, Binding] = {}
        self._strategies: dict[str, Strategy] = {}
        self._toolsets: dict[str, dict[str, BoundTool]] = {}
        self._pools: dict[str, ExamplePool] = {}
        self._tasks: dict[str, TaskResults] = {}
        """By suite and environment."""
        self._environments: dict[str, int] = {}

    def plan(self, crossings: Sequence[tuple[Candidate, str]], suites: Suites) -> Plan:
        """Plans a cell for each crossing. Raises `PactError`, for all at once, where a model or tool cannot be had."""
        loaded, selection = self._loaded, self._selection
        plans = {name: self._suite(name, settings, cases) for name, (settings, cases) in suites.items()}
        cells: list[Cell] = []
        faults: list[Diagnostic] = []
        for candidate, suite in crossings:
            try:
                cells.append(self._cell(candidate, suite, plans[suite], suites[suite][1]))
            except PactError as error:
                faults += error.diagnostics
        if faults:
            raise PactError(*faults)
        warnings = [*dict.fromkeys(self._judging_warnings(cells, plans)), *self._tools.stand_ins()]
        warnings += self._keys.warnings
        warnings += (text for name, (_, cases) in suites.items() for text in doubtful_cases(loaded, name, cases))
        strategies = dict.fromkeys((each.agent, each.variant) for each, _ in crossings)
        warnings += dict.fromkeys(text for each in strategies for text in unfilled_placeholders(loaded, *each))
        profile_flag = [f"--profile={loaded.profile_name}"] if loaded.profile_name else []
        cells = [self._with_default_caps(cell, each) for cell, (each, _) in zip(cells, crossings, strict=True)]
        batched = dict.fromkeys(name for each, name in crossings if each.strategy.app and each.strategy.app.batch)
        return Plan(
            workspace=loaded.workspace.name,
            workspace_digest=loaded.digest,
            harness_version=HARNESS_VERSION,
            rules=RULES,
            fresh=selection.fresh,
            attended=selection.live,
            cells=tuple(cells),
            suites=plans,
            bindings=self._bindings,
            strategies=self._strategies,
            toolsets=self._toolsets,
            references={key: each.references for key, each in self._tasks.items() if each.references},
            pools={key: pool.lines for key, pool in self._pools.items()},
            requests={name: batch_of(suites[name][1]) for name in batched},
            agents={name: self._agent(name) for name in loaded.workspace.agents},
            dimension_weights={name: getattr(loaded.profile.dimension_weights, name) or 0 for name in DIMENSIONS},
            flags=(*selection.flags(), *profile_flag),
            root=loaded.root,
            host_root=self._host_root,
            warnings=tuple(warnings),
        )

    def _agent(self, name: str) -> AgentPlan:
        agent, base = self._loaded.workspace.agents[name], variant_of(self._loaded.workspace, name, BASE)
        return AgentPlan(model=split_pin(base.model or "")[0] or None, suites=agent.contract.evals, volume=agent.volume)

    def _suite(self, name: str, suite_settings: SuiteSettings, cases: CaseSet) -> SuitePlan:
        suite_settings = with_judges(self._loaded, name, suite_settings, self._selection.judge)
        if cases.waiting and not len(cases):
            cause, fix = f"no row of `{name}` can be graded yet; {cases.waiting[0]}", "fill it in, or run `pact label`"
            raise refusal(self._loaded.tree.place_of(("evals", name, "cases")), cause, "no-cases", fix)
        profile = self._loaded.profile
        settings = profile.judge_settings.decoding()
        judges = {judge: self._name_for(self._bind(judge, settings).binding) for judge in judges_of(suite_settings)}
        try:
            built = [build_check(use) for use in suite_settings.checks or ()]
            checks = checks_digest(built, self._loaded.root)
        except BadReference as error:
            place = self._loaded.tree.place_of(("evals", name, "checks"))
            raise refusal(place, str(error), "bad-reference", "check the file and the function's name") from None
        judging: list[object] = [[self._bindings[binding].identity(), settings] for binding in judges.values()]
        default_temperatures = profile.default_temperatures("judge_settings") if judges else ()
        # A ruling that was made without the default temperature does not stand for the same one once it is written.
        judging += ["written temperature"] if judges and not default_temperatures and "temperature" in settings else []
        records = self._loaded.workspace.campaigns.values()
        test_runs = (search.test_run for record in records if record.suite == name for search in record.searches)
        written = self._loaded.workspace.evals.get(name)
        return SuitePlan(
            min_score=1 if suite_settings.min_score is None else suite_settings.min_score,
            confidence=suite_settings.confidence,
            repeats=suite_settings.repeats or 1,
            checks=suite_settings.checks or (),
            checks_digest=checks,
            marks=planned_marks(built),
            checks_key=digest([checks, *judging, *read_by_checks(self._loaded, suite_settings.checks or ())]),
            judges=judges,
            judge_settings=settings if judges else {},
            judge_retries=profile.default("judge_retries"),
            default_temperatures=default_temperatures,
            judge_error=judge_error(self._loaded, name, suite_settings),
            cases=len(cases),
            cases_digest=cases.digest,
            model_labelled=cases.model_labelled,
            labellers=cases.labellers,
            looks=tuple(filter(None, test_runs)) if cases.lock else None,
            caveat=written.caveat if written else None,
        )

    def _cell(self, candidate: Candidate, suite: str, plan: SuitePlan, cases: CaseSet) -> Cell:
        contract = self._loaded.workspace.agents[candidate.agent].contract
        strategy, tools = self._tools.equip(candidate, cases.canned_tools)
        strategy, pools = with_pools(self._loaded, candidate.agent, strategy)
        self._pools |= pools
        external = candidate.remote or strategy.app
        is_asked = candidate.kind != CellKind.GIVEN
        has_adapter = is_asked and not external
        if has_adapter and (candidate.variant == BASE or not candidate.raw):
            self._tool_names.require_known(candidate.agent, strategy, suite, plan.checks, cases)
        models = self._bind_models(candidate, strategy, plan)
        bound, bindings = models[None], [each.binding for each in models.values()]
        user = self._bind_user(suite) if cases.scripted and is_asked else None
        if user:
            strategy = strategy.model_copy(update={"user": simulated_user(self._loaded.profile)})
        self._strategies[strategy_key := digest(strategy.behaviour())] = strategy
        if toolset := tools and digest({name: tool.identity() for name, tool in tools.items()}):
            self._toolsets[toolset] = tools
        adapter, version = installed_adapter(candidate.adapter if has_adapter else REFERENCE)
        binding = self._name_for(bound.binding)
        others = {model: self._name_for(each.binding) for model, each in models.items() if model}
        slo = contract.slo if is_asked else Slo()
        if slo.is_timed and slo.concurrency is None:
            slo = slo.model_copy(update={"concurrency": self._loaded.profile.default("slo_concurrency")})
        self._require_room_together(candidate.agent, bindings, plan, user.binding if user else None)
        media = list(dict.fromkeys(map(kind_of, cases.media))) if is_asked else []
        support = support_for(candidate, strategy, adapter.lattice, models, cases, media)
        unsupported = [f"{carrier} cannot carry `{what}`" for what, how, carrier in support if how == "unsupported"]
        launch = bound.binding.launch
        if launch and candidate.precision not in (None, launch.precision):
            cause = f"`{candidate.model}` has its weights at {launch.precision}, and at no other precision"
            unsupported.append(f"{cause}; name weights of {candidate.precision}, or safetensors that are not quantised")
        unsupported += batch_obstacles(strategy, cases)
        unsupported += obstacles(self._loaded, candidate, plan, slo)
        if not external and candidate.kind != CellKind.VECTORS:
            unsupported += cascade_obstacles(candidate, models, slo) if is_asked else ()
            unsupported += unfit_models(self._loaded, bindings, media)
        unsupported += user_obstacles(user, strategy, user_temperatures := self._user_temperatures(user))
        tasks = None if unsupported else self._tried(strategy, suite, plan, cases)
        budgets = [each.budget for _, each in strategy.walk()]
        if costed := any(budget.cost for budget in budgets):
            unsupported += (f"`budget.cost` needs a price for `{each.model}`" for each in bindings if not each.cost)
        key_parts = [bound.binding.identity(), candidate.adapter, version, HARNESS_VERSION]
        key_parts += [each.identity() for each in bindings[1:]]
        key_parts += [each.cost.uncached() for each in bindings if costed and each.cost]
        key_parts += [user.binding.identity(), user_temperatures] if user else []
        embedder = self._bind_embedder(candidate) if is_asked else None
        key_parts += [embedder.identity(), embedder.context] if embedder else []
        # In real use an example may have the very input, and in an eval it may not.
        key_parts += ["in use"] if pools and self._selection.live else []
        captured = plan.repeats == 1 and not slo.limits() and self._is_captured(candidate, cases)
        key_parts += ["captured"] if captured else []
        # The captured answers stand in for the steps that stay.
        key_parts += [cases.digest] if strategy.app and strategy.members else []
        key_parts += run_by_agent(self._loaded, strategy, tools)
        # An answer that is reused comes without the state that its tools left for a check to see.
        reusable = not trial_state(tools, plan.checks, self._loaded.root, self._host_root).checks
        strays = may_stray(candidate.model, launch, self._nodes, contract.platform)
        strays |= bool(bound.binding.onnx) and any(node.platform != contract.platform for node in self._nodes)
        return Cell(
            agent=candidate.agent,
            variant=candidate.variant,
            model=candidate.model,
            precision=(candidate.precision or launch.precision) if launch else None,
            adapter=candidate.adapter,
            adapter_version=version if has_adapter else None,
            suite=suite,
            strategy=strategy_key,
            toolset=toolset or None,
            binding=binding,
            others=others,
            escalates_to=() if external else candidate.escalates_to,
            user=self._user_name(user.binding) if user else None,
            embedder=self._name_for(embedder) if embedder else None,
            user_temperatures=user_temperatures,
            default_turns=bool(user) and self._loaded.profile.is_built_in("user_turns"),
            references=tasks if tasks and self._tasks[tasks].references else None,
            passed_by_nothing=self._tasks[tasks].passed_by_nothing.hex() if tasks else None,
            trained=trained_cases(self._loaded, [each.model for each in bindings if is_asked], suite, cases),
            key=digest([strategy_key, toolset or None, *key_parts]),
            raw=candidate.raw,
            captured=captured,
            has_bound_steps=bool(strategy.app and any(step.is_bound for step in strategy.app.steps.values())),
            default_steps=any(each.default_steps for each in candidate.toolsets.values()),
            default_temperatures=candidate.default_temperatures,
            has_policy=strategy.has_policy and is_asked,
            reusable=bool(external.revision) if external else reusable and not any(budget.time for budget in budgets),
            hardware_limit=contract.hardware if is_asked else None,
            platform=contract.platform,
            elsewhere=contract.platform if strays else None,
            slo=slo,
            unsupported=tuple(unsupported),
            emulated=tuple(dict.fromkeys(what for what, how, _ in support if how == "emulated")),
            degraded=tuple(dict.fromkeys(what for what, how, _ in support if how == "degraded")),
        )

    def _is_captured(self, candidate: Candidate, cases: CaseSet) -> bool:
        step = self._loaded.workspace.agents[candidate.agent].step
        if (
            not step
            or self._selection.fresh
            or candidate.adapter != REFERENCE
            or candidate.model not in cases.labellers
        ):
            return False
        return step.baseline == baseline_digest(candidate.strategy, candidate.tools)

    def _tried(self, strategy: Strategy, suite: str, plan: SuitePlan, cases: CaseSet) -> str | None:
        """Tries the strategy's environment on the suite, once, and gives the key of the results."""
        if not strategy.environments():
            return None
        (ref,) = strategy.environments()
        # A number stands for the class, since a log whose bodies are withheld shows this key.
        if (key := f"{suite} {self._environments.setdefault(ref, len(self._environments))}") not in self._tasks:
            self._tasks[key] = TaskChecker(self._loaded, ref, suite, [*map(build_check, plan.checks)]).results(cases)
        return key

    def _bind_embedder(self, candidate: Candidate) -> Binding | None:
        if not (name := embedder_for(self._loaded, candidate.strategy)):
            return None
        require_keys(self._loaded, name, self._nodes, self._keys)
        return bind_embedder(self._loaded, name, self._nodes)

    def _bind_user(self, suite: str) -> BoundModel:
        return self._bind(user_model(self._loaded, suite), self._loaded.profile.user_settings.decoding())

    def _user_temperatures(self, user: BoundModel | None) -> tuple[float, ...]:
        return self._loaded.profile.default_temperatures("user_settings") if user else ()

    def _user_name(self, binding: Binding) -> str:
        """A served user has an engine of its own, so that its load and its memory are never an agent's."""
        if not binding.launch:
            return self._name_for(binding)
        self._bindings[name := f"{binding.model} (user)"] = binding
        return name

    def _with_default_caps(self, cell: Cell, candidate: Candidate) -> Cell:
        """Marks the caps on tokens that are a tier's and not the user's, in the bindings and in the cell's key."""
        bindings = self._bindings
        paths = [path for path, toolset in candidate.toolsets.items() if toolset.default_cap]
        for strategy in (each for path, each in candidate.strategy.walk() if path in paths):
            for name in (cell.others.get(stage.model or "", cell.binding) for stage in strategy.model_stages()):
                bindings[name] = bindings[name].model_copy(update={"default_cap": strategy.settings.max_tokens})
        is_uncapped = any("max_tokens" not in settings for _, settings in candidate.strategy.decodings())
        contexts = [is_uncapped and bindings[name].default_context for name in cell.bindings]
        return cell.model_copy(update={"key": digest([cell.key, paths, contexts])}) if paths or any(contexts) else cell

    def _bind_models(self, candidate: Candidate, strategy: Strategy, suite: SuitePlan) -> dict[str | None, BoundModel]:
        """Binds the cell's own model, under None, and each that a member names, under its id."""
        if candidate.remote:
            return {None: bind_remote(self._loaded, candidate.agent, candidate.remote, self._keys)}
        if candidate.kind == CellKind.VECTORS:
            return {None: bind_vectors()}
        if candidate.kind == CellKind.GIVEN:
            return {None: self._bind(candidate.model, suite.judge_settings)}
        models: dict[str | None, BoundModel] = {}
        if not strategy.needs_model and (embedder := self._bind_embedder(candidate)):
            models[None] = BoundModel(embedder, None, f"the embedder `{embedder.model}`")
        for model in (each for each in (None, *candidate.other_models) if each not in models):
            name = model or candidate.model
            used = [each for by, each in strategy.decodings() if (by or candidate.model) == name]
            context = self._loaded.workspace.agents[candidate.agent].contract.context
            precision = step_precision(strategy, name) or (candidate.precision if name == candidate.model else None)
            models[model] = self._bind(name, _covering(used), context, precision)
        return models

    def _require_room_together(
        self, agent: str, bindings: Sequence[Binding], suite: SuitePlan, user: Binding | None
    ) -> None:
        needed = (*bindings, *(self._bindings[key] for key in suite.judges.values()))
        together = {(each.model, each.launch.precision): each.launch for each in needed if each.launch}
        together |= {(user.model, "user"): user.launch} if user and user.launch else {}
        models = [model for model, _ in together]
        if len(together) > 1 and not any(holds(node, list(together.values()), models) for node in self._nodes):
            cause = f"no node holds {' and '.join(f'`{name}`' for name in models)} at once, as one trial needs"
            place = "models.judge" if suite.judges else self._loaded.tree.place_of(("agents", agent))
            raise refusal(place, cause, "no-room", "take a smaller or a hosted model for a judge, a member or the user")

    def _judging_warnings(self, cells: Sequence[Cell], suites: Mapping[str, SuitePlan]) -> Iterable[str]:
        for cell in cells:
            own = [
                self._bindings[name].source
                for name in (cell.others.values() if cell.has_bound_steps else cell.bindings)
            ]
            judges = (self._bindings[name] for name in suites[cell.suite].judges.values())
            if cell.kind != CellKind.GIVEN and any(judge.source in own for judge in judges):
                yield f"`{cell.model}` judges its own answers in `{cell.suite}`; models tend to favour their own"

    def _bind(
        self, model: str, decoding: Mapping[str, Any], context: int | None = None, precision: str | None = None
    ) -> BoundModel:
        engine, asked = self._selection.engine, (model, repr((decoding, context, precision)))
        if asked not in self._bound:
            require_keys(self._loaded, model, self._nodes, self._keys)
            self._bound[asked] = bind(
                self._loaded, model, decoding, self._nodes, engine, self._max_gpus, context, precision
            )
        return self._bound[asked]

    def _name_for(self, binding: Binding) -> str:
        """A model's id; with a number where its cells need the engine started in more than one way."""
        name, number = binding.model, 1
        while self._bindings.setdefault(name, binding) != binding:
            number += 1
            name = f"{binding.model} ({number})"
        return name


@cache
def installed_adapter(name: str) -> tuple[Adapter, str]:
    """The adapter of that name, and its version. Raises `PactError` if its framework is not installed."""
    adapter: Adapter = load_plugin("adapters", name)()
    try:
        return adapter, adapter.version()
    except NotInstalled as error:
        raise missing_extra(name, error) from None


def missing_extra(name: str, error: NotInstalled) -> PactError:
    missing, command = error.args
    cause = f"the adapter `{name}` needs {missing}, which is not installed"
    where = "in PACT's folder, " if "'.[" in command else ""
    return refusal("--adapter", cause, "missing-extra", f"{where}run `{command}`")


def _covering(decodings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Settings for which an engine is set up so that it serves each of `decodings`."""
    merged = {name: value for each in decodings for name, value in each.items()}
    if "max_tokens" in merged:
        merged["max_tokens"] = max(each.get("max_tokens") or 0 for each in decodings)
    temperatures = {each.get("temperature") for each in decodings}
    return merged | ({"temperature": max(each or 1 for each in temperatures)} if len(temperatures) > 1 else {})
