"""Finds the nearest training example of each case, for the control. It is worked out once, and then cached."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from pact.digests import digest, hex_of
from pact.errors import PactError
from pact.loader import LoadedWorkspace
from pact.loader.example_pools import ExamplePool
from pact_grid.engines.onnx_weights import is_on_disk
from pact_grid.isolation.processes import run_to_end
from pact_grid.plan.bindings import bind_embedder, wanted_models
from pact_grid.plan.embedders import DEFAULT_EMBEDDER, embedder_name
from pact_grid.plan.survey import survey_node
from pact_grid.protocol.text import clipped, counted
from pact_grid.protocol.user_cache import user_cache
from pact_grid.workers import nearest_examples
from pact_grid.workers.nearest_examples import NearestJob

_MOST_CHARACTERS = 500_000
"""More takes too long to embed for a control that nobody has asked for."""


class NoControl(Exception):
    """A control cannot be had. Its text says why, and goes into the run's log."""


async def nearest_to(
    loaded: LoadedWorkspace, pool: ExamplePool, questions: Sequence[str], is_online: bool, say: Callable[[str], None]
) -> list[Mapping[str, Any] | None]:
    """Raises `NoControl`. A hosted embedder is never paid for this: the built-in one stands in."""
    name = embedder_name(loaded) if loaded.catalog[embedder_name(loaded)].weights else DEFAULT_EMBEDDER
    wanted, is_named = wanted_models(loaded, [name]), name == loaded.workspace.models.embedder
    weights, fix = wanted[name].weights or "", f"add `models: {{embedder: {DEFAULT_EMBEDDER}}}`"
    if not (is_named or is_online or is_on_disk(weights)):
        raise NoControl(f"the nearest example needs an embedder, and none is on disk; to download one, {fix}")
    if not is_named and pool.characters + sum(map(len, questions)) > _MOST_CHARACTERS:
        raise NoControl(f"the nearest example needs the cases embedded, which takes a while; to have it, {fix}")
    try:
        embedder = bind_embedder(loaded, name, [survey_node(wanted)])
    except PactError:
        raise NoControl(f"the nearest example needs the weights of `{name}`, which cannot be had") from None
    key = digest([embedder.identity(), embedder.context, pool.digest, list(questions)])
    kept = user_cache() / "vectors" / f"{hex_of(key, 32)}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        return _examples(pool, orjson.loads(kept.read_bytes()))
    say(f"embedding {counted(len(pool.lines) + len(questions), 'case')} with {name}, once, for the nearest example")
    job = NearestJob(embedder=embedder, weights=weights, pool=pool.lines, questions=tuple(questions))
    program = ["$PYTHON", "-P", "-m", nearest_examples.__name__]
    code, out, err = await run_to_end(program, Path.cwd(), os.environ, job.model_dump_json().encode())
    if code:
        say(f"`{name}` failed: {clipped(err.rpartition(chr(10))[2], 200)}")
        raise NoControl(f"the nearest example needs `{name}`, which did not run")
    with suppress(OSError):
        kept.write_text(out)
    return _examples(pool, orjson.loads(out))


def _examples(pool: ExamplePool, rows: Sequence[int | None]) -> list[Mapping[str, Any] | None]:
    return [None if row is None else orjson.loads(pool.lines[row]) for row in rows]
