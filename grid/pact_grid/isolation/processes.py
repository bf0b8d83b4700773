"""Starts users' commands so that they die with us, and see only what they were given."""

import asyncio
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# In the command's process group, a shell watches our process, and kills the group once that is gone.
_WATCH = """owner=$1; shift
(while kill -0 "$owner" && kill -0 $$; do sleep 1; done; kill -KILL 0) </dev/null >/dev/null 2>&1 &
exec "$@"
"""


def watched(command: Sequence[str]) -> list[str]:
    """The command, wrapped so that it dies with us. The caller must start it in a new session."""
    return ["/bin/sh", "-c", _WATCH, "pact", str(os.getpid()), *command]


def kill_group(leader: int) -> None:
    """Kills whatever is left of the group of a process that was started in a new session."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def command_line(words: Sequence[str]) -> list[str]:
    """The words, with a first word of `$PYTHON` replaced by the Python that runs PACT."""
    return [sys.executable if words[0] == "$PYTHON" else words[0], *words[1:]]


async def run_to_end(words: Sequence[str], folder: Path, env: Mapping[str, str], given: bytes) -> tuple[int, str, str]:
    """Runs a command for its exit code, output and errors. However this ends, no process of its group is left."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *watched(command_line(words)), cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        out, err = (stream.decode(errors="replace").strip() for stream in await process.communicate(given))
    finally:
        kill_group(process.pid)
        code = await process.wait()
    return code, out, err
