"""Reads a workspace's files for a pack, without being led outside it by a link of either kind."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pact.errors import refusal
from pact.loader.expansion import EXTENSIONS
from pact.packs.exclusions import PLACEHOLDER, why_left_out, why_never_packed
from pact.packs.members import MOST_HOPS, PackMember, SizeLimits, folders_of, link_target, require_path, unsafe_link

_SNIFFED = 256


class FileCollector:
    """Reads files into a pack's members. A safe link stays one if `keeps(link, target)`, and is else followed."""

    def __init__(self, root: Path, limits: SizeLimits, keeps: Callable[[str, str], bool]) -> None:
        self._root, self._limits, self._keeps = root, limits, keeps
        self._size = 0
        self.members: dict[str, PackMember] = {}
        self.left_out: dict[str, str] = {}
        """Each path, and what it is."""

    def put(self, path: str, member: PackMember) -> None:
        require_path(path)
        if self.members.get(path) == member:
            return
        if path in self.members:
            raise refusal(path, "the pack needs this name for a file of its own", "path-collision", "rename it")
        self._limits.require_file(path, len(member.content))
        self._size += len(member.content)
        self.members[path] = member
        self._limits.require_pack(path, self._size, len(self.members))

    def add(self, name: str, needed: bool = False) -> None:
        """Adds a file. One that is not `needed` stays behind if it is a secret or an output."""
        if why := None if needed else why_left_out(name):
            self.left_out[name] = why
            return
        links, path, real = self._route(name)
        if never := why_never_packed(name) or why_never_packed(real):
            if needed:
                cause = f"the workspace needs it, but `{real}` is or lies in {never}, which no pack holds"
                raise refusal(name, cause, "never-packed", "move the file")
            self.left_out[name] = never
            return
        with self._opened(real) as descriptor:
            if why := None if needed else why_left_out(real, os.pread(descriptor, _SNIFFED, 0)):
                self.left_out[name] = why
                return
            member = self._read(real, descriptor)
        for each, held in (*links, (path, member)):
            self.put(each, held)

    def add_empty_folder(self, name: str) -> None:
        links, path, _ = self._route(name)
        if not any(each.startswith(f"{path}/") for each in self.members):
            for each, held in (*links, (f"{path}/{PLACEHOLDER}", PackMember(b""))):
                self.put(each, held)

    def vet(self, name: str) -> None:
        """Refuses a file that is not the workspace's own, where only a part of it goes into the pack."""
        with self._opened(real := self._route(name)[2]) as descriptor:
            _own_status(real, descriptor)

    def files_in(self, name: str, within: tuple[str, ...] = ()) -> Iterator[str]:
        """`name`, or all below it if it is a folder that may travel."""
        if not (self._root / name).is_dir() or why_left_out(f"{name}/"):
            yield f"{name}/" if (self._root / name).is_dir() else name
        elif (real := self._route(name)[2]) in within:
            raise unsafe_link(name, "links lead in a circle here")
        else:
            for entry in sorted((self._root / real).iterdir()):
                yield from self.files_in(f"{name}/{entry.name}", (*within, real))

    def _route(self, name: str) -> tuple[list[tuple[str, PackMember]], str, str]:
        """The links that travel for `name`, the path that its content travels under, and where that lies."""
        links: list[tuple[str, PackMember]] = []
        real, followed_from = name, None
        for _ in range(MOST_HOPS):
            link = next((each for each in (*folders_of(real), real) if (self._root / each).is_symlink()), None)
            if link is None:
                return links, followed_from or real, real
            written = str((self._root / link).readlink())
            target = link_target(link, written)
            if not (self._root / link).exists():
                raise unsafe_link(link, "the link leads to nothing")
            if followed_from is None and self._keeps(link, target):
                links.append((link, PackMember(os.fsencode(written), is_link=True)))
            else:
                followed_from = followed_from or real
            real = target + real[len(link) :]
        raise unsafe_link(name, "links lead in a circle here, or too deep")

    @contextmanager
    def _opened(self, real: str) -> Iterator[int]:
        """Opens a file name by name, so that no link put in its way meanwhile is followed."""
        with ExitStack() as opened:
            if not stat.S_ISREG((self._root / real).lstat().st_mode):
                raise refusal(real, "it is a device, pipe or socket", "special-file", "remove it, or move it away")
            descriptor = os.open(self._root, os.O_RDONLY)
            opened.callback(os.close, descriptor)
            for part in real.split("/"):
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
            yield descriptor

    def _read(self, real: str, descriptor: int) -> PackMember:
        before = _own_status(real, descriptor)
        self._limits.require_file(real, before.st_size)
        with open(descriptor, "rb", closefd=False) as file:
            content = file.read(before.st_size + 1)
        states = (before, _own_status(real, descriptor), (self._root / real).lstat())
        if len(content) != before.st_size or len({(s.st_dev, s.st_ino, s.st_size, s.st_ctime_ns) for s in states}) > 1:
            raise refusal(real, "it changed while it was read", "changed-file", "export again when nothing writes it")
        is_document = real.lower().endswith(EXTENSIONS)  # It is never a program, though some file systems mark all.
        return PackMember(content, executable=bool(before.st_mode & stat.S_IXUSR) and not is_document)


def _own_status(real: str, descriptor: int) -> os.stat_result:
    """The status of a plain file with one name. One with a second may be anyone's, and is refused."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or not status.st_ino or not status.st_nlink:
        cause = "its file system does not show it to be one plain file with one name"
        raise refusal(real, cause, "special-file", "copy the workspace to a local disk")
    if status.st_nlink > 1:
        cause = f"it is a hard link: the file has {status.st_nlink} names"
        raise refusal(real, cause, "hard-link", "put a copy in its place")
    return status
