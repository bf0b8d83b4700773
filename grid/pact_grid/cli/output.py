"""How commands print and exit. Results go to stdout, everything else to stderr."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, is_dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from pact.errors import PactError
from pact_grid import api
from pact_grid.cli.hints import located, located_text
from pact_grid.cli.invocation import Invocation
from pact_grid.cli.next_command import NextCommand, after_report
from pact_grid.protocol.job_variables import JOB_ROOT
from pact_grid.protocol.text import escape_controls

if TYPE_CHECKING:
    from rich.text import Text

    from pact_grid.cli.progress import TerminalProgress


NEGATIVE = 1
BAD_INPUT = 2
NOT_FINISHED = 3

_Result = TypeVar("_Result")


def show(text: "Text", verbatim: bool = False) -> None:
    """`verbatim` is for a text that quotes cases and answers, where a command's name is no hint of ours."""
    from rich.console import Console

    Console(soft_wrap=True).print(text if verbatim else located_text(text))


def show_json(value: Any) -> None:
    """Prints JSON: in ASCII, so that users' text cannot drive a terminal, and with null for NaN and infinity."""
    print(json.dumps(json.loads(json.dumps(value, default=_jsonable), parse_constant=lambda _: None), indent=2))


def _jsonable(value: Any) -> Any:
    """A JSON value for what has none: a result, or the decimal that DuckDB gives for a sum."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if is_dataclass(value) or hasattr(value, "model_dump"):
        return fields_of(value)
    return value.as_json() if hasattr(value, "as_json") else str(value)


def fields_of(result: Any) -> dict[str, Any]:
    """The fields of a dataclass or a pydantic model, by the names that they have in JSON."""
    return result.model_dump(mode="json", by_alias=True) if hasattr(result, "model_dump") else asdict(result)


def print_result(result: _Result, as_json: bool, as_text: Callable[[_Result], "Text"], verbatim: bool = False) -> None:
    if as_json:
        show_json(result)
    else:
        show(as_text(result), verbatim)


def print_sections(result: _Result, form: str, as_sections: Callable[[_Result], "api.Sections"]) -> None:
    """Prints a result that is a summary and tables. `form` is `json`, `md` or `terminal`."""
    if form == "md":
        print(as_sections(result).markdown())
    else:
        print_result(result, form == "json", lambda each: as_sections(each).text(), verbatim=True)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(escape_controls(located(line)))


def print_as(as_json: bool, data: Any, lines: Iterable[str]) -> None:
    """Prints `data` for `--json`, and otherwise `lines`."""
    if as_json:
        show_json(data)
    else:
        print_lines(lines)


def print_next(command: NextCommand | None, as_json: bool = False, on_stderr: bool = False) -> None:
    """Ends a report with the command to run next, alone on its line.

    JSON gets none. Nor does the log of a job on a cluster, whose reader is not in the job's folder.
    """
    if command and not as_json and JOB_ROOT not in os.environ:
        for line in ("", f"Next, {command.purpose}:", f"  {command.line}"):
            print(escape_controls(line), file=sys.stderr if on_stderr else sys.stdout)


def showing_progress(with_counts: bool = True, with_scores: bool = True) -> "TerminalProgress":
    from pact_grid.cli.progress import TerminalProgress

    return TerminalProgress(with_counts, with_scores)


def tell(text: str) -> None:
    """Prints a line on stderr."""
    print(escape_controls(located(text)), file=sys.stderr)


def print_error(error: PactError) -> None:
    for diagnostic in error.diagnostics:
        tell(f"{diagnostic.place}: {diagnostic.cause} [{diagnostic.rule}]")
        tell(f"  fix: {diagnostic.fix}")


def diagnostics_json(error: PactError) -> list[dict[str, Any]]:
    return [
        asdict(each.place) | {"rule": each.rule, "cause": each.cause, "fix": each.fix} for each in error.diagnostics
    ]


def end(finished: bool = True, negative: bool = False) -> NoReturn:
    """Exits with the command's code. What is not finished has given no answer yet, so not a negative one either."""
    raise typer.Exit(NOT_FINISHED if not finished else NEGATIVE if negative else 0)


def conclude(report: "api.Report", typed: Invocation, as_json: bool, gate: bool) -> NoReturn:
    """Prints a run's report, and exits."""
    print_result(report, as_json, api.show_report)
    print_next(after_report(typed, report), as_json)
    end(report.finished, gate and not report.passes_gate)
