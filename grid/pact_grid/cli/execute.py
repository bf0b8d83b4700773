"""`pact exec`."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.output import tell


def exec_(
    *,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program, as you would start it.")],
    agent: Annotated[
        str | None, Option("--agent", metavar="NAME", help="The app agent, if the lock has several.")
    ] = None,
    upstream: Annotated[
        str | None,
        Option(
            "--upstream", metavar="URL", help="Where the calls of unbound steps go. By default, where they went before."
        ),
    ] = None,
    project: flags.ProjectFlags,
) -> None:
    """Run a program with its steps bound as `pact.lock` says."""

    class OnATerminal(api.Progress):
        """Says which engines start, but not into a file or a pipe that is meant for the program's own errors."""

        def say(self, text: str) -> None:
            if sys.stderr.isatty():
                tell(text)

    raise Exit(api.exec_program(project, command, agent, upstream, OnATerminal(), tell))
