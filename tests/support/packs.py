"""Makes packs, sound and otherwise, and looks at what an import left."""

import hashlib
import io
import json
import os
import stat
import warnings
import zipfile

import rfc8785

from pact.packs.exporting import export_pack
from pact.packs.importing import import_pack
from pact.packs.packer import PackOrder
from pact.packs.verification import PackReader, verify_pack
from pact_catalog import built_in_models
from tests.support.commands import write
from tests.support.loading import BASE, CASES

READER = PackReader(built_in_models())
FILE, LINK = stat.S_IFREG | 0o644, stat.S_IFLNK | 0o777


def small(root, files=None):
    return write(root, BASE | CASES | (files or {}))


def exported(root, **order):
    return export_pack(root, built_in_models(), PackOrder(**order))


def packed(root, to=None, **order):
    to = to or root.parent / f"{root.stem}.zip"
    to.write_bytes(exported(root, **order).content)
    return to


def imported(pack, dest, **flags):
    return import_pack(verify_pack(pack, READER), dest, built_in_models(), **flags)


def names_in(pack):
    with zipfile.ZipFile(pack) as archive:
        return {name.removeprefix("workspace/") for name in archive.namelist()} - {"manifest.json"}


def snapshot(root):
    """Every entry below `root`, with a file's bytes or a link's target."""
    paths = (root / top / name for top, folders, files in os.walk(root) for name in (*folders, *files))
    return {
        path.relative_to(root).as_posix(): path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes()
        for path in paths
    }


def entry(name, content=b"text", mode=FILE, **fields):
    info = zipfile.ZipInfo()
    info.filename, info.external_attr, info.create_system = name, mode << 16, 3
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content.encode() if isinstance(content, str) else content


def rewrite(pack, add=(), drop=(), relist=True, edit=None):
    """With `relist`, the manifest agrees with the new members, so that only the rule under test can object."""
    with zipfile.ZipFile(pack) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        kept = [(info, archive.read(info)) for info in archive.infolist()[1:] if info.filename not in drop]
    entries = [*kept, *add]
    if relist:
        manifest["files"] = sorted((_listed(*each) for each in entries), key=lambda file: file["path"])
        root = hashlib.sha256(rfc8785.dumps(manifest["files"])).hexdigest()
        manifest |= {"root_digest": f"sha256:{root}", "pack_id": manifest["pack_id"][:-12] + root[:12]}
    if edit:
        edit(manifest)
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w") as archive:
        for info, content in [entry("manifest.json", json.dumps(manifest))] * ("manifest.json" not in drop) + entries:
            archive.writestr(info, content)
    pack.write_bytes(buffer.getvalue())
    return pack


def _listed(info, content):
    is_link = stat.S_ISLNK(mode := info.external_attr >> 16)
    return {
        "path": info.filename,
        "type": "symlink" if is_link else "file",
        "size": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
        "executable": not is_link and bool(mode & 0o100),
    }
