"""The `pact` command. Each command parses, calls `pact_grid.api` and prints.

The API imports a name when it is first used, which keeps `pact --help` quick. So annotations name its types in quotes.
"""

import errno
import os
import re
import signal
import sys
from pathlib import Path

from pact.errors import PactError, refusal
from pact_grid.cli.app import app
from pact_grid.cli.output import BAD_INPUT, NOT_FINISHED, print_error
from pact_grid.cli.streams import forgiving
from pact_grid.protocol.garbage import collect_less_often
from pact_grid.protocol.job_variables import NO_AUTO_START


def _require_usable(argument: str) -> None:
    """Refuses an argument that no command could record or open."""
    if re.search("[\ud800-\udfff]", argument):
        raise refusal(argument[:80], "this argument is not UTF-8", "encoding", "type it again, or rename the file")
    try:
        Path(argument.partition("=")[2] if argument.startswith("--") else argument).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise refusal(argument[:200], "its links lead in a circle", "unreadable", "mend the link") from None


def main() -> None:
    collect_less_often()
    os.environ.update(NO_AUTO_START)
    # A request to end is an interrupt like Ctrl-C, also where a shell started us with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    (sys.stdout, output), (sys.stderr, _) = forgiving(sys.stdout), forgiving(sys.stderr)
    code = _run()
    if output:
        sys.stdout.flush()
        # A reader that has seen enough, as `head` has, changes nothing: the code is still the command's answer.
        if output.failure and output.failure.errno != errno.EPIPE:
            cause, fix = f"cannot write it: {output.failure.strerror}", "make room; a run is kept, for `pact report`"
            print_error(refusal("standard output", cause, "unwritable", fix))
            code = NOT_FINISHED
    sys.exit(code)


def _run() -> str | int | None:
    """Runs the command, and gives its exit code."""
    try:
        for argument in sys.argv[1:]:
            _require_usable(argument)
        app()
    except PactError as error:
        print_error(error)
        return BAD_INPUT
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        fix = "make room, or name another folder for temporary files in TMPDIR; then `pact grid resume` goes on"
        place = str(error.filename or "a temporary file")
        print_error(refusal(place, f"cannot write it: {error.strerror}", "unwritable", fix))
        return NOT_FINISHED
    except SystemExit as exit:
        # Typer turns an interrupt into the shell's code for one.
        return NOT_FINISHED if exit.code == 128 + signal.SIGINT else exit.code
    return 0
