"""Tries candidates, as ordinary runs, and judges what came of it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from pact.verdicts.intervals import LEVEL
from pact.verdicts.proof import EMPTY_BASELINE, Retention, retention, score_p
from pact.verdicts.slo import slo_p
from pact.verdicts.tally import Outcome
from pact.verdicts.verdict import Verdict
from pact_grid.plan.matrix import Candidate
from pact_grid.plan.needs import on_record
from pact_grid.plan.reuse_check import ReuseCheck
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.protocol.stops import INTERRUPTED, Stop, Stopped, StopReason
from pact_grid.protocol.text import percent
from pact_grid.resolve.fingerprints import baseline_digest
from pact_grid.resolve.result import Baseline, CandidateName, CandidateResult, SuiteResult
from pact_grid.resolve.screening import CandidateScreen, PlannedCandidate
from pact_grid.results.history import CellHistory, History
from pact_grid.results.report import CellReport, Report
from pact_grid.results.report_builder import cells_as_written
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import SharedBudget
from pact_grid.store.levels import Entrant, Share, shares_for
from pact_grid.store.store import Store, new_run_id

_SUITE_FIGURES = {"suite", "score", "interval", "min_score", "model_labelled", "cases", "errors"}


class _JudgedCell(NamedTuple):
    """One cell as its run's report shows it, against its suite's own bar, and as `resolve` judges it."""

    shown: CellReport
    as_written: CellReport
    suite: SuiteResult


@dataclass
class CandidateEvaluator:
    """Runs one agent's baseline and candidates, out of the resolution's budget."""

    screen: CandidateScreen
    store: Store
    budget: SharedBudget
    baseline: Baseline | None = None
    controls: dict[str, float] = field(default_factory=dict)
    """The controls that meet every suite's bar in some run, each with its mean score."""
    _baseline_cells: Mapping[str, CellHistory] = field(default_factory=dict)
    """By suite."""
    candidates: int = 1
    """How many the agent has had on its cases, when levels were last asked for."""

    def levels(self, entrants: Sequence[Entrant]) -> list[float]:
        """Each one's part of the 5%, which the store keeps from now on, whether or not the search reaches it."""
        shares = shares_for(self.store, entrants)
        self.candidates = max((share.candidates for share in shares), default=self.candidates)
        return [share.level for share in shares]

    def run_baseline(self, candidate: Candidate, planned: PlannedRun) -> None:
        """Sets `baseline`, which later candidates are held to. Raises `Stopped` unless every trial is graded."""
        report, stop = self._run(planned, new_run_id("baseline"))
        cells = dict(zip(planned.plan.suites, History(self.store.log(report.run)).fold().cells, strict=True))
        if any(min(cell.tally.outcomes) <= Outcome.ERROR for cell in cells.values()):
            cause = next((cause for cell in report.cells for cause in cell.error_causes), "")
            raise Stopped(stop or Stop(StopReason.FAILURE, f"the baseline has trials in error: {cause}"))
        self._baseline_cells = cells
        self.baseline = Baseline(
            model=candidate.model,
            precision=planned.plan.cells[0].precision,
            variant=candidate.variant,
            optimised=self.screen.is_learned(candidate),
            retain=self.screen.request.retain or 1,
            scores={suite: credited_score(cell) for suite, cell in cells.items()},
            cut_short=sum(len(cell.cut_short()) for cell in cells.values()),
            run=report.run,
            digest=baseline_digest(self.screen.loaded, candidate.agent, candidate.model, candidate.variant),
        )

    def evaluate(self, entry: PlannedCandidate, level: float) -> tuple[CandidateResult, Stop | None]:
        """Runs a candidate and judges it at `level`. Also gives the stop, if its run had one."""
        report, stop = self._run_at_levels(entry.planned, {entry.key: level})
        self.announce(entry, result := self._results([entry], {entry.key: level}, report)[entry.key])
        return result, stop

    def announce(self, entry: PlannedCandidate, result: CandidateResult) -> None:
        self.budget.say(f"{entry.candidate.agent}: {result.label}: {result.standing}")

    def evaluate_together(
        self, entries: Sequence[PlannedCandidate], levels: Mapping[CandidateKey, float], may_ask: bool
    ) -> dict[CandidateKey, CandidateResult]:
        """Judges as one grid those of the candidates whose answers a run of their own could take over.

        Unless it `may_ask`, it takes only those that are on record already. Where that grid is not finished, it gives
        none, and each must be tried alone. Raises `Stopped` at an interrupt.
        """
        entries = [each for each in entries if _is_reusable(each.planned.plan)]
        if len(entries) > 1 and not may_ask:
            with self.store.reuse_index() as index:
                check = ReuseCheck(index, self.screen.series.environment.servers)
                entries = [
                    each for each in entries if all(on_record(each.planned.plan, each.planned.cases, index, check))
                ]
        if len(entries) <= 1:
            return {}
        planned = self.screen.plan([each.candidate for each in entries])
        # An engine that they share may be set up in another way than for one alone.
        keys = {cell.key for cell in planned.plan.cells}
        same = {each.key: each for each in entries if all(cell.key in keys for cell in each.planned.plan.cells)}
        if not (cells := tuple(cell for cell in planned.plan.cells if CandidateKey.of(cell) in same)):
            return {}
        report, stop = self._run_at_levels(
            replace(planned, plan=planned.plan.model_copy(update={"cells": cells})), levels
        )
        if stop == INTERRUPTED:
            raise Stopped(stop)
        return self._results([*same.values()], levels, report) if report.finished else {}

    def _run_at_levels(self, planned: PlannedRun, levels: Mapping[CandidateKey, float]) -> tuple[Report, Stop | None]:
        plan = at_levels(planned.plan, lambda cell: Share(levels[CandidateKey.of(cell)], self.candidates))
        if self.baseline:
            plan = with_baseline(plan, plan.cells[0].agent, self.baseline)
        return self._run(replace(planned, plan=plan), new_run_id())

    def _run(self, planned: PlannedRun, run: str) -> tuple[Report, Stop | None]:
        """The report, and its stop in terms of the whole budget, not of the part that this run was given."""
        report = self.budget.run(self.screen.series, planned, self.store, run)
        stop = report.stop
        return report, self.budget.limit.spent(stop.reason) if stop and stop.reason.is_budget else stop

    def _results(
        self, entries: Sequence[PlannedCandidate], levels: Mapping[CandidateKey, float], report: Report
    ) -> dict[CandidateKey, CandidateResult]:
        history, failed = History(self.store.log(report.run)), [Counter[str]() for _ in report.cells]
        for record in history.attempts():
            if record.status == "failed":
                failed[record.cell].update(history.cells[record.cell].rows.failed_ids(record))
        judged = defaultdict[CandidateKey, list[_JudgedCell]](list)
        for shown, cell, past, ids in zip(report.cells, cells_as_written(history), history.cells, failed, strict=True):
            judged[CandidateKey.of(cell)].append(_JudgedCell(shown, cell, self._suite(cell, past, ids)))
        for cells in ([each.shown for each in own] for own in judged.values()):
            meet = (name for name in cells[0].controls if all(c.controls.get(name, -1) >= c.min_score for c in cells))
            self.controls |= {name: fmean(cell.controls[name] for cell in cells) for name in meet}
        return {each.key: self._result(each, judged[each.key], levels[each.key], report) for each in entries}

    def _result(
        self, entry: PlannedCandidate, judged: Sequence[_JudgedCell], level: float, report: Report
    ) -> CandidateResult:
        cells, suites = [each.as_written for each in judged], [each.suite for each in judged]
        verdicts = {suite.verdict for suite in suites}
        verdict: Verdict = "FAIL" if "FAIL" in verdicts else "PASS" if verdicts == {"PASS"} else "UNDECIDED"
        shown = all(cell.proven for cell in cells) and all(suite.p_value <= level for suite in suites)
        scores = [cell.passed / (cell.trials + cell.pending) for cell in cells]
        measured = entry.measurement
        return CandidateResult(
            **CandidateName.names_of(entry.candidate),
            verdict=verdict,
            proven=verdict == "PASS" and shown,
            level=level,
            candidates=self.candidates,
            score=fmean(scores) if any(cell.cases for cell in cells) else None,
            suites=tuple(suites),
            run=report.run,
            finished=report.finished,
            peak_bytes=measured.peak_bytes if measured else max(each.shown.peak_bytes for each in judged) or None,
            measurement=measured.run if measured else None,
        )

    def _suite(self, cell: CellReport, past: CellHistory, failed: Counter[str]) -> SuiteResult:
        verdict, p_values, kept = cell.verdict, [score_p(past.tally), *_slo_p_values(cell, past)], None
        failing = list(_failing(cell, failed))
        if self.baseline and not cell.stopped_early:
            retain, theirs = self.baseline.retain, self._baseline_cells[cell.suite]
            kept = retention(past.tally, theirs.tally, retain, theirs.cut_short())
            p_values.append(kept.p_value)
            if not kept.met:
                verdict = "FAIL" if kept.met is False or verdict == "FAIL" else "UNDECIDED"
                failing += [_short_of(kept, retain, failed, bool(cell.errors or cell.pending)), *cell.error_causes[:1]]
        figures = cell.model_dump(include=_SUITE_FIGURES)
        reasons = tuple(dict.fromkeys(failing))
        return SuiteResult(**figures, verdict=verdict, p_value=max(p_values), retained=kept, failing=reasons)


def _is_reusable(plan: Plan) -> bool:
    return not plan.fresh and all(cell.reusable and not cell.slo.is_timed for cell in plan.cells)


def _slo_p_values(cell: CellReport, past: CellHistory) -> Iterator[float]:
    trials, cases = len(past.tally.outcomes), past.tally.independent_cases
    for result in cell.slo:
        yield slo_p(result, past.timings.values[result.figure], trials, cases) if result.met else 1.0


def _failing(cell: CellReport, failed: Counter[str]) -> Iterator[str]:
    if cell.verdict == "PASS":
        yield from cell.reasons
        yield from (text for kind, text in cell.doubts.items() if kind not in ("selection", "chance"))
        return
    if cell.score is not None and cell.score < cell.min_score:
        yield f"score {percent(cell.score, cell.min_score)} < {cell.min_score * 100:g}% required{_checks(failed)}"
    yield from cell.reasons
    yield from cell.error_causes[:1]


def _short_of(kept: Retention, retain: float, failed: Counter[str], has_open: bool) -> str:
    if kept.share is None:
        return EMPTY_BASELINE
    share = f"at least {kept.share:.1%}" if has_open else f"{kept.share:.1%}"
    return f"it keeps {share} of the baseline's score, and {retain * 100:g}% is required{_checks(failed)}"


def _checks(failed: Counter[str]) -> str:
    counts = ", ".join(f"`{name}` in {count:,}" for name, count in failed.most_common())
    return f" (failed: {counts})" if failed else ""


def credited_score(baseline: CellHistory) -> float:
    """A score with the trials that were cut short as passes, so that a limit on the baseline never lowers the bar."""
    outcomes = baseline.tally.outcomes
    return (outcomes.count(Outcome.PASSED) + len(baseline.cut_short())) / len(outcomes)


def at_levels(plan: Plan, share_of: Callable[[Cell], Share]) -> Plan:
    """The plan with each candidate's part of the 5% on its cells, and no suite that stops short of a proof."""
    cells = (cell.model_copy(update=share_of(cell)._asdict()) for cell in plan.cells)
    sure = {
        name: suite.model_copy(update={"confidence": max(suite.confidence, LEVEL)})
        for name, suite in plan.suites.items()
        if suite.confidence
    }
    return plan.model_copy(update={"cells": tuple(cells), "suites": plan.suites | sure})


def with_baseline(plan: Plan, agent: str, baseline: Baseline) -> Plan:
    """The plan with the baseline's scores as a threshold, so that its report passes nothing that fell short of them."""
    # Cut at 12 digits, so that a score of exactly that share passes. The 0.01 takes up the product's own error.
    least = {name: math.floor(baseline.retain * score * 1e12 + 0.01) / 1e12 for name, score in baseline.scores.items()}
    cells = tuple(
        cell.model_copy(update={"baseline_bar": min(least[cell.suite], 1)}) if cell.agent == agent else cell
        for cell in plan.cells
    )
    return plan.model_copy(update={"cells": cells, "warnings": (*plan.warnings, f"for `{agent}`, {baseline}")})
