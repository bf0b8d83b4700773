"""The search for an app that has steps: a binding for each step that can move, proven on the whole program."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pact.digests import digest
from pact.errors import PactError, refusal
from pact.ir.strategy_builder import variant_of
from pact.steps.shortage import shortage_of
from pact.verdicts.intervals import ALPHA
from pact.verdicts.p_values import proves
from pact_grid.plan.unseen_clients import unseen_in
from pact_grid.protocol.stops import INTERRUPTED, Stopped
from pact_grid.protocol.text import counted, first_few
from pact_grid.resolve.combinations import Combination, CombinationSearch, Option
from pact_grid.resolve.program_pool import ProgramPool, ProgramStep
from pact_grid.resolve.result import AgentResolution, CandidateResult, ProgramOutcome, StepOutcome
from pact_grid.resolve.screening import PlannedCandidate
from pact_grid.resolve.search import AgentSearch
from pact_grid.resolve.step_trials import OptionRecord, RunTrials
from pact_grid.runlog.records import Role
from pact_grid.store.levels import Entrant

_REQUESTS = 1000


class CampaignTarget(NamedTuple):
    """A step's agent that may be worth optimising for a model."""

    agent: str
    model: str
    precision: str | None
    suite: str
    captured_model: str


@dataclass
class ProgramSearch(AgentSearch):
    """Its `tried` are the combinations that the program was run with, from the cheapest."""

    may_learn: bool = False
    """If so, it stops after practice where a campaign could help, and names those in `targets`."""
    targets: list[CampaignTarget] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Raises `PactError` if the app cannot be run or proven, or no step has anything to move to."""
        super().__post_init__()
        assert isinstance(self.pool, ProgramPool)
        self._steps, place = self.pool.steps, self.screen.loaded.tree.place_of(("agents", self.agent))
        if not self._has_evals:
            raise refusal(place, f"`{self.agent}` has no evals to prove its steps on", "no-evals", "name a suite")
        for each in self._shortlist.excluded:
            raise refusal(place, "; ".join(each.reasons), "unsupported", "change the app, or its contract")
        screen = replace(self.screen, of_steps=True)
        lists = [screen.shortlist(step.pool.candidates) for step in self._steps]
        self._excluded = [[*step.pool.excluded, *each.excluded] for step, each in zip(self._steps, lists, strict=True)]
        if not any(each.ranked for each in lists):
            cause = f"no step of `{self.agent}` has another model to move to"
            why = first_few([f"{each.model}: {each.reasons[0]}" for own in self._excluded for each in own])
            fix = "name some with `--model`, or under `matrix.models`" + (f" (ruled out: {why})" if why else "")
            raise PactError(
                *(fault for each in lists for fault in each.faults), *refusal(place, cause, "no-model", fix).diagnostics
            )
        self._trials = trials = RunTrials(self.agent, self._steps, [each.ranked for each in lists], self.evaluator)
        min_score = self.screen.suites(self.agent)[trials.suite][0].min_score or 0
        app = self.screen.loaded.workspace.agents[self.agent].app
        shortage = shortage_of(len(trials.test_requests), min_score, bool(app and app.batch))
        if shortage and not self._request.allow_unproven:
            raise refusal(place, shortage.cause, "too-few-cases", f"{shortage.fix}, or pass `--allow-unproven`")
        self._bar = max(min_score, self._request.retain or 0)
        counts = (
            [len(each.ranked) for each in lists],
            self._bar,
            len(trials.practice_requests),
            len(trials.test_requests),
        )
        self._search = CombinationSearch(trials, *counts, alpha=ALPHA / 2 ** self._looks())

    def run(self) -> None:
        try:
            self._search.practise()
            self.targets = [*self._targets()] if self.may_learn else []
            if not self.targets:
                self._search.levels = self._kept_levels()
                if self._baseline:
                    self.evaluator.run_baseline(*self._baseline)
                self._search.prove()
        except (Stopped, KeyboardInterrupt) as error:
            self.stopped = error.stop if isinstance(error, Stopped) else INTERRUPTED
        self.tried = [self._trials.tried[each] for each in self._search.levels if each in self._trials.tried]
        self.ranked = [each.entry for each in self.tried]

    def resolution(self) -> AgentResolution:
        found = super().resolution()
        shown = found.recommended or found.best
        moved = next((each for each, tried in self._trials.tried.items() if tried.result is shown), ())
        moves = bool(found.chosen or found.recommended)
        steps = tuple(self._outcome(number, moved if moves else ()) for number in range(len(self._steps)))
        loaded = self.screen.loaded
        unseen = tuple(unseen_in(loaded.workspace.agents[self.agent].app, loaded.root))
        program = ProgramOutcome(steps=steps, unseen=unseen, **self._costs(shown) if shown and moves else {})
        records = (record for own in self._trials.records for record in own)
        error = next(
            (f"trials of {each.binding.label} are in error: {each.error}" for each in records if each.error), None
        )
        notes = (*found.notes, *self._notes(found))
        stopped = found.stopped or (None if moves else error)
        changes = {"program": program, "notes": notes, "stopped": stopped, "excluded": tuple(self._trials.excluded)}
        return found.model_copy(update=changes)

    def _kept_levels(self) -> dict[Combination, float]:
        """The store's level for each combination. What practice gave it is its weight among those that are new."""
        suites, entrants = self.screen.suites(self.agent).values(), []
        for combination, weight in self._search.levels.items():
            moved = ((self._steps[each.step], self._trials.record(each).entry.planned.plan) for each in combination)
            key = digest([[step.name, plan.cells[0].key] for step, plan in moved])
            tests = [(key, cases) for _, cases in suites]
            entrants.append(Entrant(self.agent, tests, self.screen.loaded.workspace.agents, weight))
        levels = (level * self._search.alpha / ALPHA for level in self.evaluator.levels(entrants))
        return dict(zip(self._search.levels, levels, strict=True))

    def _looks(self) -> int:
        """The campaigns that a step's test has decided. Each one's yes or no may have changed what is tried here."""
        agents, records = {step.agent for step in self._steps}, self.screen.loaded.workspace.campaigns.values()
        return sum(bool(search.test_run) for each in records if each.agent in agents for search in each.searches)

    def _targets(self) -> Iterator[CampaignTarget]:
        """For each step, the model that came closest among those that are cheaper than any that is good enough."""
        for number, step in enumerate(self._steps):
            own = {option: each for option, each in self._search.practised.items() if option.step == number}
            good = [each.saving for each in own.values() if proves(each.failures.bit_count(), each.requests, self._bar)]
            records = [
                self._trials.record(option) for option, each in own.items() if each.saving > max(good, default=0)
            ]
            models = [each for each in records if each.binding.model not in (None, step.model) and not each.error]
            if step.suite and (best := max(models, key=lambda each: each.agreement or 0, default=None)):
                candidate = best.entry.candidate
                yield CampaignTarget(step.agent, candidate.model, candidate.precision, step.suite, step.model)

    def _outcome(self, number: int, moved: Combination) -> StepOutcome:
        step, records = self._steps[number], self._trials.records[number]
        option = next((each for each in moved if each.step == number), None)
        tried = [each for each in records if each.agreed]
        if option is None:
            closest = max(tried, key=lambda each: (len(each.agreed), each.agreement), default=None)
            return StepOutcome(**self._about(step, closest), tried=len(tried), why=self._why_it_stays(number, closest))
        record = self._trials.record(option)
        plan = record.entry.planned.plan
        launch = plan.bindings[plan.cells[0].binding].launch
        learned = variant_of(self.screen.loaded.workspace, step.agent, record.binding.variant).learned
        return StepOutcome(
            **self._about(step, record),
            tried=len(tried),
            moved=True,
            engine=launch.engine if launch else None,
            engine_version=launch.version if launch else None,
            weights_revision=launch.revision if launch else None,
            learned=learned.campaign if learned else None,
        )

    def _about(self, step: ProgramStep, record: OptionRecord | None) -> dict[str, Any]:
        about: dict[str, Any] = {"step": step.name, "captured_model": step.model}
        if record is None:
            return about
        run = record.result.run if record.result else None
        agreement = record.agreement if record.agreed.keys() - record.in_error else None
        return about | {"best": record.binding, "agreement": agreement, "cases": len(record.agreed), "run": run}

    def _why_it_stays(self, number: int, closest: OptionRecord | None) -> str:
        if not self._steps[number].suite:
            return "its agent has no suite"
        if not self._trials.records[number]:
            return next((each.reasons[0] for each in self._excluded[number]), "it has no other model to move to")
        if closest is None:
            return "no option was tried"
        if closest.error:
            return f"its trials are in error: {closest.error}"
        option = Option(number, self._trials.records[number].index(closest))
        if self._search.practised[option].saving <= 0:
            return "it would cost no less"
        if closest.result and closest.result.verdict != "PASS":
            return next((text for suite in closest.result.suites for text in suite.failing), "it fails its contract")
        if (closest.agreement or 0) < self._bar:
            return f"the program needs {self._bar * 100:g}%"
        if self.stopped:
            return "the search is not finished"
        fewest = min((each for each in self._trials.tried if option in each), key=len, default=None)
        if fewest is None or (result := self._trials.tried[fewest].result).verdict == "PASS":
            return "with it the whole program is not proven"
        others = "".join(f" and `{self._steps[each.step].name}`" for each in fewest if each != option)
        trials = (each for each in self._trials.trials_of(result) if each.status == "failed")
        reasons = Counter(mark.reason for each in trials for mark in each.record.check_results() if not mark.passed)
        commonest = "".join(f"; in {counted(count, 'trial')}, {reason}" for reason, count in reasons.most_common(1))
        return f"the program fails with it{others}{commonest}"

    def _costs(self, result: CandidateResult) -> dict[str, Any]:
        """Of the test requests: as they were captured, and as the program's run with the bindings had them."""
        trials = self._trials
        graded = [
            each for each in trials.trials_of(result) if each.cell.suite == trials.suite and each.status != "error"
        ]
        made = [call for each in graded for call in each.record.calls_by(Role.AGENT)]
        captured = [call for _, calls in trials.test_requests for call in calls]
        catalog, own = self.screen.loaded.catalog, {step.model for step in self._steps}
        prices = {name: trials.price_of(name) for name in {call.model for call in captured} & catalog.keys()}
        before = [
            price.of(*call.tokens) if (price := prices.get(call.model)) and call.tokens else None for call in captured
        ]
        uncounted = {call.model for call in made if call.cost_usd is None and catalog[call.model].weights}
        after = [call.cost_usd for call in made if call.model not in uncounted]
        requests = len(trials.test_requests)
        return {
            "usd_per_1000_before": _per_thousand(before, requests) if captured else None,
            "usd_per_1000_after": _per_thousand(after, len(graded)),
            "captured_model_calls_before": _per_thousand([1] * len(captured), requests) if captured else None,
            "captured_model_calls_after": _per_thousand([call.model in own for call in made], len(graded)),
            "uncounted": tuple(sorted(uncounted)),
        }

    def _notes(self, found: AgentResolution) -> Iterator[str]:
        requests = len(self._trials.test_requests)
        if self._request.prefer != "cost":
            yield f"steps are ranked by cost, and not by `--prefer {self._request.prefer}`"
        if not (found.chosen or found.stopped) and not proves(0, requests, self._bar, self._search.alpha):
            yield f"{counted(requests, 'test request')} can never prove {self._bar * 100:g}%; capture more"
        if not (
            found.stopped
            or self._request.optimize
            or len(found.chosen.steps if found.chosen else ()) == len(self._steps)
        ):
            yield "`--optimize` learns examples and cascades for the steps that stay"

    def _caveats(self, chosen: PlannedCandidate, result: CandidateResult | None) -> Iterator[str]:
        suites = chosen.planned.plan.suites
        yield from (
            f"`{name}` is graded in part by a judge that is not measured" for name in suites if suites[name].judges
        )
        if result and not result.proven:
            yield "not proven: capture more requests"


def _per_thousand(values: Sequence[float | None], requests: int) -> float | None:
    known = [value for value in values if value is not None]
    return round(sum(known) / requests * _REQUESTS, 6) if requests and len(known) == len(values) else None
