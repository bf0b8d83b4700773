"""An app's steps: what is wrong with them, and their checks in the suite of its requests."""

from collections.abc import Callable, Iterator, Mapping

from pact.errors import Diagnostic
from pact.evals.steps_check import STEPS_AGREE, StepsAgree, for_steps
from pact.ir.agent import BASE
from pact.ir.strategy_builder import variant_of
from pact.ir.suite import CheckUse, SuiteSettings
from pact.ir.target import AppStep
from pact.ir.workspace import Workspace
from pact.loader.nodes import SourceNode


def step_faults(workspace: Workspace, tree: SourceNode) -> Iterator[Diagnostic]:
    """Every name in the workspace must have been found."""
    for agent, written in workspace.agents.items():
        for variant, own in {BASE: written, **written.variants}.items():
            at = ("agents", agent, *(() if variant == BASE else ("variants", variant)), "app", "steps")
            for name, step in own.app.steps.items() if own.app else ():
                if cause := _unfit(workspace, name, step):
                    yield Diagnostic(
                        tree.place_of((*at, name)), cause, "invalid-value", "use what `pact capture` wrote"
                    )
    for name, suite in workspace.evals.items():
        if any(use.metric == STEPS_AGREE for use in suite.checks or ()) and not _steps_held_to(workspace, name):
            cause, fix = f"`{STEPS_AGREE}` needs an app with `steps`", "name this suite in that app's `contract.evals`"
            yield Diagnostic(tree.place_of(("evals", name, "checks")), cause, "invalid-value", fix)


def with_step_checks(
    settings: SuiteSettings, workspace: Workspace, suite: str, settings_of: Callable[[str], SuiteSettings]
) -> SuiteSettings:
    """The settings with each step's checks in `steps_agree`: those written there, or else those of its first suite."""
    if not any(use.metric == STEPS_AGREE for use in settings.checks or ()):
        return settings
    own = {
        name: [
            use for each in workspace.agents[step.agent].contract.evals[:1] for use in settings_of(each).checks or ()
        ]
        for name, step in _steps_held_to(workspace, suite).items()
    }

    def filled(use: CheckUse) -> Iterator[CheckUse]:
        if use.metric == STEPS_AGREE:
            yield from for_steps(use, {**own, **StepsAgree.model_validate(use.data()).steps})
        else:
            yield use

    return settings.model_copy(update={"checks": tuple(each for use in settings.checks or () for each in filled(use))})


def _steps_held_to(workspace: Workspace, suite: str) -> Mapping[str, AppStep]:
    apps = (agent.app for agent in workspace.agents.values() if agent.app and suite in agent.contract.evals)
    return {name: step for app in apps for name, step in app.steps.items()}


def _unfit(workspace: Workspace, name: str, step: AppStep) -> str | None:
    if not name or "/" in name:
        return f"a step cannot be called `{name}`"
    if not workspace.agents[step.agent].step:
        return f"`{step.agent}` has no `step`, which says how its calls are told from others"
    if any((own := variant_of(workspace, step.agent, each)).app or own.remote for each in (BASE, step.variant or BASE)):
        return f"`{step.agent}` is a remote agent or an app, which cannot be a step"
    return None
