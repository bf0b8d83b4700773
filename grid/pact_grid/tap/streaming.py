"""Puts a streamed chat completion together, noting when its first and last tokens came."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pact.ir.expressions import look_up
from pact_grid.tap.upstream import UpstreamError, checked_completion, wire_call

TIMING = "pact_timing"
"""Under this key a streamed response has the seconds to its first token, and from there to its last."""

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
"""Is given each piece of text as it comes, and `""` when a reply starts, by a worker in the caller's own process."""


def is_streamed(body: bytes) -> bool:
    """Whether a request asks for a stream. `lower` then adds this field; inside a string its quotes are escaped."""
    return b'"stream_options":{"include_usage":true}' in body


class StreamAssembler:
    """Joins a stream's chunks into one response."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._first: float | None = None
        self._last = 0.0
        self._texts: dict[str, list[str]] = {"content": [], "reasoning_content": [], "reasoning": []}
        self._calls: dict[Any, dict[str, Any]] = {}
        self._finish: str | None = None
        self._usage: Any = None
        self._model: Any = None
        if listen := listener.get():
            listen("")

    def add(self, chunk: Any) -> None:
        try:
            if chunk.get("error"):
                raise UpstreamError("server", f"the stream ended in an error: {chunk['error']!s}")
            self._usage = chunk.get("usage") or self._usage
            self._model = chunk.get("model") or self._model
            for choice in (chunk.get("choices") or ())[:1]:
                self._finish = choice.get("finish_reason") or self._finish
                self._add_delta(choice.get("delta") or {})
        except (AttributeError, LookupError, TypeError):
            raise UpstreamError("server", f"the stream holds no chat completion: {chunk!s}") from None

    def response(self) -> dict[str, Any]:
        if self._finish is None:
            raise UpstreamError("network", "the stream broke off before the answer ended")
        message: dict[str, Any] = {"role": "assistant"} | {name: "".join(parts) for name, parts in self._texts.items()}
        message |= {"tool_calls": list(self._calls.values())} if self._calls else {}
        response = {"choices": [{"index": 0, "message": message, "finish_reason": self._finish}], "usage": self._usage}
        response["model"] = self._model
        if self._first is not None:
            response[TIMING] = round(self._first - self._started, 6), self._decoding(self._first)
        return checked_completion(response)

    def _decoding(self, first: float) -> float | None:
        """The seconds from first token to last. None if it came in one piece, or had reasoning that was not sent."""
        shows_reasoning = self._texts["reasoning_content"] or self._texts["reasoning"]
        unseen = look_up(self._usage, ["completion_tokens_details", "reasoning_tokens"]) and not shows_reasoning
        return None if unseen or self._last == first else round(self._last - first, 6)

    def _add_delta(self, delta: dict[str, Any]) -> None:
        pieces = {name: "" + delta[name] for name in self._texts if delta.get(name)}
        for name, piece in pieces.items():
            self._texts[name].append(piece)
        for part in delta.get("tool_calls") or ():
            call = self._calls.setdefault(part.get("index", part.get("id")), wire_call("", "", ""))
            call["id"] = part.get("id") or call["id"]
            for name in ("name", "arguments"):
                call["function"][name] += (part.get("function") or {}).get(name) or ""
        if pieces or delta.get("tool_calls"):
            self._last = time.monotonic()
            self._first = self._first or self._last
        if "content" in pieces and (listen := listener.get()):
            listen(pieces["content"])
