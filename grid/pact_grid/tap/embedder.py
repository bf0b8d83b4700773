"""A worker's way to the embedder: from the cache where it can, and else through the tap like any call."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from msgspec.structs import replace

from pact.harness.events import TrialError
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.tap.embedding_upstreams import EmbeddingUpstream
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.upstream import CaseRefused, RequestRefused, request_digest, served_name
from pact_grid.tap.vector_cache import VectorCache

_BATCH = 32
"""The most texts in a request. Some servers take no more."""
TRIES = 2
"""A server that names another model than before has all its texts embedded again, once."""

Input = str | list[int]
"""A text, or an app's own tokens for one."""


class Embedded(NamedTuple):
    """One row of float32 for each input, all by the same model."""

    vectors: Any
    served: str


@dataclass(frozen=True, slots=True)
class EmbedderPort:
    """One step's way to the embedder."""

    client: ModelClient
    cache: VectorCache
    calls: list[ModelCall]
    """Gains a record of each call, and a reused one where nothing had to be sent."""
    wanted: Callable[[], bool]
    timed: bool = False
    """Whether a limit rests on the trial's time, so that what it embeds for itself must not come from the cache."""
    keeps: bool = True
    """Whether what it embeds goes into the cache. The inputs of an exported program do not."""

    async def fits(self) -> Callable[[str], bool]:
        """Tells whether the embedder reads all of a text."""
        upstream, context = self.client.upstream, self.client.binding.context
        assert isinstance(upstream, EmbeddingUpstream) and context
        await upstream.open()
        return lambda text: upstream.most_tokens(text) <= context

    async def embed(self, inputs: Sequence[Input], dimensions: int | None = None) -> Embedded:
        """Raises `TrialError`."""
        import numpy as np

        keys = [sha256(orjson.dumps([each, dimensions])).digest() for each in inputs]
        for _ in range(TRIES):
            if found := await self._by_one_model(dict(zip(keys, inputs, strict=True)), dimensions):
                vectors, served = found
                if len(set(map(len, vectors.values()))) == 1:
                    return Embedded(np.array([np.frombuffer(vectors[key], "<f4") for key in keys]), served)
        raise self.mixed_models()

    def mixed_models(self) -> TrialError:
        cause = f"the vectors of `{self.client.binding.model}` come from several models, and cannot be compared"
        return TrialError("embedder", f"{cause}; if its server has changed or is a router, give it a new `revision`")

    async def answer(self, body: bytes) -> bytes:
        """The response to an app's request for embeddings."""
        request, inputs = _request(body)
        before = len(self.calls)
        vectors = (await self.embed(inputs, request.get("dimensions"))).vectors
        is_packed = request.get("encoding_format") == "base64"
        rows = (base64.b64encode(row.tobytes()).decode() if is_packed else row.tolist() for row in vectors)
        data = [{"object": "embedding", "index": at, "embedding": row} for at, row in enumerate(rows)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(call.tokens for call in self.calls[before:]))
        return orjson.dumps({"object": "list", "data": data, "model": request.get("model", ""), "usage": usage})

    async def _by_one_model(
        self, inputs: dict[bytes, Input], dimensions: int | None
    ) -> tuple[dict[bytes, bytes], str] | None:
        """The vector of each key, and the model that made them. None if the server changed its model meanwhile."""
        served, vectors = self.cache.served, {} if self.timed else self.cache.get(inputs)
        # Texts of like length share a request, where they can be run as one batch.
        missing = sorted((key for key in inputs if key not in vectors), key=lambda key: len(inputs[key]))
        if not missing:
            # So that the log shows whose vectors were used, and a later run asks the server before it reuses them.
            call, binding = self._unsent(list(inputs.values())), self.client.binding
            is_named = binding.is_hosted and not binding.revision
            self.calls.append(replace(call, reused=True, cost_usd=0, served=served if is_named else None))
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            rows, now = await self._send([inputs[key] for key in batch], dimensions)
            new = {key: row.tobytes() for key, row in zip(batch, rows, strict=True)}
            if self.keeps or now != served:
                self.cache.put(now, new if self.keeps else {})
            if vectors and now != served:
                return None
            served = now
            vectors |= new
        return vectors, served

    def _unsent(self, inputs: list[Input]) -> ModelCall:
        return ModelCall.unsent(self.client.binding.model, request_digest({"input": inputs}), Role.EMBEDDER)

    async def _send(self, inputs: list[Input], dimensions: int | None) -> Embedded:
        import numpy as np

        client, binding, call = self.client, self.client.binding, self._unsent(inputs)
        request = binding.extra | {"model": client.upstream.name, "input": inputs}
        await self.fits()
        try:
            response = await client.embed(
                request | ({"dimensions": dimensions} if dimensions else {}), call, self.wanted
            )
        except TrialError as error:
            call.error = error.kind
            if isinstance(error, RequestRefused | CaseRefused):
                raise TrialError("embedder", f"the embedder `{binding.model}` refused a request: {error}") from None
            raise
        finally:
            if call.tries:
                # Weights in this process have no server to reach, so their calls count against no budget.
                self.calls.append(replace(call, tries=0) if binding.onnx else call)
        call.served = served_name(response) if binding.is_hosted else None
        return Embedded(np.array(response["vectors"], "<f4"), "" if binding.revision else call.served or "")


def _request(body: bytes) -> tuple[dict[str, Any], list[Input]]:
    def is_tokens(value: Any) -> bool:
        return isinstance(value, list) and bool(value) and all(isinstance(each, int) for each in value)

    try:
        given = (request := orjson.loads(body))["input"]
        inputs = given if isinstance(given, list) and not is_tokens(given) else [given]
        if inputs and all(isinstance(each, str) or is_tokens(each) for each in inputs):
            return request, inputs
    except (ValueError, LookupError, TypeError):
        pass
    raise TrialError("app", "it sent `/embeddings` no `input` of texts or tokens")
