"""Which cells call `models.embedder`."""

from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact_grid.plan.matrix import Candidate


def embedder_of(loaded: LoadedWorkspace, candidate: Candidate) -> str | None:
    """The embedder that a candidate may call. Raises `PactError` where a retriever needs one, and none is named."""
    model, strategy = loaded.workspace.models.embedder, candidate.strategy
    if strategy.ranks_by_embedder and not model:
        cause = f"a retriever of `{candidate.agent}` has `rank_by: embedder`, and the workspace names no embedder"
        fix = "add `models: {embedder: all-minilm-l6-v2}`, which runs locally, or name an entry of your catalogue"
        raise refusal(loaded.tree.place_of(("agents", candidate.agent)), cause, "no-embedder", fix)
    return model if strategy.ranks_by_embedder or strategy.app else None
