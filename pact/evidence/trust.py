"""Whom and what a reader trusts. It never comes from the thing that is checked."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pact.errors import refusal
from pact.evidence.keys import PREFIX, Signature
from pact.ir.document import Document, Names, invalid
from pact.loader.files import read_text
from pact.loader.validation import validated
from pact.loader.yaml_nodes import read_yaml

_KEY = re.compile(r"ed25519:[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")


def _keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    if odd := next((key for key in keys if not _KEY.fullmatch(key)), None):
        raise invalid(f"`{odd[:20]}…` is no public key", "paste the one line of its `.pub` file")
    return tuple(dict.fromkeys(keys))


class TrustPolicy(Document):
    """The keys that a reader trusts, and how many of them must have signed."""

    trusted_keys: Annotated[Names, AfterValidator(_keys)] = ()
    required_signatures: Annotated[int, Field(ge=1)] = 1
    """By different keys among `trusted_keys`."""
    allow_unsigned: bool = False
    """For packs. A run, a lock or a campaign's result is never trusted unsigned."""
    reducers: Names | None = None
    """The digests that a run's reducer may have. By default, that of the reader's own PACT."""
    checks: Names | None = None
    """Likewise for the code of its checks."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.required_signatures > len(self.trusted_keys) and not self.allow_unsigned:
            raise invalid("it requires more signatures than it has `trusted_keys`", "add keys, or require fewer")
        return self

    def objection(self, signers: Iterable[str]) -> str | None:
        """Why these keys, whose signatures hold, do not suffice."""
        keys = set(signers)
        trusted = len(keys & set(self.trusted_keys))
        if trusted >= self.required_signatures:
            return None
        if not trusted:
            return f"it is signed by {', '.join(sorted(keys))}, which you do not trust" if keys else "it is not signed"
        return f"it has {trusted} trusted of the {self.required_signatures} signatures that you require"


def signers(signatures: Sequence[Signature], purpose: str, payload: bytes) -> list[str] | None:
    """The keys of these signatures, or None if one of them does not hold."""
    return [each.key for each in signatures] if all(each.holds_for(purpose, payload) for each in signatures) else None


def read_trust(path: Path) -> TrustPolicy:
    """Reads a trust policy, or a `.pub` file, which stands for a policy that trusts its keys."""
    text = read_text(path, str(path))
    if "PRIVATE KEY" in text:
        raise refusal(str(path), "this is a private key", "bad-key", f"name `{path}.pub`, and keep this one secret")
    written = f"trusted_keys: {text.split()}" if text.lstrip().startswith(PREFIX) else text
    return validated(read_yaml(written, str(path)), TrustPolicy)
