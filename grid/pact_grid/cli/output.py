"""Results go to stdout, everything else to stderr."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from pact.errors import PactError
from pact_grid.protocol.text import escape_controls

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from pydantic import BaseModel
    from rich.text import Text

    from pact_grid.results.report import Report

NEGATIVE = 1
BAD_INPUT = 2
NOT_FINISHED = 3

_Result = TypeVar("_Result", bound="BaseModel | DataclassInstance")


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
    return value.as_json() if hasattr(value, "as_json") else str(value)


def fields_of(result: "BaseModel | DataclassInstance") -> dict[str, Any]:
    """By the names that they have in JSON."""
    from pydantic import BaseModel

    return result.model_dump(mode="json", by_alias=True) if isinstance(result, BaseModel) else asdict(result)


def print_result(result: _Result, as_json: bool, as_text: Callable[[_Result], "Text"]) -> None:
    if as_json:
        show_json(fields_of(result))
    else:
        show(as_text(result))


def tell(text: str) -> None:
    print(escape_controls(text), file=sys.stderr)


def complain(error: PactError) -> None:
    for diagnostic in error.diagnostics:
        tell(f"{diagnostic.place}: {diagnostic.cause} [{diagnostic.rule}]")
        tell(f"  fix: {diagnostic.fix}")


def diagnostics_json(error: PactError) -> list[dict[str, Any]]:
    return [
        asdict(each.place) | {"rule": each.rule, "cause": each.cause, "fix": each.fix} for each in error.diagnostics
    ]


def end(finished: bool = True, negative: bool = False) -> NoReturn:
    """What is not finished has given no answer yet, so neither a negative one."""
    raise typer.Exit(NOT_FINISHED if not finished else NEGATIVE if negative else 0)


def conclude(report: "Report", as_json: bool, gate: bool) -> NoReturn:
    from pact_grid.report.terminal import show_report

    print_result(report, as_json, show_report)
    end(report.finished, gate and not report.passes_gate)
