"""Ranks a retriever's passages, or a pool's examples, by the cosine between their vectors and a message's."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from pact.evals.overlap import copy_key
from pact.harness.events import Found, Search
from pact.harness.neighbours import answer_key
from pact.harness.passages import passages_of, pieces
from pact.ir.resources import Retriever
from pact.ir.strategy import Picking
from pact_grid.tap.embedder import TRIES, Embedded, EmbedderPort
from pact_grid.workers.vector_index import VectorIndex, unit


@dataclass(frozen=True)
class _Index:
    """The passages or the examples to search, with their vectors."""

    source: Retriever | Picking
    """Held so that no other object takes its `id`."""
    entries: Sequence[Any]
    vectors: VectorIndex
    served: str
    rows: Mapping[str, list[int]]
    """Those of the examples, by the `copy_key` of their inputs."""


class VectorSearch:
    """A worker's indexes. Each is made once, on the account of the first trial that needs it."""

    def __init__(self, pools: Mapping[str, Sequence[str]] | None = None) -> None:
        self._pools = pools or {}
        self._indexes: dict[int | str, _Index] = {}
        self._indexing = asyncio.Lock()

    async def find(self, step: Search, port: EmbedderPort, own: Collection[str] = ()) -> Found:
        """No example is picked whose input is one of `own`.

        A text that is too long for the embedder is cut. A passage is as near as it is to the message's nearest part,
        and an example's parts are averaged, as are the message's.
        """
        source = step.source
        if not (parts := list(pieces(step.question, await port.fits()))):
            return Found(id=step.id)
        for _ in range(TRIES):
            before = len(port.calls)
            asked = await port.embed(parts)
            # Indexing is done before an agent is put to use, and so is no part of an answer's time.
            seconds = round(sum(call.seconds for call in port.calls[before:]), 6)
            index = await self._index(source, asked.served, replace(port, timed=False, keeps=True))
            if index.served != asked.served or index.vectors.width != asked.vectors.shape[1]:
                continue
            if isinstance(source, Retriever):
                best = index.vectors.nearest_to_any(asked.vectors, source.top)
                return Found([tuple(index.entries[at]) for at in best], id=step.id, seconds=seconds)
            barred = [row for text in own for row in index.rows.get(copy_key(text), ())]
            near = await index.vectors.nearest(unit(asked.vectors).mean(axis=0), source.nearest, barred)
            examples = [orjson.loads(index.entries[at]) for at in near.rows]
            return Found((), examples, near.similarities, near.rival, id=step.id, seconds=seconds)
        raise port.mixed_models()

    async def _index(self, source: Retriever | Picking, served: str, port: EmbedderPort) -> _Index:
        key = source.pool if isinstance(source, Picking) else id(source)
        async with self._indexing:
            if (index := self._indexes.get(key)) is None or index.served != served:
                index = self._indexes[key] = await self._built(source, port, await port.fits())
            return index

    async def _built(self, source: Retriever | Picking, port: EmbedderPort, fits: Callable[[str], bool]) -> _Index:
        if isinstance(source, Retriever):
            passages = await asyncio.to_thread(passages_of, source, fits)
            embedded = await port.embed([each.text for each in passages])
            return _Index(source, passages, VectorIndex(embedded.vectors), embedded.served, {})
        lines, rows = self._pools[source.pool], dict[str, list[int]]()
        inputs, answers = [], []
        for row, example in enumerate(map(orjson.loads, lines)):
            inputs.append(example["input"])
            answers.append(answer_key(example))
            rows.setdefault(copy_key(example["input"]), []).append(row)
        embedded = await _whole(inputs, port, fits)
        return _Index(source, lines, VectorIndex(embedded.vectors, answers), embedded.served, rows)


async def _whole(texts: Sequence[str], port: EmbedderPort, fits: Callable[[str], bool]) -> Embedded:
    """A vector for each text, however long."""
    import numpy as np

    parts = await asyncio.to_thread(lambda: [list(pieces(text, fits)) for text in texts])
    vectors, served = await port.embed([part for each in parts for part in each])
    if len(vectors) > len(texts):
        vectors = np.add.reduceat(unit(vectors), np.cumsum([0, *map(len, parts[:-1])]))
    return Embedded(vectors, served)
