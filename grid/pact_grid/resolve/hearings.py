"""Tries one candidate, as an ordinary run, and weighs what came of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean

from pact.verdicts.proof import EMPTY_BASELINE, Retention, retention, score_p, share_p
from pact.verdicts.slo import keeping
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import Verdict
from pact_grid.report.build import cells_as_written
from pact_grid.report.model import CellReport, Report
from pact_grid.report.text import percent
from pact_grid.resolve.bars import held_to
from pact_grid.resolve.contenders import Contender
from pact_grid.resolve.result import Baseline, Choice, Hearing, SuiteResult
from pact_grid.resolve.spending import Spending
from pact_grid.runs import Planned
from pact_grid.series import Series
from pact_grid.store.history import CellHistory, History
from pact_grid.store.store import Store


@dataclass(frozen=True)
class Yardstick:
    baseline: Baseline
    tallies: Mapping[str, Tally]
    """Its outcomes, by suite."""


@dataclass(frozen=True)
class Bench:
    series: Series
    store: Store
    spending: Spending
    yardstick: Yardstick | None = None

    def hear(self, contender: Contender, level: float) -> tuple[Hearing, str | None]:
        """With the reason, if its run was stopped."""
        planned = contender.planned
        if self.yardstick:
            planned = replace(planned, plan=held_to(planned.plan, contender.candidate.agent, self.yardstick.baseline))
        report = self.spending.run(self.series, planned, self.store)
        passed = all(cell.verdict == "PASS" for cell in report.cells)
        hearing = self._weigh(contender, report, level)
        if passed and not hearing.proven and any(cell.stopped_early for cell in report.cells):
            # It stopped at its suite's confidence. Our level needs more.
            further = self.spending.run(self.series, self._further(planned, level), self.store)
            again = self._weigh(contender, further, level)
            if again.verdict != "UNDECIDED":
                hearing = again
            report = further
        return hearing, self.spending.why_stopped(report)

    def _further(self, planned: Planned, level: float) -> Planned:
        suites = {
            name: suite.model_copy(update={"confidence": max(suite.confidence, 1 - level)})
            for name, suite in planned.plan.suites.items()
            if suite.confidence
        }
        return replace(
            planned, plan=planned.plan.model_copy(update={"suites": planned.plan.suites | suites, "fresh": False})
        )

    def _weigh(self, contender: Contender, report: Report, level: float) -> Hearing:
        history, failed = History(self.store.log(report.run)), [Counter[str]() for _ in report.cells]
        for entry in history.entries():
            if entry.record.get("status") == "failed":
                failed[entry.record["cell"]].update({name for name, passed, _ in entry.record["checks"] if not passed})
        cells = cells_as_written(history)
        suites = [self._suite(*each, level) for each in zip(cells, history.cells, failed, strict=True)]
        verdicts = {suite.verdict for suite in suites}
        verdict: Verdict = "FAIL" if "FAIL" in verdicts else "PASS" if verdicts == {"PASS"} else "UNDECIDED"
        shown = all(cell.proven for cell in cells) and all(suite.p_value <= level for suite in suites)
        scores = [cell.passed / (cell.trials + cell.pending) for cell in cells]
        witness = contender.witness
        return Hearing(
            **Choice.names_of(contender.candidate),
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

    def _suite(self, cell: CellReport, past: CellHistory, failed: Counter[str], level: float) -> SuiteResult:
        verdict, chances, kept = cell.verdict, [score_p(past.tally), *_slo_chances(cell, past)], None
        failing = list(_failing(cell, failed))
        if self.yardstick and not cell.stopped_early:
            retain = self.yardstick.baseline.retain
            kept = retention(past.tally, self.yardstick.tallies[cell.suite], retain, level)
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
    for result in cell.slo:
        if result.statistic.startswith("p"):
            within = keeping(result.figure, result.limit, past.timings.values[result.figure])
            yield share_p(within, len(past.tally.outcomes), float(Fraction(result.statistic[1:]) / 100))


def _failing(cell: CellReport, failed: Counter[str]) -> Iterator[str]:
    if cell.verdict == "PASS":
        yield from cell.reasons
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


def is_whole(tally: Tally) -> bool:
    return min(tally.outcomes) > Outcome.ERROR
