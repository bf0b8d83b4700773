"""Clears up after an embedded Ray, however this process ends.

When we are killed Ray follows us, but it leaves its folder, and two agents that try for a minute to report it.
"""

import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# A shell reads the agents' process ids from a pipe whose other end only we hold, and acts when that closes.
_SWEEP = 'while read id; do agents="$agents $id"; done; kill -KILL $agents; sleep 3; rm -rf -- "$1"'
_AGENT_WORDS = ("Agent", "/agent.py", "/agent/main.py")
"""How a word of an agent's command line ends, after and before it names itself."""
_LOOK_EVERY = 0.25
_DEATH_WITHIN = 5


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Keeps Ctrl-C from cutting a clean-up in half: it takes effect at the end. Only the main thread gets any."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    came: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: came.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if came:
            signal.raise_signal(signal.SIGINT)


class RayCleanup:
    """Owns an embedded Ray's folder, and ends the processes that Ray leaves behind."""

    def __init__(self) -> None:
        # Ray's socket paths must stay short, which rules out the long temporary folder of macOS.
        self.folder = Path(tempfile.mkdtemp(prefix="pact-", dir="/tmp"))
        self._agents: set[psutil.Process] = set()
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _SWEEP, "pact-sweeper", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Notes Ray's agents during its start, which takes seconds and may itself be cut short."""
        started = threading.Event()

        def watch() -> None:
            while not started.wait(_LOOK_EVERY):
                self._note_agents()
            self._note_agents()

        (thread := threading.Thread(target=watch, daemon=True, name="sweeper")).start()
        try:
            yield
        finally:
            started.set()
            thread.join()

    @interrupts_deferred()
    def close(self) -> None:
        # Ray's own shutdown knows nothing of the processes of a start that failed.
        for process in (*self._agents, *(ours := self._still_running())):
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(ours, _DEATH_WITHIN)
        shutil.rmtree(self.folder, ignore_errors=True)
        with self._shell:
            self._shell.kill()

    def _still_running(self) -> list[psutil.Process]:
        """Our children that were started on this Ray's folder, and theirs."""
        found = []
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if any(f"{self.folder}/" in word for word in child.cmdline()):
                    found += [child, *child.children(recursive=True)]
        return found

    def _note_agents(self) -> None:
        for process in set(psutil.Process().children(recursive=True)) - self._agents:
            with suppress(psutil.Error):
                of_this_ray = (parent := process.parent()) and str(self.folder) in "".join(parent.cmdline())
                if of_this_ray and any(word.endswith(_AGENT_WORDS) for word in process.cmdline()):
                    self._agents.add(process)
                    print(process.pid, file=self._shell.stdin, flush=True)
