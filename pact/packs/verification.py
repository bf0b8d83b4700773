"""`pact pack verify`: the archive, then its signatures, and only then what its files say."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pact.errors import refusal
from pact.evidence.trust import TrustPolicy
from pact.ir.model import Model
from pact.packs.archive import Pack, read_pack
from pact.packs.contents import PackContents, examine
from pact.packs.members import DEFAULT_LIMITS, SizeLimits
from pact.packs.signing import beside, signers_of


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
