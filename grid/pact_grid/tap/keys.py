"""Takes a model's key out of its replies, since a server may repeat the header that it was sent."""

from collections.abc import Sequence
from typing import Any

import orjson

from pact.harness.events import TrialError
from pact.secrets import held_secrets, is_placeholder, is_word, pattern_of, secret_in, without_secrets
from pact_grid.protocol.plan import Binding

_NO_TEXT = ("role", "type", "object", "finish_reason")
"""Fields that hold a word of the protocol, which a short key may happen to be."""
_LABELS = ("id", "model", "system_fingerprint")
"""Fields that no check reads, so that a word can be taken out of them without changing a mark."""


def keys_of(binding: Binding, key: str) -> list[str]:
    """The keys that its requests may carry. Where none is named, LiteLLM takes a provider's from the environment."""
    maker = (binding.provider or "").partition("/")[0].upper()
    taken = [*held_secrets(), secret_in(f"{maker}_API_KEY")] if maker else []
    return [each for each in dict.fromkeys([key] if key else taken) if each and not is_placeholder(each)]


def without_keys(response: dict[str, Any], keys: Sequence[str], request: bytes) -> dict[str, Any]:
    """The response, less the keys. Raises `TrialError` where one cannot be told from a word of the answer."""
    written = orjson.dumps(response) if keys else b""
    for key in keys:
        # A word that the prompt itself holds is no news, and may well be the answer.
        if orjson.dumps(key)[1:-1] in written and not (is_word(key) and _is_in_prompt(key, request)):
            response = _without(response, key)
    return response


def _is_in_prompt(word: str, request: bytes) -> bool:
    messages = orjson.loads(request).get("messages", ())
    return any(pattern_of(word).search(str(message.get("content"))) for message in messages)


def _field_without(name: str, value: Any, key: str) -> Any:
    if name in _NO_TEXT:
        return value
    return without_secrets(value, [key]) if name in _LABELS and isinstance(value, str) else _without(value, key)


def _without(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _field_without(name, each, key) for name, each in value.items()}
    if isinstance(value, list):
        return [_without(each, key) for each in value]
    if not isinstance(value, str):
        return value
    if not is_word(key):
        return without_secrets(value, [key])
    if pattern_of(key).search(value := value.replace(f"Bearer {key}", "Bearer [secret]")):
        fix = "give the server a longer one, or `EMPTY` if it needs none"
        raise TrialError("request", f"the reply holds the model's key, which could also be a word of the answer; {fix}")
    return value
