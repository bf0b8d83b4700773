"""Ed25519 keys and signatures."""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field

from pact.errors import refusal
from pact.loader.files import open_text

PREFIX = "ed25519:"
_LARGEST_KEY = 4096

PublicKey = Annotated[str, Field(pattern=r"^ed25519:[A-Za-z0-9+/]{43}=$")]
"""As it stands in `KEY.pub`, in signatures and in trust policies."""


class Signature(BaseModel):
    """An Ed25519 signature, with the public key that made it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    key: PublicKey
    signature: Annotated[str, Field(max_length=100)]

    def holds_for(self, purpose: str, payload: bytes) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(b64decode(self.key.removeprefix(PREFIX)))
            signature = b64decode(self.signature, validate=True)
            key.verify(signature, _message(purpose, payload))
        except (InvalidSignature, ValueError):
            return False
        # Base64's last character has spare bits, so other spellings give the same bytes.
        spelled = PREFIX + b64encode(key.public_bytes_raw()).decode(), b64encode(signature).decode()
        return spelled == (self.key, self.signature)


def _message(purpose: str, payload: bytes) -> bytes:
    """The bytes that are signed. `purpose` names the format, so that a signature holds for no other kind of thing."""
    return purpose.encode() + b"\0" + payload


class Signer:
    """Signs with one private key."""

    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.public = PREFIX + b64encode(key.public_key().public_bytes_raw()).decode()

    def sign(self, purpose: str, payload: bytes) -> Signature:
        return Signature(key=self.public, signature=b64encode(self._key.sign(_message(purpose, payload))).decode())


def keygen(path: Path) -> str:
    """Writes a private key that only its owner may read, and `PATH.pub`. Gives the public key. Overwrites nothing."""
    key, public = Ed25519PrivateKey.generate(), path.parent / f"{path.name}.pub"
    if taken := next((each for each in (path, public) if os.path.lexists(each)), None):
        raise refusal(str(taken), "it is there already, and a key is never overwritten", "exists", "name another file")
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
        public.write_text(f"{Signer(key).public}\n")
    except OSError as error:
        if path.is_file():
            path.unlink()
        raise refusal(str(path), f"cannot write it: {error.strerror}", "unwritable", "choose another path") from None
    return Signer(key).public


def read_signer(path: Path) -> Signer:
    """Reads a private key that `keygen` wrote. Raises `PactError`."""
    with open_text(path, str(path)) as file:
        content = file.read(_LARGEST_KEY).encode()
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := pem.load_pem_private_key(content, None), Ed25519PrivateKey):
            return Signer(key)
    fix = "name the file without `.pub`" if PREFIX.encode() in content else "make one with `pact keygen -o KEY`"
    raise refusal(str(path), "this is no Ed25519 private key in PEM without a password", "bad-key", fix)
