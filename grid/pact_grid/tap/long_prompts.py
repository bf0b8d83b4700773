"""Finds out by experiment what a server did with a long prompt, where its reply leaves that open."""

import math
import re
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

import orjson

from pact.harness.events import Message, TrialError
from pact.harness.respelling import SYSTEM_ROLES
from pact_grid.tap.upstream import CaseRefused, ContextRefused, RequestRefused

Count = Callable[[bytes], Awaitable[int | None]]
"""Sends a request, and gives how many tokens the server says that it read."""

PROBE_CAP = 16
LONG_REQUEST = 2048
"""The bytes of the shortest request that a server might cut."""
_CAPS = ("max_tokens", "max_completion_tokens")
_OF_THE_REPLY = ("reasoning_effort", "thinking", "temperature", "top_p", "n")
_OF_THE_PROMPT = ("tools", "tool_choice", "parallel_tool_calls", "response_format")
_PIECE = re.compile(r"[A-Za-z]+|\d{1,3}|[^\W\d_]{1,2}|[^\w\s]+")
"""What tokenizers seldom take as less than one token: a word, three digits, two other letters, a run of signs."""
_SHARE = 0.85
_PARTS = 3
_CLEARLY = 1.1
_BYTES_PER_TOKEN = 4
_SHORTEST_PROMPT = 512
_SHORTEST_WINDOW = 200
_PADDING = "Never mind these words. " * 40
_PADDING_AT_LEAST = 40
"""In tokens, for a tokenizer four times as dense as any in use."""


async def blame_for(refusal: ContextRefused, count: Count) -> TrialError:
    """The model's failure if the prompt alone is too long, and an error if it only left no room for the cap."""
    request = orjson.loads(refusal.request)
    # TGI counts a cap of its own where the request has none.
    if not (any(request.get(name) for name in _CAPS) or "max_new_tokens" in refusal.said):
        return CaseRefused("context_exceeded", refusal.message)
    try:
        await count(_probe(request))
    except ContextRefused as again:
        return CaseRefused("context_exceeded", again.message)
    return TrialError(
        "request", f"the prompt fits, and its cap does not, so set a lower `settings.max_tokens`: {refusal}"
    )


def is_known_to_cut(provider: str | None, response: dict[str, Any]) -> bool:
    return response.get("system_fingerprint") == "fp_ollama" or (provider or "").startswith("ollama")


class CutPrompts:
    """Catches one server in dropping a part of a prompt and answering all the same, as Ollama does.

    A count of tokens that is too low for the text is only a suspicion: a server may leave out what it has cached.
    The proof is that the count does not grow with the prompt, or, where whole blocks are dropped, that the prompt's
    parts count for more than it does. A server that is known to cut is suspected of each prompt that is longer than
    all before it, since a small cut does not show in the count.
    """

    def __init__(self) -> None:
        self._longest_whole = self._most_read = 0.0
        self._shortest_cut = math.inf

    async def require_whole(self, body: bytes, read: int, known_to_cut: bool, count: Count) -> None:
        """Raises `TrialError` if the server, which says that it read so many tokens of this request, cut it."""
        if not known_to_cut and len(body) <= _BYTES_PER_TOKEN * read:
            return
        request = orjson.loads(body)
        messages = request["messages"]
        # Less than any window is left only where whole turns of a conversation were dropped.
        has_turns = sum(not _is_instruction(message) for message in messages) >= 3
        if read < _SHORTEST_WINDOW and not (has_turns or known_to_cut):
            return
        least = _least_tokens(messages)
        is_too_low = least > max(read, _SHORTEST_PROMPT, self._longest_whole)
        is_longest = least > max(_SHORTEST_PROMPT, self._longest_whole) or read > max(_SHORTEST_PROMPT, self._most_read)
        if not (is_too_low or (known_to_cut and is_longest)):
            return
        if (is_too_low and least >= self._shortest_cut) or await self._is_cut(request, read, count):
            self._shortest_cut = min(self._shortest_cut, least)
            fix = "give it a longer one (in Ollama, with OLLAMA_CONTEXT_LENGTH)"
            raise TrialError(
                "limit", f"the server cut the prompt to fit its context, so {fix}; it read {read:,} tokens"
            )
        self._longest_whole, self._most_read = max(self._longest_whole, least), max(self._most_read, read)

    async def _is_cut(self, request: dict[str, Any], read: int, count: Count) -> bool:
        try:
            messages = _padded(request["messages"])
            if (padded := await count(_probe(request | {"messages": messages}))) is None:
                return False
            if padded >= read + _PADDING_AT_LEAST:
                return padded < _least_tokens(messages) and await _parts_exceed(request, padded, count)
            if padded == read and await count(_probe(_saying(request, "Hello."))) == read:
                self._longest_whole = math.inf  # It gives every request the same count.
                return False
        except (RequestRefused, CaseRefused):
            return False
        return True


async def _parts_exceed(request: dict[str, Any], whole: int, count: Count) -> bool:
    """Whether the prompt's text, sent in parts, has clearly more tokens than the server counted for the `whole`.

    A server that drops blocks keeps at least half of its context, so three parts show it however long the prompt is.
    """
    # A template may rightly leave out the reasoning in an earlier reply.
    text = "\n".join(_text_of(message) for message in request["messages"] if message["role"] != "assistant")
    size = math.ceil(len(text) / _PARTS)
    parts = ["", *(text[number * size : (number + 1) * size] for number in range(_PARTS))]
    empty, *counts = [await count(_probe(_saying(request, f"{secrets.token_hex(3)} {part}"))) for part in parts]
    return empty is not None and sum((each or 0) - empty for each in counts) > _CLEARLY * whole + _PADDING_AT_LEAST


def _least_tokens(messages: list[Message]) -> float:
    return _SHARE * sum(len(_PIECE.findall(_text_of(message))) for message in messages)


def _saying(request: dict[str, Any], text: str) -> dict[str, Any]:
    """The request with no prompt but this text."""
    kept = {name: value for name, value in request.items() if name not in _OF_THE_PROMPT}
    return kept | {"messages": [{"role": "user", "content": text}]}


def _probe(request: dict[str, Any]) -> bytes:
    """The request with the shortest reply, less the settings that a server could refuse along with so low a cap."""
    cap = next((name for name in _CAPS if name in request), _CAPS[0])
    kept = {name: value for name, value in request.items() if name not in _OF_THE_REPLY}
    return orjson.dumps(kept | {cap: PROBE_CAP})


def _padded(messages: list[Message]) -> list[Message]:
    """With a start that no cache holds, and more text in the first turn, which is the first that a server drops."""
    padded = list(messages)
    first_turn = next((place for place, message in enumerate(messages) if not _is_instruction(message)), 0)
    for place, text in ((first_turn, _PADDING), (0, f"{secrets.token_hex(3)} ")):
        content = padded[place].get("content") or ""
        content = [{"type": "text", "text": text}, *content] if isinstance(content, list) else text + content
        padded[place] = padded[place] | {"content": content}
    return padded


def _is_instruction(message: Message) -> bool:
    return message["role"] in SYSTEM_ROLES


def _text_of(message: Message) -> str:
    content = message.get("content") or ""
    return " ".join(part.get("text") or "" for part in content) if isinstance(content, list) else str(content)
