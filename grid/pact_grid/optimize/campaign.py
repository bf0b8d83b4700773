"""A campaign: for each target, a search, one winner, and one run of the held-out test."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from statistics import fmean

from pact.edits import editing
from pact.ir.agent import NEAREST_EXAMPLE
from pact.ir.learning import CampaignRecord, Edit, RejectedCandidate, Search
from pact.loader import LoadedWorkspace
from pact.loader.yaml_text import as_yaml
from pact.plugins import plugin_fault
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.optimize import journal
from pact_grid.optimize.adoption import add_files, adopt, finish_adding, variant_name
from pact_grid.optimize.budget import CampaignBudget
from pact_grid.optimize.cascade import CascadeFitter
from pact_grid.optimize.edits import name_of
from pact_grid.optimize.forecast import forecast, supported_baselines
from pact_grid.optimize.holdout import run_holdout
from pact_grid.optimize.nearest import best_by_model, score_by_examples
from pact_grid.optimize.optimizer import OutOfBudget
from pact_grid.optimize.reflectors import default_reflector, named_models
from pact_grid.optimize.result import Campaign, OptimizeRequest, TargetOutcome
from pact_grid.optimize.search_task import SearchTask
from pact_grid.optimize.setup import CampaignSetup, set_up
from pact_grid.plan.judges import judges_of
from pact_grid.plan.matrix import Selection
from pact_grid.protocol.stops import INTERRUPTED, Stop, Stopped, StopReason
from pact_grid.runner.series import RunSeries, open_series
from pact_grid.store.store import Store

_REJECTED_KEPT = 8


def optimize(
    loaded: LoadedWorkspace,
    store: Store,
    request: OptimizeRequest,
    options: Options = Options(),
    progress: Progress | None = None,
    write: bool = True,
) -> Campaign:
    """Searches for a better variant for each target, and adds to the workspace those that the test accepts.

    The same request resumes an unfinished campaign. Raises `PactError` before anything is spent or written.
    """
    if write and (result := finish_adding(loaded, store, request)):
        return result
    progress = progress or Progress()
    with ExitStack() as stack:
        with editing() as files:
            setup = set_up(loaded, store, request, files)
            series, reflector = _open(setup, options, stack)
            baselines = {model: supported_baselines(setup, series, model) for model in setup.models}
            for line in forecast(setup, series, baselines, reflector):
                progress.say(line)
            entry = stack.enter_context(journal.opened(store, setup.loaded, request))
        if setup.notice:
            progress.say(setup.notice)
        budget = CampaignBudget(entry.campaign, series, store, Budget(setup.budget, request.max_cost), progress)
        campaign = _Campaign(setup, budget, reflector)
        try:
            for model in setup.models:
                campaign.search(model, baselines[model])
        except (Stopped, KeyboardInterrupt) as error:
            return campaign.result(error.stop if isinstance(error, Stopped) else INTERRUPTED)
        result = campaign.result(None)
        if write:
            add_files(setup.loaded, store, request, result)
        else:
            result.keep_in(store)
            journal.keep(store, entry.model_copy(update={"finished": True}))
    return result


def _open(setup: CampaignSetup, options: Options, stack: ExitStack) -> tuple[RunSeries, str | None]:
    loaded, request, reflects = setup.loaded, setup.request, setup.optimizer.reflects
    reflector = None if reflects is False else request.reflector or loaded.workspace.models.optimizer
    choosing = reflects is not False and not reflector
    reflectors = named_models(loaded) if choosing else filter(None, [reflector])
    models = [*setup.models, *judges_of(setup.settings), *reflectors]
    models += filter(None, [loaded.workspace.models.user, request.escalate_to])
    selection = Selection(engine=request.engine, allowed_tools=request.allowed_tools)
    embeds = setup.optimizer.picks and bool(loaded.profile.default("search.nearest"))
    embeds |= request.baseline == NEAREST_EXAMPLE
    series = stack.enter_context(open_series(loaded, models, selection, options, embeds))
    if choosing:
        reflector = default_reflector(loaded, setup.models, series.environment.nodes, bool(reflects))
    if reflector:
        setup.require_other_judge(reflector)
    return series, reflector


@dataclass
class _Campaign:
    """A campaign under way, with what it has found for the targets so far."""

    setup: CampaignSetup
    budget: CampaignBudget
    reflector: str | None
    outcomes: list[TargetOutcome] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)

    def search(self, model: str, baselines: Sequence[str]) -> None:
        setup, precision = self.setup, self.setup.precision_of(model)
        earlier = [
            search
            for _, record in sorted(setup.loaded.workspace.campaigns.items())
            for search in record.searches
            if (record.agent, record.suite, search.model, search.precision)
            == (setup.agent, setup.suite, model, precision)
        ]
        task = SearchTask(setup, model, self.budget, self.reflector, setup.request.seed + 1000 * len(earlier))
        with suppress(OutOfBudget):
            task.begin_from(baselines)
            tried = (each for search in earlier if search.baseline == task.baseline for each in search.rejected)
            task.rejected = sorted(tried, key=lambda each: (-each.score, name_of(each.edit)))
            returned = setup.optimizer.search(task, Edit())  # type: ignore[func-returns-value]
            if returned is not None and not any(record.rollouts for record in task.records()[1:]):
                cause = "`search` returned a value, and rolled out no candidate"
                fix = "call `task.roll_out([(edit, task.validation)])`; what `search` returns is not read"
                raise plugin_fault("optimizers", setup.request.optimizer, cause, fix)
        winner = task.best()
        self.warnings |= task.warnings
        outcome = TargetOutcome(
            model=model,
            precision=precision,
            baseline=task.baseline,
            accepted=False,
            reason="no candidate beat the baseline on validation by more than noise, so the test was not looked at",
            candidates=sum(bool(record.rollouts) for record in task.records()[1:]),
            validation_before=task.score(Edit()),
            validation_after=task.score(winner),
            validation_by_examples=score_by_examples(task),
            model_alone=best_by_model(task),
            curve=tuple(task.curve),
        )
        if isinstance(fitter := setup.optimizer, CascadeFitter):
            winner, outcome = _with_fit(fitter, task, outcome)
        if winner != Edit():
            name = variant_name(setup, model, filter(None, (each.variant for each in self.outcomes)))
            outcome = run_holdout(setup, self.budget, task, winner, name, outcome)
            if outcome.accepted:
                outcome, file = adopt(setup, winner, name, outcome, self.budget.campaign, self.reflector)
                self.files |= file
        self.outcomes.append(outcome)
        rejected = () if outcome.fit else _rejected(task, winner if outcome.accepted else None)
        run, reason = outcome.test_run, outcome.reason
        search = Search(
            model=model, precision=precision, baseline=task.baseline, test_run=run, outcome=reason, rejected=rejected
        )
        self.searches.append(search)

    def result(self, stopped: Stop | None) -> Campaign:
        setup, budget, request = self.setup, self.budget, self.setup.request
        about = {"agent": setup.agent, "suite": setup.suite, "optimizer": request.optimizer}
        record = CampaignRecord(**about, split=setup.split.digest, searches=tuple(self.searches))
        first = max(self.outcomes, key=lambda outcome: outcome.accepted, default=None) if not stopped else None
        warnings = [*self.warnings, *setup.warnings(self.reflector)]
        if lost := budget.lost_calls:
            warnings.append(f"up to {lost:,} unrecorded calls, of trials that were cut short, count as spent")
        return Campaign(
            schema="pact.campaign/v1",
            campaign=budget.campaign,
            **about,
            reflector=self.reflector,
            split=setup.split.digest,
            finished=not stopped,
            stopped=stopped.text if stopped else None,
            stop_reason=stopped.reason if stopped else None,
            accepted=bool(first and first.accepted),
            variant=first.variant if first else None,
            before=first.before if first else None,
            after=first.after if first else None,
            budget=setup.budget,
            model_calls=budget.calls,
            spent_usd=budget.cost,
            warnings=tuple(warnings),
            targets=() if stopped else tuple(self.outcomes),
            files={} if stopped else self.files | {f"campaigns/{budget.campaign}.yaml": as_yaml(record.data())},
        )


def _with_fit(fitter: CascadeFitter, task: SearchTask, outcome: TargetOutcome) -> tuple[Edit, TargetOutcome]:
    """The cascade that is to sit the test, and the outcome so far. Raises `Stopped` if nothing could be fitted."""
    if task not in fitter.found:
        out_of_calls = Stop(StopReason.MAX_CALLS, "the budget cannot pay for both stages on the validation cases")
        raise Stopped(Stop(StopReason.FAILURE, task.fault) if task.fault else out_of_calls)
    winner, fit, score = fitter.found[task]
    reason = f"no threshold secures {fitter.bar * 100:g}%: the best scores {fit.score:.1%} on {fit.cases:,} cases"
    return winner, outcome.model_copy(update={"fit": fit, "validation_after": score, "reason": reason})


def _rejected(task: SearchTask, adopted: Edit | None) -> tuple[RejectedCandidate, ...]:
    """The most promising candidates that were not adopted. A winner that failed the test looks like any other."""
    known, tried = [each.edit for each in task.rejected], []
    for record in task.records()[1:]:
        marks = record.passes(task.validation) or record.passes(task.train)
        if marks and record.edit != adopted and record.edit not in known:
            tried.append(RejectedCandidate(edit=record.edit, cases=len(marks), score=round(fmean(marks), 4)))
    return tuple(sorted(tried, key=lambda each: (-each.cases, -each.score))[:_REJECTED_KEPT])
