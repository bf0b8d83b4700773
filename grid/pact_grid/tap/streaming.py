"""Puts a streamed chat completion together, noting when its first and last tokens came."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import orjson

from pact.harness.replies import texts_in, wire_call
from pact.ir.expressions import look_up
from pact.ir.functions import as_text
from pact_grid.tap.faults import UpstreamError, fault_for
from pact_grid.tap.upstream import checked_completion

TIMING = "pact_timing"
"""Under this key a streamed response has the seconds to its first token, and from there to its last."""

listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
"""Is given each piece of text as it comes, and `""` when a reply starts, by a worker in the caller's own process."""

_TOKENS = frozenset(("content", "refusal", "reasoning_content", "reasoning"))
"""The fields of a delta that hold what the model writes."""
_GROWING = _TOKENS | {"reasoning_text", "thinking", "text", "summary", "transcript"}
"""The fields whose text comes in pieces. Any other text is a label or a signature, and comes whole."""


def is_streamed(body: bytes) -> bool:
    """Whether a request asks for a stream. Inside a string these quotes would be escaped."""
    return b'"stream":true' in body


class StreamAssembler:
    """Joins a stream's chunks into the response that would have come unstreamed, with every field of its message."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._first: float | None = None
        self._last = 0.0
        self._texts: defaultdict[str, list[str]] = defaultdict(list, content=[])
        self._fields: dict[str, Any] = {}
        self._calls = _ToolCalls()
        self._choice: dict[str, Any] = {}
        self._usage: Any = None
        self._model: Any = None
        self._fingerprint: Any = None
        if listen := listener.get():
            listen("")

    def add(self, chunk: Any) -> None:
        try:
            if chunk.get("error") or chunk.get("object") == "error":
                raise fault_for(200, as_text({"error": chunk.get("error") or chunk}), {})
            self._usage = chunk.get("usage") or self._usage
            self._model = chunk.get("model") or self._model
            self._fingerprint = chunk.get("system_fingerprint") or self._fingerprint
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    self._add_choice(choice)
        except (AttributeError, LookupError, TypeError):
            raise UpstreamError("server", f"the stream holds no chat completion: {chunk!s}") from None

    def response(self) -> dict[str, Any]:
        if "finish_reason" not in self._choice:
            raise UpstreamError("network", "the stream broke off before the answer ended")
        message = self._fields | {"role": "assistant"} | {name: "".join(parts) for name, parts in self._texts.items()}
        message |= {"tool_calls": self._calls.made} if self._calls.made else {}
        choice = {"index": 0, "message": message} | self._choice
        response = {"choices": [choice], "usage": self._usage, "model": self._model}
        response |= {"system_fingerprint": self._fingerprint} if self._fingerprint else {}
        if self._first is not None:
            response[TIMING] = round(self._first - self._started, 6), self._decoding(self._first)
        return checked_completion(response)

    def _decoding(self, first: float) -> float | None:
        """The seconds from first token to last. None if it came in one piece, or had reasoning that was not sent."""
        shows_reasoning = "reasoning_content" in self._texts or "reasoning" in self._texts
        unseen = look_up(self._usage, ["completion_tokens_details", "reasoning_tokens"]) and not shows_reasoning
        return None if unseen or self._last == first else round(self._last - first, 6)

    def _add_choice(self, choice: dict[str, Any]) -> None:
        if finish := choice.get("finish_reason"):
            self._choice["finish_reason"] = finish
        if logprobs := choice.get("logprobs"):
            _merge(self._choice, {"logprobs": logprobs})
        for name, value in (choice.get("delta") or {}).items():
            if not value:
                continue
            if name == "content" and isinstance(value, list):
                for field, text in texts_in(value).items():
                    self._add_text(field, text)
            elif name in _TOKENS:
                self._add_text(name, "" + value)
            elif name == "tool_calls":
                for piece in value:
                    self._calls.add(piece)
                self._note_token()
            elif name != "role":
                _merge(self._fields, {name: value})

    def _add_text(self, field: str, text: str) -> None:
        self._texts[field].append(text)
        self._note_token()
        if field == "content" and (listen := listener.get()):
            listen(text)

    def _note_token(self) -> None:
        self._last = time.monotonic()
        self._first = self._first or self._last


class _ToolCalls:
    """Sorts pieces into calls. Servers leave out the index or the id, give all calls the same, or repeat the name."""

    def __init__(self) -> None:
        self.made: list[dict[str, Any]] = []
        self._latest: dict[Any, dict[str, Any]] = {}
        self._by_id: dict[tuple[Any, str], dict[str, Any]] = {}

    def add(self, piece: dict[str, Any]) -> None:
        index, call_id, function = piece.get("index"), piece.get("id") or "", piece.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments")
        arguments = "" if arguments is None else as_text(arguments)
        call = self._by_id.get((index, call_id)) or self._latest.get(index)
        if call and call_id and call == call | wire_call(call_id, name, arguments) and _is_whole(arguments):
            name = arguments = ""  # Some send the whole call once more at its end.
        if call is None or _starts_another(call, call_id, name, arguments):
            self.made.append(call := wire_call(call_id, "", ""))
        self._latest[index] = self._latest[None] = call
        if call_id:
            call["id"] = call["id"] or call_id
            self._by_id[index, call_id] = call
        if name != call["function"]["name"]:
            call["function"]["name"] += name
        call["function"]["arguments"] += arguments
        _merge(call, {field: piece[field] for field in piece.keys() - {"index", "id", "type", "function"}})
        _merge(call["function"], {field: function[field] for field in function.keys() - {"name", "arguments"}})


def _starts_another(call: dict[str, Any], call_id: str, name: str, arguments: str) -> bool:
    """Whether a piece that has the index of `call` is no part of it."""
    named, written = call["function"]["name"], call["function"]["arguments"]
    if call_id and call["id"] and call_id != call["id"]:
        # A few servers make up an id for each piece.
        return bool(name) or _is_whole(written)
    if not (name and named and written):
        return False
    return name != named or (arguments.lstrip().startswith("{") and _is_whole(written))


def _is_whole(arguments: str) -> bool:
    try:
        return isinstance(orjson.loads(arguments), dict)
    except orjson.JSONDecodeError:
        return False


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    """Adds a piece to an object: texts and lists grow, objects merge, and any other value is the latest that came."""
    for name, value in piece.items():
        held = whole.get(name)
        if isinstance(value, dict):
            whole[name] = held = held if isinstance(held, dict) else {}
            _merge(held, value)
        elif isinstance(value, list):
            whole[name] = held = held if isinstance(held, list) else []
            for item in value:
                if held and _continues(held[-1], item):
                    _merge(held[-1], item)
                else:
                    held.append(dict(item) if isinstance(item, dict) else item)
        elif name in _GROWING and isinstance(value, str) and isinstance(held, str):
            whole[name] = held + value
        elif value is not None and (value != "" or held is None):
            whole[name] = value


def _continues(block: Any, piece: Any) -> bool:
    """Whether an item of a list is more of the block of reasoning before it, which a signature would have ended."""
    if not (isinstance(block, dict) and isinstance(piece, dict) and "type" in piece) or block.get("signature"):
        return False
    is_same = all(block.get(label) == piece.get(label) for label in ("type", "index"))
    return is_same and not _GROWING.isdisjoint(block)
