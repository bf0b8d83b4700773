"""Changes to a workspace's files, which are kept together or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from pact.errors import refusal

ORIGINALS = ".originals"


class FileTransaction:
    """Creates, moves and removes files, and can undo every one of those changes."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self.originals: list[Path] = []
        self.removed: list[Path] = []
        """Where removed files wait until the edit is kept."""

    def create(self, path: Path, content: str | bytes, executable: bool = False) -> None:
        scratch = self._staged(path, content)
        if executable:
            mode = scratch.stat().st_mode
            scratch.chmod(mode | (mode & 0o444) >> 2)  # For whomever the umask lets read it.
        self.move(scratch, path)

    def link(self, path: Path, target: str) -> None:
        (scratch := self._scratch_for(path)).symlink_to(target)
        self.move(scratch, path)

    def remove(self, path: Path) -> None:
        """Removes a file, or a link itself. Unlike `replace`, it keeps no original."""
        # Not a scratch file, which undoing deletes even if it could not be moved back.
        self.move(path, aside := _hidden_beside(path))
        self.removed.append(aside)

    def replace(self, path: Path, content: str | bytes, by: Path | None = None) -> None:
        """Replaces a file, at the path `by` if given. The old file is kept, in a folder that is not read.

        Without `by`, not even a kill leaves the path without a file.
        """
        names = (path.parent / ORIGINALS / f"{number}-{path.name}" for number in count(1))
        self.originals.append(original := next(name for name in names if not name.exists()))
        if by and by != path:
            self.move(path, original)
            self.create(by, content)
            return
        shutil.copy2(path, copy := self._scratch_for(original), follow_symlinks=False)
        copy.rename(original)
        self._undo.callback(original.replace, path)
        self._staged(path, content).replace(path)

    def move(self, path: Path, to: Path) -> None:
        if to.exists() or to.is_symlink():
            raise refusal(str(to), "it is there already, and is never overwritten", "exists", "move it away")
        self._make_folder(to.parent)
        path.rename(to)
        self._undo.callback(to.rename, path)

    def _staged(self, path: Path, content: str | bytes) -> Path:
        (scratch := self._scratch_for(path)).write_bytes(content.encode() if isinstance(content, str) else content)
        return scratch

    def _scratch_for(self, path: Path) -> Path:
        self._make_folder(path.parent)
        scratch = _hidden_beside(path)
        self._undo.callback(scratch.unlink, missing_ok=True)
        return scratch

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            self._make_folder(folder.parent)
            folder.mkdir()
            self._undo.callback(_remove_if_empty, folder)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(4)}")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def editing() -> Iterator[FileTransaction]:
    """Opens a transaction, which an error or an interrupt undoes. Load the workspace again before leaving it."""
    try:
        with ExitStack() as undo:
            yield (edit := FileTransaction(undo))
            undo.pop_all()
        for path in edit.removed:
            with suppress(OSError):
                path.unlink()
    except OSError as error:
        place = str(Path(error.filename).parent) if error.filename else "the workspace"
        raise refusal(place, f"cannot write here: {error.strerror}", "unwritable", "check the folder") from None


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` only once it is written whole. Raises OSError."""
    scratch = _hidden_beside(path)
    try:
        with scratch.open("wb") as file:
            yield file
        scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`atomic_file` for a path that the user named: a link is followed, and a device or pipe is written as it is."""
    try:
        is_special = path.exists() and not path.is_file()
        with path.open("wb") if is_special else atomic_file(path.resolve()) as file:
            yield file
    except OSError as error:
        raise refusal(str(path), f"cannot write it: {error.strerror}", "unwritable", "choose another path") from None


def require_file_name(name: str, place: str) -> None:
    if not name.strip() or name.startswith(".") or set(name) & set("/\\\0"):
        raise refusal(place, f"`{name}` cannot name a file", "bad-name", "use letters, digits and hyphens")
