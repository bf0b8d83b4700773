"""Which model embeds, and which cells call it."""

from pact.ir.strategy import Strategy
from pact.loader import LoadedWorkspace

DEFAULT_EMBEDDER = "all-minilm-l6-v2"


def embedder_name(loaded: LoadedWorkspace) -> str:
    return loaded.workspace.models.embedder or DEFAULT_EMBEDDER


def embedder_for(loaded: LoadedWorkspace, strategy: Strategy) -> str | None:
    """The embedder that a strategy may call. An app gets none by default, since its own vectors are of some model."""
    if strategy.ranks_by_embedder or strategy.picks:
        return embedder_name(loaded)
    return loaded.workspace.models.embedder if strategy.app else None
