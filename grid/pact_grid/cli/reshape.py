"""`pact explode` and `pact collapse`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.output import show_json, tell
from pact_grid.protocol.text import counted, escape_controls


def explode(
    *,
    dest: Annotated[Path, typer.Option("--dest", metavar="DIR", help="A new or empty folder.")],
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
) -> None:
    """Write a workspace again as a tree of files."""
    _show(api.explode(project.load(gradable=False), dest), as_json)


def collapse(
    *,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A new YAML file.")],
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
) -> None:
    """Write a workspace again as one file, with its code and media beside it."""
    _show(api.collapse(project.load(gradable=False), output), as_json)


def _show(written: "api.Reshaped", as_json: bool) -> None:
    if as_json:
        show_json(asdict(written))
        return
    print(escape_controls(f"{written.path}: {counted(len(written.files), 'file')}, {written.digest}"))
    if written.left:
        tell(f"not copied: {', '.join(written.left)}; `include` names further files that belong to the workspace")
