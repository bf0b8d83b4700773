"""The job's folder, as a zip file: the files that the loader read, and PACT itself."""

import io
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from importlib.metadata import distribution
from importlib.resources import files
from itertools import islice
from pathlib import Path, PurePosixPath

from pact.errors import refusal
from pact.ir.quantities import show_size
from pact.loader import LoadedWorkspace
from pact.loader.code_files import runs_code
from pact.loader.expansion import is_always_skipped
from pact_grid.plan import judge_errors

DISTRIBUTION = "pact-grid"
UPLOAD_LIMIT = 100 * 2**20
"""The largest request that Ray's dashboard takes."""

_HOST = "host"
_MOST_NAMED = 5
_MOST_LOOKED_AT = 1000
_PACKAGES = ("pact", "pact_adapters", "pact_catalog", "pact_hardware", "pact_grid")


def root_in_bundle(loaded: LoadedWorkspace) -> str:
    """The workspace's folder in the bundle. It keeps its name, since a lone agent is named for it."""
    return f"workspace/{loaded.root.name}"


def host_flags(loaded: LoadedWorkspace) -> list[str]:
    """What names the host in the bundle, from the workspace's folder there."""
    if (host := loaded.host) is None:
        return []
    if host.source is None:
        raise refusal("the host", "a host made in Python cannot be sent", "not-sent", "write it as a file")
    return [f"--host=../../{_HOST}/{host.source.relative_to(host.root)}"]


def make_bundle(loaded: LoadedWorkspace) -> bytes:
    """Zips the workspace, its host and PACT. Raises `PactError` if that is more than Ray takes."""
    measured = [judge_errors.FILE] if (loaded.root / judge_errors.FILE).exists() else []
    read = {f"{root_in_bundle(loaded)}/{name}": loaded.root / name for name in (*loaded.files, *measured)}
    read |= {f"{_HOST}/{name}": loaded.host.root / name for name in loaded.host.files} if loaded.host else {}
    archive = zipped({**dict(_pact()), **read})
    if len(archive) >= UPLOAD_LIMIT:
        largest = max(loaded.files, key=lambda name: (loaded.root / name).stat().st_size)
        cause = f"the workspace is {show_size(len(archive))} when compressed, and Ray takes {show_size(UPLOAD_LIMIT)}"
        fix = "name unused files in `.pactignore`, or copy the workspace to the head and use `pact grid run --ray auto`"
        raise refusal(largest, f"{cause}; this is its largest file", "too-large", fix)
    return archive


def marked_for(job: str, bundle: bytes) -> bytes:
    """The bundle with other bytes for each job. Jobs that send the same bytes share one folder on a node."""
    with zipfile.ZipFile(buffer := io.BytesIO(bundle), "a") as archive:
        archive.comment = job.encode()
    return buffer.getvalue()


def left_behind(loaded: LoadedWorkspace) -> str | None:
    """A warning of the files that are not sent, where the workspace has code that could miss them."""
    if not runs_code(loaded.written.data()):
        return None
    sent = set(loaded.files)
    if not (left := list(islice((name for name in _files_in(loaded.root) if name not in sent), _MOST_LOOKED_AT))):
        return None
    code = b"\n".join((loaded.root / name).read_bytes() for name in sent if name.endswith(".py"))
    # First those that the code mentions, and then those nearest the top.
    left.sort(key=lambda name: (os.fsencode(PurePosixPath(name).stem) not in code, name.count("/"), name))
    names = ", ".join(f"`{name}`" for name in left[:_MOST_NAMED])
    if more := len(left[_MOST_NAMED:]):
        names += f" and at least {more:,} more" if len(left) == _MOST_LOOKED_AT else f" and {more:,} more"
    fix = "list under the workspace's `include` those that a tool, check or app reads"
    return f"warning: not sent to the cluster: {names}; {fix}"


def _files_in(root: Path) -> Iterator[str]:
    """The files below `root`, less hidden ones, READMEs and the like, and installed packages."""
    for folder, folders, names in os.walk(root):
        here = PurePosixPath(Path(folder).relative_to(root))
        if here.parts and (here.name == "node_modules" or "pyvenv.cfg" in names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not is_always_skipped(here / name, True))
        yield from (str(here / name) for name in sorted(names) if not is_always_skipped(here / name, False))


def zipped(contents: Mapping[str, Path | bytes]) -> bytes:
    """A zip file, with the same bytes for the same contents, so that a cluster that has them is not sent them again."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sorted(contents.items()):
            with (
                io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source,
                archive.open(name, "w") as target,
            ):
                shutil.copyfileobj(source, target)
    return buffer.getvalue()


def _pact() -> Iterator[tuple[str, Path | bytes]]:
    """PACT's own files, from where they are imported: an editable install's list of files has none of them."""
    for package in _PACKAGES:
        folder = Path(str(files(package)))
        for path in folder.rglob("*"):
            name = path.relative_to(folder.parent)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                yield name.as_posix(), path
    installed = distribution(DISTRIBUTION)
    for record in ("METADATA", "entry_points.txt"):
        yield f"pact_grid-{installed.version}.dist-info/{record}", (installed.read_text(record) or "").encode()
