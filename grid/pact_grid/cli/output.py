"""Results go to stdout, everything else to stderr."""

import json
import sys
from dataclasses import asdict
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from pact.errors import PactError
from pact_grid.report.text import inert

if TYPE_CHECKING:
    from rich.text import Text

    from pact_grid.report.model import Report

NEGATIVE = 1
BAD_INPUT = 2
NOT_FINISHED = 3


def show(text: "Text") -> None:
    from rich.console import Console

    Console(soft_wrap=True).print(text)


def show_json(value: Any) -> None:
    """In ASCII, so that users' text cannot drive a terminal, and with null for NaN and infinity, which JSON lacks."""
    print(json.dumps(json.loads(json.dumps(value, default=_jsonable), parse_constant=lambda _: None), indent=2))


def _jsonable(value: Any) -> Any:
    """DuckDB gives a sum as a decimal."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return str(value)


def tell(text: str) -> None:
    print(inert(text), file=sys.stderr)


def complain(error: PactError) -> None:
    for diagnostic in error.diagnostics:
        tell(f"{diagnostic.place}: {diagnostic.cause} [{diagnostic.rule}]")
        tell(f"  fix: {diagnostic.fix}")


def diagnostics_json(error: PactError) -> list[dict[str, Any]]:
    return [
        asdict(each.place) | {"rule": each.rule, "cause": each.cause, "fix": each.fix} for each in error.diagnostics
    ]


def print_report(report: "Report", as_json: bool) -> None:
    from pact_grid.report.terminal import show_report

    if as_json:
        show_json(report.model_dump(mode="json", by_alias=True))
    else:
        show(show_report(report))


def exit_code(report: "Report", gate: bool) -> int:
    if not report.finished:
        return NOT_FINISHED
    return NEGATIVE if gate and not report.passes_gate else 0


def conclude(report: "Report", as_json: bool, gate: bool) -> NoReturn:
    print_report(report, as_json)
    raise typer.Exit(exit_code(report, gate))
