"""Tries one candidate, as an ordinary run, and weighs what came of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from pact.verdicts.proof import EMPTY_BASELINE, Retention, retention, score_p
from pact.verdicts.slo import slo_p
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import Verdict
from pact_grid.protocol.stops import Stop
from pact_grid.protocol.text import percent
from pact_grid.resolve.result import Baseline, CandidateName, CandidateResult, SuiteResult
from pact_grid.resolve.screening import PlannedCandidate
from pact_grid.resolve.spending import Spending
from pact_grid.resolve.thresholds import at_levels, with_baseline
from pact_grid.results.history import CellHistory, History
from pact_grid.results.report import CellReport, Report
from pact_grid.results.report_builder import cells_as_written
from pact_grid.runner.series import RunSeries
from pact_grid.store.store import Store


@dataclass(frozen=True)
class BaselineTrials:
    baseline: Baseline
    cells: Mapping[str, CellHistory]
    """By suite."""


@dataclass(frozen=True)
class CandidateEvaluator:
    series: RunSeries
    store: Store
    spending: Spending
    yardstick: BaselineTrials | None = None

    def hear(self, contender: PlannedCandidate, level: float) -> tuple[CandidateResult, Stop | None]:
        """With the reason, if its run was stopped."""
        candidate, planned = contender.candidate, contender.planned
        plan = at_levels(
            planned.plan, {(candidate.agent, candidate.variant, candidate.model, candidate.adapter): level}
        )
        if self.yardstick:
            plan = with_baseline(plan, candidate.agent, self.yardstick.baseline)
        report = self.spending.run(self.series, replace(planned, plan=plan), self.store)
        return self._weigh(contender, report, level), self.spending.why_stopped(report)

    def _weigh(self, contender: PlannedCandidate, report: Report, level: float) -> CandidateResult:
        history, failed = History(self.store.log(report.run)), [Counter[str]() for _ in report.cells]
        for record in history.attempts():
            if record.status == "failed":
                failed[record.cell].update(set(record.failed_checks()))
        cells = cells_as_written(history)
        suites = [self._suite(*each) for each in zip(cells, history.cells, failed, strict=True)]
        verdicts = {suite.verdict for suite in suites}
        verdict: Verdict = "FAIL" if "FAIL" in verdicts else "PASS" if verdicts == {"PASS"} else "UNDECIDED"
        shown = all(cell.proven for cell in cells) and all(suite.p_value <= level for suite in suites)
        scores = [cell.passed / (cell.trials + cell.pending) for cell in cells]
        witness = contender.measurement
        return CandidateResult(
            **CandidateName.names_of(contender.candidate),
            verdict=verdict,
            proven=verdict == "PASS" and shown,
            level=level,
            score=fmean(scores) if any(cell.cases for cell in report.cells) else None,
            suites=tuple(suites),
            run=report.run,
            finished=report.finished,
            peak_bytes=witness.peak_bytes if witness else max(cell.peak_bytes for cell in report.cells) or None,
            measurement=witness.run if witness else None,
        )

    def _suite(self, cell: CellReport, past: CellHistory, failed: Counter[str]) -> SuiteResult:
        verdict, chances, kept = cell.verdict, [score_p(past.tally), *_slo_chances(cell, past)], None
        failing = list(_failing(cell, failed))
        if self.yardstick and not cell.stopped_early:
            retain = self.yardstick.baseline.retain
            theirs = self.yardstick.cells[cell.suite]
            kept = retention(past.tally, theirs.tally, retain, theirs.cut_short())
            chances.append(kept.p_value)
            if not kept.met:
                verdict = "FAIL" if kept.met is False or verdict == "FAIL" else "UNDECIDED"
                failing += [_short_of(kept, retain, failed, bool(cell.errors or cell.pending)), *cell.error_causes[:1]]
        figures = cell.model_dump(
            include={"suite", "score", "interval", "min_score", "model_labelled", "cases", "errors"}
        )
        return SuiteResult(
            **figures, verdict=verdict, p_value=max(chances), retained=kept, failing=(*dict.fromkeys(failing),)
        )


def _slo_chances(cell: CellReport, past: CellHistory) -> Iterator[float]:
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
    share = f"{'at least ' * has_open}{kept.share:.1%}"
    return f"it keeps {share} of the baseline's score, and {retain * 100:g}% is required{_checks(failed)}"


def _checks(failed: Counter[str]) -> str:
    return f" (failed: {', '.join(f'`{name}` in {count:,}' for name, count in failed.most_common())})" * bool(failed)


def credited_score(baseline: CellHistory) -> float:
    """With the trials that were cut short as passes, so that a limit on the baseline never lowers the bar."""
    outcomes = baseline.tally.outcomes
    return (outcomes.count(Outcome.PASSED) + len(baseline.cut_short())) / len(outcomes)


def is_whole(tally: Tally) -> bool:
    return min(tally.outcomes) > Outcome.ERROR
