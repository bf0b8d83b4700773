"""Times a whole process, checks that it did the work, and prints figures beside their targets."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Thread
from typing import Any

PACT = Path(sys.executable).with_name("pact")
BARE_CLIENT = (sys.executable, "-P", Path(__file__).with_name("bare_client.py"))


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_seconds: float
    """Of the process and the children that it waited for."""
    peak_mib: float
    """Of the process itself, without its children."""
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def timed(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None, exit_code: int = 0) -> Timed:
    """From the start of the process to its exit, which must be with `exit_code`."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(env or {})}
    peaks, ended = [0], Event()
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        started = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        Thread(target=_watch_peak, args=(process.pid, peaks, ended), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        code = process.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        out.seek(0)
        err.seek(0)
        if code != exit_code:
            sys.exit(f"{command[0]} exited with {code}:\n{out.read()[-2000:]}{err.read()[-2000:]}")
        return Timed(seconds, usage.ru_utime + usage.ru_stime, peaks[0] / 1024, out.read())


def _watch_peak(pid: int, peaks: list[int], ended: Event) -> None:
    """The kernel's own high-water mark, which misses no spike. `ru_maxrss` would mix in the children's."""
    with suppress(OSError):
        while not ended.wait(0.05) and (mark := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())):
            peaks[0] = int(mark[1])


def require(what: str, found: object, expected: object) -> None:
    """A figure for work that was not done is worth nothing."""
    if found != expected:
        sys.exit(f"{what}: {found}, and it should be {expected}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


class Targets:
    def __init__(self) -> None:
        self._rows: list[tuple[str, str, str, str]] = []

    def at_most(self, measure: str, figure: float, target: float, form: str) -> None:
        self._add(measure, form.format(figure), f"≤ {form.format(target)}", figure <= target)

    def at_least(self, measure: str, figure: float, target: float, form: str) -> None:
        self._add(measure, form.format(figure), f"≥ {form.format(target)}", figure >= target)

    def conclude(self) -> None:
        """Exits with 1 if one was missed."""
        print_table(("Measure", "Figure", "Target", "Met"), self._rows)
        sys.exit(any(row[-1] == "no" for row in self._rows))

    def _add(self, measure: str, figure: str, target: str, met: bool) -> None:
        self._rows.append((measure, figure, target, "yes" if met else "no"))
