"""One step's way to one model."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from msgspec.structs import replace

from pact.harness.adapter import Relay
from pact.harness.events import OpaqueParts, Reply, TokenLogprob, TrialError
from pact.harness.opaque_parts import parts_of
from pact.harness.respelling import restore_tool_names, with_plain_tool_names
from pact.harness.written_calls import read_written_calls
from pact.ir.families import Quirk
from pact.ir.functions import as_text
from pact.ir.model import Cost
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.tap.adapting import setting_named_in
from pact_grid.tap.caps import CappedCall
from pact_grid.tap.emulation import (
    is_cut_off,
    lift,
    lower,
    may_end_early,
    may_lack_opening,
    restore_opening,
    template_options,
)
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.server import Embeddings, TapServer, relaying
from pact_grid.tap.streaming import TIMING
from pact_grid.tap.upstream import ADDED_CAP, RequestRefused, request_digest, served_fingerprint, served_name
from pact_grid.tap.usage import logprob_in, logprobs_in

SharedCalls = dict[tuple[str, str, int], asyncio.Future[tuple[ModelCall, bytes] | None]]
"""The calls of one case and repeat on all its adapters: by model, request, and how often a trial has sent that."""


def _read_calls_left_in_text(sent: dict[str, Any], response: dict[str, Any], call: ModelCall) -> None:
    """Reads the calls that a server has no parser for, or that its parser missed, and notes that on `call`."""
    is_renamed = Quirk.PLAIN_TOOL_NAMES in call.adapted
    if read_written_calls(with_plain_tool_names(sent) if is_renamed else sent, response["choices"][0]):
        if is_renamed:
            restore_tool_names(sent, response)
        if not {Quirk.NO_TOOLS, Quirk.CALLS_IN_TEXT} & {*call.adapted}:
            call.adapted += (Quirk.CALLS_IN_TEXT,)


@dataclass(slots=True)
class TapPort:
    """The `ModelPort` that adapters and judges call: it emulates, shares equal requests, and records each call."""

    client: ModelClient
    server: TapServer
    calls: list[ModelCall]
    """Gains a record of each call."""
    wanted: Callable[[], bool]
    shared: SharedCalls | None = None
    role: Role = Role.AGENT
    prepare: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Sees each request first, and gives it as it should be taken."""
    observe: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Sees each response last, and gives it as it should be handed over."""
    divert: Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]] | None = None
    """May answer a request in the model's place."""
    within: float | None = None
    """The most seconds that a request may take, not counting its wait for a slot."""
    sent: Counter[str] | None = None
    """How often its trial has sent each request."""
    default_temperatures: Collection[float] = ()
    """Those that the user did not write, and that a request may go without."""
    settings_place: str = "the agent's `settings`"
    """Where the user has written its requests' settings, for an error to say."""
    opaque: tuple[OpaqueParts, ...] = ()
    """What is to go back with earlier turns. It gains the parts of each reply to a request that offers tools."""
    logprobs: tuple[TokenLogprob, ...] = ()
    """Of the last reply."""
    embeddings: Embeddings | None = None
    """Answers the requests for embeddings that reach it where it is `served`."""

    @property
    def price(self) -> Cost | None:
        return self.client.binding.cost

    def served(self, is_last: Callable[[Reply], bool] | None = None) -> AbstractAsyncContextManager[str]:
        return self.server.serving(self, is_last, self.embeddings)

    def relayed(self) -> AbstractAsyncContextManager[Relay]:
        return relaying(self)

    async def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        binding = self.client.binding
        request = self.prepare(request) if self.prepare else request
        if self.divert and (response := await self.divert(request)):
            return self.observe(response) if self.observe else response
        sent = lower(request, binding, self.opaque)
        digest = request_digest(sent)
        send = partial(self._send, sent, digest, partial(is_cut_off, request, binding))
        response = await (send() if self.shared is None else self._share(send, digest, self.shared))
        lift(request, response, binding)
        self.logprobs = logprobs_in(response) if sent.get("logprobs") else ()
        if "tools" in sent:
            _read_calls_left_in_text(sent, response, self.calls[-1])
            for choice in response["choices"]:
                if parts := parts_of(choice["message"]):
                    self.opaque += (parts._replace(model=binding.maker),)
        return self.observe(response) if self.observe else response

    async def _share(
        self, send: Callable[[], Awaitable[dict[str, Any]]], digest: str, shared: SharedCalls
    ) -> dict[str, Any]:
        self.sent = Counter() if self.sent is None else self.sent
        self.sent[digest] += 1
        key = self.client.binding.model, digest, self.sent[digest]
        # Where the first to ask gets no answer, the next one asks for itself.
        while key in shared:
            if first := await asyncio.shield(shared[key]):
                self.calls.append(replace(first[0], tries=0, shared=True))
                return dict(orjson.loads(first[1]))
        shared[key] = answered = asyncio.get_running_loop().create_future()
        try:
            response = await send()
        except BaseException:
            shared.pop(key).set_result(None)
            raise
        answered.set_result((self.calls[-1], orjson.dumps(response)))
        return response

    async def _send(
        self, sent: dict[str, Any], digest: str, is_cut: Callable[[dict[str, Any]], bool]
    ) -> dict[str, Any]:
        call = ModelCall.unsent(self.client.binding.model, digest, self.role)
        sent["model"] = self.client.upstream.name
        capped = CappedCall(self.client, sent, call, self.wanted, self.within, is_cut, self.default_temperatures)
        try:
            response = await capped.reply()
        except RequestRefused as refusal:
            raise self._with_fix(refusal, sent) from None
        finally:
            if call.tries:
                self.calls.append(call)
        choice = response["choices"][0]
        if self.client.binding.endpoint and may_end_early(sent, choice) and may_lack_opening(sent, choice):
            restore_opening(sent, choice, await self.client.upstream.opens(sent["messages"], template_options(sent)))
        if Quirk.PLAIN_TOOL_NAMES in call.adapted:
            restore_tool_names(sent, response)
        if self.client.binding.is_hosted:
            call.served, call.fingerprint = served_name(response), served_fingerprint(response)
        if sent.get("logprobs"):
            call.logprob = logprob_in(response)
        if timing := response.pop(TIMING, None):
            call.first_token, call.decoding = timing
        # A judge asks again by itself, and never takes a reply that was cut off for a ruling.
        if self.role is not Role.JUDGE:
            capped.require_whole(response)
        response.pop(ADDED_CAP, None)
        return response

    def _with_fix(self, refusal: RequestRefused, sent: dict[str, Any]) -> TrialError:
        """The refusal, with what to change if it is of a setting that the user wrote, which is never left out."""
        name = setting_named_in(refusal, sent)
        if name is None or (name == "temperature" and sent[name] in self.default_temperatures):
            return refusal
        cause = f"the server refuses `{name}: {as_text(sent[name])}` in {self.settings_place}"
        return TrialError(refusal.kind, f"{cause}; change it, or write `null` to send none: {refusal}")
