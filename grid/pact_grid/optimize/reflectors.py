"""Chooses the model that reads failures and proposes changes. A weak one does harm."""

from collections.abc import Sequence

from pact.errors import refusal
from pact.ir.agent import split_pin
from pact.loader import LoadedWorkspace
from pact_catalog.hosted import described
from pact_grid.plan.survey import NodeSurvey

_Strength = tuple[bool, float, float]


def named_models(loaded: LoadedWorkspace) -> list[str]:
    """Those that the workspace names. No other is fetched or paid for."""
    workspace = loaded.workspace
    strategies = (each for agent in workspace.agents.values() for each in (agent, *agent.variants.values()))
    own = (split_pin(strategy.model)[0] for strategy in strategies if strategy.model)
    names = (*workspace.matrix.models, *own, *workspace.models.catalog, workspace.models.judge)
    return list(dict.fromkeys(filter(None, names)))


def default_reflector(
    loaded: LoadedWorkspace, targets: Sequence[str], nodes: Sequence[NodeSurvey], needed: bool
) -> str | None:
    """The strongest that can be reached. Unless one is `needed`, it must not be known to be weaker than a target."""
    found = next(node for node in nodes if node.running).models

    def strength(name: str) -> _Strength:
        """A hosted model before one that we serve; then by MMLU; then by price, or by size."""
        model, weights = loaded.catalog[name], found[name].weights
        cost, mmlu = described(model).price(), model.benchmarks.get("MMLU")
        if weights:
            return False, 0, weights.size("float32")
        return True, mmlu.score if mmlu else 0, cost.output if cost else 0

    sources = {_source(loaded, name) for name in targets}
    others = [
        name
        for name in named_models(loaded)
        if _source(loaded, name) not in sources and not (found[name].fault or found[name].missing_keys)
    ]
    best = max(others, key=strength, default=None)
    if needed and best is None:
        fix = (
            "name a stronger model under `models: {optimizer: ID}` or with `--reflector`, or use `--optimizer examples`"
        )
        raise refusal("--reflector", "the workspace has no model but the target to reflect with", "no-reflector", fix)
    return best if best and (needed or strength(best) >= max(map(strength, targets))) else None


def is_same_model(loaded: LoadedWorkspace, one: str, other: str) -> bool:
    return _source(loaded, one) == _source(loaded, other)


def _source(loaded: LoadedWorkspace, name: str) -> tuple[str | None, ...]:
    model = loaded.catalog[name]
    return model.weights, model.provider, model.endpoint, (model.name or name) if model.endpoint else None
