"""Any other provider, by LiteLLM."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import orjson

from pact.ir.expressions import look_up
from pact.ir.settings import Settings
from pact_grid.isolation.http_clients import causes_of
from pact_grid.isolation.network import ca_bundle, exempt_loopback
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.tap.connections import unconnected
from pact_grid.tap.faults import UpstreamError, fault_for, timed_out
from pact_grid.tap.streaming import StreamAssembler
from pact_grid.tap.upstream import ADDED_CAP, Upstream, broke_off, checked_completion

REQUEST_FIELDS = {*Settings.model_fields, "model", "messages", "max_completion_tokens", "n", "stream_options"}
REQUEST_FIELDS |= {"tools", "tool_choice", "parallel_tool_calls", "response_format", "logprobs", "top_logprobs"}
_CAP = re.compile(r"max_?(new|output|completion)?_?(tokens|token_?count|gen_len)(_to_sample)?|num_predict", re.I)


def quiet_litellm() -> Any:
    """Imports LiteLLM, which takes seconds, and stops it from calling out or changing requests."""
    disable_telemetry()
    exempt_loopback()
    import litellm

    litellm.ssl_verify = ca_bundle() or True
    litellm.suppress_debug_info = True
    # It would guess a usage that a stream does not state, with a tokenizer that it may first download.
    litellm.disable_token_counter = litellm.disable_hf_tokenizer_download = True
    # A variable can turn either on, and a request would then not be the one that is recorded.
    litellm.drop_params = litellm.modify_params = False
    return litellm


class LiteLlmUpstream(Upstream):
    """Calls a provider through LiteLLM, with LiteLLM's own retries off."""

    def __init__(self, name: str, key: str | None, timeout: float) -> None:
        self.name = name
        self._litellm = quiet_litellm()
        self._timeout = timeout
        self._options = {"api_key": key, "timeout": timeout, "num_retries": 0, "max_retries": 0}

    async def send(self, body: bytes) -> dict[str, Any]:
        # LiteLLM takes its own options from the same keywords, and an app's request must not set those.
        request = {name: value for name, value in orjson.loads(body).items() if name in REQUEST_FIELDS}
        if _cap_in(request):
            return await self._send(request)
        caps: list[int] = []

        def note_cap(details: dict[str, Any]) -> None:
            caps.append(_cap_in(look_up(details, ["additional_args", "complete_input_dict"])))

        # Some providers insist on a cap, and LiteLLM then makes one up. Its hook is shown what it sends.
        return await self._send(request | {"logger_fn": note_cap}) | {ADDED_CAP: max(caps, default=0)}

    @asynccontextmanager
    async def _trying(self, request: dict[str, Any]) -> AsyncIterator[None]:
        """Limits the time of a call of LiteLLM, and turns its errors into `UpstreamError`."""
        try:
            # Its own timeout is for each read, so a server that trickles would never meet it.
            async with asyncio.timeout(self._timeout):
                yield
        except UpstreamError:
            raise
        except TimeoutError:
            raise timed_out(self._timeout) from None
        except self._litellm.UnsupportedParamsError as error:
            fix = "change the setting, or leave it to the server with `null`"
            raise UpstreamError("request", f"{fix}: {str(error).partition('To drop')[0]}", reached=False) from None
        except Exception as error:  # LiteLLM's errors share no base class of its own.
            raise unconnected(error, f"`{self.name}`") or _fault_in(error, request) from None

    async def _send(self, request: dict[str, Any]) -> dict[str, Any]:
        assembler = StreamAssembler()
        async with self._trying(request):
            response = await self._litellm.acompletion(**request, **self._options)
            if request.get("stream"):
                return await _assembled(response, assembler)
        try:
            # For some providers it puts their name before the model's, and only where the reply is not streamed.
            served = (response.model or "").removeprefix(self.name.partition("/")[0] + "/")
            return checked_completion(orjson.loads(response.model_dump_json(warnings=False)) | {"model": served})
        except ValueError as error:
            raise UpstreamError("server", f"the response cannot be recorded: {error}") from None

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()


def _fault_in(error: Exception, request: dict[str, Any]) -> UpstreamError:
    """The server's own failure, where LiteLLM's error still holds it: LiteLLM drops codes, and guesses statuses."""
    if (status := getattr(error, "status_code", None)) is None:
        return UpstreamError("request", f"{type(error).__name__}: {error}", reached=False)
    *wrappers, first = causes_of(error)
    sent = orjson.dumps(request.get("messages") or request.get("input"))
    # Only the HTTP library's own error holds a response that LiteLLM did not make up.
    if wrappers and hasattr(first, "request") and (response := getattr(first, "response", None)) is not None:
        with suppress(RuntimeError):  # A stream's body may not have been read.
            if response.status_code >= 300 and response.text:
                return fault_for(response.status_code, response.text, response.headers, sent)
    if isinstance(body := getattr(first, "body", None), dict) and not hasattr(first, "status_code"):
        return fault_for(200, orjson.dumps({"error": body}).decode(), {})
    return fault_for(int(status), str(error), getattr(error, "litellm_response_headers", None) or {}, sent)


def _cap_in(body: Any) -> int:
    """The cap on a reply's tokens, however a provider's request spells it. 0 where it has none."""
    if isinstance(body, str | bytes):
        try:
            body = orjson.loads(body)
        except orjson.JSONDecodeError:
            return 0
    groups = [body, *body.values()] if isinstance(body, dict) else []
    fields = (field for group in groups if isinstance(group, dict) for field in group.items())
    return next((value for name, value in fields if isinstance(value, int) and _CAP.fullmatch(name)), 0)


async def _assembled(stream: Any, assembler: StreamAssembler) -> dict[str, Any]:
    """Reads a stream whole. LiteLLM's chunks call a server's failure `stop`, so the server's own word is noted."""
    finishes: set[str] = set()
    # Where LiteLLM parses the events itself it keeps no trace of that word. Where OpenAI's client does, it keeps it.
    if parse := getattr(stream.completion_stream, "chunk_parser", None):

        def parse_and_note(chunk: Any) -> Any:
            finishes.add(str(look_up(chunk, ["choices", "0", "finish_reason"])))
            return parse(chunk)

        stream.completion_stream.chunk_parser = parse_and_note
    async for chunk in stream:
        # Its chunks repeat the name that was asked for, and it keeps the server's own apart.
        served = getattr(chunk, "_hidden_params", {}).get("provider_response_model")
        assembler.add(chunk.model_dump(warnings=False) | {"model": served})
    if failure := next(filter(broke_off, (*finishes, stream.received_finish_reason)), None):
        raise UpstreamError("server", f"the stream ended with the `finish_reason` `{failure}`")
    return assembler.response()
