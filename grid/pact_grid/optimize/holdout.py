"""The held-out test, which a search's winner takes once, beside the baseline, as an ordinary run."""

from collections.abc import Mapping

from pact.ir.learning import Edit
from pact.verdicts.paired import compare
from pact_grid.optimize.acceptance import bar_met, rejection_reason
from pact_grid.optimize.budget import CampaignBudget
from pact_grid.optimize.edits import quotations
from pact_grid.optimize.result import HoldoutScore, TargetOutcome
from pact_grid.optimize.search_task import SearchTask
from pact_grid.optimize.setup import CampaignSetup
from pact_grid.protocol.stops import Stop, Stopped, StopReason
from pact_grid.results.history import History
from pact_grid.results.report import Comparison
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries


def plan_holdout(
    setup: CampaignSetup, series: RunSeries, model: str, edits: Mapping[str, tuple[str, Edit]]
) -> PlannedRun:
    """Plans the edits, by name, on every test case: a paired test needs a sample that was fixed beforehand."""
    cells = [(setup.candidate(model, baseline, edit, name), setup.suite) for name, (baseline, edit) in edits.items()]
    settings = setup.settings.model_copy(update={"confidence": None})
    return series.plan(setup.loaded, cells, {setup.suite: (settings, setup.loaded.cases[setup.suite])})


def run_holdout(
    setup: CampaignSetup, budget: CampaignBudget, task: SearchTask, winner: Edit, name: str, outcome: TargetOutcome
) -> TargetOutcome:
    """Tests the task's `winner` as the variant `name`, and adds the result to `outcome`. Raises `Stopped`."""
    budget.say(f"{outcome.model}: the winner and `{task.baseline}` sit the test")
    edits = {task.baseline: (task.baseline, Edit()), name: (task.baseline, winner)}
    report = budget.run_plan(plan_holdout(setup, budget.series, outcome.model, edits), budget.tests)
    before, after = report.cells
    if not report.finished and report.stop:
        raise Stopped(report.stop)
    if not report.finished:
        cause = (before.error_causes + after.error_causes)[0]
        raise Stopped(Stop(StopReason.FAILURE, f"trials of the test are in error: {cause}"))
    pair = compare(*(cell.tally for cell in reversed(History(budget.tests.log(report.run)).fold().cells)))
    hardware = setup.loaded.workspace.agents[setup.agent].contract.hardware
    against = rejection_reason(pair, before, after, setup.margin, setup.alpha, hardware, bool(outcome.fit))
    prose = task.strategy.instructions + "".join(skill.body for skill in task.strategy.skills.values())
    strategy = task.strategy_of(winner)
    gain = f"it gains {pair.difference * 100:.1f} points on the test (p = {pair.p_value:.2g})"
    update = {
        "accepted": not against,
        "reason": against or (bar_met(after) if outcome.fit else gain),
        "before": HoldoutScore.of(before),
        "after": HoldoutScore.of(after),
        "controls": after.controls,
        "controls_lacking": after.controls_lacking,
        "asked": (after.escalated or 0) if strategy.answers_by_example else 1,
        "over_control": after.over_control,
        "comparison": Comparison.of(task.baseline, pair),
        "test_run": report.run,
        "test_looks": after.test_looks,
        "flags": tuple(quotations(winner, prose, (*task.train, *task.validation))),
    }
    return outcome.model_copy(update=update)
