"""What a campaign can begin from and what it may cost, found before anything is spent."""

from collections.abc import Iterator, Mapping, Sequence

from pact.errors import refusal
from pact.ir.escalation import Escalation
from pact.ir.learning import Edit
from pact_grid.coordinator.execution import check_budget
from pact_grid.coordinator.limits import Budget
from pact_grid.optimize.holdout import plan_holdout
from pact_grid.optimize.search_task import calls_per_trial, test_calls
from pact_grid.optimize.setup import CampaignSetup
from pact_grid.plan.estimate import estimate
from pact_grid.plan.needs import TrialNeed
from pact_grid.protocol.text import dollars, rough_dollars
from pact_grid.runner.series import RunSeries


def supported_baselines(setup: CampaignSetup, series: RunSeries, model: str) -> list[str]:
    """The baselines that can run on `model`. Raises `PactError` if none can, or the budget cannot pay for a test."""
    plan = plan_holdout(setup, series, model, {name: (name, Edit()) for name in setup.baselines}).plan
    check_budget(plan, Budget(max_cost=setup.request.max_cost))
    if not (supported := [cell.variant for cell in plan.cells if not cell.unsupported]):
        cause = f"`{setup.agent}` cannot run on `{model}`: {plan.cells[0].unsupported[0]}"
        raise refusal("--model", cause, "unsupported", "choose another target")
    if to := setup.request.escalate_to:
        # Where the examples may come first, the target need give no log probabilities.
        stage = Escalation(to=to, below=None if setup.optimizer.picks else 1)
        cascade = supported[0], Edit(escalate=(stage,))
        cascading = plan_holdout(setup, series, model, {f"{supported[0]}+": cascade}).plan
        check_budget(cascading, Budget(max_cost=setup.request.max_cost))
        for why in cascading.cells[0].unsupported:
            raise refusal("--escalate-to", f"`{setup.agent}` cannot hand on: {why}", "unsupported", "change that")
    each = max(calls_per_trial(strategy, setup.settings) for strategy in plan.strategies.values())
    testing = 2 * test_calls(plan.suites[setup.suite].trials, each)
    validating = round((len(supported) + 1) * len(setup.split.validation) * each)
    if setup.budget < (least := (testing + validating) * len(setup.models)):
        cause = f"{setup.budget:,} calls cannot pay for the baseline, one candidate and the test"
        raise refusal("--budget", cause, "budget-too-small", f"allow at least {least:,}")
    return supported


def forecast(
    setup: CampaignSetup, series: RunSeries, baselines: Mapping[str, Sequence[str]], reflector: str | None
) -> Iterator[str]:
    """The lines that tell the user a campaign's size and cost, and its warnings."""
    split, request = setup.split, setup.request
    cases = f"{len(split.train)} cases to train on, {len(split.validation)} to validate, {split.test_cases} to test"
    yield f"{setup.agent} × {setup.suite}: {cases}" + (f"; `{reflector}` reflects" if reflector else "")
    costs = []
    for model, names in baselines.items():
        edit = Edit(escalate=(Escalation(to=request.escalate_to),)) if request.escalate_to else Edit()
        planned = plan_holdout(setup, series, model, {f"{names[0]}+": (names[0], edit)})
        trials = [bytearray([TrialNeed.ANSWER]) * planned.plan.suites[setup.suite].trials]
        if (cost := estimate(planned.plan, planned.cases, trials).cost_usd) is not None:
            costs.append(cost / len(trials[0]) * setup.budget / len(baselines))
    line = f"at most {setup.budget:,} model calls, the test's included"
    if costs:
        whose = "a trial of both stages" if request.escalate_to else "the baseline's"
        line += f": {rough_dollars(sum(costs))} if each cost what {whose} may, and longer prompts cost more"
    yield line + (f"; never more than {dollars(request.max_cost)}" if request.max_cost is not None else "")
    yield from (f"warning: {text}" for text in setup.warnings(reflector))
