"""Which variables of an environment hold secrets. What we record, pack or import is kept free of their values."""

import os
import re
from collections.abc import Collection, Iterable

SHORTEST = 8
"""Anything shorter could be a word."""
_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?![A-Z])(?!.*_(PATH|FILE|DIR)$)", re.I)


def secret_in(variable: str) -> str:
    """Without the space that comes with a pasted key. Empty if it is not set."""
    return os.environ.get(variable, "").strip()


def names_a_secret(variable: str) -> bool:
    return bool(_NAME.search(variable))


def held_secrets(variables: Collection[str] = (), also: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """Each value with its name: of `variables` and all that are named like a secret, in the environment and `also`."""
    settings = ((name, value.strip()) for name, value in (*os.environ.items(), *also))
    return {v: name for name, v in settings if len(v) >= SHORTEST and (name in variables or names_a_secret(name))}
