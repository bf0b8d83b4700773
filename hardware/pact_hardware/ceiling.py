"""A hard limit on the memory of some processes of ours: a cgroup that is made for them, and removed.

No other cgroup is written to. Ours lies inside the one that we run in, so that one's limits still hold. Under
cgroup v2 a group with processes in it can have no limited children, and there systemd is asked for a scope.
"""

import mmap
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pact_hardware.cgroups import SELF, cgroup_of, counters

_PROBE_LIMIT = 32 * 2**20
_PROBE = f"import sys; sys.stdin.read(); held = b'x' * {3 * _PROBE_LIMIT}"
JOIN_TIMEOUT = 10
_JOIN = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
# It waits on a pipe whose other end only we hold, so the group goes however we end, SIGKILL included.
REMOVER_SCRIPT = """exec >/dev/null 2>&1; read _; for try in $(seq 100); do
  rmdir "$0" || ! [ -d "$0" ] && exit; kill -KILL $(cat "$0/cgroup.procs"); sleep 0.1
done"""


class NoCeiling(Exception):
    """No limit on memory can be enforced here. Its text says why."""


class Ceiling:
    """A cgroup with a limit on memory, in which commands can be started."""

    def __init__(self, limit: int, name: str, prefix: Sequence[str]) -> None:
        self._limit = limit
        self._name = name
        self._prefix = prefix
        self._events: Path | None = None
        self._kills = 0

    def around(self, command: Sequence[str]) -> list[str]:
        """The command, as one that first enters the group. It keeps its process id."""
        return [*self._prefix, *command]

    def confirm(self, process: "subprocess.Popen[bytes]") -> None:
        """Waits until the kernel shows the process in the group, and the limit on that. Raises `NoCeiling`."""
        deadline = time.monotonic() + JOIN_TIMEOUT
        while not (cgroup := cgroup_of("memory", Path(f"/proc/{process.pid}"))) or self._name not in cgroup.folder.name:
            if process.poll() is not None or time.monotonic() > deadline:
                said = process.communicate()[1] if process.poll() is not None else b""
                why = (said or b"").decode(errors="replace").strip().rpartition("\n")[2]
                raise NoCeiling("no process could be put in a cgroup of its own" + (f" ({why})" if why else ""))
            time.sleep(0.005)
        limit, events = ("limit_in_bytes", "oom_control") if cgroup.version == 1 else ("max", "events")
        with suppress(OSError, ValueError):
            if 0 <= self._limit - int((cgroup.folder / f"memory.{limit}").read_text()) < mmap.PAGESIZE:
                self._events = cgroup.folder / f"memory.{events}"
                return
        raise NoCeiling("the cgroup did not take the limit: its memory controller is off, or not ours to use")

    def was_hit(self) -> bool:
        """Whether the kernel has killed a process of the group for want of memory."""
        with suppress(OSError):
            self._kills = counters(self._events).get("oom_kill", 0) if self._events else 0
        return self._kills > 0


@contextmanager
def ceiling(limit: int, process: Path = SELF) -> Iterator[Ceiling]:
    """Makes a `Ceiling` of `limit` bytes, and at its end kills what is left in it. Raises `NoCeiling`."""
    if (own := cgroup_of("memory", process)) is None:
        raise NoCeiling("this system has no memory cgroups")
    name = f"pact-measure-{secrets.token_hex(6)}"
    with ExitStack() as stack:
        if own.version == 2 and not _passes_on_memory(own.folder):
            yield Ceiling(limit, name, _scope(limit, name))
            return
        try:
            (folder := own.folder / name).mkdir()
            remover = ["/bin/sh", "-c", REMOVER_SCRIPT, str(folder)]
            stack.enter_context(subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True))
            _set_limit(folder, own.version, limit)
        except OSError as error:
            raise NoCeiling(f"no cgroup can be made here ({error.strerror})") from None
        yield Ceiling(limit, name, ["/bin/sh", "-c", _JOIN, str(folder)])


def prove_ceilings_hold(process: Path = SELF) -> None:
    """Raises `NoCeiling` unless a process that takes three times a small ceiling is killed for it."""
    with ceiling(_PROBE_LIMIT, process) as small:
        command = small.around([sys.executable, "-I", "-S", "-c", _PROBE])
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as probe:
            try:
                small.confirm(probe)
                probe.communicate()
            finally:
                probe.kill()
        if probe.returncode != -signal.SIGKILL:
            raise NoCeiling("a process that went over a trial limit was not stopped, perhaps because it could swap")


def _passes_on_memory(folder: Path) -> bool:
    with suppress(OSError):
        return "memory" in (folder / "cgroup.subtree_control").read_text().split()
    return False


def _set_limit(folder: Path, version: int, limit: int) -> None:
    (folder / ("memory.limit_in_bytes" if version == 1 else "memory.max")).write_text(str(limit))
    # Swapped out, a model of any size would fit. A kernel without swap lacks some of these files.
    for name, value in {"memsw.limit_in_bytes": limit, "swappiness": 0, "swap.max": 0}.items():
        if (file := folder / f"memory.{name}").exists():
            file.write_text(str(value))


def _scope(limit: int, name: str) -> list[str]:
    if not (command := shutil.which("systemd-run")):
        raise NoCeiling("our cgroup cannot limit its children's memory, and there is no `systemd-run` to ask")
    limits = [f"--property=MemoryMax={limit}", "--property=MemorySwapMax=0"]
    whose = ["--user"] if os.geteuid() else []
    return [command, *whose, "--scope", "--quiet", "--collect", f"--unit={name}", *limits, "--"]
