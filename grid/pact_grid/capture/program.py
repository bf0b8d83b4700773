"""Runs a program behind the tap's listener, and logs its calls."""

import asyncio
import ctypes
import fcntl
import os
import re
import secrets
import select
import stat
import termios
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pact.ir.media import text_in
from pact.ir.tool import INPUT_SLOT
from pact.secrets.keys import keys_among
from pact.steps.base_urls import ANTHROPIC_VARIABLES, OPENAI_VARIABLES
from pact_grid.capture.log import CaptureLog, Missed, Run
from pact_grid.isolation.foreground import run_in_foreground
from pact_grid.protocol.pace import Countdown
from pact_grid.tap.passing import Upstreams, pointed_at
from pact_grid.tap.protocols.responses import PREVIOUS
from pact_grid.tap.protocols.wire_protocol import MALFORMED
from pact_grid.tap.server import PassedCall, TapServer

SLOT = "{{ input }}"
_MOST_BYTES = 16 * 2**20
"""Of a program's input or output."""
_SHORTEST_INPUT = 8
_INSTRUCTIONS = 2000
_SENT_AFTER = 0.001
"""Seconds, by which a request has gone to its server."""
_SET_BY_US = {*OPENAI_VARIABLES, *ANTHROPIC_VARIABLES, "PATH", "HOME", "USER", "LANG", "TERM", "SHELL", "TMPDIR", "PWD"}
_AZURE_VERSIONS = {"OPENAI_API_VERSION", "AZURE_OPENAI_API_VERSION", "AZURE_API_VERSION"}
"""Azure's clients read one of these by themselves."""


class ProgramRun:
    """One run of the program, and what is logged of it."""

    def __init__(self, log: CaptureLog, command: Sequence[str], given: str | None) -> None:
        self._log, self._given = log, given
        self._words = [given if given is not None and INPUT_SLOT.fullmatch(word) else word for word in command]
        self._run = Run(secrets.token_hex(4), [*command], str(Path.cwd()), _variables_read_by(command), given)
        self._stdin = _peek_at_stdin() if given is None else lambda: None
        self._output = bytearray()
        self._unwritable: OSError | None = None
        self._first: tuple[object, object] = None, None
        """The outline and the messages of its first call."""
        self.calls = 0
        log.know([re.split("=|: ", word, maxsplit=1)[-1].split()[-1] for word in keys_among(command)])

    async def run(self, server: TapServer, upstreams: Upstreams) -> int:
        """Gives the exit code. A log that cannot be written never fails the program, and raises OSError afterwards."""
        signals: list[int] = []
        async with server.listening(self._prepare, upstreams, self._add, self._miss) as url:
            given = None if self._given is None else f"{self._given}\n".encode()
            env = os.environ | pointed_at(url, os.environ, upstreams.azure)
            code = await run_in_foreground(self._words, env, self._printed, given, signals.append)
        if signals and given is not None:
            # A program that catches the signal has not finished its input, whatever its code, and no other may begin.
            code = 128 + signals[0]
        if self._unwritable:
            raise self._unwritable
        if self.calls:
            self._run.code = code
            if self._run.input is None:
                self._run.stdin = self._stdin()
            else:
                self._run.output = self._output.decode(errors="replace").strip()
            self._log.note(self._run)
        return code

    def _printed(self, piece: bytes) -> None:
        self._output += piece[: _MOST_BYTES - len(self._output)]

    async def _prepare(self, request: dict[str, Any]) -> None:
        def prepare() -> None:
            with suppress(*MALFORMED):
                self._log.prepare(request)

        asyncio.get_running_loop().call_later(_SENT_AFTER, prepare)

    def _add(self, call: PassedCall) -> None:
        if PREVIOUS in call.request:
            return self._miss("it goes on from a response that was not captured")
        try:
            if not self.calls:
                self._log.know(call.keys)
                self._find_input(call.request)
                self._log.note(self._run)
                self._first = _outline(call.request), call.request["messages"]
            elif self._is_another_request(call.request):
                self._run.input, self._run.command = None, self._words
                self._log.note(self._run)
            if call.variable and (new := {call.variable, *(_AZURE_VERSIONS & os.environ.keys())} - {*self._run.env}):
                self._run.env = sorted({*self._run.env, *new})
                self._log.note(self._run)
            self._log.add(call, self._run.id)
            self.calls += 1
        except MALFORMED:
            self._miss("its messages cannot be read")
        except OSError as error:
            self._unwritable = error

    def _miss(self, cause: str) -> None:
        try:
            self._log.note(Missed(cause))
        except OSError as error:
            self._unwritable = error

    def _find_input(self, request: dict[str, Any]) -> None:
        """An argument or a standard input that the first call puts to the model is the run's one request."""
        if self._given is not None:
            return
        asked = "\n".join(text_in(each.get("content")) for each in request["messages"] if each["role"] == "user")
        words = [word for word in self._words[1:] if len(word) >= _SHORTEST_INPUT or word == asked]
        texts = [*(word for word in words if not os.path.exists(word)), (self._stdin() or "").strip()]  # noqa: PTH110
        if found := max((text for text in texts if text in asked), key=len, default=""):
            self._run.input = found
            self._run.command[1:] = [SLOT if word == found else word for word in self._words[1:]]

    def _is_another_request(self, request: dict[str, Any]) -> bool:
        """Whether a run that seemed to have one input makes its first call again, on another."""
        is_guessed = self._given is None and self._run.input is not None
        return is_guessed and _outline(request) == self._first[0] and request["messages"] != self._first[1]


def _outline(request: dict[str, Any]) -> object:
    """What the calls of one step tend to share: the roles, and how the instructions begin."""
    opening = text_in((messages := request["messages"])[0].get("content"))
    return [each["role"] for each in messages], opening[: _SHORTEST_INPUT if len(messages) == 1 else _INSTRUCTIONS]


async def run_program(
    log: CaptureLog, command: Sequence[str], inputs: Sequence[str | None], url: str | None, say: Callable[[str], None]
) -> int:
    """Runs it once for each input, until a signal ends a run. Gives the last exit code that is not 0."""
    server, upstreams, failure = TapServer(), Upstreams.of(url, os.environ), 0
    countdown = Countdown(say, f"running the program on {len(inputs):,} inputs")
    try:
        for number, given in enumerate(inputs):
            countdown.reach(number, len(inputs))
            failure = await ProgramRun(log, command, given).run(server, upstreams) or failure
            if failure > 128:
                break
    finally:
        await server.close()
    return failure


def _variables_read_by(command: Sequence[str]) -> list[str]:
    """The environment's variables that the scripts in a command name, and those by which it finds its modules."""
    named = {"PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "OPENAI_AGENTS_DISABLE_TRACING"}
    for word in command:
        with suppress(OSError, ValueError):
            if (path := Path(word)).is_file() and path.stat().st_size < 2**20:
                named.update(re.findall(r"\b[A-Z][A-Z\d_]+\b", path.read_text(encoding="utf-8")))
    return sorted(name for name in named & os.environ.keys() if name not in _SET_BY_US)


def _peek_at_stdin() -> Callable[[], str | None]:
    """A function that gives our standard input once the program has begun to read it, if that is a file or a pipe.

    None of it is taken here, since it may be meant for a loop of the shell's.
    """
    with suppress(OSError, AttributeError):
        mode = os.fstat(0).st_mode
        if stat.S_ISREG(mode):
            text, left = os.pread(0, _MOST_BYTES, os.lseek(0, 0, os.SEEK_CUR)), _unread()
        elif stat.S_ISFIFO(mode) and _has_no_writer():
            text, left = _copy_of_pipe(), _unread()
        else:
            return lambda: None
        return lambda: text.decode(errors="replace") if len(text) == left > _unread() else None
    return lambda: None


def _unread() -> int:
    return ctypes.c_int.from_buffer_copy(fcntl.ioctl(0, termios.FIONREAD, bytes(4))).value


def _has_no_writer() -> bool:
    (poller := select.poll()).register(0)
    return any(events & select.POLLHUP for _, events in poller.poll(0))


def _copy_of_pipe() -> bytes:
    """Linux's `tee` copies what a pipe holds, and leaves it there."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as copy:
        with os.fdopen(writing, "wb"):
            ctypes.CDLL(None).tee(0, writing, ctypes.c_size_t(_MOST_BYTES), os.SPLICE_F_NONBLOCK)
        return copy.read()
