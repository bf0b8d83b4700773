"""Detached signatures on a pack's zip file, in `FILE.sig.json`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pact.errors import refusal
from pact.evidence.keys import Signature, Signer
from pact.evidence.trust import signers
from pact.loader.files import read_text
from pact.packs.archive import Pack
from pact.packs.manifest import FORMAT, Digest, PackRecord, read_record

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
