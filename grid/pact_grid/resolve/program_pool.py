"""An app's steps, the candidates that each has, and the app as a candidate with some of them bound."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pact.errors import require_known
from pact.ir.agent import BASE, BUILT_IN_VARIANTS, split_pin
from pact.ir.target import AppStep
from pact.loader import LoadedWorkspace
from pact_grid.asking import one_candidate
from pact_grid.optimize.reflectors import is_same_model
from pact_grid.plan.judges import judges_of, with_judges
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.protocol.plan import REFERENCE
from pact_grid.resolve.pool import CandidatePool, pool_of
from pact_grid.resolve.result import ResolveRequest, StepBinding
from pact_grid.workspaces import with_agent


@dataclass(frozen=True)
class ProgramStep:
    """One step of an app."""

    name: str
    candidate: Candidate
    """Its agent as it was captured."""
    suite: str | None
    """The one whose cases are its captured calls."""
    pool: CandidatePool

    @property
    def agent(self) -> str:
        return self.candidate.agent

    @property
    def model(self) -> str:
        return self.candidate.model


@dataclass
class ProgramPool(CandidatePool):
    """Its one candidate is the app with no step bound."""

    steps: Sequence[ProgramStep] = ()
    judges: list[str] = field(default_factory=list)
    """Of the steps' suites."""

    def models(self) -> Iterator[str]:
        yield from super().models()
        yield from (model for step in self.steps for model in step.pool.models())
        yield from self.judges


def steps_of(loaded: LoadedWorkspace, agent: str) -> Mapping[str, AppStep]:
    app = loaded.workspace.agents[agent].app
    return app.steps if app else {}


def with_steps(loaded: LoadedWorkspace, agent: str, bindings: Mapping[str, StepBinding]) -> LoadedWorkspace:
    """As if the app had been written with these steps bound, and no others. Raises `PactError` for an unknown name."""
    agents = loaded.workspace.agents
    require_known("--agent", "agent", agent, agents)
    if not (app := agents[agent].app) or not app.steps:
        return loaded
    for name, binding in bindings.items():
        require_known("steps", "step", name, app.steps)
        require_known(
            name, "variant", binding.variant, (BASE, *BUILT_IN_VARIANTS, *agents[app.steps[name].agent].variants)
        )
        if binding.model:
            require_known(name, "model", binding.model, loaded.catalog)
    steps = {
        name: AppStep(agent=step.agent, **bindings[name].model_dump(exclude_none=True) if name in bindings else {})
        for name, step in app.steps.items()
    }
    return with_agent(loaded, agent, app=app.model_copy(update={"steps": steps}))


def program_candidate(loaded: LoadedWorkspace, agent: str, bindings: Mapping[str, StepBinding]) -> Candidate:
    return one_candidate(with_steps(loaded, agent, bindings), agent, Selection(variants=[BASE]))


def program_pool(
    loaded: LoadedWorkspace,
    agent: str,
    selection: Selection,
    request: ResolveRequest,
    learned_now: Mapping[str, Sequence[str]],
) -> ProgramPool:
    """The selection's variants, models and precisions are the steps'. Their calls pass no framework."""
    whole, steps, judges = program_candidate(loaded, agent, {}), [], []
    selection, request = replace(selection, adapters=[REFERENCE]), request.model_copy(update={"recommend": False})
    for name, step in steps_of(loaded, agent).items():
        written = loaded.workspace.agents[step.agent]
        model = split_pin(written.model or "")[0] or whole.model
        suite = next(iter(written.contract.evals), None)
        pool = pool_of(loaded, step.agent, selection, request, learned_now[step.agent]) if suite else CandidatePool()
        # The captured model saves nothing, unless a cascade asks it only now and then.
        pool.candidates = [
            each
            for each in pool.candidates
            if each.strategy.answers_by_example or not is_same_model(loaded, each.model, model)
        ]
        steps.append(ProgramStep(name, one_candidate(loaded, step.agent, Selection(models=[model])), suite, pool))
        for each in written.contract.evals:
            judges += judges_of(with_judges(loaded, each, loaded.suite_settings(each), None))
    return ProgramPool([whole], steps=steps, judges=judges)
