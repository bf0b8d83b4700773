"""Keeps a limit on tokens that the user did not write from changing a mark.

A reply that such a limit cut off is asked for again with more room where there is any, and is otherwise an error.

Under `--max-cost` or `tokens_per_minute`, a hosted model's request that has no `max_tokens` is sent with a cap: 1,024
tokens, or 4,096 if it samples, and less near the end of the budget. A reply that this cuts off is asked for again with
four times the room. Discarded replies count in `model_calls` and `spent_usd`, and not in a cell's cost or time.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from pact.harness.events import TrialError
from pact.ir.families import Quirk
from pact_grid.runlog.records import ModelCall
from pact_grid.tap.adapting import AdaptingRequest
from pact_grid.tap.long_prompts import blame_for
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.upstream import ADDED_CAP, CapTooLow, ContextRefused, TokensRefused

_FIRST_CAP = 1024
_LEAST_CAP = 128
_GROWTH = 4
_REACHED = 0.95
"""Servers count a little differently, so a reply of this share of a limit has met it."""


@dataclass(slots=True)
class CappedCall:
    """One call of a model, from its request to a reply that no limit of ours has cut off."""

    client: ModelClient
    sent: dict[str, Any]
    call: ModelCall
    wanted: Callable[[], bool]
    within: float | None
    is_cut: Callable[[dict[str, Any]], bool]
    default_temperatures: Collection[float]

    async def reply(self) -> dict[str, Any]:
        """Asks for the reply, or raises `TrialError`. If it stays cut off, `require_whole` says by whose limit."""
        binding = self.client.binding
        try:
            if self._written or binding.remote:
                return await self._ask(None, self._written)
            if binding.context:
                return await self._to_the_context(binding.context)
            return await (self._reserved() if self.client.counts_tokens else self._ask(None, 0))
        except ContextRefused as refusal:
            raise await blame_for(refusal, partial(self.client.probe, self.call, self.wanted)) from None

    def require_whole(self, response: dict[str, Any]) -> None:
        """Raises `TrialError` if a default cut the reply off, and not the user's limit or the server's own."""
        if not self.is_cut(response):
            return
        binding, added = self.client.binding, response.get(ADDED_CAP)
        if self._written and self._has_met(self._written):
            if self._written == binding.default_cap:
                raise _cut_off(f"the profile's default of {self._written:,} tokens")
        elif binding.default_context:
            cause = f"the answer filled the {binding.context:,} tokens that `{binding.model}` is served with by default"
            raise TrialError("limit", f"{cause}; set its `serving.context`, or the agent's `settings.max_tokens`")
        elif added and added < (binding.longest_answer or math.inf) and self._has_met(added):
            raise _cut_off(f"LiteLLM's default of {added:,} tokens")

    @property
    def _written(self) -> int:
        return int(self.sent.get("max_tokens") or self.sent.get("max_completion_tokens") or 0)

    async def _to_the_context(self, context: int) -> dict[str, Any]:
        """Asks with no cap, and again with all the room that is left if the engine's own default cut it off."""
        response = await self._ask(None, context)
        room = context - (self.call.input_tokens or context)
        if self.is_cut(response) and not self._has_met(room):
            return await self._ask(room, room)
        return response

    async def _reserved(self) -> dict[str, Any]:
        """Asks with a cap, which a lease needs, and raises it until the reply ends by itself."""
        client, size = self.client, len(orjson.dumps(self.sent))
        most: float = client.binding.longest_answer or math.inf
        is_greedy = self.sent.get("temperature") == 0 and Quirk.NO_TEMPERATURE not in client.quirks.of(self.sent)
        # To draw only the long samples again would favour short ones, so a request that samples starts higher.
        first = max(client.needed_cap, _FIRST_CAP if is_greedy else _FIRST_CAP * _GROWTH)
        cap, too_small = int(min(first, most, max(client.affordable(size) / _GROWTH, _LEAST_CAP))), 0
        while True:
            try:
                response = await self._ask(cap, cap)
            except CapTooLow:
                if cap >= most:
                    raise
                too_small, cap = cap, int(min(2 * cap, most))
                continue
            except TokensRefused as error:
                # A server with a short context refuses a cap that it has no room for.
                if cap // 2 < max(too_small + 1, _LEAST_CAP):
                    if isinstance(error, ContextRefused):
                        raise
                    cause = "a budget or `tokens_per_minute` needs a cap, so set `settings.max_tokens`"
                    raise TrialError(error.kind, f"{cause}: {error}") from None
                cap //= 2
                most = 2 * cap - 1
                continue
            if not self.is_cut(response) or not self._has_met(cap) or cap == client.binding.longest_answer:
                client.needed_cap = max(client.needed_cap, cap if too_small else 0)
                return response
            if cap >= most:
                raise _cut_off(f"the {cap:,} tokens that could be reserved for it")
            too_small, affordable = cap, client.affordable(size)
            # Where nothing larger can be paid for, the lease is refused, and the trial is left to a resume.
            cap = int(min(cap * _GROWTH, most, affordable if affordable > cap else math.inf))

    async def _ask(self, cap: int | None, reserved: int) -> dict[str, Any]:
        call = self.call
        if call.cost_usd:
            call.discarded_usd += call.cost_usd
        call.input_tokens = call.output_tokens = call.cost_usd = None
        call.error = None
        sent = self.sent | {"max_tokens": cap} if cap else self.sent
        request = AdaptingRequest(sent, self.client.quirks, self.default_temperatures)
        try:
            return await self.client.call(request, reserved * (sent.get("n") or 1), call, self.wanted, self.within)
        except TrialError as error:
            call.error = error.kind
            raise

    def _has_met(self, limit: int) -> bool:
        """Whether the last reply reached `limit`, or the server does not say."""
        return self.call.output_tokens is None or self.call.output_tokens >= _REACHED * limit


def _cut_off(limit: str) -> TrialError:
    return TrialError("limit", f"the answer was cut off at {limit}; set `settings.max_tokens`")
