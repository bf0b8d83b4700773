"""One agent's search: candidates in turn, until one is proven."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pact.errors import PactError
from pact.ir.agent import BASE, NEAREST_EXAMPLE, split_pin
from pact.ir.contract import Contract
from pact.verdicts.levels import in_turn
from pact_grid.asking import require_supported
from pact_grid.coordinator.execution import check_budget
from pact_grid.optimize.reflectors import is_same_model
from pact_grid.plan.matrix import Candidate
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.stops import INTERRUPTED, Stop, Stopped
from pact_grid.protocol.text import counted, first_few
from pact_grid.resolve.evaluation import CandidateEvaluator
from pact_grid.resolve.fingerprints import baseline_candidate
from pact_grid.resolve.pool import CandidatePool
from pact_grid.resolve.result import AgentResolution, CandidateName, CandidateResult
from pact_grid.resolve.screening import CandidateScreen, PlannedCandidate
from pact_grid.runner.runs import PlannedRun
from pact_grid.workspaces import with_agent


class TriedCandidate(NamedTuple):
    """A candidate that was tried, with its result."""

    entry: PlannedCandidate
    result: CandidateResult


@dataclass
class AgentSearch:
    """Tries one agent's candidates in order, and says which of them may be locked."""

    agent: str
    screen: CandidateScreen
    evaluator: CandidateEvaluator
    pool: CandidatePool
    learned_now: Sequence[str] = ()
    tried: list[TriedCandidate] = field(default_factory=list)
    others: list[TriedCandidate] = field(default_factory=list)
    """Tried only for a recommendation."""
    stopped: Stop | None = None

    def __post_init__(self) -> None:
        """Raises `PactError` if no candidate is left because none can be reached."""
        self._request, self._shared_runs = self.screen.request, set[str]()
        self._has_evals = bool(self.screen.suites(self.agent))
        self._shortlist = self.screen.shortlist(self.pool.candidates)
        is_only_unreachable = len(self._shortlist.excluded) == self._shortlist.unreachable
        if self._shortlist.faults and is_only_unreachable and not self._shortlist.ranked:
            raise PactError(*self._shortlist.faults)
        places = {variant: place for place, variant in enumerate(self.learned_now, 1)}
        self.ranked = sorted(self._shortlist.ranked, key=lambda each: places.get(each.candidate.variant, 0))
        self._baseline = self._plan_baseline() if self._request.baseline and self._has_evals else None

    def run(self) -> None:
        """Calls the models. A budget or an interrupt ends it, and is then the reason in `stopped`."""
        try:
            if self._has_evals and (self.ranked or self.pool.spare):
                levels = self._levels(self.ranked)
                if self._baseline:
                    self.evaluator.run_baseline(*self._baseline)
                self._in_turn(self.ranked, levels, self.tried)
                self._run_winner_alone()
        except (Stopped, KeyboardInterrupt) as error:
            self.stopped = error.stop if isinstance(error, Stopped) else INTERRUPTED

    def look_for_another(self) -> None:
        """Tries other models for a recommendation, where the named one has failed."""
        if self.stopped or not self._has_evals or any(result.verdict == "PASS" for _, result in self.tried):
            return
        try:
            spare = self.screen.shortlist(self.pool.spare).ranked
            if spare:
                why = self._no_candidates(each.candidate for each in spare)
                self.evaluator.budget.say(f"{self.agent}: nothing passes; trying only for a recommendation, as {why}")
            self._in_turn(spare, self._levels(spare), self.others)
        except Stopped:
            pass  # The answer is no with or without a recommendation.
        except KeyboardInterrupt:
            self.stopped = INTERRUPTED

    @property
    def is_proven(self) -> bool:
        return any(result.proven for _, result in self.tried)

    def outcome(self) -> tuple[PlannedCandidate, CandidateResult | None] | None:
        """The candidate that may be locked, with its result, or with None if it is unverified."""
        allowed = self._lockable()
        if (winner := self._winner(allowed)) and not self.stopped:
            return winner
        if not self._request.allow_unverified or self.stopped == INTERRUPTED:
            return None
        if any(result.verdict == "PASS" for _, result in allowed):
            return None  # A pass must not lose to a candidate with no verdict.
        # Only one that no trial says anything about: an error or an UNDECIDED is evidence, and not of a pass.
        evidenced = [one for one, result in self.tried if any(suite.cases or suite.errors for suite in result.suites)]
        unverified = (each for each in self.ranked if not any(each is one for one in evidenced))
        return next(((each, None) for each in unverified if self._may_lock(each)), None)

    def resolution(self) -> AgentResolution:
        outcome = self.outcome()
        results = tuple(result for _, result in self.tried)
        best = outcome[1] if outcome else max(results, key=_standing, default=None)
        withheld = None if outcome or self.stopped else self._winner(self.tried) or self._winner(self.others)
        in_error = next((each for each in results if not each.finished and each.verdict == "UNDECIDED"), None)
        errors = f"trials of {in_error.label} are in error" if in_error and not outcome else None
        failing = (f"{s.suite}: {text}" for s in (best.suites if best and not outcome else ()) for text in s.failing)
        return AgentResolution(
            agent=self.agent,
            chosen=CandidateName(**CandidateName.names_of(outcome[0].candidate)) if outcome else None,
            best=best,
            recommended=withheld.result if withheld else None,
            tried=len(results),
            hearings=results,
            others=tuple(result for _, result in self.others),
            untried=len(self.ranked) - len(results),
            excluded=(*self.pool.excluded, *self._shortlist.excluded),
            baseline=self.evaluator.baseline,
            failing=tuple(failing),
            notes=(*(self._caveats(*outcome) if outcome else self._advice(withheld)), *self._without_a_model(outcome)),
            stopped=self.stopped.text if self.stopped else errors,
        )

    def _levels(self, ranked: Sequence[PlannedCandidate]) -> dict[CandidateKey, float]:
        """Each candidate's part of the 5%. The order matters only for those that have never been given one."""
        weights = [1.0] * len(ranked) if self._request.prefer == "score" else in_turn(len(ranked))
        levels = self.evaluator.levels([each.entrant(weight) for each, weight in zip(ranked, weights, strict=True)])
        return {each.key: level for each, level in zip(ranked, levels, strict=True)}

    def _in_turn(
        self, ranked: Sequence[PlannedCandidate], level_of: Mapping[CandidateKey, float], tried: list[TriedCandidate]
    ) -> None:
        """Pays for no candidate behind the one that is proven. Those that cost nothing more are run as one grid."""
        needs_all = self._request.prefer == "score"
        for batch in [ranked] if needs_all else _growing_batches(ranked):
            together = self.evaluator.evaluate_together(batch, level_of, may_ask=needs_all)
            self._shared_runs |= {result.run for result in together.values()}
            for entry in batch:
                if result := together.get(entry.key):
                    self.evaluator.announce(entry, result)
                    stopped = None
                else:
                    if len(ranked) > 1:
                        place = f"{len(tried) + 1:,} of at most {len(ranked):,}"
                        self.evaluator.budget.say(f"{self.agent}: trying candidate {place}")
                    result, stopped = self.evaluator.evaluate(entry, level_of[entry.key])
                tried.append(TriedCandidate(entry, result))
                if result.proven and not needs_all:
                    return
                if stopped and stopped.reason.ends_command:
                    raise Stopped(stopped)

    def _run_winner_alone(self) -> None:
        """A lock rests on a run that holds only its binding. That run takes over the answers of the shared one."""
        while (winner := self._winner(self._lockable())) and winner.result.run in self._shared_runs:
            result, stopped = self.evaluator.evaluate(winner.entry, winner.result.level)
            self.tried = [TriedCandidate(each.entry, result) if each is winner else each for each in self.tried]
            if stopped and stopped.reason.ends_command:
                raise Stopped(stopped)

    def _lockable(self) -> list[TriedCandidate]:
        return [each for each in self.tried if self._may_lock(each.entry)]

    def _plan_baseline(self) -> tuple[Candidate, PlannedRun]:
        """Plans the baseline on every case, free of what the contract asks of the model that is to replace it."""
        loaded, request = self.screen.loaded, self._request
        contract = loaded.workspace.agents[self.agent].contract
        free = with_agent(loaded, self.agent, contract=Contract(evals=contract.evals, io=contract.io))
        candidate = baseline_candidate(free, self.agent, request.baseline or "", request.baseline_variant or BASE)
        suites = self.screen.suites(self.agent)
        whole = {name: (each.model_copy(update={"confidence": None}), cases) for name, (each, cases) in suites.items()}
        planned = self.screen.series.plan(free, [(candidate, name) for name in whole], whole)
        require_supported(planned.plan)
        check_budget(planned.plan, self.screen.series.options.budget)
        name = f"`{candidate.variant}` on `{candidate.model}`"
        label = f"{name} ran as the baseline of `{self.agent}`, and is no candidate"
        warnings = (*planned.plan.warnings, label)
        cells = tuple(cell.model_copy(update={"is_baseline": True}) for cell in planned.plan.cells)
        return candidate, replace(planned, plan=planned.plan.model_copy(update={"warnings": warnings, "cells": cells}))

    def _winner(self, tried: Sequence[TriedCandidate]) -> TriedCandidate | None:
        """The first proven pass, or by `--prefer score` the highest. Only `--allow-unproven` takes any other pass."""
        proven = [each for each in tried if each.result.proven]
        if proven and self._request.prefer != "score":
            return proven[0]
        passes = [each for each in tried if each.result.verdict == "PASS" and self._request.allow_unproven]
        return max(proven or passes, key=lambda each: each.result.score or 0, default=None)

    def _may_lock(self, entry: PlannedCandidate) -> bool:
        return self._request.accept_learned or not self.screen.is_learned(entry.candidate)

    def _advice(self, withheld: TriedCandidate | None) -> Iterator[str]:
        """What the user can do where nothing may be locked. `withheld` passed, and needs their consent."""
        own, pinned = split_pin(self.screen.loaded.workspace.agents[self.agent].model or "")
        if not self._has_evals:
            yield "it has no evals, so nothing can have a verdict; add some, or pass `--allow-unverified`"
        if withheld and any(withheld.entry is each for each, _ in self.tried):
            yield f"{withheld.result.label} passes, and is learned: review it, then pass `--accept-learned`"
        elif withheld:
            other = withheld.result
            how = f"change `model: exactly {own}`" if pinned else f"pass `--model {other.model}`"
            yield f"recommended: {other.label}, which passes with {other.score:.1%}; to take it, {how}"
        elif not self.stopped and any(each.verdict == "PASS" for _, each in self.tried):
            if any(suite.min_score == 1 for _, each in self.tried for suite in each.suites):
                yield "no number of cases proves a `min_score` of 100%, which is the default; set a lower one"
            best = max(self.tried, key=lambda each: _standing(each.result))
            if best.result.candidates > len(self.ranked):
                ever = f"{best.result.candidates:,} candidates share the 5% on these cases so far"
                yield f"{ever}; naming fewer changes nothing, and only cases that are all new start afresh"
            flags = "--allow-unproven" if self._may_lock(best.entry) else "--allow-unproven --accept-learned"
            yield f"only a proven pass is locked: add cases, or pass `{flags}` to lock the best pass as it is"
            if self.pool.spare:
                yield self._no_candidates(self.pool.spare)

    def _no_candidates(self, spare: Iterable[Candidate]) -> str:
        """Why the models of the spare candidates cannot be locked."""
        names = first_few([*dict.fromkeys(f"`{each.model}`" for each in spare)])
        cause = "`--model`" if self.screen.series.selection.models else "the agent's `model: exactly`"
        return f"{cause} leaves {names} out of the candidates"

    def _without_a_model(self, outcome: tuple[PlannedCandidate, CandidateResult | None] | None) -> Iterator[str]:
        """Says where the contract is met with no language model."""
        is_tried = any(each.variant == NEAREST_EXAMPLE for _, each in self.tried)
        if outcome and outcome[1] and not any(each.model_stages() for _, each in outcome[0].candidate.strategy.walk()):
            yield "no language model is needed: the nearest examples give the answers"
        elif (score := self.evaluator.controls.get("nearest")) and not is_tried:
            scores = f"the nearest example's answer scores {score:.1%}, which meets the bar"
            yield f"no language model is needed: {scores}; `--variant {NEAREST_EXAMPLE}` locks that, if it is proven"
        if score := self.evaluator.controls.get("constant"):
            yield f"no language model is needed to meet the bar: a constant answer scores {score:.1%}; raise the bar"

    def _caveats(self, chosen: PlannedCandidate, result: CandidateResult | None) -> Iterator[str]:
        """What the user should know of the candidate that is locked. An unverified one has nothing to qualify."""
        if result is None:
            return
        loaded, request = self.screen.loaded, self._request
        own = split_pin(loaded.workspace.agents[self.agent].model or "")[0]
        verdicts = {each.verdict for _, each in self.tried if each.model == own}
        ruled_out = not verdicts and all(each.candidate.model != own for each in self.ranked)
        ruled_out &= any(each.model == own for each in (*self.pool.excluded, *self._shortlist.excluded))
        ruled_out = ruled_out and not (request.baseline and is_same_model(loaded, own, request.baseline))
        if chosen.candidate.model != own and (verdicts == {"FAIL"} or ruled_out):
            taken = chosen.candidate
            name = taken.variant if taken.strategy.answers_by_example else taken.model
            yield f"the agent's own model `{own}` does not meet the contract; recommended: `{name}`"
        if later := chosen.candidate.escalates_to:
            yield f"it is a cascade, which hands some inputs on to `{'`, and then `'.join(later)}`"
        for suite in (each for each in result.suites if each.model_labelled):
            labelled = f"{counted(suite.model_labelled, 'case')} model-labelled"
            yield "; ".join([f"the score on `{suite.suite}` is agreement, not accuracy ({labelled})", *suite.failing])
        for name, plan in chosen.planned.plan.suites.items():
            if plan.judges and not plan.judge_error:
                yield f"`{name}` is graded by the word of a judge that `pact check --judge` has not measured"
        if not result.proven:
            tried = counted(result.candidates, "candidate")
            yield f"not proven: it has the highest score of the passes, which among {tried} could be luck; add cases"
        for _, each in self.tried:
            if each is not result and not each.finished and each.verdict == "UNDECIDED":
                yield f"{each.label} has trials in error, and may pass once they are run"
        figure = {"cost": "cost", "latency": "seconds"}.get(request.prefer, "")
        if figure and math.isfinite(getattr(chosen, figure)):
            skipped = self.ranked[len(self.tried) :]
            unknown = dict.fromkeys(e.candidate.model for e in skipped if math.isinf(getattr(e, figure)))
            if names := first_few([f"`{name}`" for name in unknown]):
                yield f"not tried, since an unknown {request.prefer} comes last: {names}; see `--prefer memory`"


def _growing_batches(ranked: Sequence[PlannedCandidate]) -> Iterator[Sequence[PlannedCandidate]]:
    """Each is several times all before it, so an early winner wastes little work, and a late one takes few runs."""
    start = 0
    while start < len(ranked):
        yield ranked[start : (start := 4 * start + 1)]


def _standing(result: CandidateResult) -> tuple[bool, float]:
    return result.verdict == "PASS", -1 if result.score is None else result.score
