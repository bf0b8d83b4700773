"""A workspace's catalogue: the built-in models, the host's, its own, and the figures that its runs wrote back."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

from pact.errors import Diagnostic
from pact.ir.facts import fact_names
from pact.ir.model import Model
from pact.ir.predicates import parse_predicate
from pact.ir.workspace import Workspace
from pact.loader.nodes import SourceNode


def catalog_of(workspace: Workspace, built_in: Mapping[str, Model], hosted: Mapping[str, Model]) -> Mapping[str, Model]:
    """The workspace's models over the host's, over `built_in`. Like that, it may know more ids than it lists."""
    written_here = {name: _bound(model, hosted.get(name)) for name, model in workspace.models.catalog.items()}
    own = {name: _over(built_in.get(name), model) for name, model in {**hosted, **written_here}.items()}
    layers: list[Any] = [own, built_in]
    catalog: ChainMap[str, Model] = ChainMap(*layers)
    for _, written in sorted(workspace.models.figures.items(), reverse=True):
        for name, figures in written.items():
            # What is there already wins: the workspace's own word, then the latest run.
            if (model := catalog.get(name)) and model.digest() == figures.of:
                update = {"benchmarks": figures.benchmarks | model.benchmarks, "slo": model.slo or figures.slo}
                own[name] = model.model_copy(update=update)
    return catalog


def _bound(declared: Model, hosted: Model | None) -> Model:
    return hosted if declared.host and hosted else declared


def _over(built_in: Model | None, model: Model) -> Model:
    """An entry over the built-in one. For the same model it keeps what is known of it, and for another nothing."""
    if built_in is None or built_in.identity() != model.identity():
        return model
    known = {field: getattr(built_in, field) | getattr(model, field) for field in ("capabilities", "benchmarks")}
    return built_in.model_copy(update=model.written() | known)


def misspelt_figures(workspace: Workspace, catalog: Mapping[str, Model], tree: SourceNode) -> Iterator[Diagnostic]:
    if any(model.host for model in catalog.values()):
        return  # The host may know figures that nothing here does.
    for agent, document in workspace.agents.items():
        if source := document.contract.capabilities:
            place = tree.place_of(("agents", agent, "contract", "capabilities"))
            for name, meant in parse_predicate(source).misspelt(fact_names(catalog.values())):
                yield Diagnostic(
                    place, f"no model has the figure `{name}`", "unknown-figure", f"did you mean `{meant}`?"
                )
