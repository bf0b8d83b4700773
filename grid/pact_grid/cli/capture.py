"""`pact capture`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import print_next, print_result, showing_progress, tell


def capture(
    *,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="The program, as you would start it.")
    ] = None,
    dest: Annotated[
        Path, Option("--dest", metavar="DIR", help="A new folder, or that of an earlier capture to add to.")
    ],
    files: Annotated[
        list[Path] | None,
        Option(
            "--from",
            metavar="FILE",
            help="Read the calls from a log, a batch file or OpenTelemetry traces. Repeatable.",
        ),
    ] = None,
    upstream: Annotated[
        str | None,
        Option("--upstream", metavar="URL", help="The models' server. By default, where the program's calls would go."),
    ] = None,
    inputs: Annotated[
        Path | None,
        Option(
            "--inputs",
            metavar="FILE",
            help="Run the program once for each line not yet captured. The line comes on standard input, and in place "
            "of an argument `{{ input }}`.",
        ),
    ] = None,
    redact: Annotated[
        list[str] | None,
        Option(
            "--redact",
            metavar="KIND",
            help="Redact only keys and this kind, such as `email`. Repeatable. By default, all kinds.",
        ),
    ] = None,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Turn a program's model calls, or a log of them, into a workspace.

    Each step of the program becomes an agent and a suite.
    """
    with showing_progress(with_counts=False) as progress:
        result = api.capture(dest, command or (), files or (), upstream, inputs, redact or (), progress)
    if command and not as_json:
        # Standard output is the program's.
        for line in api.show_captured(result).plain.split("\n"):
            tell(line)
    else:
        print_result(result, as_json, api.show_captured)
    print_next(next_command.after_capture(typed, result), as_json, on_stderr=bool(command))
    raise Exit(result.exit_code)
