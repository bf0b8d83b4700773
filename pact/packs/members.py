"""What a pack may hold: the rules on paths, links, collisions and sizes, the same for export and import."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pact.errors import PactError, refusal
from pact.portable import fault_in_name, identity

MOST_MEMBERS = 10_000
MOST_DEPTH = 64
MOST_HOPS = 32
LONGEST_PATH = 1024


@dataclass(frozen=True)
class PackMember:
    """One file or symbolic link in a pack."""

    content: bytes
    """A link's is its target."""
    is_link: bool = False
    executable: bool = False


@dataclass(frozen=True)
class SizeLimits:
    """The most unpacked bytes that one file, and a whole pack, may hold."""

    file: int = 5 * 2**20
    pack: int = 50 * 2**20

    def require_file(self, name: str, size: int) -> None:
        if size > self.file:
            cause = f"it holds more than {_shown(self.file)}, the limit for one file"
            raise refusal(name, cause, "too-large", "split it, or raise the limit with `--max-file-size`")

    def require_pack(self, name: str, size: int, count: int = 0) -> None:
        if size > self.pack:
            cause = f"with this, the pack holds more than {_shown(self.pack)}, its limit"
            raise refusal(name, cause, "too-large", "pack fewer suites, or raise the limit with `--max-pack-size`")
        if count > MOST_MEMBERS:
            raise too_many(name)


DEFAULT_LIMITS = SizeLimits()


def too_many(name: str) -> PactError:
    return refusal(name, f"a pack may hold {MOST_MEMBERS:,} files", "too-large", "pack fewer suites")


def _shown(size: int) -> str:
    return f"{size:,} bytes" if size % 2**20 else f"{size // 2**20:,} MiB"


def require_path(path: str) -> None:
    if fault := fault_in_path(path):
        raise refusal(path[:200], fault, "unsafe-path", "rename it in the workspace, and export again")


def fault_in_path(path: str) -> str | None:
    parts = path.split("/")
    if "\\" in path:
        return "the path has a backslash, and only `/` may part its names"
    if path.startswith("/") or (path[:1].isalpha() and path[1:2] == ":"):
        return "the path is absolute, or starts like a drive"
    if ".." in parts:
        return "the path climbs with `..`"
    if "" in parts or "." in parts:
        return "the path has an empty name or a `.` in it"
    if len(parts) > MOST_DEPTH or len(path) > LONGEST_PATH:
        return f"a path may have {MOST_DEPTH} names and {LONGEST_PATH:,} characters"
    return next((f"the name `{part[:80]}` {fault}" for part in parts if (fault := fault_in_name(part))), None)


def folders_of(path: str) -> list[str]:
    """The folders above a path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def require_distinct(paths: Iterable[str]) -> None:
    """Refuses two paths that are one file on some system, or of which one lies below the other."""
    seen: dict[str, tuple[str, bool]] = {}
    for path in paths:
        for name, is_folder in (*((folder, True) for folder in folders_of(path)), (path, False)):
            other = seen.setdefault(identity(name), this := (name, is_folder))
            if other is this or (other == this and is_folder):
                continue
            if other[0] != name:
                cause = f"`{name}` and `{other[0]}` are one name where letter case or Unicode form is ignored"
            elif other == this:
                cause = "the pack holds it twice"
            else:
                cause = f"`{name}` is both a folder and a file or link"
            raise refusal(path, cause, "path-collision", "rename one of them, and export again")


def unsafe_link(link: str, cause: str) -> PactError:
    return refusal(link, cause, "unsafe-link", "link by a relative path to a file of the workspace, or copy the file")


def link_target(link: str, written: str) -> str:
    """The path that a link leads to in one step.

    `..` may only come first: after a name, which may itself be a link, it could climb to anywhere.
    """
    parts = [part for part in written.split("/") if part not in ("", ".")]
    ups = next((at for at, part in enumerate(parts) if part != ".."), len(parts))
    above = link.split("/")[:-1]
    if written.startswith("/"):
        raise unsafe_link(link, "the link's target is absolute")
    if ups > len(above) or ".." in parts[ups:]:
        raise unsafe_link(link, f"the link's target `{written[:200]}` climbs out of the workspace, or could")
    target = "/".join((*above[: len(above) - ups], *parts[ups:]))
    if not target or target in folders_of(link):
        raise unsafe_link(link, "the link leads to a folder that holds it")
    if len(written) > LONGEST_PATH or fault_in_path(target):
        raise unsafe_link(link, f"the link's target `{written[:200]}` is no portable path")
    return target


def require_sound(members: Mapping[str, PackMember], limits: SizeLimits) -> None:
    for path, member in members.items():
        require_path(path)
        limits.require_file(path, len(member.content))
    require_distinct(members)
    _ExpandedTree(members, limits).weigh("", ())


class _ExpandedTree:
    """The tree as a reader sees it. A few links to folders could otherwise unfold into billions of files."""

    def __init__(self, members: Mapping[str, PackMember], limits: SizeLimits) -> None:
        self._members, self._limits = members, limits
        links = {path: each.content.decode(errors="surrogateescape") for path, each in members.items() if each.is_link}
        self._targets = {path: link_target(path, written) for path, written in links.items()}
        self._entries: dict[str, set[str]] = {"": set()}
        for path in members:
            for name in (*folders_of(path), path):
                self._entries.setdefault(posixpath.dirname(name), set()).add(name)
        self._weights: dict[str, tuple[int, int]] = {}

    def weigh(self, path: str, within: tuple[str, ...]) -> tuple[int, int]:
        """The bytes and the number of files at `path`, with links followed."""
        if path in within or len(within) > 2 * MOST_DEPTH:
            raise unsafe_link(within[-1], "links lead in a circle here, or too deep")
        if path in self._targets:
            return self.weigh(self._real(path), (*within, path))
        if path in self._members:
            return len(self._members[path].content), 1
        if path not in self._weights:
            size = count = 0
            for entry in sorted(self._entries[path]):
                more, files = self.weigh(entry, (*within, path))
                self._limits.require_pack(entry, size := size + more, count := count + files)
            self._weights[path] = size, count
        return self._weights[path]

    def _real(self, link: str) -> str:
        path = link
        for _ in range(MOST_HOPS):
            step = next((name for name in (*folders_of(path), path) if name in self._targets), None)
            if step is None and (path in self._members or path in self._entries):
                return path
            if step is None:
                raise unsafe_link(link, f"the link leads to `{path}`, which is not in the pack")
            path = self._targets[step] + path[len(step) :]
        raise unsafe_link(link, "links lead in a circle here, or too deep")
