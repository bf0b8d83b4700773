"""A program that finds each question's nearest example, so that no embedder stays in a process that is measured.

It reads a `NearestJob` as JSON, and writes a list with each example's row in the pool, or null where there is none.
"""

import asyncio
import os
import sys

import orjson

from pact.harness.events import Search
from pact.harness.passages import pieces
from pact.ir.strategy import Picking
from pact.loader.example_pools import row_in
from pact_grid.protocol.plan import Binding, FrozenModel
from pact_grid.protocol.quota import Quota
from pact_grid.tap.tap import Tap
from pact_grid.tap.upstream import EngineAddress
from pact_grid.workers.vector_search import VectorSearch


class NearestJob(FrozenModel):
    """A local embedder, the lines of a pool of examples, and the questions."""

    embedder: Binding
    weights: str
    pool: tuple[str, ...]
    questions: tuple[str, ...]


async def nearest_examples(job: NearestJob) -> list[int | None]:
    tap = Tap({"": job.embedder}, {"": EngineAddress(job.weights, job.embedder.model)}, False, lambda: None)
    tap.apply(Quota(slots={"": os.cpu_count() or 1}))
    search, picking = VectorSearch({"": job.pool}), Picking.model_validate({"nearest": 1})
    try:
        port = tap.embedder("", [], lambda: True)
        fits = await port.fits()
        # All at once, into the cache: a search that embeds its own question costs a request and a commit.
        if parts := [part for question in job.questions for part in pieces(question, fits)]:
            await port.embed(parts)
        found = await asyncio.gather(*(search.find(Search(picking, each), port, [each]) for each in job.questions))
        return [row_in(job.pool, each.examples[0]) if each.examples else None for each in found]
    finally:
        await tap.close()


if __name__ == "__main__":
    given = NearestJob.model_validate_json(sys.stdin.buffer.read())
    sys.stdout.buffer.write(orjson.dumps(asyncio.run(nearest_examples(given))))
