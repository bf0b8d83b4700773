"""The `pact pack` commands that work on files: each reads a pack or an index, or writes one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from pact.edits import replacing
from pact.errors import PactError, refusal
from pact.evidence.keys import Signer
from pact.ir.quantities import Size
from pact.packs.archive import Pack, read_pack, require_file
from pact.packs.contents import examine
from pact.packs.exporting import ExportedPack, export_pack
from pact.packs.importing import ImportedPack, import_pack
from pact.packs.index import PackIndex, create_index, install_target, read_index, verify_entry
from pact.packs.packer import PackOrder
from pact.packs.review import ExternalAccess
from pact.packs.verification import PackReader, VerifiedPack, beside, signed, verify_pack
from pact_catalog import built_in_models
from pact_grid.workspaces import require_outside_workspace


@dataclass(frozen=True)
class InspectedPack:
    """A pack whose archive is whole, though its documents may have faults."""

    pack: Pack
    review: list[ExternalAccess] | PactError
    """What it would run or call; or else the faults that keep that from being known."""


@dataclass(frozen=True)
class SignedPack:
    """A pack, and the file of signatures that was written for it."""

    pack: Pack
    file: Path
    signers: list[str]
    dropped: int
    """How many signatures in that file were for an earlier pack."""


def parse_size(text: str, flag: str) -> int:
    """Reads a size such as `20MiB`, or a count of bytes, that was typed after `flag`."""
    try:
        return TypeAdapter[int](Size).validate_python(int(text) if text.isdecimal() else text)
    except (ValueError, OverflowError):
        raise refusal(flag, f"`{text}` is no size", "invalid-value", "write it like `20MiB`, or in bytes") from None


def save_pack(workspace: Path, output: Path, order: PackOrder, store: Path | None = None) -> ExportedPack:
    """Packs the workspace at or around that path into the file `output`. A `store` inside it is left out."""
    require_outside_workspace(workspace, output)
    exported = export_pack(workspace, built_in_models(), order, (store, output) if store else (output,))
    with replacing(output) as file:
        file.write(exported.content)
    return exported


def inspect_pack(path: Path, reader: PackReader) -> InspectedPack:
    """Reads what a pack holds, and what it would run or call. Its signatures are not read."""
    pack = read_pack(path, reader.limits)
    try:
        return InspectedPack(pack, examine(pack, reader.built_in).review)
    except PactError as error:
        return InspectedPack(pack, error)


def check_pack(path: Path, reader: PackReader, signatures: Path | None = None) -> VerifiedPack | PactError:
    """Verifies a pack as `verify_pack` does, but returns a refusal. It raises only for a file that is not there."""
    for given in filter(None, (path, signatures)):
        require_file(given)
    return _or_refusal(partial(verify_pack, path, reader, signatures))


def sign_pack(path: Path, signer: Signer, reader: PackReader, signatures: Path | None = None) -> SignedPack:
    """Checks a pack, and adds a signature to the file `signatures`; by default, the one beside it."""
    pack, signatures = read_pack(path, reader.limits), signatures or beside(path)
    examine(pack, reader.built_in)
    written, dropped = signed(pack, signer, signatures)
    with replacing(signatures) as file:
        file.write(written.to_bytes())
    return SignedPack(pack, signatures, [each.key for each in written.signatures], dropped)


def save_index(
    packs: Sequence[Path], output: Path, reader: PackReader, base: Path | None = None, signatures: Sequence[Path] = ()
) -> PackIndex:
    """Verifies packs, and lists them in the file `output`, by their paths from `base` or else from its folder."""
    if output.suffix.lower() not in (".yaml", ".yml", ".json") or output.name.endswith(".sig.json"):
        raise refusal(str(output), "an index is a YAML or JSON file", "bad-flag", "call it `index.yaml`")
    index = create_index(packs, base or output.parent, reader, signatures)
    with replacing(output) as file:
        file.write(index.to_bytes(output))
    return index


def check_index(index: Path, reader: PackReader, base: Path | None = None) -> dict[str, VerifiedPack | PactError]:
    """Verifies every pack of an index. For each id, gives the pack or why it is refused."""
    folder = base or index.parent
    return {entry.id: _or_refusal(partial(verify_entry, entry, folder, reader)) for entry in read_index(index).packs}


def pack_from_index(
    index: Path, reader: PackReader, name: str | None = None, dest: Path | None = None, base: Path | None = None
) -> tuple[VerifiedPack, Path]:
    """Verifies one pack of an index, by default its only one. Gives it with the folder for `import_pack`.

    Without `dest`, that is a new folder in the current one, by the name that the index gives.
    """
    entry = read_index(index).entry(name)
    return verify_entry(entry, base or index.parent, reader), dest or install_target(entry, Path())


def take_pack(
    path: Path,
    dest: Path,
    reader: PackReader,
    signatures: Path | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> tuple[VerifiedPack, ImportedPack]:
    """Does `verify_pack` and then `import_pack`, and gives the results of both."""
    checked = verify_pack(path, reader, signatures)
    return checked, import_pack(checked, dest, reader.built_in, force, dry_run)


def install_pack(
    index: Path,
    reader: PackReader,
    name: str | None = None,
    dest: Path | None = None,
    base: Path | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> tuple[VerifiedPack, ImportedPack, Path]:
    """Does `pack_from_index` and then `import_pack`, and gives the results of both with the folder."""
    checked, dest = pack_from_index(index, reader, name, dest, base)
    return checked, import_pack(checked, dest, reader.built_in, force, dry_run), dest


def _or_refusal(verify: Callable[[], VerifiedPack]) -> VerifiedPack | PactError:
    try:
        return verify()
    except PactError as error:
        return error
