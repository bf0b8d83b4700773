"""Canonical JSON (RFC 8785) and the digests that name things by their content."""

import hashlib
from typing import Any

import rfc8785

_PREFIX = "sha256:"


def canonical_json(value: Any) -> bytes:
    return rfc8785.dumps(value)


def digest_bytes(data: bytes) -> str:
    return _PREFIX + hashlib.sha256(data).hexdigest()


def digest(value: Any) -> str:
    """The digest of a JSON value. It is the same for equal values, whatever the order of their keys."""
    return digest_bytes(canonical_json(value))


def hex_of(named: str, length: int | None = None) -> str:
    """A digest's hexadecimal digits, or the first `length` of them."""
    return named.removeprefix(_PREFIX)[:length]
