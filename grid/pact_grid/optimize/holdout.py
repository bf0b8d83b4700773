"""The test: a search's winner sits it once, beside the baseline, as an ordinary run."""

from collections.abc import Mapping

from pact.ir.learning import Edit
from pact.verdicts.paired import compare
from pact_grid.optimize.acceptance import rejection_reason
from pact_grid.optimize.budget import CampaignBudget
from pact_grid.optimize.edits import quotations
from pact_grid.optimize.result import HoldoutScore, TargetOutcome
from pact_grid.optimize.search_task import SearchTarget, SearchTask
from pact_grid.optimize.setup import CampaignSetup
from pact_grid.protocol.stops import Stop, Stopped, StopReason
from pact_grid.results.history import History
from pact_grid.results.report import Comparison
from pact_grid.runner.runs import PlannedRun
from pact_grid.runner.series import RunSeries


def plan_holdout(
    setup: CampaignSetup, series: RunSeries, model: str, edits: Mapping[str, tuple[str, Edit]]
) -> PlannedRun:
    """On every test case: a paired test needs a sample that was fixed beforehand."""
    subject = SearchTarget(setup.loaded, setup.agent, model, setup.bar)
    cells = [(subject.candidate(baseline, edit, name), setup.suite) for name, (baseline, edit) in edits.items()]
    bar = setup.bar.model_copy(update={"confidence": None})
    return series.plan(setup.loaded, cells, {setup.suite: (bar, setup.loaded.cases[setup.suite])})


def run_holdout(
    setup: CampaignSetup, purse: CampaignBudget, lab: SearchTask, name: str, outcome: TargetOutcome
) -> TargetOutcome:
    """`outcome`, with what the test shows of the lab's best, under that `name`. Raises `Stopped`."""
    winner = lab.best()
    purse.progress.say(f"{outcome.model}: the winner and `{lab.baseline}` sit the test")
    edits = {lab.baseline: (lab.baseline, Edit()), name: (lab.baseline, winner)}
    report = purse.run(plan_holdout(setup, purse.series, outcome.model, edits), purse.tests)
    before, after = report.cells
    if not report.finished:
        raise Stopped(
            report.stop
            or Stop(
                StopReason.FAILURE, f"trials of the test are in error: {(before.error_causes + after.error_causes)[0]}"
            )
        )
    pair = compare(*(cell.tally for cell in reversed(History(purse.tests.log(report.run)).fold().cells)))
    hardware = setup.loaded.workspace.agents[setup.agent].contract.hardware
    against = rejection_reason(pair, after, setup.margin, setup.alpha, hardware)
    prose = lab.strategy.instructions + "".join(skill.body for skill in lab.strategy.skills.values())
    return outcome.model_copy(
        update={
            "accepted": not against,
            "reason": against or f"it gains {pair.difference * 100:.1f} points on the test (p = {pair.p_value:.2g})",
            "before": HoldoutScore.of(before),
            "after": HoldoutScore.of(after),
            "comparison": Comparison.of(lab.baseline, pair),
            "test_run": report.run,
            "test_looks": after.test_looks,
            "flags": tuple(quotations(winner, prose, (*lab.train, *lab.validation))),
        }
    )
