"""An engine's folder in the user's cache, which is filled once and counts only when it is whole.

It needs only the standard library, so that `make demo` can install an engine while it installs PACT.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pact.errors import PactError, refusal
from pact_grid.isolation.privacy import scrub
from pact_grid.isolation.processes import kill_group, watched
from pact_grid.protocol.pace import Pace
from pact_grid.protocol.user_cache import user_cache as user_cache

Say = Callable[[str], None]
"""Shows one line of progress."""

_WHOLE = ".built"
_COUNTED = re.compile(r"\[(\d+)/(\d+)\]")
_ERROR = re.compile(r"\b(error|critical)\b", re.IGNORECASE)
# With these, pip would take our packages for the engine's, or put the engine's somewhere else.
_NOT_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_REQUIRE_VIRTUALENV")


def is_whole(folder: Path) -> bool:
    return os.path.exists(folder / _WHOLE)  # noqa: PTH110  A cache that we may not read holds nothing for us.


def cannot_install(engine: str, cause: str, fix: str) -> PactError:
    return refusal(f"pact engine install {engine}", cause, "cannot-install", fix)


@dataclass(frozen=True)
class Installation:
    """An install in progress, which fills `folder`. What it puts in `scratch` is deleted at the end."""

    engine: str
    folder: Path
    scratch: Path
    say: Say
    log: IO[str]

    def run(self, doing: str, *command: str | Path, environment: Mapping[str, str] | None = None) -> None:
        """Runs one step in `scratch`. It dies with us, and `doing` names it in the progress and in its failure."""
        self.say(f"{self.engine}: {doing}")
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_PASSED_ON}
        # It shares the lock on the log, so that after a kill no other install starts until this step has died too.
        with subprocess.Popen(
            watched([str(word) for word in command]),
            cwd=self.scratch,
            env={**inherited, "PIP_USER": "0", "TMPDIR": str(self.scratch), **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=[self.log.fileno()],
            start_new_session=True,
        ) as process:
            try:
                assert process.stdout
                reason = self._follow(doing, process.stdout)
                code = process.wait()
            finally:
                kill_group(process.pid)
        if code:
            fix = f"see {self.log.name}, and run this again"
            raise cannot_install(self.engine, f"{doing} failed: {reason or f'exit {code}'}", fix)

    def create_environment(self, folder: Path) -> str:
        """Creates a Python environment with pip, and returns its Python."""
        self.run("creating a Python environment", sys.executable, "-m", "venv", folder)
        return str(folder / "bin/python")

    def _follow(self, doing: str, output: IO[str]) -> str:
        """Logs a step's output, and tells of each tenth of a build. Returns its first error, or else its last line."""
        error, last, tenths, pace = "", "", 0, Pace()
        for line in filter(None, (scrub(each.strip()) for each in output)):
            print(line, file=self.log, flush=True)
            error, last = error or (line if _ERROR.search(line) else ""), line
            if (count := _COUNTED.match(line)) and (reached := 10 * int(count[1]) // int(count[2])) > tenths:
                tenths = reached
                self.say(f"{self.engine}: {doing}, {10 * tenths}%{pace.time_left(tenths, 10)}")
        return (error or last)[:300]


def install_once(engine: str, folder: Path, say: Say, fill: Callable[[Installation], None]) -> None:
    """Has `fill` install an engine in `folder`, unless that is whole. It waits for another process that is doing so."""
    if is_whole(folder):
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f"{folder.name}.log").open("a") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"{engine}: waiting for another process that is installing it")
                fcntl.flock(log, fcntl.LOCK_EX)
            if not is_whole(folder):
                log.truncate(0)
                _fill_anew(Installation(engine, folder, folder.with_name(f"{folder.name}.scratch"), say, log), fill)
    except OSError as error:
        fix = f"make {folder.parent} writable and give it room, or set XDG_CACHE_HOME to another folder"
        raise cannot_install(engine, str(error), fix) from None


def _fill_anew(installation: Installation, fill: Callable[[Installation], None]) -> None:
    """An environment holds its own path, so it is built in place, and marked as whole last."""
    folder, scratch = installation.folder, installation.scratch
    installation.say(f"{installation.engine}: installing in {folder}")
    for left_by_a_kill in filter(Path.exists, (folder, scratch)):
        shutil.rmtree(left_by_a_kill)
    scratch.mkdir()
    try:
        fill(installation)
        (folder / _WHOLE).touch()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if not is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
