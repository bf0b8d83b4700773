"""One agent's search: candidates in turn, until one is proven."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from pact.errors import PactError
from pact.ir.agent import BASE, split_pin
from pact.ir.contract import Contract
from pact.ir.strategy_builder import variant_of
from pact.verdicts.intervals import ALPHA
from pact.verdicts.proof import levels
from pact_grid.asking import require_supported
from pact_grid.coordinator.execution import check_budget
from pact_grid.optimize.reflectors import is_same_model
from pact_grid.plan.matrix import Candidate
from pact_grid.protocol.stops import INTERRUPTED, Stop, Stopped, StopReason
from pact_grid.protocol.text import counted, first_few
from pact_grid.resolve.evaluation import BaselineTrials, CandidateEvaluator, credited_score, is_whole
from pact_grid.resolve.fingerprints import baseline_candidate, baseline_digest
from pact_grid.resolve.pool import CandidatePool
from pact_grid.resolve.result import AgentResolution, Baseline, CandidateName, CandidateResult
from pact_grid.resolve.screening import CandidateScreen, PlannedCandidate
from pact_grid.results.history import History
from pact_grid.runner.runs import PlannedRun
from pact_grid.workspaces import with_agent

_Tried = tuple[PlannedCandidate, CandidateResult]


@dataclass
class AgentSearch:
    agent: str
    screen: CandidateScreen
    bench: CandidateEvaluator
    pool: CandidatePool
    learned_now: Sequence[str] = ()
    heard: list[_Tried] = field(default_factory=list)
    others: list[_Tried] = field(default_factory=list)
    """Heard only for a recommendation."""
    baseline: Baseline | None = None
    stopped: Stop | None = None

    def __post_init__(self) -> None:
        """Raises `PactError` if no candidate is left because none can be reached."""
        self._request = self.screen.request
        self._has_evals = bool(self.screen.suites(self.agent))
        self._shortlist = self.screen.shortlist(self.pool.candidates)
        is_only_unreachable = len(self._shortlist.excluded) == self._shortlist.unreachable
        if self._shortlist.faults and is_only_unreachable and not self._shortlist.ranked:
            raise PactError(*self._shortlist.faults)
        places = {variant: place for place, variant in enumerate(self.learned_now, 1)}
        self.contenders = sorted(self._shortlist.ranked, key=lambda each: places.get(each.candidate.variant, 0))
        self._baseline = self._plan_baseline() if self._request.baseline and self._has_evals else None

    def go(self) -> None:
        """Calls the models. A budget or an interrupt ends it, and is then the reason in `stopped`."""
        try:
            if self._has_evals and (self.contenders or self.pool.spare):
                self._hear_baseline()
                self._in_turn(self.contenders, self._levels(), self.heard)
        except (Stopped, KeyboardInterrupt) as error:
            self.stopped = error.stop if isinstance(error, Stopped) else INTERRUPTED

    def look_for_another(self) -> None:
        """Where the named model has failed."""
        if self.stopped or not self._has_evals or self._winner(self.heard):
            return
        try:
            spare = self.screen.shortlist(self.pool.spare).ranked
            self._in_turn(spare, levels(len(spare), self._request.prefer != "score"), self.others)
        except Stopped:
            pass  # The answer is no with or without a recommendation.
        except KeyboardInterrupt:
            self.stopped = INTERRUPTED

    @property
    def is_proven(self) -> bool:
        return any(hearing.proven for _, hearing in self.heard)

    def outcome(self) -> tuple[PlannedCandidate, CandidateResult | None] | None:
        """What may be locked; without a hearing, if it is unverified."""
        allowed = [each for each in self.heard if self._may_lock(each[0])]
        if (winner := self._winner(allowed)) and not self.stopped:
            return winner
        if not self._request.allow_unverified or self.stopped == INTERRUPTED:
            return None
        if any(hearing.verdict == "PASS" for _, hearing in allowed):
            return None  # A pass must not lose to a candidate with no verdict.
        # Only one that no trial has spoken of: an error or an UNDECIDED is evidence, and not of a pass.
        spoken = [one for one, hearing in self.heard if any(suite.cases or suite.errors for suite in hearing.suites)]
        unspoken = (each for each in self.contenders if not any(each is one for one in spoken))
        return next(((each, None) for each in unspoken if self._may_lock(each)), None)

    def finding(self) -> AgentResolution:
        outcome = self.outcome()
        hearings = tuple(hearing for _, hearing in self.heard)
        best = outcome[1] if outcome else max(hearings, key=_standing, default=None)
        withheld = None if outcome or self.stopped else self._winner(self.heard) or self._winner(self.others)
        in_error = next((each for each in hearings if not each.finished and each.verdict == "UNDECIDED"), None)
        errors = f"trials of {in_error.label} are in error" if in_error and not outcome else None
        failing = (f"{s.suite}: {text}" for s in (best.suites if best and not outcome else ()) for text in s.failing)
        return AgentResolution(
            agent=self.agent,
            chosen=CandidateName(**CandidateName.names_of(outcome[0].candidate)) if outcome else None,
            best=best,
            recommended=withheld[1] if withheld else None,
            tried=len(hearings),
            hearings=hearings,
            others=tuple(hearing for _, hearing in self.others),
            untried=len(self.contenders) - len(hearings),
            excluded=(*self.pool.excluded, *self._shortlist.excluded),
            baseline=self.baseline,
            failing=tuple(failing),
            notes=tuple(self._notes(outcome, withheld)),
            stopped=self.stopped.text if self.stopped else errors,
        )

    def _levels(self) -> list[float]:
        """With `--optimize`, some is kept for a variant on each model, and for the test that a new split leaves."""
        count, alpha = len(self.contenders), ALPHA
        if self._request.optimize:
            authored = [each for each in self.contenders if each.candidate.variant not in self.learned_now]
            models, adapters = ({getattr(e.candidate, axis) for e in authored} for axis in ("model", "adapter"))
            count = max(count, len(authored) + len(models) * len(adapters))
            alpha /= 1 + len(self.screen.suites(self.agent))
        return levels(count, self._request.prefer != "score", alpha)

    def _in_turn(self, contenders: Sequence[PlannedCandidate], allotted: Sequence[float], heard: list[_Tried]) -> None:
        for contender, level in zip(contenders, allotted, strict=False):
            hearing, stopped = self.bench.hear(contender, level)
            heard.append((contender, hearing))
            self.bench.spending.say(f"{self.agent}: {hearing.label}: {hearing.standing}")
            if hearing.proven and self._request.prefer != "score":
                return
            if stopped and stopped.reason.ends_command:
                raise Stopped(stopped)

    def _plan_baseline(self) -> tuple[Candidate, PlannedRun]:
        """On every case, and free of what the contract asks of the model that is to replace it."""
        loaded, request = self.screen.loaded, self._request
        contract = loaded.workspace.agents[self.agent].contract
        free = with_agent(loaded, self.agent, contract=Contract(evals=contract.evals, io=contract.io))
        candidate = baseline_candidate(free, self.agent, request.baseline or "", request.baseline_variant or BASE)
        suites = self.screen.suites(self.agent)
        whole = {name: (bar.model_copy(update={"confidence": None}), cases) for name, (bar, cases) in suites.items()}
        planned = self.screen.series.plan(free, [(candidate, name) for name in whole], whole)
        require_supported(planned.plan)
        check_budget(planned.plan, self.screen.series.options.budget)
        label = (
            f"`{candidate.variant}` on `{candidate.model}` ran as the baseline of `{self.agent}`, and is no candidate"
        )
        warnings = (*planned.plan.warnings, label)
        cells = tuple(cell.model_copy(update={"is_baseline": True}) for cell in planned.plan.cells)
        return candidate, replace(planned, plan=planned.plan.model_copy(update={"warnings": warnings, "cells": cells}))

    def _hear_baseline(self) -> None:
        if not self._baseline:
            return
        (candidate, planned), bench, retain = self._baseline, self.bench, self._request.retain or 1
        report = bench.spending.run(bench.series, planned, bench.store, "baseline")
        cells = dict(zip(planned.plan.suites, History(bench.store.log(report.run)).fold().cells, strict=True))
        if not all(is_whole(cell.tally) for cell in cells.values()):
            causes = (cause for cell in report.cells for cause in cell.error_causes)
            raise Stopped(
                bench.spending.why_stopped(report)
                or Stop(StopReason.FAILURE, f"the baseline has trials in error: {next(causes, '')}")
            )
        self.baseline = Baseline(
            model=candidate.model,
            variant=candidate.variant,
            optimised=self._is_learned(candidate),
            retain=retain,
            scores={suite: credited_score(cell) for suite, cell in cells.items()},
            cut_short=sum(len(cell.cut_short()) for cell in cells.values()),
            run=report.run,
            digest=baseline_digest(self.screen.loaded, self.agent, candidate.model, candidate.variant),
        )
        self.bench = replace(bench, yardstick=BaselineTrials(self.baseline, cells))

    def _winner(self, heard: Sequence[_Tried]) -> _Tried | None:
        """The first proven pass, or by `--prefer score` the highest. Only `--allow-unproven` takes any other pass."""
        proven = [each for each in heard if each[1].proven]
        if proven and self._request.prefer != "score":
            return proven[0]
        passes = [each for each in heard if each[1].verdict == "PASS" and self._request.allow_unproven]
        return max(proven or passes, key=lambda each: each[1].score or 0, default=None)

    def _may_lock(self, contender: PlannedCandidate) -> bool:
        return self._request.accept_learned or not self._is_learned(contender.candidate)

    def _is_learned(self, candidate: Candidate) -> bool:
        return bool(variant_of(self.screen.loaded.workspace, self.agent, candidate.variant).learned)

    def _notes(
        self, outcome: tuple[PlannedCandidate, CandidateResult | None] | None, withheld: _Tried | None
    ) -> Iterator[str]:
        loaded, request = self.screen.loaded, self._request
        own, pinned = split_pin(loaded.workspace.agents[self.agent].model or "")
        if not self._has_evals and not outcome:
            yield "it has no evals, so nothing can have a verdict; add some, or pass `--allow-unverified`"
        if withheld and any(withheld[0] is each for each, _ in self.heard):
            yield f"{withheld[1].label} passes, and is learned: review it, then pass `--accept-learned`"
        elif withheld:
            how = f"change `model: exactly {own}`" if pinned else f"pass `--model {withheld[1].model}`"
            yield f"recommended: {withheld[1].label}, which passes with {withheld[1].score:.1%}; to take it, {how}"
        if not (outcome or withheld or self.stopped) and any(each.verdict == "PASS" for _, each in self.heard):
            if any(suite.min_score == 1 for _, each in self.heard for suite in each.suites):
                yield "no number of cases proves a `min_score` of 100%, which is the default; set a lower one"
            yield "only a proven pass is locked: add cases, or pass `--allow-unproven` to lock the best pass as it is"
        if not outcome:
            return
        chosen, hearing = outcome
        verdicts = {each.verdict for _, each in self.heard if each.model == own}
        ruled_out = not verdicts and all(each.candidate.model != own for each in self.contenders)
        ruled_out &= any(each.model == own for each in (*self.pool.excluded, *self._shortlist.excluded))
        ruled_out = ruled_out and not (request.baseline and is_same_model(loaded, own, request.baseline))
        if hearing and chosen.candidate.model != own and (verdicts == {"FAIL"} or ruled_out):
            yield f"the agent's own model `{own}` does not meet the contract; recommended: `{chosen.candidate.model}`"
        for suite in (each for each in (hearing.suites if hearing else ()) if each.model_labelled):
            labelled = f"{counted(suite.model_labelled, 'case')} model-labelled"
            yield "; ".join([f"the score on `{suite.suite}` is agreement, not accuracy ({labelled})", *suite.failing])
        for name, plan in chosen.planned.plan.suites.items() if hearing else ():
            if plan.judges and not plan.judge_error:
                yield f"`{name}` is graded by the word of a judge that `pact check --judge` has not measured"
        if hearing and not hearing.proven:
            tried = counted(len(self.heard), "candidate")
            yield f"not proven: it has the highest score of the passes, which among {tried} could be luck; add cases"
        for _, each in self.heard:
            if each is not hearing and not each.finished and each.verdict == "UNDECIDED" and hearing:
                yield f"{each.label} has trials in error, and may pass once they are run"
        figure = {"cost": "cost", "latency": "seconds"}.get(request.prefer, "")
        skipped = self.contenders[len(self.heard) :] if figure and hearing else []
        if figure and math.isfinite(getattr(chosen, figure)):
            unknown = dict.fromkeys(e.candidate.model for e in skipped if math.isinf(getattr(e, figure)))
            if names := first_few([f"`{name}`" for name in unknown]):
                yield f"not tried, since an unknown {request.prefer} comes last: {names}; see `--prefer memory`"


def _standing(hearing: CandidateResult) -> tuple[bool, float]:
    return hearing.verdict == "PASS", -1 if hearing.score is None else hearing.score
