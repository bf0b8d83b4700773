"""Resolves a workspace: a search for each agent, campaigns if they are asked for, and then the lock."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from pact.errors import PactError, refusal, require_known
from pact.harness.reducer import HARNESS_VERSION
from pact.ir.precision import BITS
from pact.loader import LoadedWorkspace
from pact.verdicts.p_values import proves
from pact_catalog.listing import read_where
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.measure.records import measurements
from pact_grid.optimize.campaign import optimize
from pact_grid.optimize.result import Campaign, OptimizeRequest
from pact_grid.optimize.splits import lock_for, would_resplit
from pact_grid.plan.judges import judges_of, with_judges
from pact_grid.plan.matrix import Candidate, Selection, check_names
from pact_grid.plan.needs import on_record
from pact_grid.plan.plan_warnings import never_reused
from pact_grid.plan.users import users_of
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import Cell
from pact_grid.protocol.stops import Stop, StopReason
from pact_grid.protocol.text import first_few
from pact_grid.resolve.evaluation import CandidateEvaluator, at_levels, with_baseline
from pact_grid.resolve.fingerprints import grading_digests, program_digests, running_digests, tool_digests
from pact_grid.resolve.lock import FILE, Lock, LockEntry, adapter_version, listed_axes, read_lock, write_lock
from pact_grid.resolve.pool import pool_of, unnamed_on_disk
from pact_grid.resolve.program_pool import ProgramPool, program_pool, steps_of
from pact_grid.resolve.program_search import ProgramSearch
from pact_grid.resolve.result import AgentResolution, CandidateName, Resolution, ResolveRequest
from pact_grid.resolve.screening import CandidateScreen, campaigns_of
from pact_grid.resolve.search import AgentSearch
from pact_grid.resolve.staleness import agents_to_resolve, stale_parts
from pact_grid.runner.series import SharedBudget, open_series
from pact_grid.store.levels import Share
from pact_grid.store.store import Store, new_run_id
from pact_grid.workspaces import open_workspace
from pact_hardware.classes import hardware_class

_ROUNDS = 2
"""Of campaigns for an app's steps: one for variants, and then one for cascades."""


def resolve(
    loaded: LoadedWorkspace,
    store: Store,
    request: ResolveRequest = ResolveRequest(),
    selection: Selection = Selection(),
    options: Options = Options(),
    progress: Progress | None = None,
) -> tuple[Resolution, Lock | None]:
    """Finds each agent's binding, and writes the lock if all have one. Raises `PactError` before any model call."""
    request, before = _checked(loaded, request, selection), read_lock(loaded.root)
    agents = list(dict.fromkeys(selection.agents or agents_to_resolve(loaded, request.allow_unverified)))
    budget = SharedBudget(options.budget, progress or Progress())
    work = _Resolver(loaded, store, request, selection, options, budget)
    searches = work.search(agents)
    while request.optimize and work.learn(searches):
        budget.say("the search has ended; trying the candidates again, on the test cases")
        searches = work.search(agents)
    findings = tuple(search.resolution() for search in searches)
    lock = None
    if all(finding.chosen for finding in findings):
        lock = write_lock(work.loaded, before, list(map(_lock_entry, searches, findings)))
        resolved = {finding.agent for finding in findings}
        others = [each for each in lock.bindings if request.optimize and each.agent not in resolved]
        work.warnings += work.stale_warnings(others)
    elif before:
        work.warnings += [f"{FILE} is left as it was", *work.stale_warnings(before.bindings)]
    plans = [each.planned.plan for search in searches for each, _ in search.tried]
    planned = (text for plan in plans for text in (*plan.warnings, *never_reused(plan)))
    warnings = tuple(dict.fromkeys((*planned, *work.warnings)))
    calls, cost = budget.calls, budget.cost if budget.is_cost_known else None
    found = Resolution(
        agents=findings,
        model_calls=calls,
        spent_usd=cost,
        warnings=warnings,
        summary=work.summary,
        campaigns=tuple(work.campaigns),
    )
    return found, lock


def _lock_entry(search: AgentSearch, found: AgentResolution) -> LockEntry:
    """The entry for the candidate that a search has chosen."""
    outcome, loaded, request = search.outcome(), search.screen.loaded, search.screen.request
    assert outcome
    chosen, result = outcome
    candidate, plan = chosen.candidate, chosen.planned.plan
    launch = plan.bindings[plan.cells[0].binding].launch
    degraded = tuple(dict.fromkeys(feature for cell in plan.cells for feature in cell.degraded))
    learned = campaigns_of(loaded, candidate)
    # This host's peak says nothing certain of another platform.
    peak = result.peak_bytes if result and (result.measurement or not plan.cells[0].elsewhere) else None
    return LockEntry(
        **CandidateName.names_of(candidate),
        **(result.model_dump(include={"score", "level", "suites", "measurement"}) if result else {}),
        agent=candidate.agent,
        pinned=candidate.pinned is not None,
        in_matrix=listed_axes(loaded.workspace.matrix, CandidateKey.of(candidate)),
        verdict="PASS" if result else None,
        proven=bool(result and result.proven),
        run=result.run if result else None,
        tried=found.tried,
        prefer=request.prefer,
        baseline=found.baseline,
        program=found.program,
        engine=launch.engine if launch else None,
        engine_version=launch.version if launch else None,
        weights_revision=launch.revision if launch else None,
        adapter_version=adapter_version(candidate.adapter),
        rules=plan.rules,
        harness_version=str(HARNESS_VERSION),
        peak_bytes=peak,
        hardware_class=hardware_class(peak) if peak else None,
        platform=loaded.workspace.agents[candidate.agent].contract.platform,
        tools=tool_digests(loaded, candidate),
        digests=running_digests(loaded, candidate)
        | grading_digests(loaded, candidate)
        | program_digests(loaded, candidate.agent)
        | {"cell": plan.cells[0].key},
        profile=request.profile,
        allow_unverified=result is None,
        allow_unproven=bool(result and not result.proven),
        allow_loss=bool(degraded),
        accept_learned=bool(learned),
        degraded=degraded,
        learned=next(iter(learned), None),
        caveats=plan.caveats(),
        notes=found.notes,
    )


def _checked(loaded: LoadedWorkspace, request: ResolveRequest, selection: Selection) -> ResolveRequest:
    check_names(loaded, selection)
    if selection.suites or selection.settings or selection.judge:
        cause = "a lock is for the workspace as it is written, with all its suites, settings and judges"
        raise refusal("the selection", cause, "bad-flag", "change the workspace, or use a profile")
    if request.where is not None:
        read_where(loaded.catalog, request.where)
    if request.baseline is None:
        if request.retain is not None or request.baseline_variant:
            raise refusal("--baseline", "`--retain` and `--baseline-variant` go with it", "bad-flag", "name a model")
        return request
    require_known("--baseline", "model", request.baseline, loaded.catalog)
    if request.retain is not None and not 0 < request.retain <= 2:
        raise refusal("--retain", f"{request.retain:g} is no share", "bad-flag", "write it like `--retain 0.95`")
    return request.model_copy(update={"retain": request.retain or loaded.profile.default("search.retain")})


@dataclass
class _Resolver:
    """The state of one resolution, across its searches and campaigns."""

    loaded: LoadedWorkspace
    store: Store
    request: ResolveRequest
    selection: Selection
    options: Options
    budget: SharedBudget
    warnings: list[str] = field(default_factory=list)
    learned: Mapping[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    targeted: set[tuple[str, str]] = field(default_factory=set)
    rounds: Counter[str] = field(default_factory=Counter)
    """How many of those each app has had."""
    summary: str | None = None
    campaigns: list[Campaign] = field(default_factory=list)

    def search(self, agents: Sequence[str]) -> list[AgentSearch]:
        loaded, request, selection = self.loaded, self.request, self.selection
        pools = {
            agent: program_pool(loaded, agent, selection, request, self.learned)
            if steps_of(loaded, agent)
            else pool_of(loaded, agent, selection, request, self.learned[agent])
            for agent in agents
        }
        for agent, pool in pools.items():
            if not pool.candidates and not pool.excluded:
                raise refusal("--variant", f"`{agent}` has none of these variants", "no-cells", "add `--agent`")
        models = [model for pool in pools.values() for model in pool.models()]
        if not (self.campaigns or request.allow_download) and (unnamed := unnamed_on_disk(loaded, models, selection)):
            may_try = f"these, whose weights are on disk, may be tried too: {', '.join(unnamed)}"
            self.budget.say(f"the matrix names no models, so {may_try}; to choose, list some under `matrix.models`")
        for name in {suite for agent in agents for suite in loaded.workspace.agents[agent].contract.evals}:
            models += judges_of(with_judges(loaded, name, loaded.suite_settings(name), None))
            models += users_of(loaded, name, loaded.cases[name])
        models += [request.baseline] if request.baseline else []
        measured = measurements(loaded.root, self.store)
        with open_series(loaded, dict.fromkeys(models), selection, self.options) as series:
            screen, searches = CandidateScreen(loaded, series, request, measured), list[AgentSearch]()
            for agent, pool in pools.items():
                evaluator = CandidateEvaluator(screen, self.store, self.budget)
                if isinstance(pool, ProgramPool):
                    may_learn = request.optimize and self.rounds[agent] < _ROUNDS
                    searches.append(ProgramSearch(agent, screen, evaluator, pool, may_learn=may_learn))
                else:
                    searches.append(AgentSearch(agent, screen, evaluator, pool, self.learned[agent]))
            for number, search in enumerate(searches):
                stops = (each.stopped for each in searches[:number] if each.stopped)
                search.stopped = next((stop for stop in stops if stop.reason.ends_command), None)
                if not search.stopped:
                    search.run()
                    search.look_for_another()
            if not any(search.stopped for search in searches):
                self._sum_up(screen, [each for each in searches if not isinstance(each, ProgramSearch)])
        # What `--fresh` asked for has been done.
        self.selection = replace(selection, fresh=False)
        return searches

    def learn(self, searches: Sequence[AgentSearch]) -> bool:
        """Runs campaigns, the preferred model first, until one changes the workspace. False if none does."""
        for program in (each for each in searches if isinstance(each, ProgramSearch) and each.targets):
            return self._learn_steps(program) if not any(each.stopped for each in searches) else False
        for search in (each for each in searches if not (each.is_proven or isinstance(each, ProgramSearch))):
            for entry, result in search.tried:
                if any(each.stopped for each in searches):
                    return False
                model = entry.candidate.model
                has_model = entry.candidate.strategy.needs_model and not entry.candidate.remote
                if not has_model or (search.agent, model) in self.targeted or result.score is None:
                    continue
                self.targeted.add((search.agent, model))
                best = max((each for _, each in search.tried if each.model == model), key=lambda each: each.score or 0)
                weakest = max(best.suites, key=lambda suite: suite.p_value)
                if why := self._too_few_to_split(weakest.suite):
                    self.warnings.append(f"`{search.agent}` was not optimised: {why}")
                    continue
                search.stopped = self._campaign(search.agent, model, best.precision, weakest.suite)
                if not search.stopped and self._reload():
                    return True
        return False

    def stale_warnings(self, bindings: Sequence[LockEntry]) -> list[str]:
        """For each of the bindings that is stale now: why, and how to renew it."""
        loaded = self.loaded
        if not (agents := tuple(each.agent for each in bindings if each.agent in loaded.workspace.agents)):
            return []
        if self.request.optimize or self.request.profile:
            # As `--check` reads it, and with the split of a campaign that stopped short.
            loaded = open_workspace(loaded.source, None, self.store.path, host=loaded.host)
        warnings = []
        for agent, reasons in stale_parts(loaded, agents, self.store.path).items():
            fix = f"`pact resolve --agent {agent}` renews it, if a candidate is proven"
            warnings += [f"{FILE} is stale for `{agent}`: {'; '.join(reasons)}. {fix}"] if reasons else []
        return warnings

    def _warn_of_split(self, suite: str) -> None:
        """Says which bindings a campaign's split is about to outdate."""
        lock, agents = read_lock(self.loaded.root), self.loaded.workspace.agents
        bindings = (each for each in (lock.bindings if lock else ()) if each.agent in agents)
        resting = [f"`{each.agent}` ({each.label})" for each in bindings if suite in agents[each.agent].contract.evals]
        if resting and would_resplit(self.loaded.cases[suite]):
            self.budget.say(f"the search will split `{suite}`, which makes {FILE} stale for {first_few(resting)}")

    def _too_few_to_split(self, suite: str) -> str | None:
        """Why a campaign would only do harm: the test that it splits off for good could prove no pass."""
        cases, bar = self.loaded.cases[suite], self.loaded.suite_settings(suite).min_score or 0
        if cases.has_splits or cases.lock or self.request.allow_unproven or bar >= 1:
            return None
        if proves(0, left := [*lock_for(cases).values()].count("test"), bar):
            return None
        cause = f"a search would leave {left} of the {len(cases)} cases of `{suite}` to test"
        return f"{cause}, too few to prove {bar * 100:g}%; add cases, or pass `--allow-unproven`"

    def _learn_steps(self, search: ProgramSearch) -> bool:
        """Runs a campaign for each step that practice found wanting. False if one stops short."""
        self.rounds[search.agent] += 1
        for target in search.targets:
            to = target.captured_model if self.rounds[search.agent] == _ROUNDS else None
            stop = self._campaign(target.agent, target.model, target.precision, target.suite, to)
            if stop and to and stop.reason is StopReason.FAILURE:
                # Not every server gives the confidence that a cascade needs. One that is down stops the search itself.
                self.warnings.append(f"`{target.agent}` got no cascade from `{target.model}`: {stop.text}")
            elif stop:
                search.stopped = stop
                return False
            self._reload()
        return True

    def _reload(self) -> bool:
        """Reads the workspace again, and says whether it has changed."""
        before = self.loaded
        self.loaded = open_workspace(before.source, self.request.profile, self.store.path, host=before.host)
        return self.loaded.digest != before.digest

    def _campaign(
        self, agent: str, model: str, precision: str | None, suite: str, escalate_to: str | None = None
    ) -> Stop | None:
        """Runs one campaign out of the resolution's budget, and gives the stop if it stopped short."""
        left, selection = self.budget.left, self.selection
        most = self.request.campaign_budget or self.loaded.profile.default("search.budget")
        request = OptimizeRequest(
            agent=agent,
            suite=suite,
            models=(model,),
            escalate_to=escalate_to,
            budget=most if left.max_calls is None else min(most, left.max_calls),
            max_cost=left.max_cost,
            engine=selection.engine,
            precision=precision if precision in BITS else None,
            profile=self.request.profile,
            allowed_tools=tuple(selection.allowed_tools),
        )
        self.budget.say(f"{agent}: no candidate is proven so far; searching for a better variant on {model}")
        self._warn_of_split(suite)
        try:
            result = optimize(self.loaded, self.store, request, self.options, self.budget.shown)
        except PactError as error:
            fault = error.diagnostics[0]
            self.warnings.append(f"`{agent}` was not optimised for `{model}`: {fault.cause}; {fault.fix}")
            return None
        self.budget.charge(result.campaign, result.model_calls, result.spent_usd)
        if result.finished:
            self.campaigns.append(result)
        if result.accepted and result.variant:
            self.learned[agent].append(result.variant)
        return Stop(result.stop_reason or StopReason.FAILURE, result.stopped) if result.stopped else None

    def _sum_up(self, screen: CandidateScreen, searches: Sequence[AgentSearch]) -> None:
        """Makes one more run, of answers on record only, so that `pact report` shows the candidates side by side."""
        tried = [each for search in searches for each in (*search.tried, *search.others)]
        if len(tried) <= 1:
            return
        planned = screen.plan([entry.candidate for entry, _ in tried])
        shares = {_coordinates(entry.candidate): Share(result.level, result.candidates) for entry, result in tried}
        plan = at_levels(planned.plan, lambda cell: shares[_coordinates(cell)]).model_copy(update={"fresh": False})
        for search in searches:
            plan = with_baseline(plan, search.agent, baseline) if (baseline := search.evaluator.baseline) else plan
        with self.store.reuse_index() as index:
            known = list(compress(plan.cells, on_record(plan, planned.cases, index)))
        chosen = {cell.key for s in searches if (won := s.outcome()) for cell in won[0].planned.plan.cells}
        if known and chosen <= {cell.key for cell in known}:
            planned = replace(planned, plan=plan.model_copy(update={"cells": tuple(known)}))
            self.summary = new_run_id()
            screen.series.run(planned, self.store, self.summary, Budget(max_calls=0), Progress())


def _coordinates(cell: Candidate | Cell) -> tuple[str, CandidateKey]:
    return cell.agent, CandidateKey.of(cell)
