"""Asks an endpoint how long a context it serves a model with. OpenAI's protocol has no field for that."""

from contextlib import suppress
from typing import Any

import aiohttp

from pact.ir.expressions import look_up
from pact_grid.tap.connections import http_session

_TIMEOUT = 10
_PLACES = (
    "max_model_len",  # vLLM
    "meta.n_ctx",  # llama.cpp
    "context_length",  # OpenRouter; Ollama, once the model is loaded
    "max_context_length",  # Mistral
    "context_window",  # Groq
)


async def stated_context(base: str, name: str, key: str | None) -> int | None:
    """The context in tokens that the server's list of models gives, or None if it gives none."""
    async with http_session(base, key, _TIMEOUT) as client:
        for url, listed in ((f"{base}/models", "data"), (f"{base.removesuffix('/v1')}/api/ps", "models")):
            with suppress(aiohttp.ClientError, TimeoutError, ValueError):
                async with client.get(url, allow_redirects=False) as response:
                    if context := _context_in(look_up(await response.json(), [listed]), name):
                        return context
    return None


def _context_in(models: Any, name: str) -> int | None:
    for model in models if isinstance(models, list) else ():
        is_named = not {str(look_up(model, [field])) for field in ("id", "name")}.isdisjoint((name, f"{name}:latest"))
        # llama.cpp serves its one model under any name.
        if is_named or (len(models) == 1 and look_up(model, ["owned_by"]) == "llamacpp"):
            stated = (look_up(model, place.split(".")) for place in _PLACES)
            return next((each for each in stated if isinstance(each, int) and each > 0), None)
    return None
