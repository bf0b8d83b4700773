"""Schedules requests onto a `llama-server` whose slots share the cache of one context.

The server batches whatever it is sent, but it computes a common prefix once for each slot, and fails every request
when the cache fills. So a prefix is computed once, saved, and copied to each slot that needs it, and a request is sent
only when there is likely to be room. One that finds none is sent again, in the end alone, with the whole context.

All that is known here of the cache is a guess. The server compares the tokens itself, so a wrong one costs only time.
"""

import asyncio
import math
import random
from bisect import bisect_left
from collections import deque
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import aiohttp
import orjson

from pact_grid.tap.connections import http_session
from pact_grid.tap.endpoint import OpenAiUpstream
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.upstream import EngineAddress
from pact_grid.tap.usage import usage_in

SHARED_SLOTS = "shared_slots"
"""The setting of a launch that says how many slots share its cache."""

_CACHE_FULL = "Context size has been exceeded"
_USABLE = 0.95
_WORTH_COPYING = 48
"""In tokens."""
_ANSWER_WEIGHT = 4
"""A token that is written takes about as long as this many that are read."""
_MOST_FILES = 32
_CONTEXTS_ON_DISK = 8
_FIRST_GUESS_AT_ANSWERS = 32
_REMEMBERED = 64
_ONLY_FOR_AN_ANSWER = ("stream", "stream_options", "logprobs", "top_logprobs", "grammar", "max_completion_tokens")


@dataclass(eq=False)
class _Request:
    """A request, as far as it bears on the cache."""

    fields: dict[str, Any]
    prompt: bytes
    """Its messages and tools, in the order in which most templates have them."""
    caution: int = 1
    """What its estimated size is multiplied by."""
    was_alone: bool = True
    goes_on: bool = False
    """Whether it is a later turn of a recent prompt."""


@dataclass(eq=False)
class _Slot:
    """One of the server's slots, with the prompt that it holds and the tokens that it takes."""

    id: int
    prompt: bytes = b""
    tokens: float = 0
    request: _Request | None = None


@dataclass
class _ServerState:
    """What is known of one server. It outlasts a run, as the server may."""

    slots: list[_Slot]
    saved: dict[str, bytes] = field(default_factory=dict)
    """The prompt in each of its files, the one that was used longest ago first."""
    tokens_per_byte: float = 1 / 3


@lru_cache(maxsize=8)
def _state_of(address: EngineAddress, slots: int) -> _ServerState:
    return _ServerState([_Slot(number) for number in range(slots)])


class SharedCache(OpenAiUpstream):
    """The client of one such server, and the only one to send to it."""

    def __init__(self, address: EngineAddress, timeout: float, slots: int, context: int) -> None:
        super().__init__(address.url, address.name, address.key, timeout)
        self._slots_url = address.url.removesuffix("/v1") + "/slots"
        self._control = http_session(address.url, address.key, timeout, reuses=False)
        self._server = _state_of(address, slots)
        self._context = context
        self._turn = asyncio.Lock()
        self._newcomers = asyncio.Lock()
        """New conversations ask for their turn one at a time, so that a later turn goes before its prompt is lost."""
        self._slot_freed = asyncio.Event()
        self._under_way: set[_Request] = set()
        self._answers = deque([_FIRST_GUESS_AT_ANSWERS], _REMEMBERED)
        self._prompts: deque[bytes] = deque(maxlen=_REMEMBERED)
        self._has_conversations = False

    async def send(self, body: bytes) -> dict[str, Any]:
        fields = orjson.loads(body)
        if fields.get("temperature") == 0:
            # The same token wins, and the server does not weigh the whole vocabulary for it.
            fields.setdefault("top_k", 1)
        elif fields.get("seed") is None:
            # Or a long answer, which fills the cache, would be drawn again until it was short.
            fields["seed"] = random.getrandbits(31)
        request = _Request(fields, prompt := _prompt_of(fields))
        request.goes_on = any(prompt != each and prompt.startswith(each) for each in self._prompts)
        self._has_conversations |= request.goes_on
        self._prompts.append(prompt)
        self._under_way.add(request)
        try:
            await asyncio.sleep(0)  # Requests that are made together are then seen together.
            while True:
                try:
                    return await self._send_in_turn(request)
                except UpstreamError as fault:
                    if request.was_alone or _CACHE_FULL not in str(fault):
                        raise
                    request.caution *= 2
        finally:
            self._under_way.discard(request)

    async def close(self) -> None:
        await super().close()
        await self._control.close()

    async def _send_in_turn(self, request: _Request) -> dict[str, Any]:
        async with nullcontext() if request.goes_on else self._newcomers, self._turn:
            while not (slot := self._slot_for(request)):
                self._slot_freed.clear()
                await self._slot_freed.wait()
            await self._make_room(slot, request)
            await self._load_prefix(slot, request)
            slot.request, slot.prompt, slot.tokens = request, request.prompt, self._size_of(request)
            running = [each.request for each in self._server.slots if each.request]
            for each in running:
                each.was_alone = len(running) == 1
        try:
            response = await super().send(orjson.dumps(request.fields | {"id_slot": slot.id}))
        except UpstreamError:
            slot.prompt = b""
            raise
        finally:
            slot.request = None
            self._slot_freed.set()
        if usage := usage_in(response):
            slot.tokens, self._server.tokens_per_byte = usage.read + usage.written, usage.read / len(request.prompt)
            self._answers.append(usage.written)
        self._has_conversations |= b'"tool_calls":[{' in orjson.dumps(response.get("choices"))
        return response

    def _slot_for(self, request: _Request) -> _Slot | None:
        """The idle slot that holds most of its prompt. None if there is no room, or a busy one is worth a wait."""
        slots = self._server.slots
        running = [self._size_of(slot.request) for slot in slots if slot.request]
        if running and sum(running) + self._size_of(request) > _USABLE * self._context:
            return None
        held = {slot: self._common(slot.prompt, request.prompt) for slot in slots}
        if not (best := max((slot for slot in slots if not slot.request), key=held.__getitem__, default=None)):
            return None
        at_hand = max([held[best], *(self._common(each, request.prompt) for each in self._server.saved.values())])
        waiting_costs = _WORTH_COPYING + _ANSWER_WEIGHT * self._answer_of(request)
        return best if max(held.values()) - at_hand < waiting_costs else None

    async def _make_room(self, slot: _Slot, request: _Request) -> None:
        """Empties idle slots, the least useful first. The server would only once it is full, and not for a copy."""
        others = [each for each in self._server.slots if each is not slot and each.tokens]
        others.sort(key=lambda each: self._common(each.prompt, request.prompt))
        await self._keep_conversation(slot, request)
        for other in others:
            if not other.request and sum(each.tokens for each in others) + self._size_of(request) > self._context:
                await self._keep_conversation(other, request)
                await self._act(other, "erase")
                other.prompt, other.tokens = b"", 0

    async def _keep_conversation(self, slot: _Slot, request: _Request) -> None:
        """Saves what a slot is about to lose, where a later turn may go on from it."""
        if self._has_conversations:
            kept = max(self._common(slot.prompt, each) for each in (request.prompt, *self._server.saved.values()))
            if self._tokens(len(slot.prompt)) - kept >= _WORTH_COPYING:
                await self._save(slot)

    async def _load_prefix(self, slot: _Slot, request: _Request) -> None:
        """Copies in the best saved prompt. If other requests share still more, that is computed and saved for them."""
        saved, held = self._server.saved, self._common(slot.prompt, request.prompt)
        common = {name: self._common(prompt, request.prompt) for name, prompt in saved.items()}
        if common and common[best := max(common, key=common.__getitem__)] >= held + _WORTH_COPYING:
            saved[best] = slot.prompt = saved.pop(best)
            await self._act(slot, "restore", best)
        waiting = self._under_way - {request, *(each.request for each in self._server.slots)}
        shared = [self._common(each.prompt, request.prompt) for each in waiting]
        # A file is written for a prefix that many have, and not each time that two prompts begin alike.
        typical = sorted(shared, reverse=True)[len(shared) // 4] if shared else 0
        if typical >= max(common.values(), default=0) + _WORTH_COPYING:
            primer = {name: value for name, value in request.fields.items() if name not in _ONLY_FOR_AN_ANSWER}
            slot.prompt, slot.tokens = b"", self._size_of(request)
            with suppress(UpstreamError):  # The request itself then meets the fault, if it lasts.
                response = await super().send(orjson.dumps(primer | {"id_slot": slot.id, "max_tokens": 1}))
                if usage := usage_in(response):
                    self._server.tokens_per_byte = usage.read / len(request.prompt)
                slot.prompt = request.prompt
                await self._save(slot)

    async def _save(self, slot: _Slot) -> None:
        """Writes a slot to a file: one that it goes on from, or a new one, or else the one used longest ago."""
        saved = self._server.saved
        on_disk = self._tokens(sum(map(len, saved.values())))
        is_full = len(saved) >= _MOST_FILES or on_disk > _CONTEXTS_ON_DISK * self._context
        outdated = (name for name, prompt in saved.items() if slot.prompt.startswith(prompt))
        name = next(outdated, next(iter(saved)) if is_full else f"prompt-{len(saved)}")
        saved.pop(name, None)
        saved[name] = slot.prompt
        await self._act(slot, "save", name)

    async def _act(self, slot: _Slot, action: str, file: str = "") -> None:
        """If this fails, as on a full disk, the server computes the prompt instead."""
        url = f"{self._slots_url}/{slot.id}?action={action}"
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._control.post(url, data=orjson.dumps({"filename": file}), allow_redirects=False) as reply:
                await reply.read()

    def _size_of(self, request: _Request) -> float:
        return request.caution * (self._tokens(len(request.prompt)) + self._answer_of(request))

    def _answer_of(self, request: _Request) -> float:
        return min(request.fields.get("max_tokens") or math.inf, max(self._answers))

    def _tokens(self, length: int) -> float:
        return length * self._server.tokens_per_byte

    def _common(self, one: bytes, other: bytes) -> float:
        """About how many tokens two prompts begin alike with."""
        lengths = range(1, min(len(one), len(other)) + 1)
        return self._tokens(bisect_left(lengths, True, key=lambda length: one[:length] != other[:length]))


def _prompt_of(fields: dict[str, Any]) -> bytes:
    messages = fields["messages"]
    before_tools = 1 if messages and messages[0].get("role") == "system" else 0
    return b"".join(map(orjson.dumps, (*messages[:before_tools], fields.get("tools"), *messages[before_tools:])))
