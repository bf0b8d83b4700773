"""Ranks a retriever's passages by the cosine between their vectors and a message's."""

import asyncio
from dataclasses import replace
from typing import Any, NamedTuple

from pact.harness.events import Found, Passage, Search
from pact.harness.passages import passages_of, pieces
from pact.ir.resources import Retriever
from pact_grid.tap.embedder import TRIES, EmbedderPort


class _Index(NamedTuple):
    """A retriever's passages, with their vectors at unit length."""

    retriever: Retriever
    """Held so that no other object takes its `id`."""
    passages: list[Passage]
    vectors: Any
    served: str


class VectorSearch:
    """A worker's indexes. Each is made once, on the account of the first trial that needs it."""

    def __init__(self) -> None:
        self._indexes: dict[int, _Index] = {}
        self._indexing = asyncio.Lock()

    async def find(self, step: Search, port: EmbedderPort) -> Found:
        """A message that is too long for the embedder is cut too, and a passage is as near as its nearest part."""
        if not (parts := list(pieces(step.question, await port.fits()))):
            return Found((), id=step.id)
        for _ in range(TRIES):
            before = len(port.calls)
            asked = await port.embed(parts)
            # Indexing is done before an agent is put to use, and so is no part of an answer's time.
            seconds = round(sum(call.seconds for call in port.calls[before:]), 6)
            index = await self._index(step.retriever, asked.served, replace(port, timed=False))
            if index.served == asked.served and index.vectors.shape[1] == asked.vectors.shape[1]:
                nearness = (index.vectors @ _unit(asked.vectors).T).max(axis=1)
                best = (-nearness).argsort(kind="stable")[: step.retriever.top]
                return Found([tuple(index.passages[at]) for at in best], id=step.id, seconds=seconds)
        raise port.mixed_models()

    async def _index(self, retriever: Retriever, served: str, port: EmbedderPort) -> _Index:
        async with self._indexing:
            if (index := self._indexes.get(id(retriever))) is None or index.served != served:
                passages = await asyncio.to_thread(passages_of, retriever, await port.fits())
                embedded = await port.embed([each.text for each in passages])
                index = _Index(retriever, passages, _unit(embedded.vectors), embedded.served)
                self._indexes[id(retriever)] = index
            return index


def _unit(vectors: Any) -> Any:
    lengths = (vectors * vectors).sum(axis=1, keepdims=True) ** 0.5
    return vectors / (lengths + (lengths == 0))
