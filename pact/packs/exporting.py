"""`pact pack export`: the same workspace gives the same bytes, from any folder, clock and umask."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from pact import __version__
from pact.errors import PactError, refusal, require_known
from pact.ir.model import Model
from pact.loader import find_workspace, load
from pact.packs.archive import Pack, unzipped, zipped
from pact.packs.contents import PackContents, contents_of, documents_of
from pact.packs.leaks import known_secrets, require_no_secrets
from pact.packs.manifest import FOLDER, FORMAT, MANIFEST, Manifest, listing, pack_id, root_digest
from pact.packs.members import PackMember, require_sound
from pact.packs.packer import Packer, PackOrder
from pact.packs.review import ExternalAccess, external_accesses


@dataclass(frozen=True)
class ExportedPack:
    """A new pack: its zip file's bytes, what it would run or call, and the files that were left out."""

    content: bytes
    pack: Pack
    review: list[ExternalAccess]
    left_out: dict[str, str]
    """Each path, and what it is."""


def export_pack(
    path: Path, built_in: Mapping[str, Model], order: PackOrder, outputs: tuple[Path, ...] = ()
) -> ExportedPack:
    """Packs the workspace at or around `path`, and reads the result back. `outputs` are paths of ours to skip."""
    source = find_workspace(path)
    documents = documents_of(source, outputs)
    _refuse_large_tables(source, documents, order)
    loaded = load(source, built_in, outputs=outputs, agentless=True)
    if not loaded.cases:
        raise refusal(str(source), "the workspace has no suites to pack", "no-suites", "add `evals/NAME/suite.yaml`")
    for name in order.suites:
        require_known("--suite", "suite", name, loaded.cases)
    try:
        packer = Packer(loaded, documents, order, outputs)
    except OSError as error:
        place = str(error.filename or source)
        raise refusal(place, f"cannot read it: {error.strerror}", "unreadable", "check the file") from None
    members, left_out = packer.collector.members, dict(sorted(packer.collector.left_out.items()))
    secrets = known_secrets({name for access in external_accesses(loaded) for name in access.variables}, loaded.root)
    require_no_secrets(members, secrets, loaded.root)
    require_sound(members, order.limits)
    contents = _read_back(members, built_in, left_out)
    packer.require_same(contents)
    files = listing(members)
    manifest = Manifest(
        schema=FORMAT,
        pack_id=pack_id(contents.summary.name, root_digest(files)),
        pack_version=order.version,
        root_digest=root_digest(files),
        pact_version=__version__,
        source=order.source,
        source_commit=order.source_commit,
        joins=packer.joins,
        workspace=contents.summary,
        docs=tuple(FOLDER + name for name in packer.docs),
        files=files,
    )
    require_no_secrets({MANIFEST: PackMember(manifest.to_bytes())}, secrets, loaded.root)
    content = zipped(manifest, members)
    return ExportedPack(content, unzipped(content, "the pack", order.limits), contents.review, left_out)


def _refuse_large_tables(source: Path, documents: list[str], order: PackOrder) -> None:
    """Refuses tables over the limit before they are loaded, which for a gigabyte takes minutes."""
    for name in documents:
        field, *below = PurePosixPath(name).parts
        if field == "evals" and len(below) > 1 and (not order.suites or below[0] in order.suites):
            order.limits.require_file(name, (source / name).stat().st_size)


def _read_back(
    members: Mapping[str, PackMember], built_in: Mapping[str, Model], left_out: Mapping[str, str]
) -> PackContents:
    try:
        return contents_of(members, built_in)
    except PactError as error:
        gone = ", ".join(f"`{name}` as {why}" for name, why in list(left_out.items())[:5])
        hint = f" (left out: {gone})" if gone else ""
        faults = (replace(each, cause=f"in the pack, {each.cause}", fix=each.fix + hint) for each in error.diagnostics)
        raise PactError(*faults) from None
