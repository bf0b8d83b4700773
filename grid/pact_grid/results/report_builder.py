"""From a folded log to the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from pact.harness.simulated_user import MAX_TURNS
from pact.ir.dimensions import DIMENSIONS
from pact.ir.quantities import show_size
from pact.rules import RULES
from pact.verdicts.proof import EMPTY_BASELINE
from pact.verdicts.repeats import over_repeats
from pact.verdicts.slo import SloResult, judge_slo
from pact.verdicts.tally import Outcome
from pact.verdicts.verdict import Judgement, Requirement, Verdict, judge, score_of
from pact.verdicts.weighted import weighted_score
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import Cell
from pact_grid.protocol.text import counted
from pact_grid.results.adapted import adaptation_warnings, quirks_met
from pact_grid.results.baselines import worse_than
from pact_grid.results.check_scores import check_scores
from pact_grid.results.constant_answers import with_constant_doubts
from pact_grid.results.controls import control_fields
from pact_grid.results.history import CellHistory, History
from pact_grid.results.recommendations import recommend
from pact_grid.results.report import CellReport, FailureCause, Report
from pact_hardware.classes import hardware_class
from pact_hardware.meter import PeakMemory


def build_report(history: History) -> Report:
    plan = history.plan
    pasts = [_held_to_baseline(cell, past) for cell, past in zip(plan.cells, history.cells, strict=True)]
    shortfalls = zip(_cells(history, pasts), worse_than(plan, [past.tally for past in pasts]), strict=True)
    cells = tuple(cell.model_copy(update={"worse_than": each}) for cell, each in shortfalls)
    finished = not any(cell.pending or cell.errors for cell in cells)
    recommendations, fewest_models = recommend(plan, cells)
    stop = None if finished else history.stop
    return Report(
        schema="pact.report/v1",
        run=history.run,
        rules=RULES,
        workspace=plan.workspace,
        workspace_digest=plan.workspace_digest,
        started=datetime.fromtimestamp(history.started, UTC),
        finished=finished,
        stopped=stop.text if stop else None,
        model_calls=history.model_calls,
        spent_usd=_rounded(history.spent_usd),
        warnings=(*plan.warnings, *history.served.warnings(), *adaptation_warnings(history)),
        recommendations=recommendations,
        fewest_models=fewest_models,
        cells=cells,
    )


def cells_as_written(history: History) -> list[CellReport]:
    """The cells against each suite's own `min_score`, for a caller that compares with a baseline case by case."""
    return _cells(history, history.cells)


def _cells(history: History, pasts: Sequence[CellHistory]) -> list[CellReport]:
    plan = history.plan
    return with_constant_doubts(plan, [_cell(history, *each) for each in zip(plan.cells, pasts, strict=True)], pasts)


def _held_to_baseline(cell: Cell, past: CellHistory) -> CellHistory:
    bar = cell.baseline_bar or 0
    return replace(past, tally=past.tally.held_to(bar)) if bar > past.tally.min_score and past.tally.cases else past


def _cell(history: History, cell: Cell, past: CellHistory) -> CellReport:
    plan = history.plan
    suite, launch = plan.suites[cell.suite], plan.bindings[cell.binding].launch
    planned: dict[str, Any] = cell.model_dump(include={*CELL_AXES, "raw", "escalates_to", "level", "candidates"})
    planned |= {"min_score": past.tally.min_score, "confidence": past.tally.confidence, "judges": tuple(suite.judges)}
    planned |= {"other_models": tuple(cell.others), "judge_error": suite.judge_error, "part_of": suite.part_of}
    if cell.user:
        planned["user"] = plan.bindings[cell.user].model
    planned |= control_fields(plan, cell, past.tally)
    if suite.looks is not None:
        on_suite = (own for each, own in zip(plan.cells, history.cells, strict=True) if each.suite == cell.suite)
        is_look = not suite.seen_before or any(own.has_new_results for own in on_suite)
        planned |= {"test_looks": len(suite.looks) + is_look}
    if suite.model_labelled:
        planned |= {"measures": "agreement", "model_labelled": suite.model_labelled}
    if launch:
        planned |= {"engine": launch.engine, "engine_version": launch.version}
        planned |= {"engine_settings": launch.settings, "weights_revision": launch.revision}
        planned["quantization"] = launch.settings.get("quantization")
    if cell.unsupported:
        return CellReport(**planned, verdict="UNSUPPORTED", reasons=cell.unsupported)
    peak = past.peak
    trials, values = len(past.tally.outcomes), past.timings.values
    independent, level = past.tally.independent_cases, past.tally.settings.level
    slo = [judge_slo(*limit, values[limit[0]], trials, independent, level) for limit in cell.slo.limits()]
    requirements = [
        _on_its_platform(Requirement(r.met, str(r)), cell.elsewhere if r.figure != "cost" else None) for r in slo
    ]
    if cell.slo.is_timed and (cell.slo.concurrency or 1) > 1 and past.timings.under_load * 2 <= trials:
        cause = f"most trials ran with fewer than the SLO's {cell.slo.concurrency} requests in flight"
        requirements.append(Requirement(None, cause))
    requirements += [Requirement(None, doubt) for doubt in history.served.doubts(cell)]
    if not suite.checks:
        requirements.append(Requirement(None, "the answers were only collected, and no check graded them"))
    if cell.is_baseline and not suite.min_score:
        requirements.append(Requirement(None, "it ran only as a baseline, with no bar of its own"))
    if cell.baseline_bar == 0:
        requirements.append(Requirement(None, EMPTY_BASELINE))
    if cell.has_policy or past.violations:
        requirements.append(_keeps_policy(past))
    if cell.hardware_limit:
        local = all(plan.bindings[name].launch or plan.bindings[name].onnx for name in cell.bindings)
        requirements.append(_on_its_platform(_fits(peak, cell.hardware_limit, local), cell.elsewhere))
    judgement = judge(past.tally, requirements)
    limits = {"max-steps": cell.default_steps and "`max_steps`", MAX_TURNS: cell.default_turns and "`user_turns`"}
    ours = {flag: limit for flag, limit in limits.items() if limit and flag in past.flagged}
    if judgement.verdict == "FAIL" and ours:
        stopped = {
            trial for flag in ours for trial in past.flagged[flag] if past.tally.outcomes[trial] != Outcome.PASSED
        }
        without = judge(past.tally.without(sorted(stopped)), requirements)
        judgement = _despite_default_limit(judgement, without, " or ".join(ours.values()), len(stopped))
    if slo and not past.violations and _rests_on_an_unproven_slo(judgement.verdict, slo, judge(past.tally)):
        judgement = replace(judgement, proven=False, cases_to_prove=None)
    if judgement.verdict == "PASS" and cell.model in suite.labellers and not cell.has_bound_steps:
        judgement = replace(judgement, proven=False, cases_to_prove=None, reasons=("graded against its own labels",))
    if suite.part_of:
        judgement = _on_a_part(judgement, suite.cases, suite.part_of, bool(past.violations))
    graded = past.tally.outcomes.count(Outcome.PASSED) + past.tally.outcomes.count(Outcome.FAILED)
    end = len(past.tally.counted())
    scores: dict[str, float | None] = dict.fromkeys(DIMENSIONS)
    scores |= {name: score_of(outcomes[:end], suite.repeats)[0] for name, outcomes in past.dimensions.items()}
    if launch and past.engine_seconds and not (cell.escalates_to and cell.others):
        counts = {"trials_per_second": graded, "tokens_per_second": past.output_tokens}
        planned |= {name: float(f"{count / past.engine_seconds:.4g}") for name, count in counts.items()}
    return CellReport(
        **planned,
        weighted_score=weighted_score(scores, plan.dimension_weights, bool(past.violations)),
        dimensions=scores,
        checks=tuple(check_scores(suite, past.tally, past.marks)),
        violations=len(past.violations),
        **asdict(judgement),
        **asdict(over_repeats(past.tally)),
        trials=judgement.passed + judgement.failed + judgement.errors,
        stopped_early=bool(past.tally.settled) and past.tally.prefix < suite.cases,
        slo=tuple(slo),
        slo_concurrency=cell.slo.concurrency,
        escalated=past.escalated() if cell.escalates_to else None,
        flags=past.flags(),
        failing_tools=past.failing_tools() or None,
        failure_causes=tuple(
            FailureCause(cause=kind, tool=tool, argument=argument, trials=count)
            for (kind, tool, argument), count in past.failure_causes()
        ),
        error_causes=tuple(text for text, _ in past.error_texts.most_common(3)) if judgement.errors else (),
        emulated=cell.emulated,
        degraded=cell.degraded,
        adapted=quirks_met([past]),
        wire=tuple(change for _, change in sorted(past.wire.items())),
        reused=past.reused,
        oldest_reused=datetime.fromtimestamp(past.oldest_reused, UTC) if past.oldest_reused else None,
        input_tokens=past.input_tokens,
        output_tokens=past.output_tokens,
        cost_usd=_rounded(past.cost_usd) if judgement.cases else None,
        cost_per_trial_usd=round(past.cost_usd / graded, 12) if graded and past.cost_usd is not None else None,
        peak_rss_bytes=peak.rss_bytes if peak else None,
        peak_gpu_bytes=peak.gpu_bytes if peak else None,
        hardware_class=hardware_class(peak.total) if peak and peak.total else None,
    )


def _on_a_part(found: Judgement, cases: int, whole: int, broke_policy: bool) -> Judgement:
    """Chosen cases decide nothing about their suite, except that one broken policy fails it whatever the rest do."""
    reasons = f"only {cases:,} of {whole:,} cases", *found.reasons
    verdict: Verdict = "FAIL" if broke_policy else "UNDECIDED"
    return replace(found, verdict=verdict, proven=False, cases_to_prove=None, reasons=reasons, doubts={})


def _despite_default_limit(found: Judgement, without: Judgement, limit: str, stopped: int) -> Judgement:
    """A FAIL stands only as far as it does `without` the trials that a limit of ours stopped."""
    if without.verdict == "FAIL":
        return found if without.proven else replace(found, proven=False)
    cause = f"the default {limit} stopped {counted(stopped, 'trial')}, which could decide it; write your own"
    return replace(found, verdict="UNDECIDED", proven=False, cases_to_prove=None, reasons=(cause,), doubts={})


def _keeps_policy(past: CellHistory) -> Requirement:
    if rules := Counter(past.violations.values()):
        broken = ", ".join(f"`{rule}`" for rule in sorted(rules, key=lambda rule: (-rules[rule], rule))[:3])
        return Requirement(False, f"{counted(rules.total(), 'trial')} broke the policy: {broken}")
    if open_trials := sum(map(past.tally.outcomes.count, (Outcome.PENDING, Outcome.ERROR))):
        return Requirement(None, f"{counted(open_trials, 'open trial')} could still break the policy")
    return Requirement(True, "no trial broke the policy")


def _rests_on_an_unproven_slo(verdict: str, slo: list[SloResult], on_score: Judgement) -> bool:
    if verdict == "PASS":
        return not all(result.proven for result in slo)
    missed = [result for result in slo if result.met is False]
    return bool(missed) and not any(r.proven for r in missed) and not (on_score.verdict == "FAIL" and on_score.proven)


def _on_its_platform(found: Requirement, elsewhere: str | None) -> Requirement:
    if elsewhere is None or found.met is None:
        return found
    return Requirement(None, f"{found.reason}; but that is only an estimate for {elsewhere}, so measure it there")


def _fits(peak: PeakMemory | None, limit: int, local: bool) -> Requirement:
    if peak and (held := peak.total or peak.rss_bytes) > limit:
        over = f"{show_size(held - limit)} over the {show_size(limit)} allowed"
        return Requirement(False, f"it held {show_size(held)}, {over}")
    if peak and peak.total and local:
        return Requirement(True, f"it held {show_size(peak.total)}, within the {show_size(limit)} allowed")
    why = "GPU memory could not be read" if peak else "it was not measured"
    if not local:
        why = "we do not serve the model that it hands on to" if peak else "we do not serve this model"
    return Requirement(None, f"the contract limits memory to {show_size(limit)}, and {why}")


def _rounded(cost: float | None) -> float | None:
    """Rounds a cost, so that the order in which trials arrived does not show in the last digits."""
    return None if cost is None else round(cost, 9)
