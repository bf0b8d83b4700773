"""The zip file. Reading it trusts no header and writes nothing."""

import io
import stat
import struct
import sys
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pact.digests import digest_bytes
from pact.errors import PactError, refusal
from pact.packs.exclusions import why_never_packed
from pact.packs.manifest import FOLDER, MANIFEST, Manifest, listed, listing, pack_id, read_record, root_digest
from pact.packs.members import (
    MOST_MEMBERS,
    PackMember,
    SizeLimits,
    require_distinct,
    require_path,
    require_sound,
    too_many,
)

LARGEST_MANIFEST = 8 * 2**20
_HEADERS = 16 * 2**20
"""What the file may hold beyond its members."""
_UNIX, _DOS_FOLDER, _ENCRYPTED = 3, 0x10, 0x41
_LINK_FIELDS = {0x000D: 12, 0x756E: 14}
"""PKWARE's and ASi's extra fields for Unix, which past these lengths name a link's target or a device."""
AGAIN = "ask its sender to export it again"


@dataclass(frozen=True)
class Pack:
    """A pack's zip file, read into memory. Its members agree with its manifest, and keep every rule."""

    manifest: Manifest
    members: Mapping[str, PackMember]
    """By their paths in the workspace."""
    digest: str
    """Of the zip file. This is what is signed."""
    size: int


def zipped(manifest: Manifest, members: Mapping[str, PackMember]) -> bytes:
    """A pack's zip file. Nothing is compressed: builds of zlib differ, and a pack is the same on every machine."""
    entries = {MANIFEST: PackMember(manifest.to_bytes())} | {FOLDER + path: each for path, each in members.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in sorted(entries.items()):
            mode = stat.S_IFLNK | 0o777 if member.is_link else stat.S_IFREG | (0o755 if member.executable else 0o644)
            info = zipfile.ZipInfo(name, (1980, 1, 1, 0, 0, 0))
            info.create_system, info.external_attr = _UNIX, mode << 16
            archive.writestr(info, member.content)
    return buffer.getvalue()


def require_file(path: Path) -> None:
    if not path.is_file():
        raise refusal(str(path), "there is no such file", "unreadable", "check the path")


def read_pack(path: Path, limits: SizeLimits) -> Pack:
    """Reads a pack's file, once, so that what is hashed, checked and imported are the same bytes."""
    require_file(path)
    try:
        limits.require_pack(str(path), (size := path.stat().st_size) - _HEADERS)
        with path.open("rb") as file:
            content = file.read(size)
    except OSError as error:
        raise refusal(str(path), f"cannot read it: {error.strerror}", "unreadable", "check the file") from None
    return unzipped(content, str(path), limits)


def unzipped(content: bytes, name: str, limits: SizeLimits) -> Pack:
    # `zipfile` would parse a million entries before we could count them. Packed workbooks have some of their own.
    if content.count(b"PK\1\2") > 10 * MOST_MEMBERS:
        raise too_many(name)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = _entries(archive, name, limits)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError, RuntimeError) as error:
        raise refusal(name, f"this is no zip file, or a damaged one: {error}"[:300], "bad-pack", AGAIN) from None
    if (written := entries.pop(MANIFEST, None)) is None or written.is_link:
        raise refusal(name, f"it has no `{MANIFEST}`, so it is no pack", "bad-pack", "make one with `pact pack export`")
    manifest = read_record(Manifest, written.content, MANIFEST, "bad-manifest", f"update PACT, or {AGAIN}")
    members = {path.removeprefix(FOLDER): member for path, member in entries.items() if path.startswith(FOLDER)}
    require_sound(members, limits)
    _require_as_listed(manifest, entries)
    for path in members:
        if why := why_never_packed(path):
            raise refusal(FOLDER + path, f"a pack never holds {why}", "never-packed", AGAIN)
    return Pack(manifest, members, digest_bytes(content), len(content))


def _entries(archive: zipfile.ZipFile, name: str, limits: SizeLimits) -> dict[str, PackMember]:
    infos = archive.infolist()
    limits.require_pack(name, 0, len(infos) - 1)
    for info in infos:
        if kind := _special(info):
            cause = f"it is {kind}, and a pack holds only files and symbolic links"
            raise refusal(info.filename[:200], cause, "special-file", AGAIN)
        require_path(info.orig_filename)
        # Python cannot bound what the other methods unpack.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & _ENCRYPTED:
            raise refusal(info.filename, "it is encrypted, or compressed by other than deflate", "bad-pack", AGAIN)
    require_distinct(info.filename for info in infos)
    entries, total = {}, 0
    for info in infos:
        path, claimed, mode = info.filename, info.file_size, info.external_attr >> 16
        info.file_size = sys.maxsize  # Or `zipfile` would stop where the header says, and hide the rest.
        with archive.open(info) as file:
            content = file.read((LARGEST_MANIFEST if path == MANIFEST else min(limits.file, limits.pack - total)) + 1)
        if path != MANIFEST:
            limits.require_file(path, len(content))
            limits.require_pack(path, total := total + len(content))
        elif len(content) > LARGEST_MANIFEST:
            raise refusal(path, f"a manifest may hold {LARGEST_MANIFEST // 2**20} MiB", "too-large", AGAIN)
        if len(content) != claimed:
            raise refusal(path, f"it holds {len(content):,} bytes, and its header says {claimed:,}", "bad-pack", AGAIN)
        entries[path] = PackMember(content, stat.S_ISLNK(mode), stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR))
    return entries


def _special(info: zipfile.ZipInfo) -> str | None:
    mode, extra = info.external_attr >> 16, info.extra
    if info.filename.endswith("/") or stat.S_ISDIR(mode) or info.external_attr & _DOS_FOLDER:
        return "a folder"
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFLNK):
        return "a device, pipe or socket"
    if mode & (stat.S_ISUID | stat.S_ISGID):
        return "set to run as its owner or group"
    while len(extra) >= 4:
        field, length = struct.unpack_from("<HH", extra)
        if length > _LINK_FIELDS.get(field, length):
            return "a hard link"
        extra = extra[4 + length :]
    return None


def _require_as_listed(manifest: Manifest, entries: Mapping[str, PackMember]) -> None:
    files = {file.path: file for file in manifest.files}
    for path in sorted(entries.keys() | files.keys()):
        if path not in files:
            raise refusal(path, "the manifest does not list it", "unlisted-file", AGAIN)
        if path not in entries:
            raise refusal(path[:200], "the manifest lists it, and the pack lacks it", "missing-file", AGAIN)
        found, said = listed(path, entries[path]).data(), files[path].data()
        if field := next((field for field in ("sha256", *said) if found[field] != said[field]), None):
            cause = f"its `{field}` is {found[field]}, and the manifest says {str(said[field])[:64]}"
            raise refusal(path, cause, "changed-file", AGAIN)
        if not path.startswith(FOLDER):
            raise refusal(path, f"it lies outside `{FOLDER}`", "unsafe-path", AGAIN)
    ordered = listing({path.removeprefix(FOLDER): member for path, member in entries.items()})
    root = root_digest(ordered)
    recomputed = {"files": ordered, "root_digest": root, "pack_id": pack_id(manifest.workspace.name, root)}
    recomputed["docs"] = tuple(path for path in manifest.docs if path in files)
    for field, value in recomputed.items():
        if getattr(manifest, field) != value:
            raise mismatch(field)


def mismatch(field: str) -> PactError:
    return refusal(MANIFEST, f"its `{field}` is not what the pack's files give", "manifest-mismatch", AGAIN)
