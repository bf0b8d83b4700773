"""Schedules requests onto a `llama-server` whose slots share the cache of one context.

The server batches whatever it is sent, but it computes a common prefix once for each slot, and fails every request
when the cache fills. So a prefix is computed once and handed to all slots, and a request is sent only when there is
likely to be room. One that finds none is sent again, in the end alone, so it always has the whole context.
"""

import asyncio
import random
from bisect import bisect_left
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.upstream import Upstream
from pact_grid.tap.usage import usage_in

SHARED_SLOTS = "shared_slots"
"""The setting of a launch that says how many slots share its cache."""

_CACHE_FULL = "Context size has been exceeded"
_USABLE = 0.9
_WORTH_SHARING = 32
"""In tokens."""
_ANSWER_WEIGHT = 4
"""A token that is written alone takes about as long as this many that are read."""
_FIRST_GUESS_AT_ANSWERS = 32
_ANSWERS_REMEMBERED = 64
_ONLY_FOR_AN_ANSWER = ("stream", "stream_options", "logprobs", "top_logprobs", "grammar", "max_completion_tokens")


@dataclass(eq=False)
class _Request:
    """A request, as far as it bears on the cache."""

    prompt: bytes
    """Its tools and messages, in the order in which most templates have them."""
    cap: float
    caution: int = 1
    """What its estimated size is multiplied by."""
    common: int = 0
    """The length of a prefix that is worth computing once for it and others."""
    was_alone: bool = True


class SharedCache(Upstream):
    """Stands before the client of one server, and is the only one to send to it."""

    def __init__(self, upstream: Upstream, slots: int, context: int) -> None:
        self.name = upstream.name
        self._upstream = upstream
        self._slots = slots
        self._context = context
        self._prefix = b""
        """What every slot holds."""
        self._waiting: dict[_Request, asyncio.Event] = {}
        self._running: set[_Request] = set()
        self._tokens_per_byte = 1 / 3
        self._answers = deque([_FIRST_GUESS_AT_ANSWERS], _ANSWERS_REMEMBERED)

    async def send(self, body: bytes) -> dict[str, Any]:
        fields = orjson.loads(body)
        if fields.get("temperature") == 0:
            # The same token wins, and the server does not weigh the whole vocabulary for it.
            fields.setdefault("top_k", 1)
        elif fields.get("seed") is None:
            # Or a long answer, which fills the cache, would be drawn again until it was short.
            fields["seed"] = random.getrandbits(31)
        request = _Request(_prompt_of(fields), fields.get("max_tokens") or float("inf"))
        while True:
            try:
                response = await self._send_in_turn(request, fields)
            except UpstreamError as fault:
                if request.was_alone or _CACHE_FULL not in str(fault):
                    raise
                request.caution *= 2
            else:
                return response

    async def is_alive(self) -> bool:
        return await self._upstream.is_alive()

    async def close(self) -> None:
        await self._upstream.close()

    async def _send_in_turn(self, request: _Request, fields: dict[str, Any]) -> dict[str, Any]:
        self._waiting[request] = turn = asyncio.Event()
        # Requests that are made together are then seen together.
        asyncio.get_running_loop().call_soon(self._admit)
        try:
            await turn.wait()
            if request.common:
                await self._prime(request, fields)
            response = await self._upstream.send(orjson.dumps(fields))
            if usage := usage_in(response):
                self._tokens_per_byte = usage.read / len(request.prompt)
                self._answers.append(usage.written)
            return response
        except UpstreamError as fault:
            if _CACHE_FULL in str(fault):
                self._prefix = b""  # It has emptied the slots that were at work.
            raise
        finally:
            self._waiting.pop(request, None)
            self._running.discard(request)
            self._admit()

    async def _prime(self, request: _Request, fields: dict[str, Any]) -> None:
        """Asks for one token in every slot. The server reads the prompt once, and the slots share what it kept."""
        primer = {name: value for name, value in fields.items() if name not in _ONLY_FOR_AN_ANSWER}
        self._prefix = b""
        try:
            with suppress(UpstreamError):  # The request itself then meets the fault, if it lasts.
                await self._upstream.send(orjson.dumps(primer | {"n": self._slots, "max_tokens": 1}))
                self._prefix = request.prompt[: request.common]
        finally:
            request.common = 0
        self._admit()

    def _admit(self) -> None:
        """Lets requests go, first those that have the prefix. A change of prefix waits until no slot is at work."""
        for request in sorted(self._waiting, key=self._lacks_prefix):
            if len(self._running) >= self._slots or any(each.common for each in self._running):
                return
            request.common = self._worth_sharing(request)
            if self._running and (request.common or self._lacks_prefix(request) or not self._has_room(request)):
                return
            self._prefix = self._prefix[: self._held(request)]
            self._running.add(request)
            for each in self._running:
                each.was_alone = len(self._running) == 1
            self._waiting.pop(request).set()

    def _held(self, request: _Request) -> int:
        return _common_length(request.prompt, self._prefix)

    def _lacks_prefix(self, request: _Request) -> bool:
        return (len(self._prefix) - self._held(request)) * self._tokens_per_byte >= _WORTH_SHARING

    def _worth_sharing(self, request: _Request) -> int:
        """The length of a prefix that it has in common with another, if that is most of its work and not yet held."""
        held, answer = self._held(request), _ANSWER_WEIGHT * self._answer_of(request)

        def is_worth(length: int) -> bool:
            saved, rest = length - held, len(request.prompt) - length
            return saved * self._tokens_per_byte >= max(_WORTH_SHARING, rest * self._tokens_per_byte + answer)

        others = (each for each in (*self._waiting, *self._running) if each is not request)
        lengths = (_common_length(request.prompt, each.prompt) for each in others)
        # The other may have ended while this one waited.
        return min(filter(is_worth, (*lengths, request.common)), default=0) if is_worth(len(request.prompt)) else 0

    def _answer_of(self, request: _Request) -> float:
        return min(request.cap, max(self._answers))

    def _has_room(self, request: _Request) -> bool:
        held = self._held(request)
        tokens = held * self._tokens_per_byte
        for each in (request, *self._running):
            tokens += each.caution * ((len(each.prompt) - held) * self._tokens_per_byte + self._answer_of(each))
        return tokens <= _USABLE * self._context


def _prompt_of(fields: dict[str, Any]) -> bytes:
    messages = fields["messages"]
    before_tools = 1 if messages and messages[0].get("role") == "system" else 0
    return orjson.dumps([*messages[:before_tools], fields.get("tools"), *messages[before_tools:]])


def _common_length(one: bytes, other: bytes) -> int:
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1])
