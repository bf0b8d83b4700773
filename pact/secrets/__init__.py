"""Finds secrets, so that what we record, pack or import is free of them.

This module knows them by the environment's variables. `keys` knows them by their shape, and `sensitive` by the words
around them.
"""

import os
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

SHORTEST = 8
"""Anything shorter could be a word."""
_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?![A-Z])(?!.*_(PATH|FILE|DIR)$)", re.I)
_ONLY_OF_A_SECRET = re.compile(r"(API_?KEY|_TOKEN|SECRET|PASSWORD|PASSWD)$", re.I)
_WORDS_UP_TO = 11
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[\d.,-]+|.{1,3}")
_PLACEHOLDER = re.compile(
    r"(sk-)?(empty|none|null|n/?a|x+|-+|\*+|0|1|dummy|fake|test|placeholder|unused|any(thing)?|local|ollama|vllm|pact"
    r"|lm-?studio|(no|not)[-_ ]?(a[-_ ]?)?(key|needed|required|used))",
    re.I,
)


def is_placeholder(key: str) -> bool:
    """Whether it is one of the well-known stand-ins, such as `EMPTY`, for a server that needs no key."""
    return bool(_PLACEHOLDER.fullmatch(key))


def is_word(secret: str) -> bool:
    """Whether any text may hold it by chance, as a short word or number."""
    return len(secret) <= _WORDS_UP_TO and bool(_WORD.fullmatch(secret))


def pattern_of(secret: str) -> re.Pattern[str]:
    """Finds it in a text: a short one only where it stands alone, and not inside a longer word."""
    escaped = re.escape(secret)
    return re.compile(escaped if len(secret) >= SHORTEST else rf"(?<![^\W_]){escaped}(?![^\W_])")


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """The text with `[secret]` in place of each of `secrets`."""
    for secret in filter(None, secrets):
        if secret in text:
            text = pattern_of(secret).sub("[secret]", text)
    return text


def secret_in(variable: str) -> str:
    """A variable's value, without the space that comes with a pasted key. Empty if it is not set."""
    return os.environ.get(variable, "").strip()


@lru_cache(1024)
def names_a_secret(variable: str) -> bool:
    return bool(_NAME.search(variable))


def held_secrets(variables: Collection[str] = (), also: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """Maps secrets to their variables: `variables` and all named like a secret, in the environment and `also`."""
    settings = ((name, value.strip()) for name, value in (*os.environ.items(), *also))
    return {value: name for name, value in settings if _is_secret(name, value, name in variables)}


def _is_secret(name: str, value: str, is_named: bool) -> bool:
    if not (value and (is_named or names_a_secret(name))) or is_placeholder(value):
        return False
    # A short value may be a setting, as in `SORT_KEY=col1` or `TOKEN_TTL=60s`.
    is_sure = bool(_ONLY_OF_A_SECRET.search(name)) or (is_named and names_a_secret(name))
    return len(value) >= SHORTEST or (is_sure and not is_word(value))
