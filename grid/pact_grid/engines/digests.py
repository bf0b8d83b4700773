"""Digests of what an engine loads. A large file is read for this once, and one from the hub never."""

import hashlib
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from pact.digests import digest, digest_bytes, hex_of
from pact_grid.engines.engine import Install, package_beside, user_cache
from pact_grid.engines.weights import files_of, header_of

_REMEMBERED_FROM = 16 * 2**20
_TOKENIZER = re.compile(r"token|vocab|merges|chat_template|\.model$")


def digests_of(place: Path, engine: str, install: Install) -> dict[str, Any]:
    """`weights`, `tokenizer` and `runtime`, each a list of parts with `name`, `sha256` and `bytes`."""
    if os.environ.get("PACT_HASH_WEIGHTS") == "0":
        return {"runtime": _runtime(engine, install)}
    with ThreadPoolExecutor() as pool:
        parts = list(pool.map(part_of, files_of(place)))
    if place.is_file():
        weights, tokenizer = parts, [_packed_tokenizer(place)]
    else:
        tokenizer = [part for part in parts if _TOKENIZER.search(part["name"])]
        weights = [part for part in parts if part not in tokenizer]
    return {"weights": weights, "tokenizer": tokenizer, "runtime": _runtime(engine, install)}


def with_files(digests: dict[str, Any], files: Iterable[Path]) -> dict[str, Any]:
    """The digests of some weights, with those of their LoRA and of the files that were made of either."""
    return digests | {"weights": [*digests["weights"], *map(part_of, files)]} if "weights" in digests else digests


def _runtime(engine: str, install: Install) -> list[dict[str, Any]]:
    """A Python package lists the digest of each of its files. Its commands and bytecode hold local paths."""
    package = package_beside(install.command, engine)
    if listed := package and package.read_text("RECORD"):
        lines = (line for line in listed.splitlines() if not re.match(r"\.\./|.*(\.pyc,|\.dist-info/)", line))
        return [_of_bytes(f"{engine} RECORD", "\n".join(sorted(lines)).encode())]
    return [part_of(Path(file)) for file in (install.command, *install.libraries)]


def _packed_tokenizer(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        spans = header_of(file).tokenizer
        return _of_bytes("tokenizer.*", b"".join(os.pread(stream.fileno(), s.stop - s.start, s.start) for s in spans))


def _of_bytes(name: str, data: bytes) -> dict[str, Any]:
    return {"name": name, "sha256": hex_of(digest_bytes(data)), "bytes": len(data)}


def part_of(file: Path) -> dict[str, Any]:
    return {"name": file.name, "sha256": _sha256(file.resolve()), "bytes": file.stat().st_size}


def _sha256(file: Path) -> str:
    if file.parent.name == "blobs" and re.fullmatch(r"[0-9a-f]{64}", file.name):
        return file.name  # The hub's cache names a large file for its digest.
    stat = file.stat()
    # By the time of the last change, which unlike that of the last write cannot be set back.
    name = hex_of(digest(f"{file!r} {stat.st_ino} {stat.st_size} {stat.st_ctime_ns}"))
    note = user_cache() / "digests" / name
    with suppress(OSError):
        if len(known := note.read_text()) == 64:
            return known
    with file.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    if stat.st_size >= _REMEMBERED_FROM:
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(found)
    return found
