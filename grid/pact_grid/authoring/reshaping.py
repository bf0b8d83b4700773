"""`pact explode` and `pact collapse`: the same workspace as a tree, or as one file. The original is never touched."""

import filecmp
import json
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from pact.edits import editing
from pact.errors import PactError, refusal
from pact.ir.workspace import Workspace
from pact.loader import LoadedWorkspace
from pact.loader.contents import Inliner
from pact.loader.expansion import IGNORE_FILE
from pact.loader.layout import Layout
from pact.loader.loading import CANONICAL
from pact.loader.shapes import shape_of
from pact.loader.yaml_text import as_yaml
from pact_grid.workspaces import open_workspace, require_outside_workspace


@dataclass(frozen=True)
class Reshaped:
    """The workspace that `explode` or `collapse` wrote."""

    path: Path
    digest: str
    files: tuple[str, ...]
    """Those that were written, from the new workspace's folder."""
    left: tuple[str, ...]
    """What lies beside the original and is no part of it, so that it was not copied."""


def explode(loaded: LoadedWorkspace, dest: Path) -> Reshaped:
    """Writes a workspace as a tree at `dest`. Raises `PactError`, with nothing written, unless that loads the same."""
    _require_room(loaded, dest)
    if dest.exists() and (not dest.is_dir() or any(dest.iterdir())):
        raise refusal(str(dest), "it is there already, and is not an empty folder", "exists", "name a new folder")
    layout = Layout(loaded.document, shape_of(Workspace), loaded.root)
    if layout.faults:
        raise PactError(*layout.faults)
    named = [name for name in (*loaded.named, *layout.inliner.binaries) if name not in layout.files]
    files = layout.files | {name: loaded.root / name for name in named}
    if hidden := _hiding(named, layout.files):
        files[IGNORE_FILE] = hidden
    return _write(loaded, dest, dest, files)


def collapse(loaded: LoadedWorkspace, file: Path) -> Reshaped:
    """Writes a workspace as one file, with its code, media and binaries copied beside it. Otherwise as `explode`."""
    _require_room(loaded, file)
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise refusal(str(file), "the file would be YAML", "bad-flag", "end its name in `.yaml`")
    inliner = Inliner(loaded.root)
    files: dict[str, str | Path] = {file.name: as_yaml(inliner.value(loaded.document))}
    for name in (*loaded.named, *inliner.binaries):
        if not ((there := file.parent / name).is_file() and filecmp.cmp(loaded.root / name, there, shallow=False)):
            files.setdefault(name, loaded.root / name)
    return _write(loaded, file, file.parent, files)


def _require_room(loaded: LoadedWorkspace, target: Path) -> None:
    if loaded.source.name == CANONICAL:
        raise refusal(CANONICAL, "it holds cases only by digest", "not-a-source", "name the workspace that it is from")
    require_outside_workspace(loaded.source, target)


def _hiding(named: Iterable[str], laid_out: Iterable[str]) -> str:
    """The `.pactignore` that keeps code and media from being read as fields, where they lie among those."""
    ours = {folder for name in laid_out for folder in PurePosixPath(name).parents}
    patterns = set()
    for path in map(PurePosixPath, named):
        top = next(each for each in (*reversed(path.parents), path) if each not in ours)
        like_a_field = get_close_matches(top.stem.casefold(), Workspace.model_fields, 1, 0.8)
        if len(top.parts) > 1 or top.name.startswith("x-") or like_a_field:
            patterns.add("/" + re.sub(r"([][*?\\ ])", r"\\\1", top.as_posix()))
    return "".join(f"{pattern}\n" for pattern in sorted(patterns))


def _write(loaded: LoadedWorkspace, target: Path, folder: Path, files: Mapping[str, str | Path]) -> Reshaped:
    with editing() as edit:
        for name, content in files.items():
            edit.create(folder / name, content.read_bytes() if isinstance(content, Path) else content)
            if isinstance(content, Path):
                shutil.copymode(content, folder / name)
        try:
            again = open_workspace(target, gradable=False, host=loaded.host)
        except PactError as error:
            first = error.diagnostics[0]
            cause = f"it would not load, so nothing was written: {first.place}: {first.cause}"
            raise refusal(str(target), cause, "not-the-same", f"choose another path, or {first.fix}") from None
        has_waiting = any(cases.waiting for cases in loaded.cases.values())
        before = open_workspace(loaded.source, gradable=False, host=loaded.host) if has_waiting else loaded
        if at := _difference(json.loads(before.canonical), json.loads(again.canonical)):
            cause = f"`{'.'.join(at)}` would read differently there, so nothing was written"
            raise refusal(str(target), cause, "not-the-same", "choose another path, or write that value as text")
    return Reshaped(target, again.digest, tuple(sorted(files)), () if folder.samefile(loaded.root) else _left(loaded))


def _difference(before: object, after: object) -> tuple[str, ...] | None:
    """The keys of the first difference. `$file` is none: it only says where a binary lies, which may have moved."""
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return None if before == after and isinstance(before, bool) == isinstance(after, bool) else ()
    for key in (key for key in before | after if key != "$file"):
        if (below := _difference(before.get(key, ...), after.get(key, ...))) is not None:
            return str(key), *below
    return None


def _left(loaded: LoadedWorkspace) -> tuple[str, ...]:
    results = ("pact.lock", "measurements") if loaded.source.is_dir() else ()
    beside = [name for name in results if (loaded.root / name).exists()]
    paths = (path for model in loaded.written.models.catalog.values() for path in model.local_paths().values())
    return (*loaded.strays, *beside, *paths)
