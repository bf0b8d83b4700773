"""`pact conform`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import (
    end,
    print_next,
    print_sections,
    showing_progress,
    tell,
)
from pact_grid.protocol.conformance_levels import Level


def conform(
    context: typer.Context,
    *,
    adapters: Annotated[
        list[str] | None,
        Option("--adapter", metavar="NAME", help="Only this adapter. Repeatable. By default, all that are installed."),
    ] = None,
    level: Annotated[
        Level,
        Option("--level", help="Exit with 1 if an adapter stops below this level. From L2 on, a model is called."),
    ] = "L4",
    model: Annotated[
        str | None,
        Option(
            "--model", metavar="ID", help="The model for L2. By default, the workspace's first, or else `smollm2-135m`."
        ),
    ] = None,
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent", metavar="NAME", help="For L2, this agent of yours in place of the built-in ones. Repeatable."
        ),
    ] = None,
    epsilon: Annotated[
        float,
        Option(
            "--epsilon",
            min=0.001,
            max=0.25,
            metavar="SHARE",
            help="For L2, how far a score may be from that of `reference`.",
        ),
    ] = 0.05,
    engine: flags.EngineName = "auto",
    options: Annotated["api.Options", FlagSet(flags.options_of, without=("max_gpus",))],
    address: flags.OnCluster = None,
    form: flags.TextFormat = "terminal",
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Test that each framework's adapter behaves as it claims, and scores as `reference` does."""
    loaded = project.load() if agents or address else project.load_if_any()
    if address and loaded:
        result = api.conform_on_cluster(loaded, project, address, flags.forwarded(context), tell)
    else:
        store = project.store() if loaded else project.store_in(Path())
        scope = api.ConformScope(adapters or (), level, model, agents or (), engine, epsilon)
        with showing_progress() as progress:
            result = api.conform(loaded, store, scope, options, progress)
    print_sections(result, "json" if as_json else form, api.conformance_sections)
    if form == "terminal":
        print_next(next_command.after_conformance(typed, result), as_json)
    end(result.finished, not result.passed)
