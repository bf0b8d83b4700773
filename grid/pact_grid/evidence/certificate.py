"""`pact.seal/v1`: what a signer vouches for.

A seal has a `certificate` and `signatures`. A signature is Ed25519 over `pact.seal/v1`, a zero byte, and the
certificate as RFC 8785 JSON. Keys are PKCS #8 PEM without a password, and a `.pub` file is `ed25519:` and the raw key
in Base64.
"""

import hashlib
import json
from typing import IO, Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from pact.digests import canonical_json
from pact.evidence.keys import Signature, Signer
from pact.evidence.trust import signers

FORMAT = "pact.seal/v1"
SEAL = "seal.json"

Kind = Literal["run", "lock", "campaign"]
Retention = Literal["complete", "hash-only"]
Name = Annotated[str, StringConstraints(pattern=r"^[^/\\.\x00][^/\\\x00]*$")]
ArtifactPath = Annotated[str, StringConstraints(pattern=r"^(runs|workspace)(/[^/\\.\x00][^/\\\x00]*)+$")]


class _Strict(BaseModel):
    """A part of a seal, which may have no field that the signature would not cover."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True, defer_build=True)


class Artifact(_Strict):
    """The size and digest of one sealed file."""

    size: int
    sha3_256: str

    @classmethod
    def of(cls, file: IO[bytes], most: int | None = None) -> Self:
        """Digests a file. It stops soon after `most` bytes, since an archive may unpack to any size."""
        digest, size = hashlib.sha3_256(), 0
        while (most is None or size <= most) and (chunk := file.read(2**20)):
            digest.update(chunk)
            size += len(chunk)
        return cls(size=size, sha3_256=digest.hexdigest())


class SealedLog(_Strict):
    """A run's log as it stood when it was sealed."""

    entries: int
    chain: str
    """At its last entry."""
    sha3_256: str
    """Of the whole log, with its bodies, whatever the retention."""


class Certificate(_Strict):
    """What is signed: the subject, its logs and files, and the code that they were made with."""

    format: Literal["pact.seal/v1"] = Field(alias="schema")
    kind: Kind
    subject: Name
    """The run's id, the lock's file, or the campaign."""
    pact: str
    retention: Retention
    reducer: str
    checks: dict[str, str]
    """The digests of the code that replays the runs, and of the code behind each kind of check in them."""
    logs: dict[Name, SealedLog]
    artifacts: dict[ArtifactPath, Artifact]

    def payload(self) -> bytes:
        return canonical_json(self.model_dump(mode="json"))


class Seal(_Strict):
    """A certificate with its signatures."""

    certificate: Certificate
    signatures: tuple[Signature, ...] = ()

    def signed(self, signer: Signer) -> "Seal":
        others = (each for each in self.signatures if each.key != signer.public)
        return Seal(certificate=self.certificate, signatures=(*others, signer.sign(FORMAT, self.certificate.payload())))

    def signers(self) -> list[str] | None:
        """The signers' public keys, or None if a signature does not hold."""
        return signers(self.signatures, FORMAT, self.certificate.payload())

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=1) + "\n"


def log_path(run: str) -> str:
    return f"runs/{run}/run.jsonl"


def report_path(run: str) -> str:
    return f"runs/{run}/report.json"
