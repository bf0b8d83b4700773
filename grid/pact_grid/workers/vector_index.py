"""Finds the nearest of many vectors, exactly."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_DIGITS = 6
_ROUNDING = 1e-4
"""More than two ways of summing in float32 can differ by."""
_AT_ONCE = 64


class Nearest(NamedTuple):
    """The rows that are nearest to a vector, the nearest first."""

    rows: list[int]
    similarities: list[float]
    rival: float | None
    """The similarity of the nearest row whose answer is not the first's."""


@dataclass
class _Query:
    """A search that waits for its turn."""

    vector: Any
    count: int
    barred: Sequence[int]
    found: Nearest | None = None


class VectorIndex:
    """Vectors at unit length. Of rows that are equally near, the earlier comes first."""

    def __init__(self, vectors: Any, answers: Sequence[str] = ()) -> None:
        import numpy as np

        numbers: dict[str, int] = {}
        self._answers = np.array([numbers.setdefault(answer, len(numbers)) for answer in answers], np.int32)
        self._vectors, self.width = unit(vectors), vectors.shape[1]
        self._waiting: list[_Query] = []
        self._scanning = asyncio.Lock()

    def nearest_to_any(self, vectors: Any, count: int | None) -> list[int]:
        nearness = (self._vectors @ unit(vectors).T).max(axis=1)
        return list((-nearness).argsort(kind="stable")[:count])

    async def nearest(self, vector: Any, count: int, barred: Sequence[int] = ()) -> Nearest:
        """Searches that wait together share one pass over the vectors, since reading them is what takes the time."""
        self._waiting.append(query := _Query(unit(vector[None])[0], count, barred))
        async with self._scanning:
            while query.found is None:
                await asyncio.to_thread(self._scan, batch := self._waiting[:_AT_ONCE])
                del self._waiting[: len(batch)]
        return query.found

    def _scan(self, queries: Sequence[_Query]) -> None:
        import numpy as np

        for query, rough in zip(queries, np.array([each.vector for each in queries]) @ self._vectors.T, strict=True):
            rough[list(query.barred)] = -np.inf
            query.found = self._nearest(rough, query.vector, query.count)

    def _nearest(self, rough: Any, vector: Any, count: int) -> Nearest:
        import numpy as np

        rows, similarities = self._best(rough, vector, count)
        if not rows:
            return Nearest([], [], None)
        rough[self._answers == self._answers[rows[0]]] = -np.inf
        return Nearest(rows, similarities, next(iter(self._best(rough, vector, 1)[1]), None))

    def _best(self, rough: Any, vector: Any, count: int) -> tuple[list[int], list[float]]:
        """Those that may be the best by their `rough` similarity are worked out again, alike on every machine."""
        import numpy as np

        last = -min(count, len(rough))
        rows = np.flatnonzero(rough >= max(np.partition(rough, last)[last] - _ROUNDING, -2))
        exact = (self._vectors[rows].astype(float) @ vector.astype(float)).round(_DIGITS)
        best = (-exact).argsort(kind="stable")[:count]
        return rows[best].tolist(), exact[best].tolist()


def unit(vectors: Any) -> Any:
    import numpy as np

    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors / (lengths + (lengths == 0))
