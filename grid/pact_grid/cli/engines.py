"""`pact engine`."""

from typing import Annotated

from typer import Argument, Option

from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.output import print_result, showing_progress


def install(
    *,
    name: Annotated[str, Argument(metavar="NAME", help="llama.cpp, transformers, vllm, or a plug-in's engine.")],
    force: Annotated[bool, Option("--force", help="Install it even if this machine already has it.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Install an engine in your cache, unless this machine already has it."""
    with showing_progress(with_counts=False) as progress:
        installed = api.install_engine(name, force, progress)
    print_result(installed, as_json, lambda engine: api.show_engines([engine]))


def list_(*, as_json: flags.Json = False) -> None:
    """List the engines, with the version and command that a run would use."""
    print_result(api.list_engines(), as_json, api.show_engines)
