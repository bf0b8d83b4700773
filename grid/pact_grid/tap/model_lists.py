"""What an endpoint's list of models says of a model's context and weights. OpenAI's protocol has neither."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import aiohttp

from pact.digests import digest
from pact.ir.expressions import look_up
from pact.secrets import secret_in
from pact_grid.protocol.plan import Binding
from pact_grid.runlog.records import ListedWeights
from pact_grid.tap.connections import CONNECT_TIMEOUT, http_session

_TIMEOUT = 10
_CONTEXT = (
    "max_model_len",  # vLLM
    "meta.n_ctx",  # llama.cpp
    "context_length",  # OpenRouter; Ollama, once the model is loaded
    "max_context_length",  # Mistral
    "context_window",  # Groq
)
_WEIGHTS = (
    "digest",  # Ollama
    "root",  # vLLM and SGLang: the folder or repository
    "meta.size",  # llama.cpp
    "meta.n_params",
)
"""`created` is not among them, since some servers give the time of the request there."""


class _ModelList:
    """The entries of one list, by name."""

    def __init__(self, entries: Any = None) -> None:
        entries = entries if isinstance(entries, list) else []
        self._named = {str(look_up(each, [field])): each for each in reversed(entries) for field in ("id", "name")}
        # llama.cpp serves its one model under any name.
        self._any = entries[0] if len(entries) == 1 and look_up(entries[0], ["owned_by"]) == "llamacpp" else None

    def fields(self, name: str, places: Sequence[str]) -> list[Any]:
        entry = self._named.get(name) or self._named.get(f"{name}:latest") or self._any
        return [look_up(entry, place.split(".")) for place in places]


async def stated_context(base: str, name: str, key: str | None) -> int | None:
    """The context in tokens that the server's list of models gives, or None if it gives none."""
    async with http_session(base, key, _TIMEOUT) as client:
        for url, field in ((f"{base}/models", "data"), (f"{base.removesuffix('/v1')}/api/ps", "models")):
            for stated in (await _list_at(client, url, field)).fields(name, _CONTEXT):
                if isinstance(stated, int) and stated > 0:
                    return stated
    return None


async def listed_weights(bindings: Sequence[Binding]) -> dict[str, ListedWeights]:
    """By `server`, for those of the endpoints' models whose lists say anything of it. Each list is fetched once."""
    by_endpoint = defaultdict[tuple[str, str | None], list[Binding]](list)
    for binding in bindings:
        by_endpoint[binding.endpoint or "", binding.api_key_env].append(binding)
    found = await asyncio.gather(*(_weights_at(*endpoint, own) for endpoint, own in by_endpoint.items()))
    return {server: weights for each in found for server, weights in each.items()}


async def _weights_at(base: str, variable: str | None, bindings: Sequence[Binding]) -> dict[str, ListedWeights]:
    async with http_session(base, secret_in(variable) if variable else None, CONNECT_TIMEOUT) as client:
        lists = [await _list_at(client, f"{base}/models", "data")]
        # Ollama, whose ids all end in a tag, gives digests only in a list of its own.
        if any(":" in str(lists[0].fields(each.name or each.model, ["id"])[0]) for each in bindings):
            lists.insert(0, await _list_at(client, f"{base.removesuffix('/v1')}/api/tags", "models"))
    found = {}
    for binding in bindings:
        if stated := next(filter(any, (each.fields(binding.name or binding.model, _WEIGHTS) for each in lists)), None):
            found[binding.server] = ListedWeights(digest(list(map(str, stated))), is_exact=bool(stated[0]))
    return found


async def _list_at(client: aiohttp.ClientSession, url: str, field: str) -> _ModelList:
    with suppress(aiohttp.ClientError, TimeoutError, ValueError):
        async with client.get(url, allow_redirects=False) as response:
            return _ModelList(look_up(await response.json(), [field]))
    return _ModelList()
