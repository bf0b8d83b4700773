"""A static list of packs in a folder, with their digests. It needs no server, and vouches for nobody."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pact.errors import Diagnostic, PactError, refusal, suggestion
from pact.ir.document import Document, Names, invalid
from pact.loader.files import read_text
from pact.loader.validation import validated
from pact.loader.yaml_nodes import read_document
from pact.loader.yaml_text import as_yaml
from pact.packs.archive import Pack, read_pack
from pact.packs.manifest import Digest
from pact.packs.members import fault_in_path
from pact.packs.verification import PackReader, VerifiedPack, beside, verified, verify_pack
from pact.portable import fault_in_name

_LARGEST = 8 * 2**20


def _inside(path: str) -> str:
    if fault := fault_in_path(path):
        raise invalid(fault, "keep it below the index's folder, or the one that `--base-dir` names", "unsafe-path")
    return path


def _plain_name(name: str) -> str:
    if fault_in_name(name) or name.startswith("."):
        raise invalid("this is not the plain name of a folder", "use letters, digits and hyphens", "unsafe-path")
    return name


_Inside = Annotated[str, AfterValidator(_inside)]


class PackIndexEntry(Document):
    """One pack of an index: its names, its digests, and where its files lie."""

    id: str
    name: str | None = None
    version: str
    suites: Names
    root_digest: Digest
    digest: Digest
    """Of the zip file."""
    size: int
    path: _Inside
    signatures: _Inside | None = None
    target: Annotated[str, AfterValidator(_plain_name)]
    """The folder that it is installed in, unless the reader names one."""


class PackIndex(Document):
    """An index file, which lists packs."""

    format: Literal["pact.pack-index/v1"] = Field(alias="schema")
    packs: Annotated[tuple[PackIndexEntry, ...], Field(min_length=1)]

    def data(self) -> dict[str, object]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def to_bytes(self, path: Path) -> bytes:
        if path.suffix.lower() == ".json":
            return self.model_dump_json(by_alias=True, exclude_none=True, indent=1).encode()
        return as_yaml(self.data()).encode()

    def entry(self, wanted: str | None) -> PackIndexEntry:
        """Finds an entry by its id, its name or `NAME@VERSION`. None stands for the only one."""
        found = [e for e in self.packs if wanted is None or wanted in (e.id, e.name, f"{e.name}@{e.version}")]
        if len(found) > 1:
            fix = f"name one of {', '.join(f'`{each.id}`' for each in found[:20])}"
            raise refusal("--pack", "the index has several such packs", "ambiguous-pack", fix)
        if not found:
            fix = suggestion(str(wanted), [name for each in self.packs for name in (each.id, each.name) if name])
            raise refusal("--pack", f"unknown pack `{wanted}`", "unknown-pack", fix)
        return found[0]


def create_index(packs: Sequence[Path], base: Path, reader: PackReader, signatures: Sequence[Path] = ()) -> PackIndex:
    """Verifies and lists packs. `signatures` go with `packs` in order; by default each has those beside it."""
    if not packs or len(signatures) not in (0, len(packs)):
        raise refusal("--pack", "name at least one pack, and signatures for all or none", "bad-flag", "see `--help`")
    entries: dict[str, PackIndexEntry] = {}
    for at, path in enumerate(packs):
        signed = signatures[at] if signatures else beside(path) if beside(path).exists() else None
        try:
            pack = verify_pack(path, reader, signed).pack
        except PactError as error:
            raise PactError(*(_in(path, fault) for fault in error.diagnostics)) from None
        if (pack_id := pack.manifest.pack_id) in entries:
            raise refusal(str(path), f"the pack `{pack_id}` is given twice", "duplicate-key", "name it once")
        places = {"path": _relative(path, base), "signatures": signed and _relative(signed, base), "target": pack_id}
        entries[pack_id] = PackIndexEntry.model_validate(_facts(pack) | places)
    return PackIndex(schema="pact.pack-index/v1", packs=tuple(entries[key] for key in sorted(entries)))


def _in(path: Path, fault: Diagnostic) -> Diagnostic:
    return fault if fault.place.file.startswith(str(path)) else fault.below(str(path))


def _facts(pack: Pack) -> dict[str, object]:
    manifest = pack.manifest
    return {
        "digest": pack.digest,
        "size": pack.size,
        "id": manifest.pack_id,
        "name": manifest.workspace.name,
        "version": manifest.pack_version,
        "suites": tuple(suite.name for suite in manifest.workspace.suites),
        "root_digest": manifest.root_digest,
    }


def _relative(path: Path, base: Path) -> str:
    name = os.path.relpath(path.resolve(), base.resolve())
    if fault := fault_in_path(name):
        fix = "keep it below the index's folder, or name a folder above it with `--base-dir`"
        raise refusal(str(path), f"as `{name}`, {fault}", "unsafe-path", fix)
    return name


def read_index(path: Path) -> PackIndex:
    index = validated(read_document(read_text(path, str(path), _LARGEST), str(path)), PackIndex)
    if len({entry.id for entry in index.packs}) < len(index.packs):
        raise refusal(str(path), "it lists one id twice", "duplicate-key", "create the index again")
    return index


def verify_entry(entry: PackIndexEntry, base: Path, reader: PackReader) -> VerifiedPack:
    """Verifies a listed pack. Raises `PactError` unless it is the one that is listed, and is fit to import."""
    for name in filter(None, (entry.path, entry.signatures)):
        if not Path(os.path.realpath(base / name)).is_relative_to(base.resolve()):
            raise refusal(name, "a link leads out of the index's folder", "unsafe-link", "put the file itself there")
    pack = read_pack(path := base / entry.path, reader.limits)
    for field, value in _facts(pack).items():
        if getattr(entry, field) != value:
            cause = f"its `{field}` is not the one in the index"
            raise refusal(str(path), cause, "index-mismatch", "get the pack and the index again from their sender")
    return verified(pack, path, reader, base / entry.signatures if entry.signatures else None)


def install_target(entry: PackIndexEntry, here: Path) -> Path:
    """The entry's folder, which must be new: an index does not get to choose among the reader's own."""
    if os.path.lexists(target := here / entry.target):
        raise refusal(str(target), "it is there already", "exists", "name it, or another folder, with `--dest`")
    return target
