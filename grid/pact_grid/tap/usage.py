"""The one reader of a response's `usage`, which servers count in different ways, and of its log probabilities."""

from typing import Any, NamedTuple, TypeGuard

from pact.harness.events import TokenLogprob
from pact.ir.expressions import look_up

_CACHED = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens")
_STORED = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
_PLAIN = frozenset(("prompt_tokens", "completion_tokens", "total_tokens"))
_MOST_TOKENS = 10**9


class Usage(NamedTuple):
    """The tokens of one call, each counted once."""

    read: int
    written: int
    """With those of its reasoning."""
    cached: int = 0
    """Of those read: how many came from the provider's cache."""
    stored: int = 0
    """Of those read: how many it wrote to that cache."""


def usage_in(response: dict[str, Any]) -> Usage | None:
    """None where the server does not count. No prompt has no tokens, so one that says so does not."""
    if not isinstance(usage := response.get("usage"), dict):
        return None
    read, written, total = usage.get("prompt_tokens"), usage.get("completion_tokens"), usage.get("total_tokens")
    if not (is_token_count(read) and is_token_count(written)):
        return None
    cached = stored = 0
    if not _PLAIN.issuperset(usage):
        details = usage.get("prompt_tokens_details")
        cached = _count(details, _CACHED) or _count(usage, _CACHED)
        stored = _count(details, _STORED) or _count(usage, _STORED)
        # Some leave the cache's tokens out of the prompt's, and some the reasoning's out of the completion's.
        if cached + stored > read or total == read + written + cached + stored:
            read += cached + stored
        if (reasoning := _count(usage.get("completion_tokens_details"), ("reasoning_tokens",))) > written:
            written += reasoning
    if is_token_count(total) and total > read + written:
        written = total - read
    return Usage(read, written, cached, stored) if read else None


def is_token_count(value: object) -> TypeGuard[int]:
    """A server that has no count may give -1, `true`, or the largest number of its type."""
    return type(value) is int and 0 <= value < _MOST_TOKENS


def logprobs_in(response: dict[str, Any]) -> tuple[TokenLogprob, ...]:
    """The reply's tokens, or none unless the server gives a log probability for each."""
    tokens = look_up(response, ["choices", "0", "logprobs", "content"])
    if not (isinstance(tokens, list) and all(map(_is_weighed, tokens))):
        return ()
    return tuple(TokenLogprob(each["token"], each["logprob"], _alternatives(each)) for each in tokens)


def logprob_in(response: dict[str, Any]) -> float | None:
    """The log probability of the whole reply."""
    return sum(each.logprob for each in tokens) if (tokens := logprobs_in(response)) else None


def _alternatives(token: dict[str, Any]) -> dict[str, float]:
    others = token.get("top_logprobs")
    return {each["token"]: each["logprob"] for each in others if _is_weighed(each)} if isinstance(others, list) else {}


def _is_weighed(token: Any) -> bool:
    return isinstance(look_up(token, ["token"]), str) and isinstance(look_up(token, ["logprob"]), int | float)


def _count(fields: Any, names: tuple[str, ...]) -> int:
    for name in names if isinstance(fields, dict) else ():
        if (count := fields.get(name)) and is_token_count(count):
            return count
    return 0
