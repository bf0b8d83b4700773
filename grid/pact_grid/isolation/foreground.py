"""Runs a user's program as if the shell had started it: with its input, output, terminal and signals."""

import asyncio
import fcntl
import os
import pty
import shutil
import signal
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil

from pact.errors import refusal

_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_RAY_SWITCH = "RAY_ENABLE_AUTO_CONNECT"
_DRAIN_SECONDS = 1
"""How long to wait for output once it has ended, since a process that it left behind may hold that open."""


def require_program(words: Sequence[str]) -> None:
    """Refuses a command that cannot be started."""
    if not words or not shutil.which(words[0]):
        cause = f"there is no program `{words[0]}`" if words else "there is no command"
        raise refusal("COMMAND", cause, "no-program", "write it after `--`, like `-- python app.py`")


async def run_in_foreground(
    words: Sequence[str],
    env: Mapping[str, str],
    on_output: Callable[[bytes], None] | None = None,
    given: bytes | None = None,
    on_signal: Callable[[int], None] = lambda _: None,
) -> int:
    """Runs a command to its end, for its exit code as a shell gives it.

    `on_output` sees what it prints, which still reaches our standard output. It reads `given`, or else our own input.
    `on_signal` is told of each signal that asks us to end meanwhile, which the command may catch.
    """
    require_program(words)
    # Our switch for Ray is none of the program's business, unless the shell had set it.
    env = {name: value for name, value in env.items() if name != _RAY_SWITCH or name in psutil.Process().environ()}
    ours, its = _output_ends() if on_output else (None, None)
    copier = threading.Thread(target=_copy, args=(ours, on_output), daemon=True)
    started: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    with _forwarding_signals(started, on_signal):
        try:
            stdin = None if given is None else asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(*words, env=env, stdin=stdin, stdout=its)
        except OSError as error:
            raise refusal("COMMAND", f"cannot start `{words[0]}`: {error.strerror}", "no-program", "mend it") from None
        finally:
            if its is not None:
                os.close(its)
        started.set_result(process.pid)
        if on_output:
            copier.start()
        await process.communicate(given)
    if on_output:
        await asyncio.to_thread(_drain, copier, ours)
    code = await process.wait()
    return code if code >= 0 else 128 - code


@contextmanager
def _forwarding_signals(pid: asyncio.Future[int], on_signal: Callable[[int], None]) -> Iterator[None]:
    """A signal that comes while the program is being started waits for its process id."""

    def send(number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid.result(), number)

    def forward(number: int, _: object) -> None:
        on_signal(number)
        # A terminal has sent these to the program already.
        if not (pid.done() and number in _FROM_THE_KEYBOARD and _is_at_a_terminal()):
            pid.get_loop().call_soon_threadsafe(pid.add_done_callback, lambda _: send(number))

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, forward) for number in _FORWARDED if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_at_a_terminal() -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _output_ends() -> tuple[int, int]:
    """Our end and the program's. Its end is a terminal if our output is, so that it prints as it would there."""
    if not os.isatty(1):
        return os.pipe()
    ours, its = pty.openpty()
    tty.setraw(its)
    fcntl.ioctl(its, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
    return ours, its


def _copy(source: int, on_output: Callable[[bytes], None]) -> None:
    with suppress(OSError), open(source, "rb", 0) as reading, open(1, "wb", closefd=False) as output:
        while piece := reading.read(65536):
            on_output(piece)
            output.write(piece)
            output.flush()


def _drain(copier: threading.Thread, source: int | None) -> None:
    """Waits until all that was printed is copied, however slowly our own output is read."""
    copier.join(_DRAIN_SECONDS)
    with suppress(OSError):
        while copier.is_alive() and any(fcntl.ioctl(source or 0, termios.FIONREAD, bytes(4))):
            copier.join(_DRAIN_SECONDS)
