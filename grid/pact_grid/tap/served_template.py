"""Asks a user's own vLLM whether its chat template opens the model's reasoning, which a reply does not show."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from pact.ir.expressions import look_up
from pact.ir.families import ReasoningMarks
from pact_grid.tap.chat_templates import opened_in, stand_in_for

_TIMEOUT = aiohttp.ClientTimeout(10)


class ServedTemplate:
    """The chat template of an endpoint, as far as the server shows it. No other server is sent more than one GET."""

    def __init__(self, client: aiohttp.ClientSession, base: str, name: str) -> None:
        self._client = client
        self._base = base
        self._name = name
        self._is_vllm: bool | None = None
        self._found: dict[int, ReasoningMarks | None] = {}

    async def opens(self, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> ReasoningMarks | None:
        """The marks of the reasoning that the prompt for these messages leaves open, if the server says so."""
        if self._is_vllm is None:
            owner = look_up(await self._json("GET", f"{self._base}/models"), ["data", "0", "owned_by"])
            self._is_vllm = owner == "vllm"
        # For that effort vLLM turns the template's switch off, and its tokenizer's route may not.
        if not self._is_vllm or options.get("reasoning_effort") == "none":
            return None
        asked = {"model": self._name, "messages": stand_in_for(messages), "chat_template_kwargs": options}
        if (key := hash(body := orjson.dumps(asked | {"return_token_strs": True}))) not in self._found:
            reply = await self._json("POST", f"{self._base.removesuffix('/v1')}/tokenize", body)
            if not isinstance(tokens := look_up(reply, ["token_strs"]), list):
                return None
            self._found[key] = opened_in("".join(map(str, tokens)))
        return self._found[key]

    async def _json(self, method: str, url: str, body: bytes | None = None) -> Any:
        # A session that was closed, when its model was halted, raises RuntimeError.
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, RuntimeError):
            async with self._client.request(method, url, data=body, timeout=_TIMEOUT, allow_redirects=False) as reply:
                return await reply.json()
        return None
