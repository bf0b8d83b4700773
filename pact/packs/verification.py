"""Signs a pack, in `FILE.sig.json`, and verifies it: the archive, its signatures, and only then what its files say."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pact.errors import refusal
from pact.evidence.keys import Signature, Signer
from pact.evidence.trust import TrustPolicy, signers
from pact.ir.model import Model
from pact.loader.files import read_text
from pact.packs.archive import Pack, read_pack
from pact.packs.contents import PackContents, examine
from pact.packs.manifest import FORMAT, Digest, PackRecord, read_record
from pact.packs.members import DEFAULT_LIMITS, SizeLimits

_LARGEST = 2**20


class Signatures(PackRecord):
    """The file of a pack's signatures."""

    format: Literal["pact.pack-signatures/v1"] = Field(alias="schema")
    digest: Digest
    signatures: Annotated[tuple[Signature, ...], Field(max_length=1000)]


def beside(pack: Path) -> Path:
    return pack.with_name(f"{pack.name}.sig.json")


def _read(path: Path) -> Signatures:
    if not path.is_file():
        raise refusal(str(path), "there is no such file of signatures", "unreadable", "check the path")
    text = read_text(path, str(path), _LARGEST)
    return read_record(Signatures, text, str(path), "bad-signature", "remove it, and sign the pack again")


def signers_of(pack: Pack, path: Path) -> list[str]:
    """The keys that signed a pack. Refuses the file if any signature in it does not hold."""
    written, fix = _read(path), "get the pack and its signatures again from their sender"
    if written.digest != pack.digest:
        raise refusal(str(path), "it signs another pack, or this one before it was changed", "bad-signature", fix)
    if (keys := signers(written.signatures, FORMAT, pack.digest.encode())) is None:
        raise refusal(str(path), "a signature in it does not hold", "bad-signature", fix)
    return sorted(set(keys))


def signed(pack: Pack, signer: Signer, path: Path) -> tuple[Signatures, int]:
    """Adds a signature to those in `path`, and counts those that are dropped as they do not hold for this pack."""
    earlier, payload = _read(path).signatures if path.exists() else (), pack.digest.encode()
    kept = [each for each in earlier if each.holds_for(FORMAT, payload)]
    by_key = {each.key: each for each in (*kept, signer.sign(FORMAT, payload))}
    signatures = tuple(by_key[key] for key in sorted(by_key))
    written = Signatures(schema="pact.pack-signatures/v1", digest=pack.digest, signatures=signatures)
    return written, len(earlier) - len(kept)


@dataclass(frozen=True)
class PackReader:
    """The models, trust policy and size limits that a pack is read with. None of them comes from a pack."""

    built_in: Mapping[str, Model]
    trust: TrustPolicy | None = None
    limits: SizeLimits = DEFAULT_LIMITS


@dataclass(frozen=True)
class VerifiedPack:
    """A pack that is fit to import, with its contents and its signers."""

    pack: Pack
    contents: PackContents
    signers: list[str]
    trusted: bool
    """Whether the reader's policy vouches for enough signers. Without a policy, nobody is trusted."""


def verify_pack(path: Path, reader: PackReader, signatures: Path | None = None) -> VerifiedPack:
    """Checks a pack and its signatures, by default those beside it. Raises `PactError` if it is unfit to import."""
    return verified(read_pack(path, reader.limits), path, reader, signatures)


def verified(pack: Pack, path: Path, reader: PackReader, signatures: Path | None) -> VerifiedPack:
    signers = signers_of(pack, signatures or beside(path)) if signatures or beside(path).exists() else []
    objection = reader.trust.objection(signers) if reader.trust else None
    if reader.trust and objection and not reader.trust.allow_unsigned:
        raise refusal(str(path), objection, "untrusted", "ask for a signature by a key that you trust")
    return VerifiedPack(pack, examine(pack, reader.built_in), signers, bool(reader.trust) and not objection)
