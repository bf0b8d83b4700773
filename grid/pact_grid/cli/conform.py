"""`pact conform`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.output import TextFormatChoice, end, fields_of, show_json, show_sections, showing_progress, tell


class LevelChoice(StrEnum):
    """The values of `--level`."""

    L0 = "L0"
    L1 = "L1"
    L2 = "L2"
    L3 = "L3"
    L4 = "L4"


def conform(
    context: typer.Context,
    *,
    adapters: flags.Adapters = None,
    level: Annotated[
        LevelChoice, Option("--level", help="The level to reach. From L2 on, a model is called.")
    ] = LevelChoice.L4,
    model: Annotated[str | None, Option("--model", metavar="ID", help="For L2; by default, the workspace's.")] = None,
    agents: Annotated[
        list[str] | None, Option("--agent", metavar="NAME", help="For L2, this agent of yours. Repeatable.")
    ] = None,
    epsilon: Annotated[float, Option("--epsilon", min=0.001, max=0.25, help="How far apart scores may be.")] = 0.05,
    engine: flags.EngineName = "auto",
    options: Annotated["api.Options", FlagSet(flags.options_of, without=("max_gpus",))],
    address: flags.OnCluster = None,
    form: flags.TextFormat = TextFormatChoice.TERMINAL,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Test each adapter against its lattice and against `reference`."""
    loaded = project.load() if agents or address else project.load_if_any()
    if address and loaded:
        result = api.conform_on_cluster(loaded, project, address, flags.forwarded(context), tell)
    else:
        store = project.store() if loaded else project.store_in(Path())
        scope = api.ConformScope(adapters or (), level.value, model, agents or (), engine, epsilon)
        with showing_progress() as progress:
            result = api.conform(loaded, store, scope, options, progress)
    if as_json:
        show_json(fields_of(result))
    else:
        show_sections(api.conformance_sections(result), form)
    end(result.finished, not result.passed)
