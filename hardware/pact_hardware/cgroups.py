"""Where a process's control groups lie, under Linux's cgroup v1 or v2. Other systems have none."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SELF = Path("/proc/self")


@dataclass(frozen=True)
class Cgroup:
    """One control group: its folder, and where its hierarchy is mounted."""

    folder: Path
    mount: Path
    version: int

    def lineage(self) -> list[Path]:
        """Itself and those above it: the limits of all of them hold."""
        return [folder for folder in (self.folder, *self.folder.parents) if folder.is_relative_to(self.mount)]


def cgroup_of(controller: str, process: Path = SELF) -> Cgroup | None:
    """A process's group for one controller. `process` is a folder of `/proc`."""
    with suppress(OSError, ValueError):
        lines = (line.split(":", 2) for line in (process / "cgroup").read_text().splitlines())
        paths = {name: Path(path) for _, names, path in lines for name in names.split(",")}
        version, path = (1, paths[controller]) if controller in paths else (2, paths.get("", Path()))
        for line in (process / "mountinfo").read_text().splitlines():
            (_, _, _, root, mount, *_), (kind, *_, options) = (part.split() for part in line.split(" - ", 1))
            serves = kind == "cgroup2" if version == 2 else kind == "cgroup" and controller in options.split(",")
            if serves and path.is_relative_to(root):
                return Cgroup(Path(mount) / path.relative_to(root), Path(mount), version)
    return None


def counters(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}
