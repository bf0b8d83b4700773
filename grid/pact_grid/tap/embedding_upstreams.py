"""The servers that give embeddings: an endpoint, a provider, and ONNX weights in this process."""

import asyncio
import base64
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from pact.harness.events import TrialError
from pact_grid.isolation.privacy import disable_telemetry, scrub
from pact_grid.protocol.onnx_layout import TOKENIZER
from pact_grid.protocol.plan import Binding
from pact_grid.tap.endpoint import OpenAiUpstream
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.provider import LiteLlmUpstream
from pact_grid.tap.upstream import EngineAddress, Upstream

_POOLED = "sentence_embedding"
_ADDED_TOKENS = 8
"""What a tokenizer may add to a text, beyond one token for each of its bytes."""


class EmbeddingUpstream(Upstream):
    """Sends requests for embeddings. A response has `vectors`, in the order of the inputs, and `model` and `usage`."""

    async def open(self) -> None:
        """Readies it to count tokens. Raises `TrialError`."""

    def most_tokens(self, text: str) -> int:
        """A bound that holds for a tokenizer which is not known."""
        return len(text.encode(errors="replace")) + _ADDED_TOKENS

    @abstractmethod
    async def send(self, body: bytes) -> dict[str, Any]: ...


def embedding_upstream(binding: Binding, address: EngineAddress | None, key: str | None) -> EmbeddingUpstream:
    if binding.provider:
        return _Provider(binding.provider, key, binding.timeout)
    if binding.endpoint:
        return _Endpoint(binding.endpoint, binding.name or binding.model, key, binding.timeout)
    assert address, "the dispatcher says where an embedder's weights are"
    return _Onnx(binding, address.url)


class _Endpoint(OpenAiUpstream, EmbeddingUpstream):
    """Calls `/embeddings`."""

    route = "embeddings"

    def checked(self, response: Any, request: bytes) -> dict[str, Any]:
        return _checked(response, len(orjson.loads(request)["input"]))


class _Provider(LiteLlmUpstream, EmbeddingUpstream):
    """Calls a provider's embeddings through LiteLLM."""

    async def send(self, body: bytes) -> dict[str, Any]:
        request = orjson.loads(body)
        async with self._trying(request):
            response = await self._litellm.aembedding(**request, **self._options)
        return _checked(response.model_dump(warnings=False), len(request["input"]))


def _checked(response: Any, count: int) -> dict[str, Any]:
    """Anything but one vector of finite numbers for each input is the server's failure."""
    import numpy as np

    try:
        by_index = {each.get("index", at): each["embedding"] for at, each in enumerate(response["data"])}
        rows = [by_index[at] for at in range(count)]
        rows = [np.frombuffer(base64.b64decode(row), "<f4") if isinstance(row, str) else row for row in rows]
        vectors = np.array(rows, "<f4")
        if len(response["data"]) == count and vectors.ndim == 2 and vectors.size and np.isfinite(vectors).all():
            usage = response.get("usage") or {}
            return _response(vectors, response.get("model"), usage.get("prompt_tokens") or usage.get("total_tokens"))
    except (LookupError, TypeError, ValueError, AttributeError):
        pass
    raise UpstreamError("server", f"the response lacks a vector for each input: {str(response)[:200]}")


def _response(vectors: Any, model: Any, tokens: Any) -> dict[str, Any]:
    return {"vectors": vectors.tolist(), "model": model, "usage": {"prompt_tokens": tokens, "completion_tokens": 0}}


class _Onnx(EmbeddingUpstream):
    """Runs ONNX weights on one core. No text is padded, so that its vector does not depend on the others."""

    def __init__(self, binding: Binding, source: str) -> None:
        assert binding.onnx and binding.context
        self.name, self._source = binding.model, source
        self._layout, self._context = binding.onnx, binding.context
        self._tokenizer: Any = None
        self._session: Any = None
        self._loading = asyncio.Lock()
        self._takes_batches: bool | None = None

    async def open(self) -> None:
        async with self._loading:
            if self._session is None:
                try:
                    await asyncio.to_thread(self._load)
                except Exception as error:  # The hub, the tokenizer and the runtime share no class of error.
                    cause = scrub(" ".join(str(error).split()))[:200]
                    raise TrialError("embedder", f"the weights of `{self.name}` did not load: {cause}") from None

    def most_tokens(self, text: str) -> int:
        bound = super().most_tokens(text)
        return bound if bound <= self._context and text.isascii() else len(self._tokenizer.encode(text))

    async def send(self, body: bytes) -> dict[str, Any]:
        return await asyncio.to_thread(self._embed, orjson.loads(body))

    async def close(self) -> None:
        self._session = None

    def _load(self) -> None:
        disable_telemetry()
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self._tokenizer = Tokenizer.from_file(self._file(TOKENIZER))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(self._file(self._layout.graph), options, ["CPUExecutionProvider"])

    def _file(self, name: str) -> str:
        if (folder := Path(self._source).expanduser()).is_absolute():
            return str(folder / name)
        from huggingface_hub import hf_hub_download

        return hf_hub_download(self._source, name, revision=self._layout.revision)

    def _embed(self, request: dict[str, Any]) -> dict[str, Any]:
        import numpy as np

        if not all(isinstance(text, str) for text in request["input"]):
            fix = "send text; in LangChain, set `check_embedding_ctx_length=False`"
            raise UpstreamError("request", f"it was sent another model's tokens; {fix}")
        encodings = [self._tokenizer.encode(text) for text in request["input"]]
        if (longest := max(map(len, encodings))) > self._context:
            cause = f"a text has {longest:,} tokens, and it reads {self._context:,}"
            raise UpstreamError("request", f"{cause}; send shorter ones, or name another `models.embedder`")
        rows: dict[int, Any] = {}
        for length in set(map(len, encodings)):
            alike = [at for at, each in enumerate(encodings) if len(each) == length]
            # A batch holds no more tokens than one text may, so it takes no more memory.
            for start in range(0, len(alike), size := self._context // (length or 1)):
                batch = alike[start : start + size]
                rows.update(zip(batch, self._batch([encodings[at] for at in batch]), strict=True))
        vectors = np.array([rows[at] for at in range(len(encodings))], "<f4")
        if request.get("dimensions") not in (None, width := vectors.shape[1]):
            raise UpstreamError("request", f"its vectors have {width} `dimensions`; ask for no other number")
        return _response(vectors, None, sum(map(len, encodings)))

    def _batch(self, encodings: list[Any]) -> list[Any]:
        """The first batch is also run text by text: some graphs take only one, or are quantised over the whole."""
        import numpy as np

        if self._takes_batches or len(encodings) == 1:
            return self._vectors(encodings)
        alone = [self._vectors([each])[0] for each in encodings]
        if self._takes_batches is None:
            self._takes_batches = False
            with suppress(Exception):  # The runtime's errors share no class.
                self._takes_batches = np.array_equal(self._vectors(encodings), alone)
        return alone

    def _vectors(self, encodings: list[Any]) -> list[Any]:
        import numpy as np

        known = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        names = (each.name for each in self._session.get_inputs())
        feed = {name: np.array([getattr(each, known[name]) for each in encodings], np.int64) for name in names}
        outputs = [each.name for each in self._session.get_outputs()]
        (vectors,) = self._session.run([_POOLED if _POOLED in outputs else outputs[0]], feed)
        if vectors[0].ndim > 1:
            vectors = vectors[:, 0] if self._layout.pooling == "first" else vectors.mean(axis=1)
        return [vector / (np.linalg.norm(vector) or 1) for vector in vectors]
