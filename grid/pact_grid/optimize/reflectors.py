"""Chooses the model that reads failures and proposes changes. A weak one does harm."""

from collections.abc import Sequence

from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact_catalog.hosted import described
from pact_grid.plan.survey import NodeSurvey

_LARGER = 2
"""How many times a target's size a served reflector must have to count as stronger."""


def named_models(loaded: LoadedWorkspace) -> list[str]:
    """The models that the workspace names. No other is fetched or paid for."""
    workspace = loaded.workspace
    strategies = (each for agent in workspace.agents.values() for each in (agent, *agent.variants.values()))
    own = (model for strategy in strategies for model in strategy.named_models)
    names = (*workspace.matrix.models, *own, *workspace.models.catalog, workspace.models.judge)
    return [name for name in dict.fromkeys(names) if name and name != workspace.models.embedder]


def default_reflector(
    loaded: LoadedWorkspace, targets: Sequence[str], nodes: Sequence[NodeSurvey], needed: bool
) -> str | None:
    """The strongest model that can be reached. Unless one is `needed`, it must not be weaker than a target,
    nor of about its size.
    """
    found = next(node for node in nodes if node.running).models

    def strength(name: str, times: int = 1) -> tuple[bool, float, float]:
        """A hosted model before one that we serve; then by MMLU; then by price, or by size."""
        model, weights = loaded.catalog[name], found[name].weights
        cost, mmlu = described(model).price(), model.benchmarks.get("MMLU")
        if weights:
            return False, 0, times * weights.size("float32")
        return True, mmlu.score if mmlu else 0, cost.output if cost else 0

    others = [name for name in named_models(loaded) if not any(is_same_model(loaded, name, each) for each in targets)]
    reachable = [name for name in others if not (found[name].fault or found[name].missing_keys)]
    best = max(reachable, key=strength, default=None)
    if needed and best is None:
        cause = "the workspace has no model but the target to reflect with"
        fix = "name a stronger model under `models: {optimizer: ID}` or with `--reflector`"
        raise refusal("--reflector", cause, "no-reflector", f"{fix}, or use `--optimizer examples`")
    least = max(strength(target, _LARGER) for target in targets)
    return best if best and (needed or strength(best) >= least) else None


def is_same_model(loaded: LoadedWorkspace, one: str, other: str) -> bool:
    return _source(loaded, one) == _source(loaded, other)


def _source(loaded: LoadedWorkspace, name: str) -> tuple[str | None, ...]:
    model = loaded.catalog[name]
    return model.weights, model.lora, model.provider, model.endpoint, (model.name or name) if model.endpoint else None
