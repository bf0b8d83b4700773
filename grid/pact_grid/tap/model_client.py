"""One model's calls through a tap: slots, leases, retries, and the finding that it is down."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from pact.harness.events import TrialError
from pact.secrets import secret_in
from pact_grid.isolation.privacy import scrub
from pact_grid.protocol.plan import Binding
from pact_grid.protocol.quota import Halt, Lease, Traffic
from pact_grid.protocol.stops import StopReason
from pact_grid.runlog.records import ModelCall
from pact_grid.tap.adapting import AdaptingRequest, FixedRequest, ServerQuirks
from pact_grid.tap.embedding_upstreams import embedding_upstream
from pact_grid.tap.endpoint import OpenAiUpstream
from pact_grid.tap.faults import FaultKind, UpstreamError
from pact_grid.tap.gate import ConcurrencyGate
from pact_grid.tap.keys import keys_of, without_keys
from pact_grid.tap.long_prompts import LONG_REQUEST, PROBE_CAP, CutPrompts, is_known_to_cut
from pact_grid.tap.provider import LiteLlmUpstream
from pact_grid.tap.remote import HttpAgent
from pact_grid.tap.shared_cache import SHARED_SLOTS, SharedCache
from pact_grid.tap.upstream import (
    CapTooLow,
    CaseRefused,
    ContextRefused,
    EngineAddress,
    RequestRefused,
    TokensRefused,
    Upstream,
)
from pact_grid.tap.usage import usage_in

DOWN_AFTER = 20.0
"""Seconds of nothing but failures, or of silence that a probe confirms."""
FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 10.0
_LONGEST_OUTAGE = 60.0
"""The most of a failing server's `Retry-After` that is waited for."""
_LONGEST_WAIT = 900.0
"""A `Retry-After` beyond this is a quota by another name."""
_CAUSE_LENGTH = 320
_TEMPLATE_TOKENS = 64
"""What a chat template may add beyond one token for each byte of the request."""
_REFUSALS: dict[FaultKind, type[RequestRefused]] = {
    "context": ContextRefused,
    "tokens": TokensRefused,
    "low_cap": CapTooLow,
    "filter": RequestRefused,
    "request": RequestRefused,
}
"""The faults that are of one request, which is therefore not sent again."""

_lease_ids = itertools.count()


class ModelClient:
    """Sends a worker's requests to one model, within the quota that the coordinator gives it."""

    def __init__(
        self, name: str, binding: Binding, address: EngineAddress | None, leased: bool, wake: Callable[[], None]
    ) -> None:
        self.binding = binding
        self.gate = ConcurrencyGate()
        self.quirks = ServerQuirks(binding.quirks)
        self.traffic = Traffic()
        self.asked: list[Lease] = []
        self.settled: list[Lease] = []
        self.cost_left: float | None = None
        self.needed_cap = 0
        """The largest cap that a request with none of its own has had to be asked again with."""
        self._name = name
        is_limited = bool(binding.requests_per_minute or binding.tokens_per_minute)
        self._leased = (leased and not binding.onnx) or is_limited
        self._wake = wake
        key = address.key if address else secret_in(binding.api_key_env) if binding.api_key_env else ""
        self._keys = keys_of(binding, key)
        self.upstream = _upstream(binding, address, key or None)
        self._cut_prompts = CutPrompts()
        self._grants: dict[int, asyncio.Future[None]] = {}
        self._halt: Halt | None = None
        self._failing_since: float | None = None
        self._hopeless = 0
        self._answered = self._heard = time.monotonic()
        self._sending = 0
        self._watchdog = asyncio.create_task(self._watch_silence()) if binding.probed else None

    @property
    def counts_tokens(self) -> bool:
        """Whether a lease must know the most tokens that a reply can have."""
        price = self.binding.cost
        return bool(self.binding.tokens_per_minute or (self.cost_left is not None and price and price.output))

    def affordable(self, request_bytes: int) -> float:
        """The longest reply to such a request that the budget and `tokens_per_minute` have room for."""
        # The cap itself adds a few bytes to the request.
        price, read = self.binding.cost, request_bytes + 2 * _TEMPLATE_TOKENS
        tokens = (self.binding.tokens_per_minute or math.inf) - read
        if self.cost_left is not None and price and price.output:
            tokens = min(tokens, (self.cost_left - price.most(read, 0)) / price.of(0, 1))
        return math.floor(tokens) if math.isfinite(tokens) else tokens

    async def call(
        self,
        request: AdaptingRequest,
        max_tokens: int,
        call: ModelCall,
        wanted: Callable[[], bool],
        within: float | None = None,
    ) -> dict[str, Any]:
        """Sends a request until it is answered, and fills in `call`. Raises `TrialError` if it never is."""
        response = await self._answer(request, max_tokens, call, wanted, within)
        if (read := call.input_tokens) and len(body := request.body) >= LONG_REQUEST:
            known_to_cut = is_known_to_cut(self.binding.provider, response)
            try:
                await self._cut_prompts.require_whole(body, read, known_to_cut, partial(self.probe, call, wanted))
            except TrialError:
                call.discarded_usd, call.cost_usd = call.discarded_usd + (call.cost_usd or 0), None
                raise
        return response

    async def embed(self, request: dict[str, Any], call: ModelCall, wanted: Callable[[], bool]) -> dict[str, Any]:
        """The same for a request for embeddings."""
        return await self._answer(FixedRequest(request, self.quirks), 0, call, wanted, None)

    async def probe(self, call: ModelCall, wanted: Callable[[], bool], body: bytes) -> int | None:
        """Sends a request whose reply is thrown away, on the account of `call`, and gives the tokens that were read."""
        own = ModelCall.unsent(call.model, call.request, call.role)
        try:
            await self._answer(AdaptingRequest(orjson.loads(body), self.quirks), PROBE_CAP, own, wanted, None)
        finally:
            call.tries += own.tries
            call.discarded_usd += own.cost_usd or 0
        return own.input_tokens

    async def _answer(
        self,
        request: AdaptingRequest,
        max_tokens: int,
        call: ModelCall,
        wanted: Callable[[], bool],
        within: float | None,
    ) -> dict[str, Any]:
        failures = 0
        for tried in itertools.count():
            self._require_open()
            await self.gate.enter(first=tried > 0)
            try:
                if not wanted():
                    raise TrialError("stopped", "the cell was already settled")
                response = await self._try_spellings(request, max_tokens, call, within)
            except UpstreamError as fault:
                if fault.kind in _REFUSALS:
                    call.cost_usd = 0 if self.binding.cost else None
                    raise self._refusal(fault, request.body) from None
                failures += fault.kind != "rate"
                wait = self._wait_after(fault, failures, call.seconds)
            else:
                self._failing_since, self._hopeless, self._answered = None, 0, self._heard
                self.traffic.answered += 1
                return without_keys(response, self._keys, request.body)
            finally:
                self.gate.leave()
            await asyncio.sleep(wait)
        raise AssertionError

    def grant(self, lease: int) -> None:
        if (grant := self._grants.pop(lease, None)) and not grant.done():
            grant.set_result(None)

    def halt(self, halt: Halt) -> None:
        if self._halt is None:
            self._halt = self.traffic.halt = halt
            self.gate.turn_away(halt.error())
            while self._grants:
                self._grants.popitem()[1].set_exception(halt.error())
            self._wake()

    async def close(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        await self.upstream.close()

    def _require_open(self) -> None:
        if self._halt:
            raise self._halt.error()

    async def _try_spellings(
        self, request: AdaptingRequest, max_tokens: int, call: ModelCall, within: float | None
    ) -> dict[str, Any]:
        """Tries until no refusal is left to adapt to. It keeps its slot, so those that wait are not refused too."""
        while True:
            try:
                response = await self._try(request.spell(), max_tokens, call, within)
            except UpstreamError as fault:
                if not request.adapt_to(fault):
                    raise
            else:
                call.adapted = request.answered()
                return response

    async def _try(self, body: bytes, max_tokens: int, call: ModelCall, within: float | None) -> dict[str, Any]:
        lease = await self._lease(len(body) + _TEMPLATE_TOKENS, max_tokens) if self._leased else None
        self._require_open()
        started = time.monotonic()
        if not self._sending:
            self._heard = started
        self._sending += 1
        load = self.gate.in_flight
        try:
            sending = self.upstream.send(body)
            response = await (sending if within is None else asyncio.wait_for(sending, within))
        except TimeoutError:
            call.tries += 1
            raise TrialError("time_budget", "the trial's time is up") from None
        except UpstreamError as fault:
            call.tries += fault.reached
            if lease and not (fault.reached and fault.kind in ("network", "server")):
                # A refused request is not billed. One that broke off may have been, and stays spent.
                lease = lease._replace(calls=int(fault.reached), tokens=0, cost=0)
            raise
        else:
            call.tries += 1
            if (load := max(load, self.gate.in_flight)) > 1:
                call.load = load
            if usage := usage_in(response):
                call.input_tokens, call.output_tokens = usage.read, usage.written
                call.cost_usd = self.binding.cost.of(*usage) if self.binding.cost else None
                lease = lease and lease._replace(tokens=usage.read + usage.written, cost=call.cost_usd or 0)
            return response
        finally:
            self._sending -= 1
            self._heard = time.monotonic()
            call.seconds = round(self._heard - started, 6)
            if lease:
                self.settled.append(lease)

    async def _lease(self, input_tokens: int, output_tokens: int) -> Lease:
        self._require_open()
        cost = self.binding.cost.most(input_tokens, output_tokens) if self.binding.cost else 0
        lease = Lease(next(_lease_ids), self._name, 1, input_tokens + output_tokens, cost)
        if lease.tokens > (limit := self.binding.tokens_per_minute or lease.tokens):
            raise TokensRefused("request", f"one request may take {lease.tokens:,} tokens, over {limit:,} a minute")
        self._grants[lease.id] = grant = asyncio.get_running_loop().create_future()
        self.asked.append(lease)
        self._wake()
        await grant
        return lease

    def _wait_after(self, fault: UpstreamError, failures: int, seconds: float) -> float:
        """How long to wait before the next try. Raises `TrialError` if there is to be none."""
        cause = _cause(fault, self._keys)
        if fault.kind == "quota" or (fault.kind == "rate" and (fault.retry_after or 0) > _LONGEST_WAIT):
            self.halt(Halt(f"the quota of `{self.binding.model}` is used up: {cause}", StopReason.QUOTA))
        elif fault.kind == "access":
            self.halt(Halt(cause))
        self._require_open()
        if fault.kind == "rate":
            wait = FIRST_BACKOFF if fault.retry_after is None else fault.retry_after
            self.gate.pause(wait)
            self.traffic.throttled += 1
            self.traffic.retry_after = max(self.traffic.retry_after, wait)
            self._wake()
            return 0
        now, spent = time.monotonic(), failures > self.binding.retries
        self._failing_since = self._failing_since or max(now - seconds, self._answered)
        # A call's first timeout counts at once: waiting for its retries would multiply the timeout.
        self._hopeless += spent or (failures == 1 and seconds >= self.binding.timeout)
        if self._hopeless >= 3 and now - self._failing_since > DOWN_AFTER:
            self.halt(Halt(cause))
        elif not spent:
            backoff = FIRST_BACKOFF * 2 ** (failures - 1) * random.uniform(0.75, 1.25)
            return max(min(backoff, _LONGEST_BACKOFF), min(fault.retry_after or 0, _LONGEST_OUTAGE))
        raise TrialError(fault.kind, cause)

    def _refusal(self, fault: UpstreamError, body: bytes) -> TrialError:
        self._require_open()
        cause, refused = _cause(fault, self._keys), _REFUSALS[fault.kind]
        if fault.kind == "filter":
            return CaseRefused("content_filtered", cause)
        if fault.kind == "context" and self.binding.default_context:
            cause = f"`serving.context` is {self.binding.context:,} by default, so set a longer one: {cause}"
            refused = TokensRefused
        elif fault.kind == "low_cap":
            cause = f"raise `settings.max_tokens`, or lower `settings.reasoning_effort`: {cause}"
        code, param, said = (scrub(text, *self._keys) for text in (fault.code, fault.param, str(fault)))
        refusal = refused("request", cause, fault.status, code, param, said)
        if isinstance(refusal, ContextRefused):
            refusal.request = body
        return refusal

    async def _watch_silence(self) -> None:
        """Halts a server that accepts connections and never answers, which would cost a timeout for every try."""
        while True:
            await asyncio.sleep(1)
            if self._sending and time.monotonic() - (heard := self._heard) > DOWN_AFTER:
                if not await self.upstream.is_alive() and self._heard == heard:
                    self.halt(Halt("the server answers nothing; if it is only slow, set `limits.timeout`"))
                    await self.upstream.close()
                    return
                self._heard = time.monotonic()


def _cause(fault: UpstreamError, keys: list[str]) -> str:
    """A failure's text on one line, with no secret, and in characters that a log can hold."""
    text = " ".join(scrub(str(fault), *keys).split(maxsplit=_CAUSE_LENGTH))
    return text[:_CAUSE_LENGTH].encode(errors="replace").decode()


def _upstream(binding: Binding, address: EngineAddress | None, key: str | None) -> Upstream:
    if binding.embeds:
        return embedding_upstream(binding, address, key)
    if binding.remote and binding.remote.a2a:
        from pact_grid.tap.a2a import A2aAgent

        return A2aAgent(binding.remote.a2a, key, binding.timeout)
    if binding.remote:
        return HttpAgent(binding.remote, key, binding.timeout)
    if binding.provider and not address:
        return LiteLlmUpstream(binding.provider, key, binding.timeout)
    address = address or EngineAddress(binding.endpoint or "", binding.name or binding.model)
    if binding.launch and (slots := binding.launch.settings.get(SHARED_SLOTS)):
        return SharedCache(address, binding.timeout, slots, binding.launch.settings["context"])
    return OpenAiUpstream(address.url, address.name, key, binding.timeout)
