"""The models on offer to a project. Outside a workspace they are the built-in ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from pact_catalog import built_in_models
from pact_catalog.listing import CatalogRow, find_model, list_models, shortfalls
from pact_grid.project.project import Project


@dataclass(frozen=True)
class ModelDescription:
    """One model, and how it stands against what the workspace's agents demand of a model."""

    row: CatalogRow
    contracts: dict[str, tuple[str, ...]]
    """For each agent that demands capabilities, why the model falls short of them; empty if it does not."""


def list_catalog(
    project: Project, predicate: str | None = None, strict: bool = False, providers: Sequence[str] = ()
) -> list[CatalogRow]:
    """Lists the catalogue's models and those of `providers`, each with why `predicate` excludes it, if it does."""
    loaded = project.load_if_any(gradable=False)
    return list_models(loaded.catalog if loaded else built_in_models(), predicate, strict, providers)


def describe_model(project: Project, name: str, predicate: str | None = None, strict: bool = False) -> ModelDescription:
    """Finds a model of the catalogue, or LiteLLM's `provider/model`, and holds it against each agent's contract."""
    loaded = project.load_if_any(gradable=False)
    row = find_model(loaded.catalog if loaded else built_in_models(), name, predicate, strict)
    agents = loaded.workspace.agents if loaded else {}
    demands = {agent: document.contract.capabilities for agent, document in agents.items()}
    contracts = {agent: shortfalls(row.model, demand, strict) for agent, demand in demands.items() if demand}
    return ModelDescription(row, contracts)
