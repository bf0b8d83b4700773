"""One of our functions in a Python process of its own, where it takes requests through `ParentPipes`."""

import asyncio
import pickle
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from pact.parent_pipes import LENGTH
from pact.workspace_modules import ROOTS
from pact_grid.isolation.processes import kill_group, watched

_MOST_READ = 2**20


class PythonChild:
    """Sends requests to a child process, and reads its replies."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout
        self._unread = bytearray()

    def send(self, request: Any) -> None:
        self._requests.write(pickle.dumps(request))

    def has_reply(self) -> bool:
        """Whether `reply` will not wait."""
        return len(self._unread) >= LENGTH.size and len(self._unread) >= self._end_of_reply()

    async def reply(self) -> Any:
        """The next reply. Raises `EOFError` if the process ends first. If it is cancelled, the reply is kept."""
        while not self.has_reply():
            if not (data := await self._replies.read(_MOST_READ)):
                code = await self._process.wait()
                raise EOFError(f"its process ended with {f'signal {-code}' if code < 0 else f'status {code}'}")
            self._unread += data
        end = self._end_of_reply()
        pickled = self._unread[LENGTH.size : end]
        del self._unread[:end]
        return pickle.loads(pickled)

    async def end(self) -> None:
        """Closes its input, and waits for it to exit. Replies that are left are dropped."""
        self._requests.close()
        await self._replies.read()
        await self._process.wait()

    def _end_of_reply(self) -> int:
        return LENGTH.size + int(LENGTH.unpack_from(self._unread)[0])


@asynccontextmanager
async def python_child(main: Callable[..., None], *arguments: str) -> AsyncIterator[PythonChild]:
    """Calls a module's function in a new process, which imports as this one does. None of its group outlives this."""
    call = f"from {main.__module__} import {main.__name__} as main; main(*{arguments!r})"
    roots = f"from pact.workspace_modules import ROOTS; ROOTS.update({sorted(ROOTS)!r})"
    program = f"import sys; sys.path[:] = sys.argv[1:]; {roots}; {call}"
    pipe, command = asyncio.subprocess.PIPE, watched([sys.executable, "-c", program, *sys.path])
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, start_new_session=True)
    assert process.stdin
    try:
        yield PythonChild(process)
    finally:
        kill_group(process.pid)
        process.stdin.close()
        await process.wait()
